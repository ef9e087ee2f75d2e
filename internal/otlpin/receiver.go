package otlpin

import (
	"bytes"
	"context"
	"errors"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
)

// retryAfter is the pause asked of a sender whose spans the log did not take.
const retryAfter = time.Second

// Receiver is OTLP's trace service: an http.Handler for POST /v1/traces, and a gRPC service.
type Receiver struct {
	// Budget, if set, bounds the memory of each request and of all at once. Set it before serving.
	Budget *httpio.Budget

	accept  func(context.Context, []events.Event) error
	reading chan struct{} // gRPC tells a request's size only once it is in memory, so few are read at a time.
}

// NewReceiver returns a receiver that acknowledges a request once accept has
// returned nil for its events. On any error the sender is asked to try again.
// Accept must not keep the events or their strings.
func NewReceiver(accept func(context.Context, []events.Event) error) *Receiver {
	return &Receiver{accept: accept, reading: make(chan struct{}, 4)}
}

// failure is an answer other than success, in the terms of both transports.
type failure struct {
	http    int
	grpc    codes.Code
	message string
}

var loop = &failure{http.StatusForbidden, codes.PermissionDenied, otlpwire.LoopMessage}

func unavailable(err error) *failure {
	return &failure{http.StatusServiceUnavailable, codes.Unavailable, "the spans were not stored, send them again: " + err.Error()}
}

// unreadable is the answer to a request that could not be read or decoded.
func unreadable(err error) *failure {
	switch {
	case errors.Is(err, httpio.ErrBusy):
		return unavailable(err)
	case errors.Is(err, errTooLarge), errors.Is(err, httpio.ErrTooLarge):
		return &failure{http.StatusRequestEntityTooLarge, codes.ResourceExhausted, err.Error()}
	}
	return &failure{httpio.Status(err), codes.InvalidArgument, err.Error()}
}

func (f *failure) status() *status.Status {
	s := status.New(f.grpc, strings.ToValidUTF8(f.message, "\uFFFD"))
	if f.grpc == codes.Unavailable {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(retryAfter)}) // Only an OK status takes none.
	}
	return s
}

// export stores what was decoded. What it rejected of a request that succeeded is nil if nothing.
func (r *Receiver) export(ctx context.Context, list []events.Event, decodeErr error) (*PartialError, *failure) {
	partial, _ := errors.AsType[*PartialError](decodeErr)
	switch {
	case decodeErr != nil && partial == nil:
		return nil, unreadable(decodeErr)
	case len(list) == 0:
		return partial, nil
	}
	if err := r.accept(ctx, list); err != nil {
		return nil, unavailable(err)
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
	partial, failed := r.exportHTTP(w, req, mediaType)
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

func (r *Receiver) exportHTTP(w http.ResponseWriter, req *http.Request, mediaType string) (*PartialError, *failure) {
	parse := decode
	switch {
	case req.Method != http.MethodPost:
		return nil, &failure{http.StatusMethodNotAllowed, codes.Unimplemented, "the method must be POST"}
	case req.Header.Get(otlpwire.ExporterHeader) != "":
		return nil, loop
	case mediaType == jsonType:
		parse = decodeJSON
	case mediaType != otlpwire.ContentType:
		return nil, &failure{http.StatusUnsupportedMediaType, codes.InvalidArgument, "the Content-Type must be " + otlpwire.ContentType + " or " + jsonType}
	}
	work := takeWorkspace(r.Budget)
	defer work.release()
	body, err := work.share.Body(w, req)
	if err != nil {
		return nil, unreadable(err)
	}
	// A stated length alone reserves little.
	request := bytes.NewBuffer(slices.Grow(work.body[:0], int(min(max(req.ContentLength, 0), 1<<20))+bytes.MinRead))
	if _, err := request.ReadFrom(body); err != nil {
		return nil, unreadable(err)
	}
	work.body = request.Bytes()
	list, err := parse(work.body, work)
	return r.export(req.Context(), list, err)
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
