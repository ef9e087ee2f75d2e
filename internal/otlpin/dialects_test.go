package otlpin

import (
	"encoding/hex"
	"encoding/json"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/dialect"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

var span, attrs = otlptest.NewSpan, otlptest.Attrs

func marshal(t testing.TB, request *otlptest.Request) []byte {
	t.Helper()
	data, err := proto.Marshal(request)
	testkit.Must(t, err)
	return data
}

func read(t testing.TB, scope string, spans ...*tracepb.Span) []events.Event {
	t.Helper()
	list, err := parseProtobuf(marshal(t, otlptest.NewRequest(nil, scope, spans...)))
	testkit.Must(t, err)
	return list
}

func withEvent(s *tracepb.Span, name string, pairs ...any) *tracepb.Span {
	s.Events = append(s.Events, &tracepb.Span_Event{Name: name, Attributes: attrs(pairs...)})
	return s
}

func TestEachDialectGivesTheSameTurn(t *testing.T) {
	const args, result = `{"path":"/a"}`, "done"
	for name, c := range map[string]struct {
		scope string
		spans []*tracepb.Span
	}{
		"GenAI": {"", []*tracepb.Span{
			span(1, 0, "invoke_agent bot", "gen_ai.operation.name", "invoke_agent", "gen_ai.agent.name", "bot", "gen_ai.conversation.id", "s", "user.id", "u",
				"gen_ai.usage.input_tokens", 100, "gen_ai.usage.output_tokens", 20),
			span(2, 1, "call", "gen_ai.operation.name", "chat", "gen_ai.request.model", "m", "gen_ai.usage.input_tokens", 100,
				"gen_ai.usage.output_tokens", 20, "gen_ai.usage.cache_read.input_tokens", 60),
			span(3, 1, "execute_tool rm", "gen_ai.operation.name", "execute_tool", "gen_ai.tool.call.arguments", attrs("path", "/a"), "gen_ai.tool.call.result", result),
		}},
		"OpenInference": {"", []*tracepb.Span{
			span(1, 0, "run", "openinference.span.kind", "AGENT", "agent.name", "bot", "session.id", "s", "user.id", "u", "llm.token_count.prompt", 100),
			span(2, 1, "call", "openinference.span.kind", "LLM", "llm.model_name", "m", "llm.token_count.prompt", 100,
				"llm.token_count.completion", 20, "llm.token_count.prompt_details.cache_read", 60),
			span(3, 1, "rm._use", "openinference.span.kind", "TOOL", "tool.name", "rm", "input.value", args, "output.value", result),
		}},
		"OpenLLMetry": {"", []*tracepb.Span{
			span(1, 0, "bot.workflow", "traceloop.span.kind", "workflow", "traceloop.entity.name", "bot",
				"traceloop.association.properties.session_id", "s", "traceloop.association.properties.user_id", "u"),
			span(2, 1, "call", "llm.request.type", "chat", "gen_ai.request.model", "m", "gen_ai.usage.prompt_tokens", 100,
				"gen_ai.usage.completion_tokens", 20, "gen_ai.usage.cache_read_input_tokens", 60, "llm.usage.total_tokens", 120),
			span(3, 1, "rm.tool", "traceloop.span.kind", "tool", "traceloop.entity.name", "rm", "traceloop.entity.input", args, "traceloop.entity.output", result),
		}},
		"Vercel": {"ai", []*tracepb.Span{
			span(1, 0, "ai.streamText", "ai.operationId", "ai.streamText", "ai.telemetry.functionId", "bot", "ai.model.id", "m",
				"ai.telemetry.metadata.sessionId", "s", "ai.telemetry.metadata.userId", "u", "ai.usage.inputTokens", 100),
			span(2, 1, "call", "ai.operationId", "ai.streamText.doStream", "ai.model.id", "m", "ai.usage.inputTokens", 100.0,
				"ai.usage.outputTokens", 20, "ai.usage.cachedInputTokens", 60),
			span(3, 1, "ai.toolCall", "ai.operationId", "ai.toolCall", "ai.toolCall.name", "rm", "ai.toolCall.args", args, "ai.toolCall.result", result),
		}},
		"older Pydantic AI": {"pydantic-ai", []*tracepb.Span{
			span(1, 0, "agent run", "agent_name", "bot", "model_name", "m", "session.id", "s", "enduser.id", "u", "gen_ai.usage.input_tokens", 100),
			span(2, 1, "call", "gen_ai.operation.name", "chat", "gen_ai.request.model", "m", "gen_ai.usage.input_tokens", 100,
				"gen_ai.usage.output_tokens", 20, "gen_ai.usage.details.cache_read_tokens", 60),
			span(3, 1, "running tool", "gen_ai.tool.name", "rm", "tool_arguments", args, "tool_response", result),
		}},
		"ADK": {"gcp.vertex.agent", []*tracepb.Span{
			span(1, 0, "invoke_agent bot", "gen_ai.operation.name", "invoke_agent", "gen_ai.agent.name", "bot", "gcp.vertex.agent.session_id", "s", "user.id", "u"),
			span(2, 1, "call", "gen_ai.request.model", "m", "gen_ai.usage.input_tokens", 100, "gen_ai.usage.output_tokens", 20, "gen_ai.usage.cache_read.input_tokens", 60),
			span(3, 1, "execute_tool rm", "gen_ai.operation.name", "execute_tool", "gcp.vertex.agent.llm_request", "{}", "gcp.vertex.agent.llm_response", "{}",
				"gcp.vertex.agent.tool_call_args", args, "gcp.vertex.agent.tool_response", result),
		}},
		"Strands": {"strands.telemetry.tracer", []*tracepb.Span{
			span(1, 0, "invoke_agent bot", "gen_ai.operation.name", "invoke_agent", "gen_ai.agent.name", "bot", "session.id", "s", "user.id", "u", "gen_ai.usage.input_tokens", 9000),
			span(2, 1, "call", "gen_ai.operation.name", "chat", "gen_ai.request.model", "m", "gen_ai.usage.input_tokens", 40,
				"gen_ai.usage.output_tokens", 20, "gen_ai.usage.cache_read_input_tokens", 60, "gen_ai.usage.total_tokens", 120),
			withEvent(withEvent(span(3, 1, "execute_tool rm", "gen_ai.operation.name", "execute_tool", "gen_ai.tool.name", "rm"),
				"gen_ai.tool.message", "content", args), "gen_ai.choice", "message", result),
		}},
		"LangSmith": {"langsmith", []*tracepb.Span{
			span(1, 0, "bot", "langsmith.span.kind", "chain", "gen_ai.operation.name", "invoke_agent", "gen_ai.agent.name", "bot", "gen_ai.usage.input_tokens", 100,
				"langsmith.metadata.thread_id", "s", "langsmith.metadata.user_id", "u"),
			span(2, 1, "call", "langsmith.span.kind", "LLM", "gen_ai.request.model", "m", "gen_ai.usage.input_tokens", 100,
				"gen_ai.usage.output_tokens", 20, "gen_ai.usage.cache_read.input_tokens", 60),
			span(3, 1, "rm", "langsmith.span.kind", "tool", "gen_ai.prompt", []byte(args), "gen_ai.completion", []byte(result)),
		}},
		"Langfuse": {"langfuse-sdk", []*tracepb.Span{
			span(1, 0, "bot", "langfuse.observation.type", "agent", "gen_ai.agent.name", "bot", "langfuse.session.id", "s", "langfuse.user.id", "u"),
			span(2, 1, "call", "langfuse.observation.type", "generation", "langfuse.observation.model.name", "m",
				"langfuse.observation.usage_details", `{"input": 40, "input_cached_tokens": 60, "output": 15, "output_reasoning_tokens": 5, "total": 120}`),
			span(3, 1, "rm", "langfuse.observation.type", "tool", "langfuse.observation.input", args, "langfuse.observation.output", result),
		}},
		"Claude Code": {"", []*tracepb.Span{
			span(1, 0, "claude_code.interaction", "gen_ai.agent.name", "bot", "session.id", "s", "user.id", "u"),
			span(2, 1, "claude_code.llm_request", "model", "m", "input_tokens", 40, "output_tokens", "20", "cache_read_tokens", 60),
			span(3, 1, "claude_code.tool", "tool_name", "rm", "tool_input", args, "gen_ai.tool.call.result", result),
		}},
	} {
		t.Run(name, func(t *testing.T) {
			turn := otlptest.Assemble(t, read(t, c.scope, c.spans...))[0]
			want := "turn bot ok\n  llm " + c.spans[1].GetName() + " ok 100/20\n  tool rm ok\n"
			if diff := cmp.Diff(want, otlptest.Outline(turn.Spans)); diff != "" {
				t.Fatal(diff)
			}
			if turn.Session != "s" || turn.User != "u" || turn.Agent != "bot" || turn.Models[0].Model != "m" || turn.Usage.CacheRead.N() != 60 || turn.Flags != 0 {
				t.Errorf("summary: %+v", turn.Summary)
			}
			tool := turn.Spans[2]
			if tool.Inputs != args || tool.Outputs != `"done"` {
				t.Errorf("the tool took %s and gave %s", tool.Inputs, tool.Outputs)
			}
			stored, _ := json.Marshal(tool)
			if n := strings.Count(string(stored), result); n != 1 {
				t.Errorf("the result is stored %d times: %s", n, stored)
			}
			if bare, _ := json.Marshal(dialect.WithoutContent(tool.Body)); strings.Contains(string(bare), result) || strings.Contains(string(bare), "/a") {
				t.Errorf("content is left in %s", bare)
			}
		})
	}
}

func TestTypes(t *testing.T) {
	for _, c := range []struct {
		scope string
		span  *tracepb.Span
		want  events.SpanType
	}{
		{"", span(1, 0, "GET /", "http.method", "GET"), events.Custom},
		{"", span(1, 0, "x", "llm.model", "m", "llm.prompt_tokens", 1), events.LLM},
		{"", span(1, 0, "x", "tool.name", "rm"), events.Tool},
		{"crewai.telemetry", span(1, 0, "Tool Usage", "tool_name", "rm", "model", "T"), events.Custom},
		{"", span(1, 0, "turn"), events.Custom},
		{"", span(1, 0, "Step 12", "openinference.span.kind", "CHAIN"), events.Iteration},
		{"", span(1, 0, "x", "openinference.span.kind", "CHAIN", "llm.model_name", "m"), events.Custom},
		{"", span(1, 0, "x", "gen_ai.operation.name", "execute_task", "openinference.span.kind", "RETRIEVER"), events.Retrieval},
		{"", span(1, 0, "x", "gen_ai.operation.name", "agent_step"), events.Iteration},
		{"", span(1, 0, "x", "gen_ai.operation.name", "embeddings", "langsmith.span.kind", "retriever"), events.Retrieval},
		{"", span(1, 0, "x", "gen_ai.operation.name", "chat", "langsmith.span.kind", "prompt"), events.Custom},
		{"", span(1, 0, "x", "gen_ai.operation.name", "invoke_swarm", "gen_ai.request.model", "m"), events.Subagent},
		{"", span(1, 0, "x", "gen_ai.operation.name", "chain", "langsmith.span.kind", "chain", "gen_ai.request.model", "m"), events.Custom},
		{"", span(1, 0, "x", "event_loop.cycle_id", "c"), events.Iteration},
		{"ai", span(1, 0, "x", "ai.operationId", "ai.embed", "ai.model.id", "m"), events.Custom},
		{"ai", span(1, 0, "x", "ai.operationId", "ai.embed.doEmbed"), events.Embedding},
		{"", span(1, 0, "claude_code.tool.execution", "tool_name", "Bash"), events.Custom},
	} {
		if got := read(t, c.scope, c.span)[0].Type; got != c.want {
			t.Errorf("%v is %v, want %v", c.span, got, c.want)
		}
	}
}

func TestUsageHasOneMeaning(t *testing.T) {
	const in, out, total = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.total_tokens"
	for want, s := range map[string]*tracepb.Span{
		`{"input":5,"output":100,"reasoning":40}`: span(1, 0, "x", in, 5, out, 100, "gen_ai.usage.reasoning_tokens", 40, total, 105),
		`{"input":5,"output":140,"reasoning":40}`: span(1, 0, "x", in, 5, out, 100, "gen_ai.usage.reasoning_tokens", 40, total, 145),
		`{"input":100,"cache_read":900}`:          span(1, 0, "x", in, 100, "gen_ai.usage.cache_read_input_tokens", 900),
		`{"input":0}`:                             span(1, 0, "x", in, 0, out, -1),
		`{}`:                                      span(1, 0, "x", in, "NaN", out, "many"),
	} {
		if got, _ := json.Marshal(read(t, "", s)[0].Usage); string(got) != want {
			t.Errorf("usage is %s, want %s", got, want)
		}
	}
}

func TestARunningTotalIsNotTheTurnsUsage(t *testing.T) {
	e := read(t, "strands.telemetry.tracer", span(1, 0, "x", "gen_ai.operation.name", "invoke_agent", "gen_ai.usage.input_tokens", 9000))[0]
	if e.Usage.Known() {
		t.Errorf("usage is %+v", e.Usage)
	}
}

func TestFirstTokenInEitherUnit(t *testing.T) {
	for _, e := range read(t, "",
		span(1, 0, "x", "llm.model", "m", "gen_ai.response.time_to_first_chunk", 0.25),
		span(2, 0, "x", "llm.model", "m", "ai.response.msToFirstChunk", 250.0),
		span(3, 0, "claude_code.llm_request", "ttft_ms", 250),
	) {
		if e.FirstToken != 250*time.Millisecond {
			t.Errorf("span %v: %v", e.Span, e.FirstToken)
		}
	}
}

func TestOutcomes(t *testing.T) {
	failing := func(s *tracepb.Span, message string) *tracepb.Span {
		s.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: message}
		return s
	}
	throwing := func(class string, pairs ...any) *tracepb.Span {
		return withEvent(span(1, 0, "x", pairs...), "exception", "exception.type", class, "exception.message", "thrown")
	}
	for want, s := range map[string]*tracepb.Span{
		"ok//":                              throwing("Handled"),
		"error/Timeout/thrown":              failing(throwing("Timeout"), ""),
		"error/429/slow down":               failing(throwing("HTTPError", "error.type", "429"), "slow down"),
		"error//":                           span(1, 0, "x", "gen_ai.tool.status", "error"),
		"error//exit 1":                     span(1, 0, "claude_code.tool.execution", "success", false, "error", "exit 1"),
		"interrupted/GraphInterrupt/thrown": failing(throwing("GraphInterrupt"), ""),
	} {
		e := read(t, "", s)[0]
		if got := e.Status.String() + "/" + e.ErrorType + "/" + e.Error; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestResourceAndRisk(t *testing.T) {
	resource := attrs("service.name", "svc", "deployment.environment", "prod", "host.name", "h", "service.instance.id", "i", "session.id", "outer", "user.id", "u")
	list, err := parseProtobuf(marshal(t, otlptest.NewRequest(resource, "", span(1, 0, "x", events.AttrRisk, "Destructive"), span(2, 1, "x", "session.id", "inner"))))
	testkit.Must(t, err)
	want := events.Source{Origin: events.OTLP, User: "u", Service: "svc", Environment: "prod", Instance: "i"}
	if *list[0].Source != want || list[0].Session != "outer" || list[1].Session != "inner" || list[0].Risk != events.Destructive {
		t.Errorf("got %+v from %+v", list, list[0].Source)
	}
}

func TestAnAgentUnderAForeignParentIsAHealthyTurn(t *testing.T) {
	for _, flags := range []uint32{0, 0x301} {
		agent := span(1, 9, "bot", "gen_ai.operation.name", "invoke_agent")
		agent.Flags = flags
		turn := otlptest.Assemble(t, read(t, "", span(2, 1, "x", "tool.name", "rm"), agent))[0]
		if got := otlptest.Outline(turn.Spans); got != "turn bot ok\n  tool rm ok\n" || turn.IsError() || turn.Flags != 0 {
			t.Errorf("flags %#x: %v\n%s", flags, turn.Flags, got)
		}
	}
}

func TestRecordingsGiveTheirFactsInAnyOrder(t *testing.T) {
	for _, r := range otlptest.Recordings(t) {
		t.Run(r.Name, func(t *testing.T) {
			var list []events.Event
			for _, document := range r.Documents {
				more, err := ParseJSON(document)
				testkit.Must(t, err)
				list = append(list, more...)
			}
			random := rand.New(rand.NewPCG(1, 2))
			outlines := map[events.TraceID]string{}
			for range 4 {
				var got otlptest.Facts
				for _, turn := range otlptest.Assemble(t, list) {
					got.Add(&turn.Summary)
					outline := turn.Session + "\n" + otlptest.Outline(turn.Spans)
					if before, ok := outlines[turn.ID]; ok && before != outline {
						t.Errorf("another order gave another tree: %s", cmp.Diff(before, outline))
					}
					outlines[turn.ID] = outline
				}
				if got != r.Facts {
					t.Fatalf("got %+v, want %+v", got, r.Facts)
				}
				random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] })
			}
		})
	}
}

