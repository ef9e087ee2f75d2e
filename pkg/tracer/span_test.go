package tracer_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/risk"
	"github.com/spanloom/spanloom/pkg/tracer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

func tool(name string) tracer.Op { return tracer.Op{Type: events.Tool, Name: name} }

// leaf records a span with nothing in it.
func leaf(ctx context.Context, op tracer.Op, err error) {
	_, s := tracer.Start(ctx, op)
	s.End(err)
}

func TestRootFollowsTheInjectedClockAndIDs(t *testing.T) {
	var seconds, ids atomic.Int64
	r := tt.Start(t, tracer.Config{
		Agent: "bot", Service: "svc", Environment: "prod", Instance: "i-1", Runtime: "agent:bot",
		Now:   func() time.Time { return time.Unix(seconds.Add(2), 0) },
		NewID: func() [8]byte { return [8]byte{7: byte(ids.Add(1))} },
	})
	_, root := r.StartTurn(t.Context(), tracer.Turn{Session: "s", User: "u-1"})
	root.End(nil)
	root.End(errBoom)
	root.Set(events.Int("late", 1))

	tree := r.Trace(root.TraceID())
	tree.Is("turn:bot")
	s := tree.Span("bot")
	tt.Equal(t, "trace id", tree.ID.String(), "00000000000000010000000000000002")
	tt.Equal(t, "root id", s.ID, tree.ID.Root())
	tt.Equal(t, "latency", s.Duration(), 2*time.Second)
	tt.Equal(t, "source", *s.Source, events.Source{Agent: "bot", User: "u-1", Service: "svc", Environment: "prod", Instance: "i-1", Runtime: "agent:bot"})
	logged := testkit.Logged(t, r.Bus)
	tt.Equal(t, "events", len(logged), 2)
	tt.Equal(t, "count", logged[1].Count, 1)
}

type classed struct{}

func (classed) Error() string     { return "slow down" }
func (classed) ErrorType() string { return "rate_limit" }

func TestErrorDecidesStatusAndClass(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	for _, c := range []struct {
		err         error
		status      events.Status
		text, class string
	}{
		{errBoom, events.Error, "boom", ""},
		{fmt.Errorf("a: %w", &fs.PathError{Op: "open", Path: "x", Err: errBoom}), events.Error, "a: open x: boom", "*fs.PathError"},
		{fmt.Errorf("a: %w", classed{}), events.Error, "a: slow down", "rate_limit"},
		{context.DeadlineExceeded, events.Error, "context deadline exceeded", "timeout"},
		{(*fs.PathError)(nil), events.Error, "<nil>", ""},
		{fmt.Errorf("a: %w", context.Canceled), events.Interrupted, "a: context canceled", ""},
		{tracer.ErrInterrupted, events.Interrupted, "interrupted", ""},
	} {
		s := r.Turn(func(ctx context.Context) { leaf(ctx, tool("t"), c.err) }).Span("t")
		tt.Equal(t, "outcome", fmt.Sprint(s.Status, "|", s.Error, "|", s.ErrorType), fmt.Sprint(c.status, "|", c.text, "|", c.class))
	}
}

func TestParallelWorkKeepsItsParents(t *testing.T) {
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		var all sync.WaitGroup
		for i := range 50 {
			all.Go(func() {
				ctx, s := tracer.Start(ctx, tracer.Op{Type: events.Subagent, Name: fmt.Sprint("a", i)})
				leaf(ctx, tool(fmt.Sprint("t", i)), nil)
				s.End(nil)
			})
		}
		all.Wait()
	})
	for i := range 50 {
		s := tree.Span(fmt.Sprint("t", i))
		tt.Equal(t, "parent", s.Parent, tree.Span(fmt.Sprint("a", i)).ID)
		tt.Equal(t, "invoker", s.Invoker, "subagent")
	}
}

func TestLoopThatReusesItsContextGivesSiblings(t *testing.T) {
	tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		for n := 1; n <= 3; n++ {
			var s *tracer.Span
			ctx, s = tracer.StartIteration(ctx, n)
			s.End(nil)
		}
	}).Is("turn:agent[iteration 1 iteration 2 iteration 3]")
}

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("no") }

func TestPayloadsAreSnapshotsOfAnyValue(t *testing.T) {
	r := tt.Start(t, tracer.Config{Capture: redact.Full})
	args, raw := map[string]any{"path": "a<b", "api_key": "hunter2", "n": uint64(math.MaxUint64)}, []byte(`{"a":1}`)
	loop := map[string]any{}
	loop["self"] = loop
	cases := []struct {
		value any
		want  events.JSON
	}{
		{args, `{"api_key":"***REDACTED***","n":18446744073709551615,"path":"a<b"}`},
		{struct{ A int }{1}, `{"A":1}`},
		{"say \"hi\"", `"say \"hi\""`},
		{json.RawMessage(raw), `{"a":1}`},
		{raw, `"{\"a\":1}"`},
		{events.JSON(`{broken`), `"{broken"`},
		{nil, ``},
		{make(chan int), `"(a chan int that cannot be marshalled)"`},
		{explosive{}, `"(a tracer_test.explosive that cannot be marshalled)"`},
		{loop, `"(a map[string]interface {} that cannot be marshalled)"`},
	}
	tree := r.Turn(func(ctx context.Context) {
		for i, c := range cases {
			_, s := tracer.Start(ctx, tracer.Op{Type: events.Tool, Name: fmt.Sprint(i), Input: c.value})
			s.SetOutput(c.value)
			s.End(nil)
		}
		clear(args)
		clear(raw)
	})
	for i, c := range cases {
		tt.Equal(t, "input", tree.Span(fmt.Sprint(i)).Inputs, c.want)
		tt.Equal(t, "output", tree.Span(fmt.Sprint(i)).Outputs, c.want)
	}
}

