package gateway

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
)

func handler(g *Gateway) http.Handler {
	mux := http.NewServeMux()
	g.Register(mux)
	mux.Handle("POST /v1/traces", g.OTLP())
	return mux
}

// post sends a JSON body, with headers as alternating names and values.
func post(h http.Handler, path string, body io.Reader, headers ...string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(http.MethodPost, path, body), httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	h.ServeHTTP(w, r)
	return w
}

const oneEvent = `{"session":"s","kind":"on_start"}`

var requests = map[string]string{
	"/v1/events":            oneEvent,
	"/v1/hooks/claude-code": `{"session_id":"s","hook_event_name":"Stop"}`,
	"/v1/hooks/codex":       `{"session_id":"s","hook_event_name":"Stop"}`,
	"/v1/traces":            "\uFEFF" + `{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"5b8aa5a2d2c872e8321cf37308d69df2","spanId":"051581bf3cb55c13"}]}]}]}`,
}

func TestSendersAreToldToRetryUntilTheLogHasTheirEvents(t *testing.T) {
	nats := testkit.StartNATS(t)
	b, err := bus.Connect(bus.Config{URL: nats.URL})
	testkit.Must(t, err)
	defer b.Close()
	g := New(Config{Bus: b, MaxInFlight: 1 << 20})
	conn := otlptest.Serve(t, g.OTLP().GRPCServer())

	sendAll := func(when, says string, want codes.Code) {
		for path, body := range requests {
			w := post(handler(g), path, strings.NewReader(body))
			retry := (w.Code == http.StatusTooManyRequests || w.Code == http.StatusServiceUnavailable) && w.Header().Get("Retry-After") == "1"
			taken := w.Code == http.StatusOK && (w.Body.Len() == 0) == strings.Contains(path, "hooks")
			if retry != (want == codes.Unavailable) || taken != (want == codes.OK) || !strings.Contains(w.Body.String(), says) {
				t.Errorf("%s, %s: %d %s", when, path, w.Code, w.Body)
			}
		}
		_, err := collector.NewTraceServiceClient(conn).Export(t.Context(), otlptest.NewRequest(nil, "", otlptest.NewSpan(1, 0, "a")))
		if s := status.Convert(err); s.Code() != want || !strings.Contains(s.Message(), says) {
			t.Errorf("%s, gRPC: %v", when, err)
		}
	}
	sendAll("without a log", "no log answers", codes.Unavailable)
	testkit.Must(t, b.Setup(t.Context(), bus.Layout{}))
	other := httpio.Share{Budget: &g.budget}
	testkit.Must(t, other.Grow(1<<20))
	sendAll("beside a large request", "too many events", codes.Unavailable)
	other.Release()
	sendAll("at last", "", codes.OK)
	if logged := testkit.Logged(t, b); len(logged) != len(requests)+1 {
		t.Errorf("the log has %d events", len(logged))
	}
	if err := other.Grow(2 << 20); err != nil { // Only one that is alone may pass the limit.
		t.Error("a request kept its share")
	}
}

func TestALoneRequestIsRefusedIfItWouldNotFitInMemory(t *testing.T) {
	b := testkit.StartNATS(t).Bus()
	g := New(Config{Bus: b, MaxInFlight: 300 << 10})
	client := collector.NewTraceServiceClient(otlptest.Serve(t, g.OTLP().GRPCServer()))
	long := otlptest.NewRequest(nil, "", otlptest.NewSpan(1, 0, strings.Repeat("a ", 60<<10)))
	many := otlptest.NewRequest(nil, "", slices.Repeat([]*tracepb.Span{otlptest.NewSpan(1, 0, "a")}, 1500)...) // Small until it is decoded.
	for says, request := range map[string]*otlptest.Request{"100 KiB": long, "600 KiB": many} {
		body, _ := proto.Marshal(request)
		w := post(handler(g), otlpwire.HTTPPath, bytes.NewReader(body), "Content-Type", otlpwire.ContentType)
		if text := w.Body.String(); w.Code != http.StatusRequestEntityTooLarge || !strings.Contains(text, says) || !strings.Contains(text, "--memory") {
			t.Errorf("%s: %d %s", says, w.Code, text)
		}
		if _, err := client.Export(t.Context(), request); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("%s, gRPC: %v", says, err)
		}
	}
	if w := post(handler(g), "/v1/events", strings.NewReader(strings.Repeat(oneEvent+"\n", 10_000))); w.Code != http.StatusRequestEntityTooLarge {
		t.Errorf("events: %d %s", w.Code, w.Body)
	}
	if w := post(handler(g), "/v1/events", strings.NewReader(oneEvent)); w.Code != http.StatusOK || len(testkit.Logged(t, b)) != 1 {
		t.Errorf("afterwards: %d %s, and %d events in the log", w.Code, w.Body, len(testkit.Logged(t, b)))
	}
}

