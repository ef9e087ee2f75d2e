package assembler

import (
	"maps"
	"math"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// settle gives every span its times and status, and reports whether none is left open.
func (b *builder) settle(live bool) (done bool) {
	latest := b.setTimes()
	done = true
	for _, n := range b.downwards {
		s, node := &b.spans[n], &b.nodes[n]
		if n == b.root {
			if s.Source == nil {
				s.Source = b.mainSource()
			}
		} else {
			parent := &b.spans[node.parent]
			node.marks |= b.nodes[node.parent].marks & events.Background
			if s.Source == nil || s.Source != parent.Source && s.Origin == parent.Origin && isBare(s.Source) {
				s.Source = parent.Source
			}
			if s.Iteration == 0 && !parent.IsAgent() {
				s.Iteration = parent.Iteration
			}
		}
		if node.closed = node.finish != nil || b.closeByOthers(n); node.closed {
			continue
		}
		done, s.End = false, max(latest, s.Start)
		switch {
		case live:
			s.Status = events.Running
		case s.Origin == events.Native && !b.trace.Flags.Has(trace.Evicted) && b.showsWork():
			s.Status, s.Flags = events.Abandoned, s.Flags|trace.Unfinished|trace.Abandoned
		default:
			s.Status, s.Flags = events.Incomplete, s.Flags|trace.Unfinished
		}
	}
	return done
}

// showsWork reports whether any span began or ended. Stray annotations do not show that an agent died.
func (b *builder) showsWork() bool {
	return len(b.nodes) > 1 || !b.spans[b.root].Flags.Has(trace.Placeholder) || b.order[0].Kind == events.Dropped
}

// mainSource is the source of a made-up root: a native one if there is any, since its silence means the most.
func (b *builder) mainSource() *events.Source {
	i := slices.IndexFunc(b.order, func(it *item) bool { return it.Source.Origin == events.Native })
	return b.order[max(i, 0)].Source
}

// setTimes takes each span's times from its own events, or for want of them
// from its children, and returns the latest time in the trace.
func (b *builder) setTimes() (latest events.Time) {
	// The log's time stands in where a publisher gave none.
	timeOf := func(it *item) events.Time {
		if it.Time == 0 {
			return b.trace.Logged
		}
		return it.Time
	}
	latest = timeOf(b.order[len(b.order)-1])
	for n := range b.spans {
		s, node := &b.spans[n], &b.nodes[n]
		switch start, finish := node.start, node.finish; {
		case start == nil && finish == nil:
			s.Start, s.End = math.MaxInt64, math.MinInt64
		case finish == nil:
			s.Start, s.End = timeOf(start), timeOf(start)
		case finish.rule.Role == events.Spans:
			s.Start = timeOf(finish)
			s.End = s.Start.Add(finish.Duration)
		case start == nil:
			s.End = timeOf(finish)
			s.Start, s.Flags = s.End.Add(-max(finish.Duration, 0)), s.Flags|trace.NoStart
		default:
			s.Start, s.End = timeOf(start), timeOf(finish)
		}
		if s.End < s.Start && node.finish != nil {
			s.RawEnd, s.End, s.Flags = s.End, s.Start, s.Flags|trace.EndBeforeStart
		}
		latest = max(latest, s.End)
	}
	if root := &b.spans[b.root]; b.nodes[b.root].start == nil {
		root.Start = min(root.Start, timeOf(b.order[0]))
		if root.Flags.Has(trace.Placeholder) {
			root.End = latest
		}
	}
	for _, n := range slices.Backward(b.downwards[1:]) {
		s, parent := &b.spans[n], &b.spans[b.nodes[n].parent]
		if parent.Flags.Has(trace.Placeholder) {
			parent.Start, parent.End = min(parent.Start, s.Start), max(parent.End, s.End)
		}
	}
	return latest
}

// closeByOthers ends a span that has no finish of its own, if anything else implies one. Its parent is settled.
func (b *builder) closeByOthers(n int32) bool {
	s, node := &b.spans[n], &b.nodes[n]
	end := func(at events.Time, status events.Status, flags trace.Flags) bool {
		s.End, s.Status, s.Flags = max(at, s.Start), status, s.Flags|flags
		return true
	}
	if s.Flags.Has(trace.Placeholder) {
		if n != b.root {
			return end(s.End, events.Incomplete, 0)
		}
		if node.marks&events.Remote != 0 {
			return end(s.End, events.OK, 0)
		}
	}
	if s.Type == events.Iteration && n != b.root {
		if next, ok := b.nextIteration(iterationKey{node.parent, s.Iteration}); ok {
			return end(b.spans[next].Start, events.OK, 0)
		}
		if parent := &b.spans[node.parent]; b.nodes[node.parent].closed && parent.Status <= events.Error {
			if parent.Status == events.Interrupted {
				return end(parent.End, events.Interrupted, 0)
			}
			return end(parent.End, events.OK, 0)
		}
	}
	root, rootFinished := &b.spans[b.root], b.nodes[b.root].finish != nil
	switch {
	case rootFinished && b.trace.Flags.Has(trace.Truncated): // Its finish may be among the frames left out.
		return end(root.End, events.Incomplete, trace.Unfinished)
	case node.marks&events.Background != 0:
		return false
	case rootFinished && s.Origin == events.Hooks && s.Start <= root.End: // A denied call fires no hook.
		return end(root.End, events.Interrupted, trace.Unfinished)
	case rootFinished && b.stoppedShort() && s.Start <= root.End:
		return end(root.End, events.Interrupted, trace.Unfinished)
	case b.cut != 0 && s.Start <= b.cut:
		return end(b.cut, events.Interrupted, trace.Unfinished)
	}
	return false
}

// stoppedShort reports whether the finished root was interrupted, and its open spans with it: a call that
// waits for approval is no dead agent. A publisher that counts its spans ends each of them itself.
func (b *builder) stoppedShort() bool {
	return b.spans[b.root].Status == events.Interrupted && b.nodes[b.root].finish.Count == 0
}

// nextIteration returns the iteration that follows under the same parent. Numbers may have gaps.
func (b *builder) nextIteration(after iterationKey) (int32, bool) {
	if len(b.numbered) != len(b.iterations) {
		b.numbered = slices.SortedFunc(maps.Keys(b.iterations), iterationKey.compare)
	}
	after.number++
	i, _ := slices.BinarySearchFunc(b.numbered, after, iterationKey.compare)
	if i == len(b.numbered) || b.numbered[i].parent != after.parent {
		return none, false
	}
	return b.iterations[b.numbered[i]], true
}
