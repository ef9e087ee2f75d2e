package otlpin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/tidwall/gjson"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
)

func parseProtobuf(request []byte) ([]events.Event, error) { return decode(request, new(workspace)) }

// everything returns a request that uses every field.
func everything() *otlptest.Request {
	s := withEvent(span(1, 2, "all", "text", "é", "empty", "", "yes", true, "big", 9007199254740993, "real", 2.0, "raw", []byte{0xff},
		"none", nil, "nested", []any{1, attrs("a", []any{}, "b\"", 0.5)}), "note", "n", -1)
	s.Kind, s.Flags, s.TraceState = tracepb.Span_SPAN_KIND_CLIENT, 0x101, "a=b"
	s.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: "failed"}
	s.Events[0].TimeUnixNano = 5
	s.Links = []*tracepb.Span_Link{{TraceId: s.GetTraceId(), SpanId: []byte{7: 9}, TraceState: "c=d", Attributes: attrs("l", 1)}}
	request := otlptest.NewRequest(attrs("service.name", "svc"), "lib", s)
	resource := request.GetResourceSpans()[0]
	scope := resource.GetScopeSpans()[0]
	resource.SchemaUrl, scope.SchemaUrl, scope.Scope.Version, scope.Scope.Attributes = "r", "s", "1", attrs("k", "v")
	return request
}

