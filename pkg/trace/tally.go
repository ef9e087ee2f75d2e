package trace

import (
	"slices"
	"sync"

	"github.com/spanloom/spanloom/pkg/events"
)

// Tally orders the spans and works out all that follows from the tree: each
// span's invoker, which usage counts, the sums on agents, and the summary's
// totals. The spans' flags are added to the summary's.
func (t *Trace) Tally() {
	sortSpans(t.Spans)
	w := tallies.Get().(*tally)
	defer tallies.Put(w)
	w.tree.Read(t.Spans)
	w.notes = append(w.notes[:0], make([]note, len(t.Spans))...)
	w.sumUpwards(t.Spans)
	w.markDownwards(t.Spans)

	t.Totals = Totals{Models: w.models[:0], Tools: w.tools[:0]}
	var models index[modelGroup]
	var tools index[string]
	for i := range t.Spans {
		s := &t.Spans[i]
		t.count(s)
		switch {
		case s.Counted:
			key := ModelKey{s.Model, s.Provider, s.Component, s.Feature}
			j := models.of(modelGroup{key, sizeClass(s.Usage.Input.N())})
			if j == len(t.Models) {
				t.Models = append(t.Models, ModelCalls{ModelKey: key})
			}
			t.Models[j].add(s)
			t.Usage = t.Usage.Add(s.Usage)
		case s.IsAgent() && w.notes[i].below.Known():
			s.Usage = w.notes[i].below
		}
		if s.Type == events.Tool {
			j := tools.of(s.Name)
			if j == len(t.Tools) {
				t.Tools = append(t.Tools, ToolCalls{Name: s.Name})
			}
			t.Tools[j].add(s)
		}
	}
	w.models, w.tools = t.Models, t.Tools
	t.Models, t.Tools = append([]ModelCalls{}, t.Models...), append([]ToolCalls{}, t.Tools...) // Never nil, for JSON.
}

type modelGroup struct {
	ModelKey
	size int
}

// LongContexts are the inputs, in tokens, above which providers charge more for a
// call. Calls on either side of one are summed apart, so that each sum has one price.
var LongContexts = [...]int64{100_000, 128_000, 199_999, 200_000, 256_000, 272_000}

func sizeClass(input int64) int {
	class, _ := slices.BinarySearch(LongContexts[:], input)
	return class
}

func (t *Trace) count(s *Span) {
	if u := s.Usage; u.Input.Known() && u.CacheRead.N()+u.CacheWrite.N() > u.Input.N() ||
		u.Output.Known() && u.Reasoning.N() > u.Output.N() {
		s.Flags |= BadUsage
	}
	t.Flags |= s.Flags
	t.Risk = max(t.Risk, s.Risk)
	if !s.Flags.Has(Placeholder) {
		t.SpanCount++
	}
	if s.Status == events.Error {
		t.ErrorCount++
	}
	if s.Type == events.Iteration && s.Invoker == MainAgent {
		t.Iterations++
	}
	if s.Type == events.Retrieval {
		t.Retrievals.add(s)
	}
}

var tallies = sync.Pool{New: func() any { return new(tally) }}

type tally struct {
	tree   Tree
	notes  []note
	models []ModelCalls
	tools  []ToolCalls
}

// note is what a span's relatives tell about it. "The same call" is the reach
// of one request to a model: down from a span until a tool or an agent begins.
type note struct {
	below        events.Usage // The counted usage of all descendants.
	usageInCall  bool         // A descendant in the same call has usage.
	modelInCall  bool         // A descendant in the same call is a model span.
	underCounted bool         // It or an ancestor in the same call is a counted model span.
	agents       int          // Agents among it and its ancestors.
}

func startsNewCall(s *Span) bool { return s.Type == events.Tool || s.IsAgent() }

func (w *tally) sumUpwards(spans []Span) {
	for _, i := range slices.Backward(w.tree.Order) {
		s, n := &spans[i], &w.notes[i]
		if s.IsModel() {
			// Libraries wrap each other's span for one call, and the innermost figure is the provider's.
			s.Counted = !n.usageInCall && (s.Usage.Known() || !n.modelInCall)
		} else {
			s.Counted = s.Usage.Known() && !n.below.Known()
		}
		p := w.tree.Parent[i]
		if p < 0 {
			continue
		}
		up := &w.notes[p]
		if n.below.Known() {
			up.below = up.below.Add(n.below)
		}
		if s.Counted {
			up.below = up.below.Add(s.Usage)
		}
		if !startsNewCall(s) {
			up.usageInCall = up.usageInCall || n.usageInCall || s.Usage.Known()
			up.modelInCall = up.modelInCall || n.modelInCall || s.IsModel()
		}
	}
}

func (w *tally) markDownwards(spans []Span) {
	for _, i := range w.tree.Order {
		s, n := &spans[i], &w.notes[i]
		if p := w.tree.Parent[i]; p >= 0 {
			n.agents, n.underCounted = w.notes[p].agents, w.notes[p].underCounted && !startsNewCall(s)
		}
		if s.IsAgent() {
			// OTLP does not tell a turn from a subagent; only the tree does.
			if n.agents++; n.agents == 1 {
				s.Type = events.Turn
			} else {
				s.Type = events.Subagent
			}
		}
		if s.Invoker = MainAgent; n.agents > 1 {
			s.Invoker = Subagent
		}
		if s.IsModel() {
			s.Counted = s.Counted && (s.Usage.Known() || !n.underCounted)
			n.underCounted = n.underCounted || s.Counted
		}
	}
}

func (c *Calls) add(s *Span) {
	c.Calls++
	if s.Status == events.Error {
		c.Errors++
	} else if s.Status != events.OK {
		c.Interrupted++
	}
	c.Latency += s.Duration()
	c.Slowest = max(c.Slowest, s.Duration())
}

func (m *ModelCalls) add(s *Span) {
	m.Calls.add(s)
	m.Usage = m.Usage.Add(s.Usage)
	if !s.Usage.Known() {
		m.NoUsage++
	}
	if s.FirstToken > 0 {
		m.Streamed++
		m.FirstToken += s.FirstToken
	}
}

// index numbers keys in order of first sight. The first few need no map.
type index[K comparable] struct {
	few  [8]K
	n    int
	many map[K]int
}

func (x *index[K]) of(key K) int {
	if i := slices.Index(x.few[:min(x.n, len(x.few))], key); i >= 0 {
		return i
	}
	if i, ok := x.many[key]; ok {
		return i
	}
	switch {
	case x.n < len(x.few):
		x.few[x.n] = key
	case x.many == nil:
		x.many = map[K]int{key: x.n}
	default:
		x.many[key] = x.n
	}
	x.n++
	return x.n - 1
}
