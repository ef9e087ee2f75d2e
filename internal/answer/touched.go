package answer

import (
	"slices"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Touched is a page of writes and deletes, newest first.
type Touched struct {
	Calls []Touch `json:"calls"`
	// Unrated counts, by tool, the calls that declare no risk: any of them may have written too.
	Unrated map[string]int `json:"unrated_calls"`
	// StoreBehind says that the latest turns to close may be missing.
	StoreBehind bool `json:"store_behind,omitzero"`
	Listing
}

// Touch is a call that writes or deletes.
type Touch struct {
	Brief
	Risk    events.Risk `json:"risk"`
	Outcome string      `json:"outcome"`
	Error   string      `json:"error,omitzero"`
	Session string      `json:"session"`
	Agent   string      `json:"agent"`
	User    string      `json:"user"`
	// Via lists the subagents that the call was delegated through, outermost first.
	Via []string `json:"via,omitzero"`
}

// Outcomes of a call that writes.
const (
	Done            = "done"
	Failed          = "failed"
	MayHaveHappened = "may have happened" // It started, and no result says how it ended.
)

// maxVia bounds the innermost subagents that a Touch names.
const maxVia = 8

// Add lists a turn's writes and deletes. With a target, it lists those whose
// declared target or inputs hold it, and calls of unknown risk that do.
func (p *Touched) Add(t *trace.Trace, holdsTarget func(*trace.Span) bool) {
	agents := agentsOf(t.Spans)
	for i := range slices.Backward(t.Spans) {
		s := &t.Spans[i]
		unrated := s.Risk == 0 && s.Type == events.Tool
		switch {
		case s.Risk < events.Write && !unrated, holdsTarget != nil && !holdsTarget(s):
			continue
		case unrated && holdsTarget == nil:
			p.Unrated[strings.Clone(s.Name)]++
			continue
		}
		touch := Touch{Brief: NewBrief(s), Risk: s.Risk, Outcome: MayHaveHappened, Error: Beginning(s.Error), Session: t.Session, Agent: t.Agent, User: t.User}
		switch {
		case s.Flags.Has(trace.Unfinished):
		case s.Status == events.OK:
			touch.Outcome = Done
		case s.Status == events.Error:
			touch.Outcome = Failed
		}
		for a := agents[i]; a >= 0 && t.Spans[a].Type == events.Subagent && len(touch.Via) < maxVia; a = agents[a] {
			touch.Via = append(touch.Via, t.Spans[a].Name)
		}
		slices.Reverse(touch.Via)
		p.Calls = append(p.Calls, touch)
	}
}

// agentsOf gives, for each span, the index of the nearest agent above it, or -1.
func agentsOf(spans []trace.Span) []int32 {
	var tree trace.Tree
	tree.Read(spans)
	agents := slices.Repeat([]int32{-1}, len(spans))
	for _, i := range tree.Order {
		if p := tree.Parent[i]; p >= 0 && spans[p].IsAgent() {
			agents[i] = p
		} else if p >= 0 {
			agents[i] = agents[p]
		}
	}
	return agents
}
