package otlp_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/otlpin"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
	"github.com/spanloom/spanloom/pkg/trace"
)

// batch returns ten traces of two spans. The model of the fourth is "poison", and of the last "last".
func batch() (results []trace.Result) {
	for i, name := range strings.Fields("a b c poison e f g h i last") {
		results = append(results, result(byte(i+1), root(), model(2, name, 1)))
	}
	return results
}

func holds(request *otlptest.Request, model string) bool {
	return slices.ContainsFunc(spansOf(request), func(s *tracepb.Span) bool { return s.GetName() == "chat "+model })
}

func always(a answer) func(*otlptest.Request) *answer {
	return func(*otlptest.Request) *answer { return &a }
}

func isCanary(s *tracepb.Span) bool { return s.GetName() == "spanloom.probe" }

func isOutage(err error) bool {
	_, rejected := errors.AsType[*sinks.RejectedError](err)
	return err != nil && !rejected
}

func TestRefusedDataIsNarrowedDown(t *testing.T) {
	for _, refusal := range []answer{{http: 400, grpc: codes.InvalidArgument}, {http: 500, grpc: codes.Internal}} {
		onBothTransports(t, func(t *testing.T, b *backend) {
			down := true
			refusal.message = "bad span"
			b.setJudge(func(r *otlptest.Request) *answer {
				if holds(r, "poison") {
					return &refusal
				}
				if down && holds(r, "last") {
					down = false
					return &answer{http: 503, grpc: codes.Unavailable}
				}
				return nil
			})
			e := open(t, otlp.Config{URL: b.url, Compression: "gzip"})
			if err := e.Write(t.Context(), batch()); !isOutage(err) {
				t.Fatalf("during the outage: %v", err)
			}
			err := e.Write(t.Context(), batch())
			rejected, ok := errors.AsType[*sinks.RejectedError](err)
			if !ok || len(rejected.Rejections) != 1 || rejected.Rejections[0].Summary.ID != batch()[3].ID || !strings.Contains(err.Error(), "bad span") {
				t.Fatalf("after the outage: %v", err)
			}
			if n := len(slices.DeleteFunc(b.spans(), isCanary)); n != 19 {
				t.Errorf("%d spans arrived, want each of 19 once", n)
			}
		})
	}
}

func TestABackEndThatRefusesEverySpanIsAnOutage(t *testing.T) {
	for _, refusal := range []answer{{http: 400, grpc: codes.InvalidArgument}, {http: 500, grpc: codes.Internal}, {http: 413, grpc: codes.Unknown}} {
		onBothTransports(t, func(t *testing.T, b *backend) {
			b.setJudge(func(r *otlptest.Request) *answer {
				if len(spansOf(r)) == 0 {
					return nil
				}
				return &refusal
			})
			e := open(t, otlp.Config{URL: b.url})
			if err := e.Write(t.Context(), batch()); !isOutage(err) {
				t.Fatalf("%+v: %v", refusal, err)
			}
			b.setJudge(nil)
			if err := e.Write(t.Context(), batch()); err != nil || len(b.spans()) != 20 {
				t.Errorf("%d spans, %v", len(b.spans()), err)
			}
		})
	}
}

func TestAWrongKeyOrAddressIsAnOutage(t *testing.T) {
	const key = "hunter2hunter2"
	onBothTransports(t, func(t *testing.T, b *backend) {
		e := open(t, otlp.Config{URL: b.url, Key: key})
		for _, a := range []answer{
			{http: 401, grpc: codes.Unauthenticated}, {http: 403, grpc: codes.PermissionDenied}, {http: 404, grpc: codes.Unimplemented},
			{http: 429, grpc: codes.ResourceExhausted, message: "RATE_LIMITED"}, {http: 302, grpc: codes.Aborted}, {http: 500, grpc: codes.Internal},
		} {
			a.message += " for " + key
			b.setJudge(always(a))
			if err := e.Write(t.Context(), batch()); !isOutage(err) || strings.Contains(err.Error(), key) {
				t.Errorf("%+v: %v", a, err)
			}
		}
		b.setJudge(nil)
		if err := e.Write(t.Context(), batch()); err != nil || len(b.spans()) != 20 {
			t.Errorf("%d spans, %v", len(b.spans()), err)
		}
	})
}

