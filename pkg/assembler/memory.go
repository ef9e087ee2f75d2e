package assembler

import (
	"container/heap"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// What an open turn and each of its frames' positions take, with their share of maps and slack.
const (
	turnBytes = 560
	refBytes  = 80
)

// Memory estimates the bytes that open traces hold.
func (a *Assembler) Memory() int { return a.cached + a.stateBytes() }

func (a *Assembler) stateBytes() int { return a.open*turnBytes + a.refs*refBytes }

// SetMemory changes Config.Memory, as when an instance takes on more partitions.
func (a *Assembler) SetMemory(bytes int) {
	a.config.Memory = bytes
	a.fitMemory()
}

// Congested reports that so many traces wait for a Recall that the caller should
// complete some before it calls Step again.
func (a *Assembler) Congested() bool {
	return len(a.recalls.waiting) > 0 && (len(a.recalls.waiting) >= 4*recallTurns || a.Memory() > a.config.Memory)
}

// fitMemory lets go of what the log still has: first of bodies, which most turns never need, and then of whole
// frames. If open turns are too many even then, the quietest close early: they are kept, and revised if they go on.
func (a *Assembler) fitMemory() {
	// Frames get no more than a sixth, because a server in the same process caches the latest of them too.
	frames, over := a.config.Memory/6, a.Memory() > a.config.Memory
	if !over && a.cached <= max(frames, a.unshed+frames/8) {
		return
	}
	// Going well below the budget makes this rare. The heap's front is, near enough, the quietest.
	target := a.config.Memory - a.config.Memory/8
	for _, shed := range [...]func(*turn){a.shedBodies, a.shedFrames} {
		for _, t := range a.timers {
			if a.Memory() <= target && a.cached <= frames-frames/8 {
				break
			}
			shed(t)
		}
	}
	if a.unshed = a.cached; !over {
		return
	}
	for excess := a.Memory() - target - len(a.recalls.waiting)*turnBytes; excess > 0 && len(a.timers) > 1; {
		t := heap.Pop(&a.timers).(*turn)
		excess -= turnBytes + len(t.refs)*refBytes
		for _, ref := range t.refs {
			excess -= len(ref.data)
		}
		t.forced = true
		t.flags |= trace.Evicted
		a.review(t)
	}
}

func (a *Assembler) shedBodies(t *turn) {
	for i := len(t.refs) - 1; i >= 0 && t.refs[i].seq > t.bare && t.refs[i].seq >= t.pinned; i-- {
		if ref := &t.refs[i]; ref.data != nil {
			a.cache(ref, events.WithoutBodies(ref.data))
		}
	}
	t.bare = t.log.Last
}

func (a *Assembler) shedFrames(t *turn) {
	t.bare = t.log.Last
	a.shedBare(t)
}

// shedBare lets go of the frames that lack their bodies, so that a Recall brings them whole.
func (a *Assembler) shedBare(t *turn) {
	for i := range t.refs {
		if ref := &t.refs[i]; max(t.pinned, 1) <= ref.seq && ref.seq <= t.bare {
			a.cache(ref, nil)
		}
	}
	t.bare = 0
}

func (a *Assembler) cache(r *ref, data []byte) {
	a.cached += len(data) - len(r.data)
	r.data = data
}

// Pin prepares for the log to be trimmed up to seq: open traces take their
// earlier frames into snapshots. Some may first need their Recall, so call it
// again until Snapshot gives a floor of seq or more.
func (a *Assembler) Pin(seq uint64) {
	for _, t := range a.openTurns() {
		if len(t.refs) == 0 || t.refs[0].seq >= seq {
			continue
		}
		a.shedBare(t)
		if t.pinned = max(t.pinned, seq); !t.waiting && a.recall(t, false) {
			heap.Remove(&a.timers, int(t.timer))
		}
	}
}

// Rewind goes back to seq after the log was cut there, or made anew. Open
// traces keep the later frames that they still hold.
func (a *Assembler) Rewind(seq uint64) {
	a.cursor, a.closed.horizon = min(a.cursor, seq), min(a.closed.horizon, seq)
	for i := range a.closed.queue {
		a.closed.queue[i].last = min(a.closed.queue[i].last, seq)
	}
	clamp := func(r *trace.Range) { r.First, r.Last = min(r.First, seq), min(r.Last, seq) }
	for _, t := range a.turns {
		t.firstSeq, t.session.ended.seq = min(t.firstSeq, seq), min(t.session.ended.seq, seq)
		if clamp(&t.prior.log); t.state == nil {
			continue
		}
		a.shedBare(t)
		clamp(&t.log)
		t.cut.seq, t.pinned = min(t.cut.seq, seq), max(min(t.pinned, seq), 1)
		for i := range t.refs {
			if t.refs[i].seq > seq {
				t.refs[i].seq = 0    // No message has this number, so a frame that was let go counts as lost.
				t.prior.revision = 0 // Numbers no longer tell what an earlier result had.
			}
		}
		sortRefs(t.refs)
	}
}
