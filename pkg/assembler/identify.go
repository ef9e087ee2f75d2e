package assembler

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
)

// identity is what names a span when its events give no span id.
type identity struct {
	typ       events.SpanType
	call      string        // A tool call or a subagent's task; else:
	parent    events.SpanID // An iteration or a compaction.
	iteration int
}

// identify gives each opening and closing event its span. Each step needs the spans of those before it.
func (b *builder) identify() {
	var unnamed, nested []*item
	for _, it := range b.order {
		if b.isRoot(it) {
			b.joinRoot(it)
		}
	}
	for _, it := range b.order {
		switch {
		case it.node != none || !shapes(it):
		case it.rule.Type == events.Turn && (it.Marks&events.Remote == 0 || it.Span.IsZero()):
			nested = append(nested, it)
		case it.Span.IsZero():
			unnamed = append(unnamed, it)
		default:
			b.apply(it, b.nodeByID(it.Span, 0))
		}
	}
	if len(unnamed) > 0 {
		b.identifyImplied(unnamed)
	}
	for _, it := range nested {
		b.joinAgent(it)
	}
}

func shapes(it *item) bool { return it.rule.Role != events.Annotates && it.rule.Role != events.Signals }

func (b *builder) isRoot(it *item) bool {
	if it.rule.Role != events.Opens && it.rule.Role != events.Closes {
		return false
	}
	root := b.trace.ID.Root()
	return it.Span == root || typeOf(it.Head, it.rule) == events.Turn && (it.Parent.IsZero() || it.Parent == root && it.Marks&events.Remote == 0)
}

// joinRoot gives an event to the root. Any span id that it has becomes another name for the root.
func (b *builder) joinRoot(it *item) {
	if b.root == none {
		b.root = b.addNode(b.freeID(b.trace.ID.Root()), 0)
	}
	if !it.Span.IsZero() {
		b.byID[it.Span] = b.root
	}
	b.apply(it, b.root)
}

func (b *builder) nodeByID(id events.SpanID, typ events.SpanType) int32 {
	if n, ok := b.byID[id]; ok {
		return n
	}
	return b.addNode(id, typ)
}

// freeID returns id, or if a span has it, one that follows from it.
func (b *builder) freeID(id events.SpanID) events.SpanID {
	for {
		if _, taken := b.byID[id]; !taken && !id.IsZero() {
			return id
		}
		id = derive("after", id)
	}
}

func derive(parts ...any) events.SpanID { return events.ParseSpanID(fmt.Sprintln(parts...)) }

// impliedBy returns the identity that an event's kind implies, if any.
func (b *builder) impliedBy(h *events.Head, typ events.SpanType) (identity, bool) {
	switch {
	case h.CallID != "" && typ != events.Iteration:
		return identity{typ: typ, call: h.CallID}, true
	// Coding agents number no iterations, so their compactions are paired by order.
	case typ == events.Iteration || typ == events.Compaction && h.Source.Origin != events.Hooks:
		parent := h.Parent
		if n, ok := b.byID[parent]; parent.IsZero() || ok && n == b.root {
			parent = b.trace.ID.Root()
		}
		return identity{typ: typ, parent: parent, iteration: h.Iteration}, true
	}
	return identity{}, false
}

// indexImplied lets events without a span id find the spans of those with one.
func (b *builder) indexImplied() {
	if b.implied != nil {
		return
	}
	b.implied = map[identity]int32{}
	for _, it := range slices.Backward(b.order) { // So that the earliest has the last word.
		if it.node != none && shapes(it) {
			if id, ok := b.impliedBy(it.Head, b.spans[it.node].Type); ok {
				b.implied[id] = it.node
			}
		}
	}
}

func (b *builder) identifyImplied(unnamed []*item) {
	b.indexImplied()
	nameless := false
	for _, it := range unnamed {
		typ := typeOf(it.Head, it.rule)
		id, ok := b.impliedBy(it.Head, typ)
		if !ok {
			nameless = true
			continue
		}
		n, known := b.implied[id]
		if !known {
			// The call id itself gives the span id, so that children and look-ups can use it.
			spanID := events.ParseSpanID(id.call)
			if id.call == "" {
				spanID = derive(b.trace.ID, typ, id.parent, id.iteration)
			}
			n = b.addNode(b.freeID(spanID), typ)
			b.implied[id] = n
			if tool, ok := b.implied[identity{typ: events.Tool, call: id.call}]; ok && typ == events.Subagent {
				b.nodes[tool].subagent, b.nodes[n].parent = n, tool
			}
		}
		b.apply(it, n)
	}
	if nameless {
		b.joinByName(func(it *item) bool { return shapes(it) && it.rule.Type != events.Turn })
	}
}

// joinByName gives the chosen events that have no id at all to the span of
// their type and name that was running at the time. One that opens or closes
// a span and finds none makes its own.
func (b *builder) joinByName(chosen func(*item) bool) {
	type name struct {
		typ  events.SpanType
		name string
	}
	const reach = 64
	begun := map[name][]int32{}
	taken := map[events.SpanID]events.SpanID{} // The last id that followed from each, so that twins do not search from the first.
	for _, it := range b.order {
		key := name{typeOf(it.Head, it.rule), it.Name}
		if it.node == none && chosen(it) {
			list := begun[key]
			for i := len(list) - 1; i >= max(len(list)-reach, 0) && it.node == none && it.rule.Role != events.Opens; i-- {
				if finish := b.nodes[list[i]].finish; finish == nil || finish.Time >= it.Time && finish.Kind != it.Kind {
					b.apply(it, list[i])
				}
			}
			if it.node == none && shapes(it) {
				id := derive(b.trace.ID, key, it.Time)
				taken[id] = b.freeID(cmp.Or(taken[id], id))
				b.apply(it, b.addNode(taken[id], key.typ))
			}
		}
		if it.node != none && b.nodes[it.node].start == it {
			begun[key] = append(begun[key], it.node)
		}
	}
}

// named returns the span that children mean by id.
func (b *builder) named(id events.SpanID) (int32, bool) {
	n, ok := b.byID[id]
	if ok && b.nodes[n].subagent != none {
		n = b.nodes[n].subagent
	}
	return n, ok
}

// joinAgent places the start or stop of an agent that names a parent.
func (b *builder) joinAgent(it *item) {
	if n, ok := b.byID[it.Span]; ok {
		b.apply(it, n)
		return
	}
	parent, known := b.named(it.Parent)
	switch {
	case known && (parent == b.root || b.spans[parent].Type == events.Subagent):
		if !it.Span.IsZero() {
			b.byID[it.Span] = parent
		}
		own := b.spans[parent].Parent
		b.apply(it, parent)
		b.spans[parent].Parent = own
	case !known && (b.root == none || b.spans[b.root].Parent == it.Parent || b.nodes[b.root].start == nil && it.rule.Role == events.Opens):
		b.joinRoot(it) // The turn itself, called from some other system.
	default:
		b.apply(it, b.nodeByID(cmp.Or(it.Span, derive("agent under", it.Parent)), events.Subagent))
	}
}
