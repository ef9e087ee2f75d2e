package otlp_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/spanloom/spanloom/internal/otlpin"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
	"github.com/spanloom/spanloom/pkg/trace"
)

// turn has content in every place that can hold it, all of it marked "private".
func turn() trace.Result {
	agent, call, tool, search := root(), model(2, "m", 100), span(3, 1, events.Tool, "rm"), span(4, 1, events.Retrieval, "docs")
	agent.Usage.Input, agent.Inputs = events.Counted(300), `"private question"`
	agent.Annotations = []trace.Annotation{{Kind: events.AssistantMessageReceived, Body: events.Body{Outputs: `"private aside"`}}}
	call.FirstToken, call.Usage.CacheWrite, call.Usage.Reasoning = time.Second/2, events.Counted(7), events.Counted(3)
	call.Inputs, call.Outputs = `{"messages":[{"role":"user","content":"private prompt"}]}`, `"private answer"`
	call.Attrs = events.Attrs{events.String("gen_ai.system_instructions", "private"), events.FromJSON("gen_ai.response.finish_reasons", `["length"]`)}
	tool.CallID, tool.Status, tool.Error, tool.ErrorType, tool.Risk = "c1", events.Error, "denied", "no such file /a", events.Destructive
	tool.Inputs, tool.Attrs = `{"private":18446744073709551617}`, events.Attrs{events.String("gen_ai.tool.type", "extension")}
	return result(1, agent, call, tool, search, model(5, "n", 200), span(6, 1, events.Subagent, "scout"))
}

func TestSpansFollowTheConventions(t *testing.T) {
	b := export(t, otlp.Config{}, turn())
	resource := otlptest.Map(b.accepted[0].GetResourceSpans()[0].GetResource().GetAttributes())
	if diff := cmp.Diff(map[string]any{"service.name": "svc", "service.instance.id": "pod", "deployment.environment.name": "prod"}, resource); diff != "" {
		t.Error(diff)
	}
	const internal, client = tracepb.Span_SPAN_KIND_INTERNAL, tracepb.Span_SPAN_KIND_CLIENT
	for name, want := range map[string]struct {
		kind  tracepb.Span_SpanKind
		attrs map[string]any
	}{
		"invoke_agent bot":   {internal, map[string]any{"gen_ai.agent.name": "bot", "spanloom.usage.input_tokens": 300, "openinference.span.kind": "AGENT"}},
		"invoke_agent scout": {internal, map[string]any{"gen_ai.agent.name": "scout", "spanloom.invoker": "subagent"}},
		"chat m": {client, map[string]any{
			"gen_ai.request.model": "m", "gen_ai.provider.name": "openai", "gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": nil,
			"gen_ai.usage.cache_creation.input_tokens": 7, "gen_ai.response.time_to_first_chunk": 0.5, "gen_ai.response.finish_reasons": []any{"length"},
		}},
		"execute_tool rm": {internal, map[string]any{
			"gen_ai.tool.name": "rm", "gen_ai.tool.call.id": "c1", "gen_ai.tool.type": "extension", "error.type": "_OTHER", "agent.decision.risk": "destructive",
		}},
		"retrieval docs": {client, map[string]any{"gen_ai.data_source.id": "docs", "error.type": nil}},
	} {
		s := b.named(t, name)
		wantAttrs(t, s, want.attrs)
		wantAttrs(t, s, map[string]any{
			"gen_ai.operation.name": strings.Fields(name)[0], "gen_ai.conversation.id": "s", "session.id": "s", "user.id": "u",
			"spanloom.sampling.weight": 10.0, "spanloom.log_id": "3-4",
		})
		if s.GetKind() != want.kind {
			t.Errorf("%s is %v", name, s.GetKind())
		}
	}
	if s := b.named(t, "execute_tool rm").GetStatus(); s.GetCode() != tracepb.Status_STATUS_CODE_ERROR || s.GetMessage() != "denied" {
		t.Errorf("status %v", s)
	}
	if b.tokens() != 300 {
		t.Errorf("the back end counts %d tokens, want 300", b.tokens())
	}
}