func TestSummaryModeSendsOnlySizesButToolInputs(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	for _, c := range []struct {
		value any
		chars int
	}{{"한국어", 3}, {strings.Repeat("é", 50_000), 50_000}, {[]byte("é!"), 2}, {[]string{"é"}, 5}} {
		tree := r.Turn(func(ctx context.Context) {
			for _, typ := range []events.SpanType{events.LLM, events.Tool} {
				_, _ = tracer.Run(ctx, tracer.Op{Type: typ, Input: c.value}, func(context.Context) (any, error) { return c.value, nil })
			}
		})
		model, call := tree.Span("llm"), tree.Span("tool")
		tt.Equal(t, "payloads left", model.Inputs+model.Outputs+call.Outputs, "")
		tt.Equal(t, "sizes", [3]int{model.InputSize, model.OutputSize, call.OutputSize}, [3]int{c.chars, c.chars, c.chars})
		tt.Equal(t, "tool input kept", call.Inputs != "", true)
	}
}

func TestSecretsNeverReachTheLog(t *testing.T) {
	const canary = "sk-proj-abcdefghijklmnopqrstuvwxyz0123456789"
	r := tt.Start(t, tracer.Config{Capture: redact.Full, Service: canary})
	ctx, root := r.StartTurn(t.Context(), tracer.Turn{Session: "s", User: canary, Input: canary}, events.String("a", canary))
	_, s := tracer.Start(ctx, tracer.Op{Type: events.Tool, Name: canary, CallID: canary, Input: []string{canary}})
	s.AppendOutput(canary[:10])
	s.AppendOutput(canary[10:])
	s.Note("seen", events.String("b", canary))
	s.End(errors.New(canary))
	root.End(nil)
	tt.Equal(t, "spans", r.Trace(root.TraceID()).SpanCount, 2)
	for _, e := range testkit.Logged(t, r.Bus) {
		if text := fmt.Sprintf("%+v %+v", e, *e.Source); strings.Contains(text, canary[12:]) {
			t.Errorf("the log has %s", text)
		}
	}
}

func TestRedactorThatPanicsCostsOnlyThePayload(t *testing.T) {
	broken, err := redact.New(redact.Config{Custom: func(*events.Body) error { panic("no") }})
	testkit.Must(t, err)
	tree := tt.Start(t, tracer.Config{Redactor: broken}).Turn(func(ctx context.Context) {
		leaf(ctx, tracer.Op{Type: events.Tool, Name: "t", Input: "private"}, nil)
	})
	tree.Is("turn:agent[tool:t]")
	tt.Equal(t, "input", tree.Span("t").Inputs, "")
}

func TestHugeEventKeepsItsOutcomeAndItsNeighbours(t *testing.T) {
	huge := strings.Repeat("x ", 1<<20)
	r := tt.Start(t, tracer.Config{Capture: redact.Full, QueueBytes: 256 << 10})
	tree := r.Turn(func(ctx context.Context) {
		_, s := tracer.Start(ctx, tracer.Op{Type: events.LLM, Model: "m", Input: huge}, events.String("big", huge), events.Int("small", 1))
		s.AppendOutput(huge)
		s.SetUsage(events.Usage{Input: events.Counted(7)})
		for i := range 300 {
			s.Set(events.Int(fmt.Sprint("k", i), i))
		}
		s.End(errors.New(huge))
	})
	tree.Is("turn:agent[llm:m!error]")
	s := tree.Span("m")
	tt.Equal(t, "sizes", [2]int{s.InputSize, s.OutputSize}, [2]int{len(huge), len(huge)})
	tt.Equal(t, "tokens", s.Usage.Input.N(), 7)
	tt.Equal(t, "attributes", tt.Attr(s, "small")+tt.Attr(s, "big"), "1")
	tt.Equal(t, "attributes dropped", tt.Attr(s, "spanloom.dropped_attributes"), "44")
}