// sample assembles a flat list of spans, which is not OTLP but has a dialect's real attributes.
func sample(t *testing.T, name string) trace.Trace {
	text, err := os.ReadFile(testkit.Recording(t, name))
	testkit.Must(t, err)
	var flat []struct {
		ID         string `json:"span_id"`
		Parent     string `json:"parent_span_id"`
		Name       string
		Attributes map[string]any
		Scope      struct{ Name string }
	}
	testkit.Must(t, json.Unmarshal(text, &flat))
	var list []events.Event
	for _, f := range flat {
		s := span(1, 0, f.Name)
		s.SpanId, _ = hex.DecodeString(f.ID)
		s.ParentSpanId, _ = hex.DecodeString(f.Parent)
		for key, value := range f.Attributes {
			s.Attributes = append(s.Attributes, attrs(key, value)...)
		}
		list = append(list, read(t, f.Scope.Name, s)...)
	}
	return otlptest.Assemble(t, list)[0]
}

func TestSamplesOfAttributes(t *testing.T) {
	for name, want := range map[string]otlptest.Facts{
		"spans-pydantic-ai.json":                    {Traces: 1, Spans: 4, InputTokens: 1251, OutputTokens: 78},
		"spans-claude-agent-sdk-openinference.json": {Traces: 1, Spans: 10, InputTokens: 132, OutputTokens: 850},
	} {
		turn := sample(t, name)
		var got otlptest.Facts
		if got.Add(&turn.Summary); got != want || turn.Flags.Has(trace.Placeholder) || len(turn.Tools) == 0 || turn.Models[0].Model == "" {
			t.Errorf("%s: got %+v, want %+v: %+v", name, got, want, turn.Summary)
		}
	}
}