func TestAnImportPassesOverARecordThatWouldNotFitInMemory(t *testing.T) {
	g := New(Config{Bus: testkit.StartNATS(t).Bus(), MaxInFlight: 300 << 10})
	long := `{"session":"s","kind":"on_start","inputs":"` + strings.Repeat("a ", 60<<10) + `"}`
	text := post(handler(g), "/v1/import", strings.NewReader(long+"\n"+oneEvent)).Body.String()
	if !strings.Contains(text, `"events":1,"bad":1`) || !strings.Contains(text, "100 KiB") || !strings.Contains(text, "--memory") {
		t.Error(text)
	}
}

func TestRequestsPastALimitAreRefusedWhole(t *testing.T) {
	b := testkit.StartNATS(t).Bus()
	h := handler(New(Config{Bus: b}))
	zip := func(text string) []byte {
		var zipped bytes.Buffer
		w, _ := gzip.NewWriterLevel(&zipped, gzip.BestSpeed)
		fmt.Fprint(w, text)
		testkit.Must(t, w.Close())
		return zipped.Bytes()
	}
	// Members of a gzip file can be joined, which makes a large body cheaply.
	bomb := bytes.Repeat(zip(`{"session":"s","kind":"k","inputs":"`+strings.Repeat(" ", 1<<20)+`"}`), 100)
	for _, c := range []struct {
		path, encoding string
		body           []byte
		code           int
		says           string
	}{
		{"/v1/traces", "gzip", bomb, 413, "64 MiB"},
		{"/v1/events", "gzip", bytes.Repeat(zip(strings.Repeat(" ", 1<<20)), 100), 413, "64 MiB"},
		{"/v1/events", "", make([]byte, httpio.MaxBody+1), 413, "64 MiB"},
		{"/v1/events", "br", []byte(oneEvent), 415, "gzip"},
		{"/v1/events", "gzip", []byte(oneEvent), 400, "gzip"},
		{"/v1/events", "", []byte(strings.Repeat(oneEvent+"\n", 2*batchEvents) + "{}"), 400, fmt.Sprint("line ", 2*batchEvents+1)},
		{"/v1/events", "", []byte("[" + oneEvent + ",{}]"), 400, "item 2"},
		{"/v1/events?wait=perhaps", "", []byte(oneEvent), 400, "true or false"},
		{"/v1/hooks/codex", "", []byte(`{"a":` + strings.Repeat("[", 1e6) + "}"), 400, "depth"},
		{"/v1/hooks/codex", "", []byte(`{"hook_event_name":"Stop"}`), 400, "session_id"},
		{"/v1/traces", "", []byte(`{"resourceSpans":[{"scopeSpans":[{"spans":[` + strings.Repeat("{},", 2e5) + `{}]}]}]}`), 413, "smaller batches"},
		{"/v1/traces", "", []byte(`{"resourceSpans":[{"resource":{"attributes":[` + strings.Repeat("{},", 1e5) + `{}]}}]}`), 413, "smaller batches"},
		{"/v1/events", "", []byte(`{"session":"s","kind":"k","otel":{"links":[` + strings.Repeat("{},", 1e5) + `{}]}}`), 400, "larger than a frame"},
	} {
		if w := post(h, c.path, bytes.NewReader(c.body), "Content-Encoding", c.encoding); w.Code != c.code || !strings.Contains(w.Body.String(), c.says) {
			t.Errorf("%s %.30q: %d %s", c.path, c.body, w.Code, w.Body)
		}
	}
	if logged := testkit.Logged(t, b); len(logged) > 0 {
		t.Errorf("the log has %d events", len(logged))
	}
}

func TestAStalledRequestIsToldTheLimit(t *testing.T) {
	w := post(handler(New(Config{})), "/v1/events", iotest.ErrReader(os.ErrDeadlineExceeded))
	if w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), "60 seconds") {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}

