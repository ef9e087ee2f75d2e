package otlp_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
	"github.com/spanloom/spanloom/pkg/trace"
)

// backend is a receiver made of the official types, which refuse what is not valid OTLP.
type backend struct {
	collector.UnimplementedTraceServiceServer
	url string

	mu       sync.Mutex
	judge    func(*otlptest.Request) *answer // Nil, or a nil answer, accepts.
	requests int
	accepted []*otlptest.Request
	header   http.Header
	path     string
}

type answer struct {
	http    int
	grpc    codes.Code
	message string
	wait    time.Duration
	partial *collector.ExportTracePartialSuccess
}

func (b *backend) setJudge(judge func(*otlptest.Request) *answer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.judge = judge
}

func (b *backend) take(request *otlptest.Request, header http.Header, path string) *answer {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests, b.header, b.path = b.requests+1, header, path
	if b.judge != nil {
		if a := b.judge(request); a != nil {
			return a
		}
	}
	b.accepted = append(b.accepted, request)
	return &answer{http: http.StatusOK}
}

func (b *backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request otlptest.Request
	var body []byte
	plain, err := httpio.Body(r, httpio.MaxBody)
	if err == nil {
		body, err = io.ReadAll(plain)
	}
	if err != nil || proto.Unmarshal(body, &request) != nil || r.Header.Get("Content-Type") != "application/x-protobuf" {
		http.Error(w, "undecodable", http.StatusBadRequest)
		return
	}
	a := b.take(&request, r.Header, r.URL.Path)
	if a.wait > 0 {
		w.Header().Set("Retry-After", time.Now().Add(a.wait).UTC().Format(http.TimeFormat))
	}
	w.WriteHeader(a.http)
	body, _ = proto.Marshal(&collector.ExportTraceServiceResponse{PartialSuccess: a.partial})
	_, _ = io.WriteString(w, string(body)+a.message)
}

func (b *backend) Export(ctx context.Context, request *otlptest.Request) (*collector.ExportTraceServiceResponse, error) {
	md, _ := metadata.FromIncomingContext(ctx)
	header := http.Header{}
	for name, values := range md {
		header.Set(name, values[0])
	}
	a := b.take(request, header, "")
	s := status.New(a.grpc, a.message)
	if a.wait > 0 {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(a.wait)})
	}
	return &collector.ExportTraceServiceResponse{PartialSuccess: a.partial}, s.Err()
}

func serveHTTP(t testing.TB, handler http.Handler) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func serveGRPC(t testing.TB, server *grpc.Server) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "grpc://" + listener.Addr().String()
}

func (b *backend) grpcServer(options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(options...)
	collector.RegisterTraceServiceServer(server, b)
	return server
}

func newBackend(t testing.TB) *backend {
	b := &backend{}
	b.url = serveHTTP(t, b)
	return b
}

func onBothTransports(t *testing.T, test func(*testing.T, *backend)) {
	t.Run("http", func(t *testing.T) { test(t, newBackend(t)) })
	t.Run("grpc", func(t *testing.T) {
		b := &backend{}
		b.url = serveGRPC(t, b.grpcServer())
		test(t, b)
	})
}

func spansOf(requests ...*otlptest.Request) (spans []*tracepb.Span) {
	for _, request := range requests {
		for _, resource := range request.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				spans = append(spans, scope.GetSpans()...)
			}
		}
	}
	return spans
}

func (b *backend) spans() []*tracepb.Span {
	b.mu.Lock()
	defer b.mu.Unlock()
	return spansOf(b.accepted...)
}

func (b *backend) named(t *testing.T, name string) *tracepb.Span {
	t.Helper()
	spans := b.spans()
	i := slices.IndexFunc(spans, func(s *tracepb.Span) bool { return s.GetName() == name })
	if i < 0 {
		t.Fatalf("no span is named %q in %v", name, spans)
	}
	return spans[i]
}

// tokens adds up input tokens as a back end would: wherever they stand.
func (b *backend) tokens() (n int) {
	for _, s := range b.spans() {
		count, _ := otlptest.Map(s.GetAttributes())["gen_ai.usage.input_tokens"].(int)
		n += count
	}
	return n
}

func open(t testing.TB, c otlp.Config) *otlp.Exporter {
	t.Helper()
	e, err := otlp.New(c)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func export(t *testing.T, c otlp.Config, results ...trace.Result) *backend {
	t.Helper()
	b := newBackend(t)
	c.URL = b.url
	testkit.Must(t, open(t, c).Write(t.Context(), results))
	return b
}

var source = &events.Source{Agent: "bot", User: "u", Service: "svc", Environment: "prod", Instance: "pod"}

func span(id, parent byte, typ events.SpanType, name string) trace.Span {
	return trace.Span{
		ID: events.SpanID{7: id}, Parent: events.SpanID{7: parent}, Type: typ, Name: name, Status: events.OK,
		Start: 1e18 + events.Time(id), End: 2e18, Source: source, Log: trace.Range{First: 3, Last: 4},
	}
}

func model(id byte, name string, input int64) trace.Span {
	s := span(id, 1, events.LLM, "")
	s.Model, s.Provider, s.Usage.Input = name, "openai", events.Counted(input)
	return s
}

func root() trace.Span { return span(1, 0, events.Turn, "bot") }

func result(id byte, spans ...trace.Span) trace.Result {
	r := trace.Result{Trace: trace.Trace{Spans: spans, Summary: trace.Summary{
		ID: events.TraceID{15: id}, Session: "s", Key: "s", Revision: 1, Verdict: trace.Verdict{Kept: true, Reason: "rate", Weight: 10},
	}}}
	for i := range spans {
		spans[i].Trace = r.ID
	}
	r.Tally()
	return r
}

func wantAttrs(t *testing.T, s *tracepb.Span, want map[string]any) {
	t.Helper()
	got := otlptest.Map(s.GetAttributes())
	if len(got) != len(s.GetAttributes()) {
		t.Errorf("a key is repeated in %v", s)
	}
	for key, value := range want {
		if diff := cmp.Diff(value, got[key]); diff != "" {
			t.Errorf("%s of %q: %s", key, s.GetName(), diff)
		}
	}
}
