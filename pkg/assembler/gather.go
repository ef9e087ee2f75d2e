package assembler

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

// item is one of a trace's events.
type item struct {
	*events.Head
	rule     events.Rule
	inferred bool
	index    int32 // In frame.
	node     int32 // The span that it belongs to, or none.
	frame    *events.Frame
	seq      uint64
	print    []byte // See fingerprint.
}

// gather collects t's distinct events from its frames up to sequence number
// last, in an order that depends only on the events themselves.
func (b *builder) gather(r *router, t *turn, last uint64) {
	b.trace = trace.Trace{Summary: trace.Summary{
		ID: t.id, Key: t.session.key, Flags: t.flags, Logged: t.logged, Log: trace.Range{First: t.log.First, Last: last},
	}}
	if b.cut = 0; t.cut.seq <= last {
		b.cut = t.cut.at
	}
	for i := range t.refs {
		ref := &t.refs[i]
		if ref.seq > last {
			continue
		}
		frame := &r.frame // Most turns close on the frame that has just been routed.
		if ref.seq != r.message.Seq || len(frame.Heads) == 0 {
			frame = b.decode(ref.data)
		}
		b.collect(t, ref, frame)
	}
	b.sortItems()
}

func (b *builder) decode(data []byte) *events.Frame {
	if b.decoded == len(b.frames) {
		b.frames = append(b.frames, new(events.Frame))
	}
	frame := b.frames[b.decoded]
	if b.decoded++; frame.Peek(data) != nil {
		b.trace.Flags |= trace.EventsLost // It decoded once, so this is another message under its number.
	}
	return frame
}

func (b *builder) collect(t *turn, ref *ref, frame *events.Frame) {
	adopted := ref.adopted
	for i := range frame.Heads {
		h := &frame.Heads[i]
		inferred := len(adopted) > 0 && int(adopted[0]) == i
		if inferred {
			adopted = adopted[1:]
		} else if h.Trace != t.id {
			continue
		}
		rule := h.Kind.Rule()
		switch {
		case h.Kind == events.Keep && b.keep != sampling.Held:
			// Anyone who can publish can ask, so the reason is not free text.
			if b.keep = sampling.Held; h.Name == sampling.BeforeDestructive {
				b.keep = sampling.BeforeDestructive
			}
		case rule.Role != events.Signals || h.Kind == events.Dropped:
			b.items = append(b.items, item{Head: h, rule: rule, inferred: inferred, index: int32(i), node: none, frame: frame, seq: ref.seq})
		}
	}
}

// sortItems orders the items and removes repeats.
func (b *builder) sortItems() {
	for i := range b.items {
		b.order = append(b.order, &b.items[i])
	}
	slices.SortStableFunc(b.order, (*item).compare)
	b.order = slices.CompactFunc(b.order, func(x, y *item) bool { return x.compare(y) == 0 })

	// An event that was stamped on receipt has another time when it is sent again.
	type identity struct {
		kind         events.Kind
		span, parent events.SpanID
		call         string
		iteration    int
	}
	var first map[identity]*item
	var prints map[string]bool
	b.order = slices.DeleteFunc(b.order, func(it *item) bool {
		if it.Marks&events.Stamped == 0 {
			return false
		}
		if first == nil {
			first, prints = map[identity]*item{}, map[string]bool{}
		}
		id := identity{it.Kind, it.Span, it.Parent, it.CallID, it.Iteration}
		other, seen := first[id]
		if !seen {
			first[id] = it
			return false
		}
		prints[string(other.fingerprint())] = true
		repeat := prints[string(it.fingerprint())]
		prints[string(it.fingerprint())] = true
		return repeat
	})
}

func (it *item) compare(other *item) int {
	if it.Time != other.Time {
		return cmp.Compare(it.Time, other.Time)
	}
	if c := cmp.Or(
		cmp.Compare(it.rule.Role, other.rule.Role), cmp.Compare(it.Kind, other.Kind), cmp.Compare(it.Iteration, other.Iteration),
		bytes.Compare(it.Span[:], other.Span[:]), cmp.Compare(it.CallID, other.CallID),
	); c != 0 {
		return c
	}
	return bytes.Compare(it.fingerprint(), other.fingerprint())
}

// fingerprint encodes all of the event but its time. It decodes the frame's
// bodies, so it is asked for only when two events look alike.
func (it *item) fingerprint() []byte {
	if it.print == nil {
		body, _ := it.frame.Body(int(it.index))
		e := events.Event{Head: *it.Head, Body: *body}
		e.Time = 0
		it.print = events.Encode([]events.Event{e})[0]
	}
	return it.print
}
