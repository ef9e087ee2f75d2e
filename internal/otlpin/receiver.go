package otlpin

import (
	"context"
	"errors"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // Lets the server read compressed requests.
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
)

// DefaultMaxBytes is the specification's limit on a request, before and after decompression.
const DefaultMaxBytes = httpio.MaxBody

// retryAfter is the pause asked of a sender whose spans the log did not take.
const retryAfter = time.Second

// Receiver is OTLP's trace service: an http.Handler for POST /v1/traces, and a gRPC service.
type Receiver struct {
	// MaxBytes limits a request. Set it before serving, and before calling GRPCLimit.
	MaxBytes int

	accept func(context.Context, []events.Event) error
}

// NewReceiver returns a receiver that acknowledges a request once accept has
// returned nil for its events. On any error the sender is asked to try again.
func NewReceiver(accept func(context.Context, []events.Event) error) *Receiver {
	return &Receiver{MaxBytes: DefaultMaxBytes, accept: accept}
}

// failure is an answer other than success, in the terms of both transports.
type failure struct {
	http    int
	grpc    codes.Code
	message string
}

var loop = &failure{http.StatusForbidden, codes.PermissionDenied, otlpwire.LoopMessage}

func (f *failure) status() *status.Status {
	s := status.New(f.grpc, strings.ToValidUTF8(f.message, "\uFFFD"))
	if f.grpc == codes.Unavailable {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(retryAfter)}) // Only an OK status takes none.
	}
	return s
}

// export takes a request. What it rejected of one that succeeded is nil if nothing.
func (r *Receiver) export(ctx context.Context, request []byte, parse func([]byte) ([]events.Event, error)) (*PartialError, *failure) {
	list, err := parse(request)
	partial, _ := errors.AsType[*PartialError](err)
	switch {
	case errors.Is(err, errTooLarge):
		return nil, &failure{http.StatusRequestEntityTooLarge, codes.ResourceExhausted, err.Error()}
	case err != nil && partial == nil:
		return nil, &failure{http.StatusBadRequest, codes.InvalidArgument, err.Error()}
	case len(list) == 0:
		return partial, nil
	}
	if err := r.accept(ctx, list); err != nil {
		return nil, &failure{http.StatusServiceUnavailable, codes.Unavailable, "the spans were not stored, send them again: " + err.Error()}
	}
	return partial, nil
}

// response returns an ExportTraceServiceResponse.
func response(partial *PartialError) []byte {
	var w otlpwire.Writer
	if partial != nil {
		start := w.Begin(otlpwire.ResponsePartial)
		w.Varint(otlpwire.PartialRejected, uint64(partial.Rejected))
		w.Text(otlpwire.PartialMessage, partial.Error())
		w.End(start)
	}
	return w.Buf
}

const jsonType = "application/json"

// ServeHTTP answers in the encoding of the request.
func (r *Receiver) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	mediaType, _, _ := mime.ParseMediaType(req.Header.Get("Content-Type"))
	partial, failed := r.exportHTTP(req, mediaType)
	code := http.StatusOK
	if failed != nil {
		switch code = failed.http; code {
		case http.StatusServiceUnavailable:
			w.Header().Set("Retry-After", strconv.Itoa(int(retryAfter.Seconds())))
		case http.StatusMethodNotAllowed:
			w.Header().Set("Allow", http.MethodPost)
		}
	}
	if mediaType != otlpwire.ContentType {
		httpio.JSON(w, code, jsonAnswer(partial, failed))
		return
	}
	body := response(partial)
	if failed != nil {
		body, _ = proto.Marshal(failed.status().Proto()) // Its text is valid.
	}
	w.Header().Set("Content-Type", otlpwire.ContentType)
	w.WriteHeader(code)
	_, _ = w.Write(body) // The client has gone.
}

func (r *Receiver) exportHTTP(req *http.Request, mediaType string) (*PartialError, *failure) {
	parse := decode
	switch {
	case req.Method != http.MethodPost:
		return nil, &failure{http.StatusMethodNotAllowed, codes.Unimplemented, "the method must be POST"}
	case req.Header.Get(otlpwire.ExporterHeader) != "":
		return nil, loop
	case mediaType == jsonType:
		parse = ParseJSON
	case mediaType != otlpwire.ContentType:
		return nil, &failure{http.StatusUnsupportedMediaType, codes.InvalidArgument, "the Content-Type must be " + otlpwire.ContentType + " or " + jsonType}
	}
	request, err := httpio.ReadBody(req, int64(r.MaxBytes))
	if err != nil {
		return nil, &failure{httpio.Status(err), codes.InvalidArgument, err.Error()}
	}
	return r.export(req.Context(), request, parse)
}

func jsonAnswer(partial *PartialError, failed *failure) map[string]any {
	switch {
	case failed != nil:
		return map[string]any{"code": int(failed.grpc), "message": failed.message}
	case partial != nil:
		return map[string]any{"partialSuccess": map[string]string{"rejectedSpans": strconv.Itoa(partial.Rejected), "errorMessage": partial.Error()}}
	}
	return map[string]any{}
}

// GRPCLimit returns the option that makes a server take requests of up to MaxBytes, rather than gRPC's 4 MiB.
func (r *Receiver) GRPCLimit() grpc.ServerOption { return grpc.MaxRecvMsgSize(r.MaxBytes) }

// RegisterGRPC adds the trace service to a server.
func (r *Receiver) RegisterGRPC(server *grpc.Server) {
	server.RegisterService(&grpc.ServiceDesc{
		ServiceName: otlpwire.GRPCService,
		Methods:     []grpc.MethodDesc{{MethodName: otlpwire.GRPCMethod, Handler: r.handleGRPC}},
	}, nil)
}

func (r *Receiver) handleGRPC(_ any, ctx context.Context, read func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) { //nolint:revive // gRPC fixes the order.
	request := new(otlpwire.Raw)
	if err := read(request); err != nil {
		return nil, err
	}
	export := func(ctx context.Context, _ any) (any, error) {
		if metadata.ValueFromIncomingContext(ctx, otlpwire.ExporterHeader) != nil {
			return nil, loop.status().Err()
		}
		partial, failed := r.export(ctx, otlpwire.Unwrap(request), decode)
		if failed != nil {
			return nil, failed.status().Err()
		}
		return otlpwire.Wrap(response(partial)), nil
	}
	if intercept == nil {
		return export(ctx, request)
	}
	return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: otlpwire.GRPCPath}, export)
}
