// Package bench holds the instruments of the benchmarks: seeded loads, the
// processes that take them, and the checks without which no figure counts.
// It reads CPU time and memory from /proc, so it measures only on Linux.
package bench

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	// TurnEvents is the number of events in a turn.
	TurnEvents = 2 * workload.SpansPerTurn
	toolCalls  = 2 * workload.Iterations
	// midTurn is the number of events after which a turn waits for its second model call.
	midTurn = 11
	// MidTurnSpans is the number of spans that it has begun by then.
	MidTurnSpans = 7
)

// Shape says which turns are sent, in what order, and how many are to be kept.
type Shape struct {
	workload.Workload
	Name       string
	First      int // The number of the first turn.
	Turns      int
	InFlight   int     // Turns under way at once, each sent in parts. Zero sends each turn in one.
	SampleRate float64 // Of healthy turns.
	LateErrors bool    // Moves each failure to its turn's last tool call.
	Alone      bool    // Each send is a request of its own, as when every agent is a process of its own.
	// SessionTurns, if set, replaces the workload's number of turns in a session.
	SessionTurns int
	// From and To select events of each turn, as a slice does. A zero To is the end.
	From, To int
}

// Named returns one of the standard workloads: burst, fleet, keep-all, content or open.
func Named(name string, seed uint64, turns int) (Shape, error) {
	if !slices.Contains([]string{"burst", "fleet", "keep-all", "content", "open"}, name) {
		return Shape{}, fmt.Errorf("no workload is named %q: try burst, fleet, keep-all, content or open", name)
	}
	s := Fleet(seed, turns)
	switch s.Name = name; name {
	case "burst":
		s.InFlight = 0
	case "keep-all":
		s.SampleRate = 1
	case "content":
		s.Content = 8 << 10
	case "open":
		s.To = TurnEvents - 1
	}
	return s, nil
}

// Fleet is the workload from which the others differ.
func Fleet(seed uint64, turns int) Shape {
	return Shape{Workload: workload.Workload{Seed: seed, ErrorShare: 0.02}, Name: "fleet", Turns: turns, InFlight: 10_000, SampleRate: 0.1}
}

// Burst sends each turn's events together.
func Burst(seed uint64, turns int) Shape {
	s := Fleet(seed, turns)
	s.Name, s.InFlight = "burst", 0
	return s
}

// Begun leaves each turn open in its second model call.
func Begun(seed uint64, turns int) Shape {
	s := Burst(seed, turns)
	s.Name, s.To = "begun", midTurn
	return s
}

// Spans returns the number of spans in all turns.
func (s Shape) Spans() int { return s.Turns * workload.SpansPerTurn }

// Step is one send: the events of a turn from From up to To.
type Step struct {
	*workload.Turn
	Position int // Of the turn in the run.
	Tick     int // When it is due, where one turn begins at each tick.
	From, To int
}

// Part returns the events to send.
func (s Step) Part() []events.Event { return s.Events[s.From:s.To] }

// At returns the turn at a position. A session's turns lie far apart, since no agent runs five at once.
func (s Shape) At(position int, start time.Time) *workload.Turn {
	n := position
	if sessions := s.Turns / workload.TurnsPerSession; position < sessions*workload.TurnsPerSession {
		n = position%sessions*workload.TurnsPerSession + position/sessions
	}
	turn := s.Turn(s.First+n, start.Add(time.Duration(position)*time.Microsecond))
	if s.SessionTurns > 0 {
		turn.Session = s.Session((s.First + n) / s.SessionTurns * workload.TurnsPerSession)
		for i := range turn.Events {
			turn.Events[i].Session = turn.Session
		}
	}
	if s.LateErrors && turn.Failed {
		failed := &turn.Events[slices.IndexFunc(turn.Events, func(e events.Event) bool { return e.Status == events.Error })]
		last := &turn.Events[TurnEvents-3] // Then come the ends of the iteration and of the turn.
		failed.Status, last.Status = last.Status, failed.Status
		failed.Body, last.Body = last.Body, failed.Body
	}
	return &turn
}

// Steps returns the sends of turns that begin at start.
func (s Shape) Steps(start time.Time) iter.Seq[Step] {
	return s.Schedule(func(position int) *workload.Turn { return s.At(position, start) })
}

// Schedule puts the sends in order. It asks for each turn once.
func (s Shape) Schedule(turnAt func(position int) *workload.Turn) iter.Seq[Step] {
	cuts := []int{s.From, cmp.Or(s.To, TurnEvents)}
	if s.InFlight > 0 {
		model, end := s.Turn(0, time.Time{}), 0
		for _, part := range model.Parts() {
			if end += len(part); cuts[0] < end && end < cuts[1] {
				cuts = append(cuts, end)
			}
		}
		slices.Sort(cuts)
	}
	parts, gap := len(cuts)-1, s.InFlight/workload.Iterations
	return func(yield func(Step) bool) {
		flying := make([]*workload.Turn, (parts-1)*gap+1)
		for tick := range s.Turns + len(flying) - 1 {
			if tick < s.Turns {
				flying[tick%len(flying)] = turnAt(tick)
			}
			for part := range parts {
				p := tick - part*gap
				if p >= 0 && p < s.Turns && !yield(Step{flying[p%len(flying)], p, tick, cuts[part], cuts[part+1]}) {
					return
				}
			}
		}
	}
}

// Truth is what a pipeline must make of a turn.
type Truth struct {
	ID     events.TraceID
	Failed bool
	Usage  events.Usage
}

// Truths returns those of all turns.
func (s Shape) Truths() []Truth {
	truths := make([]Truth, s.Turns)
	for i := range truths {
		turn := s.Turn(s.First+i, time.Time{})
		truths[i] = Truth{turn.ID, turn.Failed, turn.Usage}
	}
	return truths
}
