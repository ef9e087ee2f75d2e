package trace

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
)

// Tree gives the shape of a list of spans by their indexes. Its zero value is
// ready to use, and one Tree can be reused for many traces.
type Tree struct {
	// Parent is -1 for the root and for a span whose parent is not in the list.
	Parent []int32
	// Order lists the spans depth first, siblings in the list's order.
	Order []int32

	byID        map[events.SpanID]int32
	child, next []int32
}

// Read takes the shape of spans. Spans on a cycle, which the assembler never produces, are not in Order.
func (t *Tree) Read(spans []Span) {
	if t.byID == nil || len(t.byID) > 1024 { // Clearing a large map costs as much as its size, every time.
		t.byID = make(map[events.SpanID]int32, len(spans))
	}
	clear(t.byID)
	t.Parent, t.child, t.next, t.Order = t.Parent[:0], t.child[:0], t.next[:0], t.Order[:0]
	for i := range spans {
		t.byID[spans[i].ID] = int32(i)
		t.Parent, t.child, t.next = append(t.Parent, -1), append(t.child, -1), append(t.next, -1)
	}
	top := int32(-1)
	for i := int32(len(spans)) - 1; i >= 0; i-- {
		first := &top
		if p, ok := t.byID[spans[i].Parent]; ok {
			t.Parent[i], first = p, &t.child[p]
		}
		t.next[i], *first = *first, i
	}
	for i := top; i >= 0; {
		t.Order = append(t.Order, i)
		if t.child[i] >= 0 {
			i = t.child[i]
			continue
		}
		for t.next[i] < 0 && t.Parent[i] >= 0 {
			i = t.Parent[i]
		}
		i = t.next[i]
	}
}

// Index returns the place of a span in the list.
func (t *Tree) Index(id events.SpanID) (int, bool) {
	i, ok := t.byID[id]
	return int(i), ok
}

// IsLast reports whether span i has no later sibling.
func (t *Tree) IsLast(i int) bool { return t.next[i] < 0 }

// sortSpans orders spans by start; of those that start together, the root and then the longer comes first.
func sortSpans(spans []Span) {
	// Spans are large and nearly always in order, so look before moving any.
	for i := 1; i < len(spans); i++ {
		if compareSpans(&spans[i-1], &spans[i]) > 0 {
			slices.SortFunc(spans, func(a, b Span) int { return compareSpans(&a, &b) })
			return
		}
	}
}

func compareSpans(a, b *Span) int {
	switch {
	case a.Start != b.Start:
		return cmp.Compare(a.Start, b.Start)
	case a.Parent.IsZero() != b.Parent.IsZero():
		return bytes.Compare(a.Parent[:], b.Parent[:])
	}
	return cmp.Or(cmp.Compare(b.End, a.End), cmp.Compare(a.Type, b.Type), bytes.Compare(a.ID[:], b.ID[:]))
}
