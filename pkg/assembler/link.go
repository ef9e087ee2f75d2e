package assembler

import (
	"cmp"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

type iterationKey struct {
	parent int32
	number int
}

func (k iterationKey) compare(other iterationKey) int {
	return cmp.Or(cmp.Compare(k.parent, other.parent), cmp.Compare(k.number, other.number))
}

// link gives every span but the root a parent, making up those that are missing and cutting cycles.
func (b *builder) link() {
	if b.root == none {
		b.findRoot()
	}
	root := &b.spans[b.root]
	if _, known := b.byID[root.Parent]; !known && root.Parent != b.trace.ID.Root() {
		root.RemoteParent = root.Parent
	}
	if root.Type == 0 {
		root.Type = events.Turn
	}
	for n := range int32(len(b.nodes)) {
		if b.spans[n].Type == 0 {
			b.spans[n].Type = events.Custom
		}
		if n != b.root {
			b.nodes[n].parent = b.parentOf(n)
		}
		if s := &b.spans[n]; s.Type == events.Iteration && (s.Iteration > 0 || b.nodes[n].start != nil && b.nodes[n].start.Span.IsZero()) {
			key := iterationKey{b.nodes[n].parent, s.Iteration}
			if _, taken := b.iterations[key]; !taken {
				b.iterations[key] = n
			}
		}
	}
	for n := range b.nodes {
		if typ := b.spans[n].Type; typ == events.LLM || typ == events.Tool || typ == events.Subagent {
			node := &b.nodes[n]
			node.parent = b.within(node.parent, b.spans[n].Iteration, node.start)
		}
	}
	b.orderDownwards()
	for _, n := range b.downwards {
		if b.spans[n].Parent = (events.SpanID{}); n != b.root {
			b.spans[n].Parent = b.nodes[b.nodes[n].parent].id
		}
	}
}

// within returns parent's iteration of that number, or else parent. Zero is both no
// number and the first of a loop that counts from 0, so there the event's time decides.
func (b *builder) within(parent int32, iteration int, it *item) int32 {
	if n, ok := b.iterations[iterationKey{parent, iteration}]; ok && (iteration > 0 || it != nil && b.duringFirst(n, it.Time)) {
		return n
	}
	return parent
}

// duringFirst reports whether n, an iteration numbered 0, was running at that time.
func (b *builder) duringFirst(n int32, at events.Time) bool {
	first := &b.nodes[n]
	end := first.finish
	if next, ok := b.nextIteration(iterationKey{first.parent, 0}); ok && end == nil {
		end = b.nodes[next].start
	}
	return first.start.Time <= at && (end == nil || at <= end.Time)
}

func (b *builder) parentOf(n int32) int32 {
	id := b.spans[n].Parent
	if tool := b.nodes[n].parent; tool != none {
		return tool
	}
	if parent, ok := b.named(id); ok {
		return parent
	}
	if id.IsZero() || id == b.trace.ID.Root() {
		return b.root
	}
	stand := b.placeholder(id, events.Custom)
	b.nodes[stand].parent = b.root
	return stand
}

func (b *builder) placeholder(id events.SpanID, typ events.SpanType) int32 {
	n := b.addNode(id, typ)
	b.spans[n].Flags = trace.Placeholder
	if typ != events.Turn {
		b.spans[n].Name = "missing span"
	}
	return n
}

// findRoot picks the root of a trace that has no turn event.
func (b *builder) findRoot() {
	var orphans, remote []int32
	onlyOTLP := len(b.nodes) > 0
	for n := range int32(len(b.nodes)) {
		s := &b.spans[n]
		whole := b.nodes[n].start != nil && b.nodes[n].start.rule.Role == events.Spans
		onlyOTLP = onlyOTLP && whole
		_, known := b.byID[s.Parent]
		switch {
		case s.Parent.IsZero() && whole:
			b.root = n
			return
		case !known && !s.Parent.IsZero():
			if orphans = append(orphans, n); b.nodes[n].marks&events.Remote != 0 {
				remote = append(remote, n)
			}
		}
	}
	siblings := func(n int32) (count int) {
		for _, o := range orphans {
			if b.spans[o].Parent == b.spans[n].Parent {
				count++
			}
		}
		return count
	}
	switch {
	case len(remote) == 1 && siblings(remote[0]) == 1:
		b.root = remote[0]
		return
	case onlyOTLP && len(orphans) > 0 && siblings(orphans[0]) == len(orphans):
		b.root = b.placeholder(b.spans[orphans[0]].Parent, events.Turn)
	default:
		b.root = b.placeholder(b.freeID(b.trace.ID.Root()), events.Turn)
	}
	if len(remote) > 0 { // The root is in a system that does not report here, so nothing waits for it.
		b.nodes[b.root].marks |= events.Remote
	}
}

// orderDownwards lists parents before children. A span that turns out to be its own ancestor moves under the root.
func (b *builder) orderDownwards() {
	const climbing, listed = 1, 2
	b.nodes[b.root].parent, b.nodes[b.root].visit = none, listed
	b.downwards = append(b.downwards, b.root)
	for first := range int32(len(b.nodes)) {
		from := len(b.downwards)
		for n := first; b.nodes[n].visit == 0; n = b.nodes[n].parent {
			b.nodes[n].visit = climbing
			b.downwards = append(b.downwards, n)
			if b.nodes[b.nodes[n].parent].visit == climbing {
				b.nodes[n].parent = b.root
				b.spans[n].Flags |= trace.Cycle
			}
		}
		path := b.downwards[from:]
		slices.Reverse(path)
		for _, n := range path {
			b.nodes[n].visit = listed
		}
	}
}

// annotate gives each annotation to the span that it names, or else to its iteration or parent.
func (b *builder) annotate() {
	byName := false
	for _, it := range b.order {
		if it.rule.Role != events.Annotates {
			continue
		}
		n, ok := b.byID[it.Span]
		if !ok && it.CallID != "" {
			b.indexImplied()
			if n, ok = b.implied[identity{typ: it.rule.Type, call: it.CallID}]; !ok {
				n, ok = b.implied[identity{typ: events.Tool, call: it.CallID}]
			}
		}
		if ok {
			b.apply(it, n)
		}
		byName = byName || !ok && it.rule.Type != 0
	}
	if byName {
		b.joinByName(func(it *item) bool { return it.rule.Role == events.Annotates && it.rule.Type != 0 })
	}
	for _, it := range b.order {
		if it.rule.Role == events.Annotates && it.node == none {
			parent, ok := b.named(it.Parent)
			if !ok {
				parent = b.root
			}
			b.apply(it, b.within(parent, it.Iteration, it))
		}
	}
}
