package otlpwire

import "google.golang.org/protobuf/types/known/emptypb"

// Raw is a message that gRPC's standard codec passes through as it is: an
// empty message keeps every field that it does not know.
type Raw = emptypb.Empty

// Wrap returns a Raw that encodes as message.
func Wrap(message []byte) *Raw {
	raw := new(Raw)
	raw.ProtoReflect().SetUnknown(message)
	return raw
}

// Unwrap returns the bytes from which raw was decoded.
func Unwrap(raw *Raw) []byte { return raw.ProtoReflect().GetUnknown() }
