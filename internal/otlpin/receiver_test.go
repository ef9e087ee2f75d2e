package otlpin

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
)

// counting returns a receiver whose log is full for spans named "busy".
func counting(accepted *atomic.Int64) *Receiver {
	return NewReceiver(func(_ context.Context, list []events.Event) error {
		if list[0].Name == "busy" {
			return errors.New("the log is full")
		}
		accepted.Add(int64(len(list)))
		return nil
	})
}

var (
	good    = otlptest.NewRequest(nil, "", span(1, 0, "a"), span(2, 1, "b"))
	halfBad = otlptest.NewRequest(nil, "", span(0, 0, "a"), span(2, 1, "b"))
	busy    = otlptest.NewRequest(nil, "", span(1, 0, "busy"))
	large   = otlptest.NewRequest(nil, "", span(1, 0, strings.Repeat("x", 5<<20)))
)

func zipped(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(data)
	_ = w.Close()
	return b.Bytes()
}

func TestHTTP(t *testing.T) {
	for _, encoding := range []struct {
		mediaType string
		marshal   func(proto.Message) ([]byte, error)
		unmarshal func([]byte, proto.Message) error
	}{{otlpwire.ContentType, proto.Marshal, proto.Unmarshal}, {jsonType, protojson.Marshal, protojson.Unmarshal}} {
		body := func(request *otlptest.Request) []byte { data, _ := encoding.marshal(request); return data }
		for name, c := range map[string]struct {
			body               []byte
			header, value      string
			code               int
			accepted, rejected int64
			says               string
		}{
			"good":               {body: body(good), code: 200, accepted: 2},
			"empty":              {body: body(&otlptest.Request{}), code: 200},
			"gzip":               {body: zipped(body(good)), header: "Content-Encoding", value: "gzip", code: 200, accepted: 2},
			"a bad id":           {body: body(halfBad), code: 200, accepted: 1, rejected: 1, says: "span id"},
			"cut short":          {body: body(good)[:20], code: 400, says: "unexpected"},
			"too large":          {body: body(large), code: 413, says: "limit"},
			"too large unpacked": {body: zipped(body(large)), header: "Content-Encoding", value: "gzip", code: 413, says: "limit"},
			"brotli":             {body: body(good), header: "Content-Encoding", value: "br", code: 415, says: "gzip"},
			"busy":               {body: body(busy), code: 503, says: "the log is full"},
			"our own exporter":   {body: body(good), header: otlpwire.ExporterHeader, value: "1", code: 403, says: "Spanloom exporter"},
		} {
			t.Run(encoding.mediaType+"/"+name, func(t *testing.T) {
				var accepted atomic.Int64
				receiver := counting(&accepted)
				receiver.Budget = &httpio.Budget{Limit: 3 << 20}
				req, w := httptest.NewRequest(http.MethodPost, otlpwire.HTTPPath, bytes.NewReader(c.body)), httptest.NewRecorder()
				req.Header.Set("Content-Type", encoding.mediaType+"; charset=utf-8")
				req.Header.Set(c.header, c.value)
				receiver.ServeHTTP(w, req)
				if w.Code != c.code || accepted.Load() != c.accepted || w.Header().Get("Content-Type") != encoding.mediaType ||
					(w.Header().Get("Retry-After") != "") != (c.code == 503) || !strings.Contains(w.Body.String(), c.says) {
					t.Fatalf("%d %v %q, and %d spans accepted", w.Code, w.Header(), w.Body, accepted.Load())
				}
				if c.code != 200 {
					var answer statuspb.Status
					if err := encoding.unmarshal(w.Body.Bytes(), &answer); err != nil || answer.GetMessage() == "" {
						t.Errorf("the body is no Status: %v", err)
					}
					return
				}
				var answer collector.ExportTraceServiceResponse
				testkit.Must(t, encoding.unmarshal(w.Body.Bytes(), &answer))
				if partial := answer.GetPartialSuccess(); partial.GetRejectedSpans() != c.rejected || (partial == nil) != (c.rejected == 0) {
					t.Errorf("partial success: %v", partial)
				}
			})
		}
	}
}

func TestHTTPRefusesOtherMethodsAndTypes(t *testing.T) {
	for method, want := range map[string]int{http.MethodGet: 405, http.MethodPost: 415} {
		w := httptest.NewRecorder()
		if counting(nil).ServeHTTP(w, httptest.NewRequest(method, otlpwire.HTTPPath, nil)); w.Code != want {
			t.Errorf("%s: %d, want %d", method, w.Code, want)
		}
	}
}

func TestGRPC(t *testing.T) {
	var accepted atomic.Int64
	conn := otlptest.Serve(t, counting(&accepted).GRPCServer())
	client := collector.NewTraceServiceClient(conn)

	for _, request := range []*otlptest.Request{good, large, {}} {
		if answer, err := client.Export(t.Context(), request, grpc.UseCompressor("gzip")); err != nil || answer.GetPartialSuccess() != nil {
			t.Fatalf("%v, %v", answer, err)
		}
	}
	if answer, err := client.Export(t.Context(), halfBad); answer.GetPartialSuccess().GetRejectedSpans() != 1 {
		t.Errorf("a bad id: %v, %v", answer, err)
	}
	_, err := client.Export(t.Context(), busy)
	if s := status.Convert(err); s.Code() != codes.Unavailable || s.Details()[0].(*errdetails.RetryInfo).GetRetryDelay().AsDuration() != retryAfter {
		t.Errorf("busy: %v", s.Proto())
	}
	if _, err := client.Export(metadata.AppendToOutgoingContext(t.Context(), otlpwire.ExporterHeader, "1"), good); status.Code(err) != codes.PermissionDenied {
		t.Errorf("our own exporter: %v", err)
	}
	if err := conn.Invoke(t.Context(), otlpwire.GRPCPath, otlpwire.Wrap([]byte{0x0a, 1, 0xff}), new(otlpwire.Raw)); status.Code(err) != codes.InvalidArgument {
		t.Errorf("malformed: %v", err)
	}
	if accepted.Load() != 4 {
		t.Errorf("%d spans accepted, want 4", accepted.Load())
	}
}