func TestOnlyAWebPageIsNoSuccess(t *testing.T) {
	for body, delivered := range map[string]bool{`{"id":"job"}`: true, "<html>Sign in</html>": false} {
		url := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		if err := open(t, otlp.Config{URL: url}).Write(t.Context(), batch()); (err == nil) != delivered {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func TestAPauseIsObeyed(t *testing.T) {
	onBothTransports(t, func(t *testing.T, b *backend) {
		b.setJudge(always(answer{http: 429, grpc: codes.ResourceExhausted, wait: time.Hour}))
		e := open(t, otlp.Config{URL: b.url})
		if err := e.Write(t.Context(), batch()); !isOutage(err) {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		if err := e.Write(ctx, batch()); !errors.Is(err, context.DeadlineExceeded) || b.requests != 1 {
			t.Errorf("%d requests, %v", b.requests, err)
		}
	})
}

func TestPartialSuccessIsReportedAndNotRetried(t *testing.T) {
	onBothTransports(t, func(t *testing.T, b *backend) {
		var log bytes.Buffer
		e := open(t, otlp.Config{URL: b.url, Log: slog.New(slog.NewTextHandler(&log, nil))})
		b.setJudge(always(answer{http: 200, partial: &collector.ExportTracePartialSuccess{RejectedSpans: 1, ErrorMessage: "too old"}}))
		if err := e.Write(t.Context(), batch()); err == nil || isOutage(err) || !strings.Contains(err.Error(), "too old") || b.requests != 1 {
			t.Errorf("%d requests, %v", b.requests, err)
		}
		b.setJudge(always(answer{http: 200, partial: &collector.ExportTracePartialSuccess{ErrorMessage: "deprecated"}}))
		if err := e.Write(t.Context(), batch()); err != nil || !strings.Contains(log.String(), "deprecated") {
			t.Errorf("%v, and the log has %q", err, &log)
		}
	})
}

func TestBatchesAreCutByBytes(t *testing.T) {
	b := export(t, otlp.Config{BatchBytes: 2000}, batch()...)
	for _, request := range b.accepted {
		if proto.Size(request) > 2000 {
			t.Errorf("a request has %d bytes", proto.Size(request))
		}
	}
	if len(b.spans()) != 20 || b.requests >= 20 {
		t.Errorf("%d spans in %d requests", len(b.spans()), b.requests)
	}
}

func TestASpanThatIsTooLargeKeepsItsStatusAndUsage(t *testing.T) {
	for _, batchBytes := range []int{0, 64 << 20} {
		onBothTransports(t, func(t *testing.T, b *backend) {
			b.setJudge(func(r *otlptest.Request) *answer { // Over gRPC, the server's own limit comes first.
				if proto.Size(r) > 4<<20 {
					return &answer{http: 413}
				}
				return nil
			})
			call := model(2, "vision", 90)
			call.Status, call.Inputs = events.Error, events.Quote(strings.Repeat("A", 5<<20))
			e := open(t, otlp.Config{URL: b.url, Content: otlp.ContentAttributes, BatchBytes: batchBytes, Timeout: testkit.Patience})
			testkit.Must(t, e.Write(t.Context(), append(batch(), result(99, root(), call))))
			s := b.named(t, "chat vision")
			image, _ := otlptest.Map(s.GetAttributes())["gen_ai.input.messages"].(string)
			if len(b.spans()) != 22 || b.tokens() != 100 || s.GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR || !strings.Contains(image, "bytes, sha256") {
				t.Errorf("%d spans, %d tokens, %.500v", len(b.spans()), b.tokens(), s)
			}
		})
	}
}

func TestOurOwnGatewayIsRefused(t *testing.T) {
	receiver := otlpin.NewReceiver(func(context.Context, []events.Event) error {
		t.Error("the gateway took an exporter's spans")
		return nil
	})
	for _, url := range []string{serveHTTP(t, receiver), serveGRPC(t, receiver.GRPCServer())} {
		e := open(t, otlp.Config{URL: url})
		if probe, write := e.Probe(t.Context()), e.Write(t.Context(), batch()); !errors.Is(probe, otlp.ErrLoop) || !errors.Is(write, otlp.ErrLoop) {
			t.Errorf("%s: Probe: %v; Write: %v", url, probe, write)
		}
	}
}

func TestADeadBackEndPassesTheProbeAndShowsNoSecret(t *testing.T) {
	url := serveHTTP(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	e := open(t, otlp.Config{URL: strings.Replace(url, "//", "//me:secret@", 1) + "/secret?key=secret"})
	testkit.Must(t, e.Probe(t.Context()))
	if err := e.Write(t.Context(), batch()); !isOutage(err) || strings.Contains(err.Error(), "secret") {
		t.Error(err)
	}
}
