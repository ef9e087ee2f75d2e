package tracer_test

import (
	"context"
	"testing"

	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// step is a span and what happens within it.
type step struct {
	op       tracer.Op
	err      error
	children []step
}

func (s step) run(ctx context.Context) {
	ctx, span := tracer.Start(ctx, s.op)
	for _, child := range s.children {
		child.run(ctx)
	}
	if s.op.Type == events.LLM {
		span.SetUsage(events.Usage{Input: events.Counted(3), Output: events.Counted(2)})
	}
	span.End(s.err)
}

func do(typ events.SpanType, name string, children ...step) step {
	return step{op: tracer.Op{Type: typ, Name: name}, children: children}
}

func round(n int, children ...step) step {
	return step{op: tracer.Op{Type: events.Iteration, Iteration: n}, children: children}
}

func task(children ...step) step {
	return do(events.Tool, "Task", do(events.Subagent, "sub", children...))
}

func (s step) ending(err error) step {
	s.err = err
	return s
}

var ask = step{op: tracer.Op{Type: events.LLM, Model: "m"}}

func TestAgentLoopsGiveTheirTrees(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	for want, steps := range map[string][]step{
		"iteration 1[llm:m tool:read] iteration 2[llm:m]": {round(1, ask, do(events.Tool, "read")), round(2, ask)},
		"custom:/compact[compaction:manual[llm:m]]":       {do(0, "/compact", do(events.Compaction, "manual", ask))},
		"tool:Task[subagent:sub[iteration 1[llm:m]]]":     {task(round(1, ask))},
		"tool:Task[subagent:sub[llm:m]]":                  {task(ask)},
		"subagent:a!error subagent:b!interrupted": {
			do(events.Subagent, "a").ending(errBoom), do(events.Turn, "b").ending(context.Canceled),
		},
		"subagent:a[iteration 1[tool:Task[subagent:sub[iteration 1[llm:m]]]]]": {do(events.Subagent, "a", round(1, task(round(1, ask))))},
		"iteration 1[tool:Task[subagent:sub[llm:m iteration 1]]]":              {round(1, task(ask, round(1)))},
	} {
		r.Turn(func(ctx context.Context) {
			for _, s := range steps {
				s.run(ctx)
			}
		}).Is("turn:agent[" + want + "]")
	}
}

func TestWorkOutsideATurnLeavesNoSpans(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	task(round(1, ask)).run(r.ReadTags(t.Context(), map[string]string{"component": "c"}, "s"))
	tt.Equal(t, "stats", r.Stats(), tracer.Stats{})
}

func TestCompactionStaysUnderTheTurnWithItsIteration(t *testing.T) {
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		summarise := step{op: tracer.Op{Type: events.LLM, Model: "m", Feature: "compaction"}}
		step{op: tracer.Op{Type: events.Compaction, Name: "auto", Iteration: 2}, children: []step{summarise}}.run(ctx)
		round(2).run(ctx)
	})
	tree.Is("turn:agent[compaction:auto[llm:m] iteration 2]")
	tt.Equal(t, "iteration", tree.Span("auto").Iteration, 2)
	tt.Equal(t, "feature", tree.Span("m").Feature, "compaction")
}

func TestCappedSubagentIsOKAndSumsItsTokens(t *testing.T) {
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		ctx, s := tracer.Start(ctx, tracer.Op{Type: events.Subagent, Name: "sub"})
		round(1, ask).run(ctx)
		s.Set(events.String("completion_reason", "MAX_ITERATIONS"))
		s.End(nil)
	})
	tree.Is("turn:agent[subagent:sub[iteration 1[llm:m]]]")
	want := events.Usage{Input: events.Counted(3), Output: events.Counted(2)}
	tt.Equal(t, "subagent's usage", tree.Span("sub").Usage, want)
	tt.Equal(t, "turn's usage", tree.Usage, want)
	tt.Equal(t, "reason", tt.Attr(tree.Span("sub"), "completion_reason"), "MAX_ITERATIONS")
}

func TestBackgroundSubagentJoinsATurnThatHasEnded(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	var launched context.Context
	first := r.Turn(func(ctx context.Context) {
		ctx, s := tracer.Start(ctx, tool("Task"))
		launched = context.WithoutCancel(ctx)
		s.End(nil)
	})
	step{op: tracer.Op{Type: events.Subagent, Name: "sub", Background: true}, children: []step{ask}}.run(launched)
	tree := r.Trace(first.ID)
	tree.Is("turn:agent[tool:Task[subagent:sub[llm:m]]]")
	tt.Equal(t, "background", tt.Attr(tree.Span("sub"), "background"), "true")
}

func TestRoutineFiringsAreTracesOfOneSession(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	attempt := func(n int, err error) step {
		return step{op: tracer.Op{Type: events.Tool, Name: "t", CallID: "step-0", Attempt: n}, err: err}
	}
	for _, c := range []struct {
		steps []step
		err   error
		want  string
	}{
		{[]step{task(round(1, ask))}, nil, "[tool:Task[subagent:sub[iteration 1[llm:m]]]]"},
		{[]step{attempt(1, errBoom), attempt(2, nil)}, nil, "[tool:t!error tool:t]"},
		{[]step{attempt(1, context.DeadlineExceeded)}, context.DeadlineExceeded, "!error[tool:t!error]"},
		{[]step{attempt(1, context.Canceled)}, context.Canceled, "!interrupted[tool:t!interrupted]"},
		{nil, errBoom, "!error"},
	} {
		ctx, root := r.StartTurn(t.Context(), tracer.Turn{Session: "routine:7", Name: "nightly"})
		for _, s := range c.steps {
			s.run(ctx)
		}
		root.End(c.err)
		tree := r.Trace(root.TraceID())
		tree.Is("turn:nightly" + c.want)
		tt.Equal(t, "session", tree.Session, "routine:7")
		if len(c.steps) == 2 {
			tt.Equal(t, "attempts", tt.Attr(&tree.Spans[1], tracer.AttrAttempt)+tt.Attr(&tree.Spans[2], tracer.AttrAttempt), "12")
		}
	}
	tt.Equal(t, "traces", len(tt.Assemble(t, r.Bus)), 5)
}
