package growth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Data grows the number of traces and sessions, the turns of one session, and the spans of one trace, and times the commands on each.
func (s Suite) Data(ctx context.Context, report func(Figure)) error {
	return s.run(ctx, report,
		experiment{"many sessions", manySessions},
		experiment{"one session", oneSession},
		experiment{"wide trace", func(t *trial) { oneTrace(t, false) }},
		experiment{"deep trace", func(t *trial) { oneTrace(t, true) }})
}

// earliest returns the first turn for which is holds.
func (t *trial) earliest(is func(*workload.Turn) bool) *workload.Turn {
	for position := range t.shape.Turns {
		if turn := t.shape.At(position, time.Time{}); is(turn) {
			return turn
		}
	}
	t.do(func() error { return errors.New("there are too few turns to hold one of each kind") })
	return t.shape.At(0, time.Time{})
}

func (t *trial) failedAndDropped() (failed, dropped *workload.Turn) {
	return t.earliest(func(turn *workload.Turn) bool { return turn.Failed }),
		t.earliest(func(turn *workload.Turn) bool { return !turn.Failed && sampling.Draw(turn.ID) >= t.SampleRate })
}

func short(id fmt.Stringer) string { return id.String()[:8] }

func manySessions(t *trial) {
	t.take(bench.Native, bench.Publisher(t.Bus))
	failed, dropped := t.failedAndDropped()
	call := failed.Events[slices.IndexFunc(failed.Events, func(e events.Event) bool { return e.Kind == events.PreTool })]

	t.command(lookUp, "trace_id", "traces ls --json")
	t.command(lookUp, short(failed.ID), "traces ls --session SESSION", failed.Session)
	t.command(lookUp, "trace_id", "traces find --json --limit 5 --status error --tool TOOL", call.Name)
	t.command(lookUp, "trace_id", "traces find --json --limit 5 --attr region=eu-west-1")
	t.command(scan, short(failed.ID), "traces find --text TEXT", call.Inputs[10:50])
	t.command(lookUp, "upstream refused", "traces show TRACE", failed.ID)
	t.command(lookUp, dropped.Session, "traces show DROPPED", dropped.ID)
	t.command(lookUp, call.Name, "traces why SPAN", call.Span)
	t.command(lookUp, "error", "traces explain TRACE", failed.ID)
	t.command(lookUp, "{", "traces touched --json SESSION", failed.Session)
	t.command(scan, "{", "traces touched --json --target orders")
	t.command(lookUp, "spans", "traces ps --json")
	t.command(scan, "gpt-4o", "traces cost")
	t.command(scan, call.Name, "traces stats")
	t.command(lookUp, "instances", "traces status --json")
	t.command(lookUp, call.CallID, "replay --json SESSION", failed.Session)
	t.command(lookUp, "upstream refused", "replay --tree SESSION", failed.Session)
	t.command(scan, call.CallID, "replay --json --all")
	t.command(change, short(dropped.ID), "traces keep DROPPED", dropped.ID)
	t.command(kind{runs: 1}, failed.Session, "traces erase --yes --session SESSION", failed.Session)
}

func oneSession(t *trial) {
	t.shape.SessionTurns = t.shape.Turns
	t.take(bench.Native, bench.Publisher(t.Bus))
	failed, dropped := t.failedAndDropped()

	t.command(lookUp, "trace_id", "traces ls --json --session SESSION", failed.Session)
	t.command(lookUp, "upstream refused", "traces show TRACE", failed.ID)
	t.command(lookUp, dropped.Session, "traces show DROPPED", dropped.ID)
	t.command(scan, "{", "traces touched --json SESSION", failed.Session)
	t.command(scan, "upstream refused", "replay SESSION", failed.Session)
	t.command(scan, "upstream refused", "replay --tree SESSION", failed.Session)
	t.command(change, short(dropped.ID), "traces keep DROPPED", dropped.ID)
}

// oneTrace has as many tool calls as the size: side by side, or each within the one before. The last fails.
func oneTrace(t *trial, deep bool) {
	const session = "one-trace"
	id, calls, now := t.shape.ID(0), t.shape.Turns, events.At(time.Now())
	var list []events.Event
	add := func(h events.Head) {
		h.Trace, h.Time, h.Source = id, now+events.Time(len(list)), &events.Source{}
		list = append(list, events.Event{Session: session, Head: h})
	}
	call := func(n int) events.SpanID { return t.shape.ID(n).Root() } // Of 0, the root.
	add(events.Head{Kind: events.OnStart, Span: call(0)})
	for n := 1; n <= calls; n++ {
		parent := call(0)
		if deep {
			parent = call(n - 1)
		}
		add(events.Head{Kind: events.PreTool, Span: call(n), Parent: parent, Name: fmt.Sprint("tool_", n%50), CallID: fmt.Sprint("call-", n)})
	}
	for n := calls; n >= 1; n-- {
		add(events.Head{Kind: events.PostTool, Span: call(n)})
	}
	list[calls+1].Status, list[calls+1].Error = events.Error, "upstream refused"
	add(events.Head{Kind: events.OnStop, Span: call(0), Count: calls + 1})
	var frames []bus.Frame
	for part := range slices.Chunk(list, 20) {
		frames = append(frames, bus.Frames(session, part)...)
	}

	t.time(Figure{Name: "take in"}, 1, func() (bench.Cost, error) {
		if err := t.Bus.Publish(t.ctx, frames); err != nil {
			return bench.Cost{}, err
		}
		return bench.Cost{}, t.AwaitClosed(t.ctx, 1)
	})
	t.do(func() error {
		var got trace.Trace
		err := bench.Get(t.ctx, t.URL+"/api/traces/"+id.String(), &got)
		if err == nil && (len(got.Spans) != calls+1 || got.ErrorCount != 1) {
			err = fmt.Errorf("%d spans were stored, of which %d failed", len(got.Spans), got.ErrorCount)
		}
		return err
	})
	t.command(lookUp, short(id), "traces ls")
	t.command(scan, session, "traces show TRACE", id)
	t.command(scan, "tool_7", "traces show --all TRACE", id)
	t.command(scan, "upstream refused", "traces why SPAN", call(calls))
	t.command(scan, "error", "traces explain TRACE", id)
	t.command(scan, "upstream refused", "replay SESSION", session)
	t.command(scan, "tool_1", "replay --tree SESSION", session)
}