func TestSpansAreFiledByTraceOrUnderTheKeyTheyWereHanded(t *testing.T) {
	g, source := New(Config{Bus: testkit.StartNATS(t).Bus()}), &events.Source{Origin: events.OTLP}
	span := func(trace, session, state string) events.Event {
		return events.Event{
			Session: session, Head: events.Head{Kind: events.Whole, Trace: events.ParseTraceID(trace), Source: source},
			Body: events.Body{OTel: &events.OTel{TraceState: state}},
		}
	}
	var got []string
	for _, f := range g.frame(nil, []events.Event{span("a", "", ""), span("b", "", "x=1, spanloom=s-1"), span("a", "s-2", ""), span("c", "", "spanloom=>")}) {
		list, err := events.Decode(f.Data)
		testkit.Must(t, err)
		got = append(got, fmt.Sprintf("%s %q %d", f.Key, list[0].Session, len(list)))
	}
	want := []string{bus.TraceKey(events.ParseTraceID("a")) + ` "s-2" 2`, `s-1 "" 1`, bus.TraceKey(events.ParseTraceID("c")) + ` "" 1`}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestATargetGivesNoMaskedArgumentAway(t *testing.T) {
	redactor, err := redact.New(redact.Config{Keys: []string{"patient_id"}})
	testkit.Must(t, err)
	g := New(Config{Redactor: redactor})
	for inputs, want := range map[events.JSON]string{
		`{"patient_id":"p-77"}`: redact.Mask, `{"secret_id":"hunter"}`: redact.Mask, `{"path":"/a","token":"x"}`: "/a",
	} {
		e := events.Event{Head: events.Head{Kind: events.PreTool, Name: "delete_record"}, Body: events.Body{Inputs: inputs}}
		g.prepare(&e, nil)
		if target, _ := e.Attrs.Get(events.AttrTarget); target.String() != want || e.Risk != events.Destructive {
			t.Errorf("%s gives %v of %q", inputs, e.Risk, target)
		}
	}
}

func TestAnErasedSessionStaysOutOfTheLog(t *testing.T) {
	b := testkit.StartNATS(t).Bus()
	testkit.Must(t, b.AddTombstone(t.Context(), events.Digest("gone")))
	_, err := b.Tombstones(t.Context())
	testkit.Must(t, err)
	other := otlptest.NewSpan(3, 0, "of another trace")
	other.TraceId[0]++
	spans, _ := proto.Marshal(otlptest.NewRequest(nil, "", otlptest.NewSpan(2, 1, "names no session"), other, otlptest.NewSpan(1, 0, "root", "session.id", "gone")))
	h := handler(New(Config{Bus: b}))
	for _, w := range []*httptest.ResponseRecorder{
		post(h, "/v1/events", strings.NewReader(`{"session":"gone","kind":"on_start"}{"session":"s","kind":"on_start","name":"of another session"}`)),
		post(h, "/v1/hooks/codex", strings.NewReader(`{"session_id":"gone","hook_event_name":"Stop"}`)),
		post(h, "/v1/traces", bytes.NewReader(spans), "Content-Type", otlpwire.ContentType),
	} {
		if w.Code != http.StatusOK {
			t.Errorf("%d %s", w.Code, w.Body)
		}
	}
	// Its spans leave only their ids, by which the assembler erases those of the trace that came before.
	var got []string
	for _, e := range testkit.Logged(t, b) {
		got = append(got, e.Session+":"+e.Name)
		if e.Session == "gone" && (e.OTel != nil || len(e.Attrs) > 0 || e.Kind != events.Whole) {
			t.Errorf("the log has %+v", e)
		}
	}
	if want := "s:of another session, gone:, gone:, :of another trace"; strings.Join(got, ", ") != want {
		t.Errorf("the log has %q, want %s", got, want)
	}
}

func TestTextSentAsBytesIsMasked(t *testing.T) {
	b, secret := testkit.StartNATS(t).Bus(), []byte(`{"password":"hunter2"}`)
	body, _ := proto.Marshal(otlptest.NewRequest(nil, "", otlptest.NewSpan(1, 0, "a", "gen_ai.prompt", secret, "alone", secret, "listed", []any{secret})))
	post(handler(New(Config{Bus: b})), "/v1/traces", bytes.NewReader(body), "Content-Type", otlpwire.ContentType)
	e := testkit.Logged(t, b)[0]
	alone, _ := e.Attrs.Get("alone")
	listed, _ := e.Attrs.Get("listed")
	for _, text := range []string{string(e.Inputs), alone.String(), listed.String()} {
		if !strings.Contains(text, redact.Mask) {
			t.Errorf("the log has %s", text)
		}
	}
}

func TestSpansOfOneResourceKeepTheirOwnMaskedUsers(t *testing.T) {
	b := testkit.StartNATS(t).Bus()
	users, request := []string{"a@example.com", "a@example.com", "b@example.com"}, []*tracepb.Span{}
	for i, user := range users {
		request = append(request, otlptest.NewSpan(byte(i+1), 0, "a", "user.id", user))
	}
	body, _ := proto.Marshal(otlptest.NewRequest(otlptest.Attrs("service.name", "token=abc"), "", request...))
	post(handler(New(Config{Bus: b})), "/v1/traces", bytes.NewReader(body), "Content-Type", otlpwire.ContentType)
	logged := testkit.Logged(t, b)
	for i, user := range users {
		if s := logged[i].Source; s.User != redact.Default().Identity(user) || s.Service != "token="+redact.Mask {
			t.Errorf("span %d is from %+v", i, s)
		}
	}
}

func TestInterleavedSessionsEachGetOneFrameInOrder(t *testing.T) {
	g := New(Config{Bus: testkit.StartNATS(t).Bus()})
	for names, want := range map[string]string{"a1 b1 a2 a3 c1 b2 a4": "a1a2a3a4 b1b2 c1 ", "b1 a1 b2": "b1b2 a1 "} {
		var list []events.Event
		for name := range strings.FieldsSeq(names) {
			list = append(list, events.Event{Session: name[:1], Head: events.Head{Kind: events.OnStart, Name: name}})
		}
		var got strings.Builder
		for _, frame := range g.frame(nil, list) {
			decoded, err := events.Decode(frame.Data)
			testkit.Must(t, err)
			for _, e := range decoded {
				got.WriteString(e.Name)
			}
			got.WriteString(" ")
		}
		if got.String() != want {
			t.Errorf("got %q, want %q", &got, want)
		}
	}
}