func TestRawEventsFindTheirPlace(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	raw := func(kind events.Kind, call string) events.Event {
		return events.Event{Head: events.Head{Kind: kind, CallID: call, Name: call}}
	}
	tree := r.Turn(func(ctx context.Context) {
		ctx, round := tracer.StartIteration(ctx, 1)
		r.Emit(ctx, raw("AssistantMessageReceived", ""))
		r.Emit(ctx, raw(events.ToolUseStarted, "both"))
		inner, s := tracer.Start(ctx, tracer.Op{Type: events.Tool, Name: "both", CallID: "both"})
		r.Emit(inner, raw(events.ToolResultReady, "both"))
		s.Note(events.PostTool)
		s.End(nil)
		r.Emit(ctx, raw("PRE_TOOL", "raw"))
		r.Emit(ctx, events.Event{Head: raw(events.PostTool, "raw").Head, Body: events.Body{Error: "boom"}})
		round.End(nil)
	})
	tree.Is("turn:agent[iteration 1[tool:both tool:raw!error]]")
	tt.Equal(t, "annotation", tree.Span("iteration 1").Annotations[0].Kind, events.AssistantMessageReceived)
	tt.Equal(t, "note that is not an end", tree.Span("both").Annotations[0].Name, "post_tool")

	id := events.ParseTraceID("t-1")
	for _, kind := range []events.Kind{events.OnStart, events.OnStop} {
		r.Emit(t.Context(), events.Event{Session: "other", Head: events.Head{Kind: kind, Trace: id}})
	}
	r.Trace(id).Is("turn")
}

func TestPanicIsRecordedAndGoesOn(t *testing.T) {
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		defer func() { tt.Equal(t, "panic", recover(), any(errBoom)) }()
		_, _ = tracer.Run(ctx, tool("t"), func(context.Context) (int, error) { panic(errBoom) })
	})
	tree.Is("turn:agent[tool:t!error]")
	s := tree.Span("t")
	tt.Equal(t, "error", s.ErrorType+"|"+s.Error, "panic|panic: boom")
	tt.Equal(t, "stack names the test", strings.Contains(tt.Attr(s, "exception.stacktrace"), t.Name()), true)
}

func TestRetrievalAndGuardrailAreDescribedInSummaryMode(t *testing.T) {
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		found, err := tracer.Retrieve(ctx, "wiki", "q", func(context.Context) ([]string, error) { return []string{"a", "b"}, nil }, strings.ToUpper)
		tt.Equal(t, "result", fmt.Sprint(found, err), "[a b] <nil>")
		passed, reason, err := tracer.Guard(ctx, "topic", "q", func(context.Context) (bool, string, error) { return false, "off topic", nil })
		tt.Equal(t, "result", fmt.Sprintln(passed, reason, err), "false off topic <nil>\n")
	})
	tree.Is("turn:agent[retrieval:wiki guardrail:topic]")
	tt.Equal(t, "count", tt.Attr(tree.Span("wiki"), "retrieval.document_count"), "2")
	tt.Equal(t, "ids", tt.Attr(tree.Span("wiki"), "retrieval.document_ids"), `["A","B"]`)
	tt.Equal(t, "passed", tt.Attr(tree.Span("topic"), "guardrail.passed"), "false")
}

func TestTracingOffAllocatesNothing(t *testing.T) {
	var off *tracer.Tracer
	args, headers := map[string]any{"a": 1}, map[string][]string{}
	allocs := testing.AllocsPerRun(100, func() {
		ctx, root := off.StartTurn(t.Context(), tracer.Turn{Session: "s"})
		ctx, s := tracer.Start(ctx, tracer.Op{Type: events.Tool, Input: args}, events.Int("a", 1), events.String("b", "c"))
		s.Set(events.Int("a", 1))
		s.SetOutput(args)
		s.AppendOutput("a")
		s.FirstToken()
		s.Note("n", events.Int("a", 1))
		s.End(errBoom)
		if n, _ := tracer.Run(ctx, tool("t"), func(context.Context) (int, error) { return 1000, nil }); n != 1000 {
			t.Error("the tool did not run")
		}
		off.Emit(ctx, events.Event{})
		off.Continue(ctx, headers, tracer.Turn{})
		root.End(nil)
		testkit.Must(t, off.Flush(ctx))
		testkit.Must(t, off.Close(ctx))
	})
	tt.Equal(t, "allocations", allocs, 0)
}

func TestToolCallsAreRatedByTheirInputs(t *testing.T) {
	table, err := risk.New(risk.Config{Rules: []risk.Rule{{Tool: "refund", Risk: events.Destructive, Target: "order"}}})
	testkit.Must(t, err)
	tree := tt.Start(t, tracer.Config{Risk: table}).Turn(func(ctx context.Context) {
		leaf(ctx, tracer.Op{Type: events.Tool, Name: "Bash", Input: "rm -rf build", Risk: events.Read}, nil)
		leaf(ctx, tracer.Op{Type: events.Tool, Name: "refund", Input: map[string]int{"order": 7}}, nil)
		leaf(ctx, tracer.Op{Name: "delete_cache"}, nil)
	})
	for name, want := range map[string]string{"Bash": "destructive build", "refund": "destructive 7", "delete_cache": " "} {
		s := tree.Span(name)
		tt.Equal(t, name, s.Risk.String()+" "+tt.Attr(s, events.AttrTarget), want)
	}
}
