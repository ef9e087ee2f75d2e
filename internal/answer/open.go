package answer

import (
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Open is a page of what is running on all instances, oldest first.
type Open struct {
	Spans []trace.Span `json:"spans"` // Their end is the present.
	Turns []Running    `json:"turns"`
	Total int          `json:"total"` // Open turns on all pages.
	Listing
}

// Running is a turn that has not ended.
type Running struct {
	Summary
	State  State         `json:"state"`
	Silent time.Duration `json:"silent_ns"` // Since its last event or keepalive.
	// Innermost is the open span without open children that has run longest.
	Innermost    Brief         `json:"innermost"`
	InnermostFor time.Duration `json:"innermost_ns"`
	OpenLeaves   int           `json:"open_leaves"` // How many such spans there are.
}

// State tells a slow span from a dead agent.
type State string

// States.
const (
	Alive   State = "alive"   // Keepalives arrive, so the time goes to the innermost span.
	Silent  State = "silent"  // Keepalives have stopped: the agent is dead, frozen or cut off.
	Asking  State = "asking"  // The innermost span has asked for permission.
	Unknown State = "unknown" // Hooks and OTLP send no keepalives.
)

// Add lists a turn, if any of it is running. Silence for longer than patience means that keepalives have stopped.
func (o *Open) Add(t *Trace, silent, patience time.Duration) {
	busy := map[events.SpanID]bool{}
	for i := range t.Spans {
		if s := &t.Spans[i]; s.Status == events.Running {
			o.Spans, busy[s.Parent] = append(o.Spans, *s), true
		}
	}
	turn := Running{Summary: t.Summary, State: Alive, Silent: silent}
	var innermost *trace.Span
	for i := range t.Spans {
		if s := &t.Spans[i]; s.Status == events.Running && !busy[s.ID] {
			if turn.OpenLeaves++; innermost == nil || isContainer(innermost) && !isContainer(s) {
				innermost = s
			}
		}
	}
	if innermost == nil {
		return
	}
	turn.Innermost, turn.InnermostFor = NewBrief(innermost), innermost.Duration()
	switch notes := innermost.Annotations; {
	case t.Origin == events.Native && silent > patience:
		turn.State = Silent
	case len(notes) > 0 && notes[len(notes)-1].Kind == events.PermissionRequest:
		turn.State = Asking
	case t.Origin != events.Native:
		turn.State = Unknown
	}
	o.Turns = append(o.Turns, turn)
}

func isContainer(s *trace.Span) bool { return s.IsAgent() || s.Type == events.Iteration }