func TestSpansHaveTheAttributesOfTheirOwnTrace(t *testing.T) {
	onBothTransports(t, func(t *testing.T, b *backend) {
		e, results := open(t, otlp.Config{URL: b.url}), make([]trace.Result, 1)
		for i, session := range []string{"one", "two"} { // From the same memory, as a caller may.
			own := model(2, session+" own", 1)
			own.Attrs = events.Attrs{events.String("session.id", "its own")}
			results[0] = result(byte(i+1), root(), own, model(3, session, 1))
			results[0].Session = session
			testkit.Must(t, e.Write(t.Context(), results))
			wantAttrs(t, b.named(t, "chat "+session+" own"), map[string]any{"session.id": "its own", "gen_ai.conversation.id": session})
			wantAttrs(t, b.named(t, "chat "+session), map[string]any{"session.id": session, "gen_ai.conversation.id": session})
		}
	})
}

func TestContentLeavesOnlyOnRequest(t *testing.T) {
	r := turn()
	if sent := protojson.Format(export(t, otlp.Config{}, r).accepted[0]); strings.Contains(sent, "private") {
		t.Errorf("content left by default: %s", sent)
	}
	if diff := cmp.Diff(turn(), r); diff != "" {
		t.Errorf("Write changed its results: %s", diff)
	}

	b := export(t, otlp.Config{Content: otlp.ContentAttributes}, r)
	wantAttrs(t, b.named(t, "execute_tool rm"), map[string]any{"gen_ai.tool.call.arguments": `{"private":18446744073709551617}`})
	wantAttrs(t, b.named(t, "chat m"), map[string]any{
		"gen_ai.input.messages":  `[{"role":"user","parts":[{"type":"text","content":"private prompt"}]}]`,
		"gen_ai.output.messages": `[{"role":"assistant","parts":[{"type":"text","content":"private answer"}],"finish_reason":"length"}]`,
	})

	tool := export(t, otlp.Config{Content: otlp.ContentEvents}, r).named(t, "execute_tool rm")
	wantAttrs(t, tool, map[string]any{"gen_ai.tool.call.arguments": nil})
	want := map[string]any{"gen_ai.tool.call.arguments": map[string]any{"private": "18446744073709551617"}}
	if diff := cmp.Diff(want, otlptest.Map(tool.GetEvents()[0].GetAttributes())); diff != "" {
		t.Error(diff)
	}
}

func TestToolCallsInMessagesKeepTheirShape(t *testing.T) {
	const want = `[{"role":"assistant","parts":[{"type":"tool_call","id":"c","name":"rm","arguments":{}}]},{"role":"tool","parts":[{"type":"tool_call_response","id":"c","response":"ok"}]}]`
	for _, inputs := range []events.JSON{
		want,
		`[{"role":"assistant","content":null,"tool_calls":[{"id":"c","function":{"name":"rm","arguments":{}}}]},{"role":"tool","tool_call_id":"c","content":"ok"}]`,
		`[{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"rm","input":{}}]},{"role":"tool","content":[{"type":"tool_result","tool_use_id":"c","content":"ok"}]}]`,
	} {
		call := model(2, "m", 1)
		call.Inputs = inputs
		b := export(t, otlp.Config{Content: otlp.ContentAttributes}, result(1, root(), call))
		wantAttrs(t, b.named(t, "chat m"), map[string]any{"gen_ai.input.messages": want})
	}
}

func TestBrokenTextAndLargeIntegersArrive(t *testing.T) {
	s := span(1, 0, events.Custom, "한국어"[:4])
	s.Attrs = events.Attrs{events.String("k\xff", "\xff"), events.FromJSON("ids", `[9007199254740993,18446744073709551617]`), events.FromJSON("id", "18446744073709551617")}
	wantAttrs(t, export(t, otlp.Config{}, result(1, s)).named(t, "한\uFFFD"), map[string]any{
		"k\uFFFD": "\uFFFD", "ids": []any{9007199254740993, "18446744073709551617"}, "id": "18446744073709551617",
	})
}

func TestARevisionSendsOnlyWhatIsNew(t *testing.T) {
	running := model(3, "slow", 0)
	running.Status, running.Usage = events.Abandoned, events.Usage{}
	failing := model(2, "m", 100)
	failing.Status = events.Error
	first := result(1, root(), model(2, "m", 100), running)
	second := result(1, root(), failing, model(3, "slow", 50), model(4, "late", 7))
	second.Revision, second.Replaces, second.Changes = 2, &first.Summary, []trace.Change{trace.Unchanged, trace.Amended, trace.Amended, trace.Added}
	dropped := result(2, root())
	dropped.Kept = false

	b := export(t, otlp.Config{}, first, second, second, dropped)
	if len(b.spans()) != 6 || b.tokens() != 157 {
		t.Fatalf("%d tokens in %v", b.tokens(), b.spans())
	}
	wantAttrs(t, b.named(t, "chat slow"), map[string]any{"error.type": "abandoned"})
	amended := b.named(t, "amended: error")
	if !bytes.Equal(amended.GetParentSpanId(), failing.ID[:]) || amended.GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR {
		t.Errorf("amendment: %v", amended)
	}
	if again := export(t, otlp.Config{}, second).named(t, "amended: error"); !proto.Equal(amended, again) {
		t.Errorf("a repeat differs: %v", again)
	}
}

