package assembler

import (
	"cmp"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

const none = -1

// builder makes one trace from its events, in steps: gather, build, and for a
// trace that is kept, loadPayloads. It reuses its memory from trace to trace.
type builder struct {
	*masker
	trace  trace.Trace
	cut    events.Time
	keep   string // The reason of a Keep event.
	loaded bool

	frames  []*events.Frame
	decoded int
	items   []item
	order   []*item

	spans []trace.Span // Parallel to nodes, until Tally sorts them.
	nodes []node
	root  int32
	byID  map[events.SpanID]int32
	// implied finds spans by what their kind implies. It is nil while every event names its span.
	implied    map[identity]int32
	iterations map[iterationKey]int32
	numbered   []iterationKey // The keys of iterations in order, once one has been left open.
	downwards  []int32        // Parents before children.
}

// node is what is known of a span while its tree is being put together.
type node struct {
	id            events.SpanID
	start, finish *item
	parent        int32
	subagent      int32 // Of a tool call that started one with the same call id.
	marks         events.Marks
	closed        bool
	visit         uint8
}

func (b *builder) reset() {
	if len(b.items) > 4096 || len(b.frames) > 256 { // Do not hold on to the room that a giant needed.
		*b = builder{masker: b.masker}
		return
	}
	clear(b.byID)
	clear(b.iterations)
	*b = builder{
		masker: b.masker, frames: b.frames, items: b.items[:0], order: b.order[:0],
		spans: b.spans[:0], nodes: b.nodes[:0], byID: b.byID, iterations: b.iterations, downwards: b.downwards[:0],
	}
}

// build makes the spans and the summary from the events' heads, and reports
// whether the trace is done: its root finished, and no span open. What is open
// is given as running if live, and else as never finished.
func (b *builder) build(live bool) (done bool) {
	if b.byID == nil {
		b.byID, b.iterations = map[events.SpanID]int32{}, map[iterationKey]int32{}
	}
	if len(b.order) == 0 {
		return true
	}
	b.root = none
	b.identify()
	b.link()
	b.annotate()
	done = b.settle(live)
	b.summarize(done)
	return done
}

func (b *builder) addNode(id events.SpanID, typ events.SpanType) int32 {
	n := int32(len(b.nodes))
	b.nodes = append(b.nodes, node{id: id, parent: none, subagent: none})
	b.spans = append(b.spans, trace.Span{Trace: b.trace.ID, ID: id, Type: typ})
	b.byID[id] = n
	return n
}

// apply folds an event into its span. Events come in order, and the first to give a field wins.
func (b *builder) apply(it *item, n int32) {
	it.node = n
	s, node := &b.spans[n], &b.nodes[n]
	s.Log = s.Log.Join(trace.Range{First: it.seq, Last: it.seq})
	s.Risk = max(s.Risk, it.Risk)
	if it.inferred {
		s.Flags |= trace.Inferred
	}
	role := it.rule.Role
	if it.Status == events.Error && (role == events.Opens || role == events.Annotates) {
		s.Flags |= trace.ErrorNoted
	}
	if role == events.Annotates {
		if it.Usage.Known() && (node.finish == nil || !node.finish.Usage.Known()) {
			s.Usage, s.Model = it.Usage, cmp.Or(s.Model, it.Model)
		}
		return
	}

	node.marks |= it.Marks
	if s.Type == 0 {
		s.Type = typeOf(it.Head, it.rule)
	}
	if s.Parent.IsZero() && (it.Parent != s.ID || it.rule.Type != events.Turn) {
		s.Parent = it.Parent
	}
	if s.Source == nil || s.Source != it.Source && isBare(s.Source) {
		s.Source = it.Source
	}
	s.Name, s.CallID, s.Iteration = cmp.Or(s.Name, it.Name), cmp.Or(s.CallID, it.CallID), cmp.Or(s.Iteration, it.Iteration)
	s.Model, s.Provider = cmp.Or(s.Model, it.Model), cmp.Or(s.Provider, it.Provider)
	s.Component, s.Feature = cmp.Or(s.Component, it.Component), cmp.Or(s.Feature, it.Feature)
	s.FirstToken = cmp.Or(s.FirstToken, it.FirstToken)
	if !s.Usage.Known() {
		s.Usage = it.Usage
	}
	if role != events.Closes && node.start == nil {
		node.start = it
	}
	if role != events.Opens {
		b.finish(it, s, node)
	}
}

// finish takes a closing event. Of several the worst outcome wins, and of equals the first.
func (b *builder) finish(it *item, s *trace.Span, node *node) {
	status := cmp.Or(it.Status, it.rule.Outcome)
	if other := node.finish; other != nil {
		// Two sources that see one end are no conflict, and neither is a hook that fires twice.
		if other.Kind == it.Kind && (status != s.Status || it.Marks&events.Stamped == 0) {
			s.Flags |= trace.Conflict
		}
		if status <= s.Status {
			return
		}
	}
	node.finish, s.Status = it, status
	s.Model = cmp.Or(it.Model, s.Model) // The answer names the model that really ran.
	if it.Usage.Known() {
		s.Usage = it.Usage
	}
}

func isBare(s *events.Source) bool { return *s == events.Source{Origin: s.Origin} }

func (b *builder) summarize(done bool) {
	t := &b.trace
	root := &b.spans[b.root]
	who := *root.Source
	var last *events.Source
	for _, it := range b.order {
		if it.Source != last {
			last = it.Source
			who.Agent, who.User = cmp.Or(who.Agent, last.Agent), cmp.Or(who.User, last.User)
			who.Service, who.Environment = cmp.Or(who.Service, last.Service), cmp.Or(who.Environment, last.Environment)
			who.Instance = cmp.Or(who.Instance, last.Instance)
		}
		if t.Session == "" || it == b.nodes[b.root].start && it.frame.Session != "" {
			t.Session = it.frame.Session
		}
		if it.Kind == events.Dropped {
			t.Lost += max(it.Count, 0)
			t.Flags |= trace.EventsLost
			continue
		}
		if t.Events++; it.inferred {
			t.Untagged++
		}
	}
	for i := range b.spans {
		name(&b.spans[i], who.Agent)
	}
	counted := 0
	if finish := b.nodes[b.root].finish; finish != nil {
		counted = finish.Count
	}
	if done {
		t.Flags &^= trace.Evicted
	}
	t.Name, t.Start, t.End, t.Status = root.Name, root.Start, root.End, root.Status
	t.Spans = b.spans
	if t.Tally(); t.SpanCount < counted {
		t.Flags |= trace.CountMismatch
	}
	b.maskSummary(&t.Summary, &who)
}