func TestEveryFieldIsReadInEveryEncoding(t *testing.T) {
	id := events.TraceID([]byte("0123456789abcdef"))
	want := []events.Event{{
		Head: events.Head{
			Kind: events.Whole, Time: 1.7e18 + 1, Duration: 1e9 - 1, Trace: id, Span: events.SpanID{7: 1}, Parent: events.SpanID{7: 2},
			Type: events.Custom, Status: events.Error, Name: "all", Source: &events.Source{Origin: events.OTLP, Service: "svc"},
		},
		Body: events.Body{
			Error: "failed",
			Attrs: events.Attrs{
				events.String("text", "é"), events.String("empty", ""), events.Bool("yes", true), events.Int("big", 9007199254740993),
				events.Float("real", 2), events.Bytes("raw", []byte{0xff}), events.FromJSON("none", "null"),
				events.FromJSON("nested", `[1,{"a":[],"b\"":0.5}]`),
			},
			OTel: &events.OTel{
				Name: "all", Kind: 3, StatusCode: 2, Flags: 0x101, TraceState: "a=b",
				Resource: events.Attrs{events.String("service.name", "svc")}, ResourceSchema: "r",
				Scope: "lib", ScopeVersion: "1", ScopeAttrs: events.Attrs{events.String("k", "v")}, ScopeSchema: "s",
				Events: []events.OTelEvent{{Time: 5, Name: "note", Attrs: events.Attrs{events.Int("n", -1)}}},
				Links:  []events.OTelLink{{Trace: id, Span: events.SpanID{7: 9}, TraceState: "c=d", Attrs: events.Attrs{events.Int("l", 1)}}},
			},
		},
	}}
	check := func(got []events.Event, err error) {
		t.Helper()
		testkit.Must(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
	check(parseProtobuf(marshal(t, everything())))
	for _, options := range []protojson.MarshalOptions{{}, {UseProtoNames: true, UseEnumNumbers: true, EmitUnpopulated: true}} {
		text, err := options.Marshal(everything())
		testkit.Must(t, err)
		check(ParseJSON(text))
	}
}

const (
	jsonIDs  = `"traceId":"5B8EFFF798038103d269b633813fc60c","spanId":"EEE19B7EC3C1B174"`
	jsonSpan = `{` + jsonIDs + `,"parentSpanId":"","startTimeUnixNano":1544712660000000001,"endTimeUnixNano":1.544712661e+18,"status":null,"later":[1]}`
)

func jsonRequest(spans ...string) string {
	return `{"resourceSpans":[{"scopeSpans":[{"spans":[` + strings.Join(spans, ",") + `]}]}]}`
}

var jsonFiles = []string{
	jsonRequest(jsonSpan),
	" [" + jsonRequest(jsonSpan) + `,{"resourceLogs":[]}]`,
	`{"batches":[{"instrumentationLibrarySpans":[{"instrumentationLibrary":{},"spans":[` + jsonSpan + `]}]}]}`,
	`{"trace":` + jsonRequest(jsonSpan) + `,"metrics":{}}`,
}

func TestFilesAsPeopleHaveThem(t *testing.T) {
	for _, file := range jsonFiles {
		list, err := ParseJSON([]byte(file))
		if err != nil || len(list) != 1 || !Recognises(gjson.Parse(file)) {
			t.Fatalf("%s: %d events, %v", file, len(list), err)
		}
		if e := list[0]; e.Trace.String() != "5b8efff798038103d269b633813fc60c" || !e.Parent.IsZero() || e.Time != 1544712660000000001 || e.Duration != 1e9-1 {
			t.Errorf("%s: %+v", file, e.Head)
		}
	}
	for _, other := range []string{`{"session":"s","kind":"on_start","trace":"t"}`, `{"batches":3}`, `[]`, `7`} {
		if Recognises(gjson.Parse(other)) {
			t.Errorf("%s passes for OTLP", other)
		}
	}
}

func TestBadJSONIsRefusedWithItsCause(t *testing.T) {
	attr := func(value string) string {
		return jsonRequest(`{` + jsonIDs + `,"attributes":[{"key":"k","value":` + value + `}]}`)
	}
	nested := func(depth int) string {
		return attr(strings.Repeat(`{"kvlistValue":{"values":[{"value":`, depth) + "{}" + strings.Repeat("}]}}", depth))
	}
	_, err := ParseJSON([]byte(nested(otlpwire.MaxDepth)))
	testkit.Must(t, err)
	for document, cause := range map[string]string{
		`{"resourceSpans":[`:       "not valid JSON",
		strings.Repeat("[", 1<<20): "max depth",
		`"text"`:                   "must be an object",
		attr(`{"intValue":"18446744073709551617"}`): "spans: attributes: value: intValue: must be a 64-bit integer",
		attr(`{"intValue":1e999999999}`):            "64-bit integer",
		jsonRequest(`{"startTimeUnixNano":"noon"}`): "startTimeUnixNano: must be nanoseconds",
		nested(otlpwire.MaxDepth + 1):               "32 deep",
		nested(1000):                                "32 deep",
	} {
		if _, err := ParseJSON([]byte(document)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.80s: %v, want %q", document, err, cause)
		}
	}
}

func TestABadSpanCostsNoOther(t *testing.T) {
	long := `{` + jsonIDs + `,"attributes":[{"key":"session.id","value":{"stringValue":"` + strings.Repeat("s", events.MaxSessionLen+1) + `"}}]}`
	list, err := ParseJSON([]byte(jsonRequest(`{"traceId":"not an id at all!"}`, jsonSpan, `{`+jsonIDs+`,"parentSpanId":"ab"}`, long, `{}`)))
	if partial, ok := errors.AsType[*PartialError](err); !ok || partial.Rejected != 4 || !strings.Contains(partial.Reason, "trace id") || len(list) != 1 {
		t.Errorf("%d events, %v", len(list), err)
	}
}

func TestAttributesOnEitherSideOfAnEvent(t *testing.T) {
	list, err := ParseJSON([]byte(jsonRequest(`{` + jsonIDs + `,"attributes":[{"key":"a"}],"events":[{"attributes":[{"key":"e"}]}],"attributes":[{"key":"b"},{"key":"c"}]}`)))
	testkit.Must(t, err)
	got, _ := json.Marshal([]events.Attrs{list[0].Attrs, list[0].OTel.Events[0].Attrs})
	if want := `[{"a":null,"b":null,"c":null},{"e":null}]`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestASmallRequestCannotBecomeAHugeOne(t *testing.T) {
	spans := make([]*tracepb.Span, 200)
	for i := range spans {
		spans[i] = span(1, 0, "")
	}
	if _, err := parseProtobuf(marshal(t, otlptest.NewRequest(attrs("k", strings.Repeat("v", 1<<20)), "", spans...))); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v", err)
	}
}

// checkEvents fails on events that the log could not carry.
func checkEvents(t *testing.T, list []events.Event) {
	for i, e := range list {
		if e.Trace.IsZero() || e.Span.IsZero() || e.Inputs != "" && !json.Valid([]byte(e.Inputs)) {
			t.Fatalf("%+v", e)
		}
		_, err := events.Decode(events.Encode(list[i : i+1])[0])
		testkit.Must(t, err)
	}
}

func FuzzProtobuf(f *testing.F) {
	f.Add(marshal(f, everything()))
	f.Add(marshal(f, turns(1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		list, err := parseProtobuf(bytes.Clone(data))
		checkEvents(t, list)
		if err != nil && strings.Contains(err.Error(), "malformed") && proto.Unmarshal(data, new(otlptest.Request)) == nil {
			t.Fatalf("generated code reads what we refuse: %v", err)
		}
	})
}

func FuzzJSON(f *testing.F) {
	f.Add(protojson.Format(everything()))
	for _, file := range jsonFiles {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, document string) {
		list, _ := ParseJSON([]byte(document))
		checkEvents(t, list)
	})
}

// turns returns turns of 17 spans: a root, and four iterations of a model call and two tools.
func turns(n int) *otlptest.Request {
	var spans []*tracepb.Span
	add := func(parent byte, operation string, pairs ...any) byte {
		id := byte(len(spans)%17 + 1)
		common := []any{"gen_ai.operation.name", operation, "gen_ai.conversation.id", "session-1", "user.id", "user-1", "gen_ai.agent.name", "bot", "app.region", "eu", "app.attempt", 1}
		spans = append(spans, span(id, parent, operation, append(common, pairs...)...))
		return id
	}
	for range n {
		root := add(0, "invoke_agent")
		for range 4 {
			step := add(root, "agent_step")
			add(step, "chat", "gen_ai.request.model", "model-1", "gen_ai.provider.name", "openai", "gen_ai.usage.input_tokens", 1200,
				"gen_ai.usage.output_tokens", 340, "gen_ai.response.finish_reasons", []any{"stop"})
			for range 2 {
				add(step, "execute_tool", "gen_ai.tool.name", "search", "gen_ai.tool.call.id", "call-1", "gen_ai.tool.type", "function",
					"gen_ai.tool.call.arguments", fmt.Sprintf(`{"query":"%0238d"}`, len(spans)))
			}
		}
	}
	return otlptest.NewRequest(attrs("service.name", "agents", "service.instance.id", "pod-1"), "bench", spans...)
}

func BenchmarkDecode(b *testing.B) {
	const n = 30
	binary := marshal(b, turns(n))
	text, _ := protojson.Marshal(turns(n))
	for name, run := range map[string]func() error{
		"protobuf":        func() error { _, err := parseProtobuf(binary); return err },
		"json":            func() error { _, err := ParseJSON(text); return err },
		"generated alone": func() error { return proto.Unmarshal(binary, new(otlptest.Request)) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				testkit.Must(b, run())
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*n*17), "ns/span")
		})
	}
}