func TestLateChildrenDoNotRepeatTheirParentsTokens(t *testing.T) {
	agent := root()
	agent.Usage.Input = events.Counted(300)
	first, second := result(1, agent), result(1, agent, model(2, "m", 100), model(3, "m", 200))
	second.Revision, second.Replaces, second.Changes = 2, &first.Summary, []trace.Change{trace.Unchanged, trace.Added, trace.Added}
	if n := export(t, otlp.Config{}, first, second).tokens(); n != 300 {
		t.Errorf("the back end counts %d tokens, want 300", n)
	}
}

func TestAPlaceholderLeavesItsIDFree(t *testing.T) {
	missing := root()
	missing.Flags = trace.Placeholder
	b := export(t, otlp.Config{}, result(1, missing, model(2, "m", 1)))
	top := b.named(t, "invoke_agent bot")
	if bytes.Equal(top.GetSpanId(), missing.ID[:]) || len(top.GetParentSpanId()) > 0 || !bytes.Equal(b.named(t, "chat m").GetParentSpanId(), top.GetSpanId()) {
		t.Errorf("got %v", b.spans())
	}
	wantAttrs(t, top, map[string]any{"spanloom.stands_for": missing.ID.String(), "spanloom.flags": "placeholder"})
}

// ingested returns the results of a request that came in by OTLP.
func ingested(t *testing.T, document []byte) (results []trace.Result) {
	list, err := otlpin.ParseJSON(document)
	testkit.Must(t, err)
	for _, turn := range otlptest.Assemble(t, list) {
		results = append(results, trace.Result{Trace: turn})
	}
	return results
}

func TestASpanThatCameByOTLPLeavesAsItCame(t *testing.T) {
	attrs := otlptest.Attrs
	s := otlptest.NewSpan(1, 9, "ai.toolCall", "ai.operationId", "ai.toolCall", "ai.toolCall.args", `{"a":1}`, "yes", true, "big", 9007199254740993,
		"real", 2.0, "raw", []byte{1, 0xff}, "none", nil, "nested", []any{1, 1.0, attrs("a", []any{})})
	s.Kind, s.Flags, s.TraceState = tracepb.Span_SPAN_KIND_SERVER, 0x301, "a=b"
	s.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_OK}
	s.Events = []*tracepb.Span_Event{{TimeUnixNano: 5, Name: "gen_ai.choice", Attributes: attrs("message", "text")}}
	s.Links = []*tracepb.Span_Link{{TraceId: s.GetTraceId(), SpanId: []byte{7: 8}, TraceState: "c=d", Attributes: attrs("l", 1)}}
	want := otlptest.NewRequest(attrs("service.name", "svc", "pid", 7), "ai", s)
	resource := want.GetResourceSpans()[0]
	scope := resource.GetScopeSpans()[0]
	resource.SchemaUrl, scope.SchemaUrl, scope.Scope.Version, scope.Scope.Attributes = "r", "s", "1", attrs("k", "v")

	got := export(t, otlp.Config{Content: otlp.ContentAttributes}, ingested(t, []byte(protojson.Format(want)))...).accepted[0]
	sent := spansOf(got)[0]
	wantAttrs(t, sent, map[string]any{"gen_ai.operation.name": "execute_tool"})
	sent.Attributes = sent.GetAttributes()[:len(s.GetAttributes())]
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Error(diff)
	}
}

