package events

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// TraceID identifies a turn. Zero means none.
type TraceID [16]byte

// SpanID identifies a span within its trace. Zero means none.
type SpanID [8]byte

// ParseTraceID turns any text into an id: 32 hex digits and UUIDs keep their
// bytes, other text is hashed, and empty text is no id.
func ParseTraceID(s string) TraceID {
	var id TraceID
	if s == "" {
		return id
	}
	digits := s
	if len(s) == 36 && s[8] == '-' && s[13] == '-' && s[18] == '-' && s[23] == '-' {
		digits = strings.ReplaceAll(s, "-", "")
	}
	if !decodeHex(id[:], digits) {
		sum := sha256.Sum256([]byte(s))
		copy(id[:], sum[:])
	}
	return id
}

// ParseSpanID turns any text into an id: 16 hex digits keep their bytes, and
// other text names the root of the trace that it would name.
func ParseSpanID(s string) SpanID {
	var id SpanID
	if !decodeHex(id[:], s) {
		return ParseTraceID(s).Root()
	}
	return id
}

func decodeHex(dst []byte, s string) bool {
	if len(s) != 2*len(dst) {
		return false
	}
	_, err := hex.Decode(dst, []byte(s))
	return err == nil
}

// Root returns the id of the trace's root span: the low half, or the high half if that is zero.
func (id TraceID) Root() SpanID {
	if low := SpanID(id[8:]); !low.IsZero() {
		return low
	}
	return SpanID(id[:8])
}

// IsZero reports whether there is no id.
func (id TraceID) IsZero() bool { return id == TraceID{} }

// IsZero reports whether there is no id.
func (id SpanID) IsZero() bool { return id == SpanID{} }

func (id TraceID) String() string { return hex.EncodeToString(id[:]) }
func (id SpanID) String() string  { return hex.EncodeToString(id[:]) }

// MarshalText writes hex.
func (id TraceID) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, id[:]), nil }

// MarshalJSON writes hex, or null for no id.
func (id SpanID) MarshalJSON() ([]byte, error) {
	if id.IsZero() {
		return []byte("null"), nil
	}
	return append(hex.AppendEncode([]byte{'"'}, id[:]), '"'), nil
}

// UnmarshalText is ParseTraceID.
func (id *TraceID) UnmarshalText(text []byte) error {
	*id = ParseTraceID(string(text))
	return nil
}

// UnmarshalText is ParseSpanID.
func (id *SpanID) UnmarshalText(text []byte) error {
	*id = ParseSpanID(string(text))
	return nil
}

// SessionDigest is the first half of the SHA-256 of a session id. It names a
// session without revealing the id, so a tombstone holds nothing of what was erased.
type SessionDigest [16]byte

// Digest returns the digest of a session id.
func Digest(session string) SessionDigest {
	sum := sha256.Sum256([]byte(session))
	return SessionDigest(sum[:16])
}

func (d SessionDigest) String() string { return hex.EncodeToString(d[:]) }

// TraceKeyPrefix begins the log keys that are shared by traces rather than owned by a session.
const TraceKeyPrefix = "~t"

// IsTraceKey reports whether a log key is shared by traces.
func IsTraceKey(key string) bool { return strings.HasPrefix(key, TraceKeyPrefix) }
