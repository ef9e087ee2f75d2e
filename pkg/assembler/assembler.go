// Package assembler turns frames of events into traces.
//
// An Assembler is a state machine: frames and time go in, and results come out
// of Ready. It has no goroutine, clock or connection, so a test can play an hour
// in a microsecond. An open trace is little more than its positions in the
// log; the tree is built when the trace closes, from its events alone, whatever
// their order or repetition. A Replay builds the same trees from a finished stretch of the log.
package assembler

import (
	"container/heap"
	"time"

	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

// The assembler's time follows the log's in steps of at most this, so an outage
// of the bus passes as a moment. Call Advance more often than this to keep real time.
const maxStep = 500 * time.Millisecond

// Assembler assembles one partition of the log. It is not safe for concurrent use.
type Assembler struct {
	router
	builder builder

	cursor  uint64      // The last sequence number folded in.
	logTime events.Time // The log's time, as last told.
	timers  timers
	closed  window
	recalls recallQueue
	unshed  int // Bytes of frames that were left when it last let go of some.
	ready   Ready
}

// Ready is work for the caller. Until its results are committed, a crash must
// restart from an earlier snapshot.
type Ready struct {
	Results []trace.Result
	Aside   []Aside
	Erased  []uint64 // Frames of erased sessions, which the log should no longer hold.
	Events  int      // Folded in since the last Ready.
	Looping int      // Iterations begun beyond LongLoop, in turns that may never close.
}

// LongLoop is the number of iterations past which a turn may be a runaway.
const LongLoop = 64

// Aside is a message that could not be decoded.
type Aside struct {
	Seq    uint64
	Key    string
	Reason string
}

// New returns an assembler that has seen nothing.
func New(cfg Config) *Assembler {
	a := &Assembler{router: newRouter(cfg.withDefaults())}
	a.builder.masker = newMasker(a.config.Redactor)
	return a
}

// SetSampler changes the rules for the traces that close from now on.
func (a *Assembler) SetSampler(s *sampling.Sampler) { a.config.Sampler = s }

// Cursor returns the last sequence number that Step or Skip has passed.
func (a *Assembler) Cursor() uint64 { return a.cursor }

// Step folds in the partition's next message. One at or before the cursor is ignored.
// The assembler keeps m.Data, which must not change.
func (a *Assembler) Step(m bus.Message) {
	if m.Seq <= a.cursor {
		return
	}
	a.Advance(m.Time)
	if a.cursor = m.Seq; a.erasedKey(m.Key()) {
		a.ready.Erased = append(a.ready.Erased, m.Seq)
		return
	}
	if err := a.route(m); err != nil {
		a.ready.Aside = append(a.ready.Aside, Aside{m.Seq, a.config.Redactor.Name(m.Key()), err.Error()})
		return
	}
	a.ready.Events += len(a.frame.Heads)
	for i := range a.frame.Heads {
		if h := &a.frame.Heads[i]; h.Iteration > LongLoop && h.Kind == events.IterationStarted {
			a.ready.Looping++
		}
	}
	for _, t := range a.touched {
		a.schedule(t)
	}
	a.closed.trim(a)
	a.fitMemory()
}

// Skip moves the cursor over messages of other partitions.
func (a *Assembler) Skip(seq uint64) { a.cursor = max(a.cursor, seq) }

// Advance tells the assembler that the log has nothing more for it up to time
// at. Call it only when that is known, never by a local clock: a backlog or an
// outage must not time anything out.
func (a *Assembler) Advance(at events.Time) {
	// A large step back is a new leader's clock. Waiting for it to catch up would stop time.
	if step := at.Sub(a.logTime); step > 0 || step < -time.Minute {
		a.logTime = at
		a.now += max(min(step, maxStep), 0)
	}
	for len(a.timers) > 0 && a.timers[0].due <= a.now {
		a.review(heap.Pop(&a.timers).(*turn))
	}
}

// Flush closes every open trace as if it had gone silent. Some may first need their Recall.
func (a *Assembler) Flush() {
	for _, t := range a.openTurns() {
		t.forced = true
		a.schedule(t)
	}
}

// Ready hands over the work that has gathered since the last call.
func (a *Assembler) Ready() Ready {
	ready := a.ready
	a.ready = Ready{}
	if n := len(ready.Results); n > 0 { // Results are large, and the next batch will be much like this one.
		a.ready.Results = make([]trace.Result, 0, n+n/4)
	}
	return ready
}

// Pending returns how many results Ready would hand over.
func (a *Assembler) Pending() int { return len(a.ready.Results) }

// Settled reports whether everything up to seq has taken effect, apart from timeouts and graces.
func (a *Assembler) Settled(seq uint64) bool {
	return a.cursor >= seq && !a.recalls.any(func(t *turn) bool { return t.forced && t.log.First <= seq })
}