func TestNoDialectsContentLeavesByDefault(t *testing.T) {
	s := otlptest.NewSpan(1, 0, "x", "gen_ai.prompt.name", "greeting", "gen_ai.request.max_tokens", 5, "db.query.text", "SELECT 1")
	for key := range strings.FieldsSeq(`gen_ai.input.messages gen_ai.output.messages gen_ai.system_instructions gen_ai.tool.definitions
		gen_ai.prompt.variable.x gen_ai.tool.call.arguments gen_ai.tool.call.result gen_ai.retrieval.query.text gen_ai.retrieval.documents
		gen_ai.memory.records gen_ai.prompt.0.content gen_ai.completion.0.content input.value output.value tool.parameters
		llm.input_messages.0.message.content llm.output_messages.0.message.content retrieval.documents.0.document.content
		traceloop.entity.input traceloop.entity.output ai.prompt ai.prompt.messages ai.response.text ai.response.toolCalls ai.response.object
		ai.toolCall.args ai.toolCall.result pydantic_ai.all_messages final_result events tool_arguments tool_response user_prompt
		gcp.vertex.agent.llm_request gcp.vertex.agent.llm_response gcp.vertex.agent.tool_call_args gcp.vertex.agent.tool_response acme.system_prompt`) {
		s.Attributes = append(s.Attributes, otlptest.Attrs(key, "private")...)
	}
	for name, key := range map[string]string{"gen_ai.assistant.message": "content", "gen_ai.choice": "message", "log": "gen_ai.prompt"} {
		s.Events = append(s.Events, &tracepb.Span_Event{Name: name, Attributes: otlptest.Attrs(key, "private")})
	}
	b := export(t, otlp.Config{}, ingested(t, []byte(protojson.Format(otlptest.NewRequest(nil, "", s))))...)
	if sent := protojson.Format(b.accepted[0]); strings.Contains(sent, "private") {
		t.Errorf("content left: %s", sent)
	}
	wantAttrs(t, b.named(t, "x"), map[string]any{"gen_ai.prompt.name": "greeting", "gen_ai.request.max_tokens": 5, "db.query.text": "SELECT 1"})
}

func TestABackEndCountsTheTokensOfRecordingsOnce(t *testing.T) {
	for _, r := range otlptest.Recordings(t) {
		var requests [][]byte
		for _, document := range r.Documents {
			requests = append(requests, bytes.Trim(document, "[]"))
		}
		b := export(t, otlp.Config{}, ingested(t, []byte("["+string(bytes.Join(requests, []byte(",")))+"]"))...)
		if b.tokens() != r.Facts.InputTokens {
			t.Errorf("%s: %d tokens, want %d", r.Name, b.tokens(), r.Facts.InputTokens)
		}
		for _, s := range b.spans() {
			for key, value := range otlptest.Map(s.GetAttributes()) {
				if text, _ := value.(string); len(text) > 600 {
					t.Errorf("%s: %s looks like content", r.Name, key)
				}
			}
		}
	}
}

func TestProfiles(t *testing.T) {
	r := turn()
	r.Spans[0].RemoteParent = events.SpanID{7: 99}
	for _, c := range []struct {
		profile, key, path, authorization string
		hasRoot                           bool
		model, tool                       map[string]any
	}{
		{profile: "jaeger", path: "/v1/traces"},
		{profile: "tempo", key: "1:t", path: "/v1/traces", authorization: "Basic MTp0"},
		{
			profile: "phoenix", key: "k", path: "/v1/traces", authorization: "Bearer k", hasRoot: true,
			model: map[string]any{"llm.token_count.completion_details.reasoning": 3},
			tool:  map[string]any{"input.value": `{"private":18446744073709551617}`, "input.mime_type": "application/json", "openinference.span.kind": "TOOL"},
		},
		{
			profile: "langfuse", key: "pk:sk", path: "/api/public/otel/v1/traces", authorization: "Basic cGs6c2s=", hasRoot: true,
			model: map[string]any{"langfuse.observation.completion_start_time": "2001-09-09T01:46:40.500000002Z", "gen_ai.usage.cache_write.input_tokens": nil},
		},
	} {
		b := export(t, otlp.Config{Profile: c.profile, Key: c.key, Content: otlp.ContentAttributes}, r)
		top := b.named(t, "invoke_agent bot")
		if b.path != c.path || b.header.Get("Authorization") != c.authorization || (len(top.GetParentSpanId()) == 0) != c.hasRoot || (len(top.GetLinks()) == 1) != c.hasRoot {
			t.Errorf("%s: %s %v %v", c.profile, b.path, b.header, top)
		}
		wantAttrs(t, b.named(t, "chat m"), c.model)
		wantAttrs(t, b.named(t, "execute_tool rm"), c.tool)
	}
}
