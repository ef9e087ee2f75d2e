package growth

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
)

// scope is how much of the data something takes in. Each holds the one before.
type scope int

const (
	aPage scope = iota
	aTrace
	aSession
	everything
)

// input is one way for data to grow.
type input struct {
	name  string
	grows scope // The least that is ten times as large.
	make  func(bench.Shape) *data
}

var (
	manySessions = input{"many sessions", everything, turns}
	oneSession   = input{"one session", aSession, func(s bench.Shape) *data {
		s.SessionTurns = s.Turns
		return turns(s)
	}}
	wideTrace = input{"wide trace", aTrace, func(s bench.Shape) *data { return oneTrace(s, false) }}
	deepTrace = input{"deep trace", aTrace, func(s bench.Shape) *data { return oneTrace(s, true) }}

	inputs = []input{manySessions, oneSession, wideTrace, deepTrace}
)

// data is an input at one size.
type data struct {
	steps  iter.Seq[bench.Step]
	truths []bench.Truth
	spans  int // Of each turn.

	// What to ask about: the earliest of each kind.
	call    events.Event   // The start of a tool call that failed.
	dropped *workload.Turn // Nil if there is none.
}

func turns(s bench.Shape) *data {
	s.ErrorShare = max(s.ErrorShare, 20/float64(s.Turns)) // Even a small run has a page of errors.
	d := &data{steps: s.Steps(time.Now().Add(-time.Minute)), truths: s.Truths(), spans: workload.SpansPerTurn}
	for step := range d.steps {
		if step.Failed && d.call.Trace.IsZero() {
			d.call = step.Events[slices.IndexFunc(step.Events, func(e events.Event) bool { return e.Status == events.Error })-1]
		} else if !step.Failed && d.dropped == nil && sampling.Draw(step.ID) >= s.SampleRate {
			d.dropped = step.Turn
		}
		if !d.call.Trace.IsZero() && d.dropped != nil {
			break
		}
	}
	return d
}

// oneTrace has as many tool calls as the size: side by side, or each within the one before. The last fails.
func oneTrace(s bench.Shape, deep bool) *data {
	id, calls, source := s.ID(0), s.Turns, &events.Source{Agent: "coder", User: "user-1"}
	span := func(n int) events.SpanID { return s.ID(n).Root() } // Of 0, the root.
	d := &data{truths: []bench.Truth{{ID: id, Failed: true}}, spans: calls + 1}

	// A group is the starts of some spans, and then their ends. All groups start before any ends.
	var starts, ends []bench.Step
	group := func(opening, closing []events.Event) {
		slices.Reverse(closing)
		turn := &workload.Turn{ID: id, Session: "one-trace", Events: slices.Concat(opening, closing)}
		starts, ends = append(starts, bench.Step{Turn: turn, To: len(opening)}), append(ends, bench.Step{Turn: turn, From: len(opening), To: len(turn.Events)})
	}
	middle := events.At(time.Now().Add(-time.Minute))
	pair := func(n int, start, end events.Head) (events.Event, events.Event) {
		away := time.Duration(calls+1-n) * time.Microsecond
		start.Trace, start.Span, start.Source, start.Time = id, span(n), source, middle.Add(-away)
		end.Trace, end.Span, end.Source, end.Time = id, span(n), source, middle.Add(away)
		return events.Event{Session: "one-trace", Head: start}, events.Event{Session: "one-trace", Head: end}
	}
	start, end := pair(0, events.Head{Kind: events.OnStart, Name: source.Agent}, events.Head{Kind: events.OnStop, Count: d.spans})
	group([]events.Event{start}, []events.Event{end})
	for first := 1; first <= calls; first += 20 {
		var opening, closing []events.Event
		for n := first; n <= min(first+19, calls); n++ {
			call := events.Head{Kind: events.PreTool, Parent: span(0), Name: fmt.Sprint("tool_", n%50), CallID: fmt.Sprint("call-", n)}
			if deep {
				call.Parent = span(n - 1)
			}
			start, end := pair(n, call, events.Head{Kind: events.PostTool})
			start.Inputs, start.Attrs = events.JSON(fmt.Sprintf(`{"path":"/srv/%s/%s.txt"}`, span(n), id)), events.Attrs{events.String("region", "eu-west-1")}
			if n == calls {
				d.call, end.Status, end.Error = start, events.Error, "upstream refused"
			}
			opening, closing = append(opening, start), append(closing, end)
		}
		group(opening, closing)
	}
	slices.Reverse(ends)
	d.steps = slices.Values(append(starts, ends...))
	return d
}
