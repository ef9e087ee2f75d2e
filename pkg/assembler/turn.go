package assembler

import (
	"bytes"
	"cmp"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// turn is a trace that is open, or closed and still in the window, or both when it has had late events.
type turn struct {
	id      events.TraceID
	session *session
	// older and newer link the session's turns by when the log last mentioned them.
	older, newer *turn
	began        events.Time // Its earliest event, by the agent's clock.
	firstSeq     uint64      // With firstIndex, where the log first mentioned it.
	firstIndex   uint16
	exclusive    bool // A coding agent's prompt, which ends the turns before it.

	prior  outcome
	*state // Nil once it has closed.
}

// outcome is what a turn's last result said. Its revision is 0 if there is none, or none remembered.
type outcome struct {
	log      trace.Range
	verdict  trace.Verdict
	revision int32
	events   int32
	evicted  bool
}

func outcomeOf(s *trace.Summary) outcome {
	return outcome{s.Log, s.Verdict, int32(s.Revision), int32(s.Events), s.Flags.Has(trace.Evicted)}
}

// state is all that an open turn holds.
type state struct {
	refs   []ref // By sequence number.
	log    trace.Range
	logged events.Time
	size   int // Its share of its frames, by weight.
	cut    cut

	heard     time.Duration // When it last had an event or a keepalive, on the assembler's clock.
	due       time.Duration
	timer     int32  // Its place among the timers, or -1.
	pinned    uint64 // Frames before this may be gone from the log, and live in snapshots.
	bare      uint64 // Frames up to this may be held without their bodies.
	rootAlias events.SpanID
	flags     trace.Flags // What the events cannot tell: EventsLost, Truncated, Evicted.

	native   bool // It has a publisher that sends keepalives.
	started  bool // Its root's start has arrived.
	watched  bool // It may be complete, so each event asks for a look at it.
	changed  bool // It has had events since the last look.
	counted  bool // Its root has just finished with a count of spans: look at once.
	forced   bool // Close it without waiting.
	inferred bool // It has taken events without a trace id.
	recalled bool // Its earlier frames have been fetched from the log.
	waiting  bool // For a Recall.
	touched  bool // By the frame being routed.
}

// cut is the end of the session, or the next prompt, which interrupts what is open.
type cut struct {
	at  events.Time
	seq uint64
}

// ref is a frame that holds some of a turn's events.
type ref struct {
	seq     uint64
	data    []byte   // A cache: nil once let go.
	adopted []uint16 // The indexes of its events that lack a trace id, in order.
}

func (t *turn) compare(u *turn) int {
	return cmp.Or(cmp.Compare(t.firstSeq, u.firstSeq), bytes.Compare(t.id[:], u.id[:]))
}

// session links the turns under one key.
type session struct {
	key    string
	latest *turn
	ended  cut
}

// mention makes t the session's latest.
func (s *session) mention(t *turn) {
	if s.latest == t {
		return
	}
	s.unlink(t)
	if t.older = s.latest; t.older != nil {
		t.older.newer = t
	}
	s.latest = t
}

func (s *session) unlink(t *turn) {
	if t.older != nil {
		t.older.newer = t.newer
	}
	if t.newer != nil {
		t.newer.older = t.older
	}
	if s.latest == t {
		s.latest = t.older
	}
	t.older, t.newer = nil, nil
}

// recent visits the turns mentioned last. The bound keeps one hot session from costing more than linear time.
func (s *session) recent(visit func(*turn) bool) {
	const reach = 256
	for t, n := s.latest, 0; t != nil && n < reach && visit(t); t, n = t.older, n+1 { //nolint:revive // The condition does the work.
	}
}

// all visits every turn, the latest first.
func (s *session) all(visit func(*turn) bool) {
	for t := s.latest; t != nil; {
		older := t.older // visit may unlink t.
		if !visit(t) {
			return
		}
		t = older
	}
}

// timers is a heap of the open turns that wait for no Recall.
type timers []*turn

func (h timers) Len() int { return len(h) }

func (h timers) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].compare(h[j]) < 0
}

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer, h[j].timer = int32(i), int32(j)
}

func (h *timers) Push(x any) {
	t := x.(*turn)
	t.timer, *h = int32(len(*h)), append(*h, t)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.timer = nil, (*h)[:last], -1
	return t
}

// window remembers the turns that closed last.
type window struct {
	queue []closing
	// horizon is the latest frame of any turn that has been forgotten. An unknown
	// trace can have earlier frames only up to here.
	horizon uint64
}

// closing is out of date if its turn has closed again since.
type closing struct {
	turn *turn
	last uint64
}

func (w *window) add(t *turn) { w.queue = append(w.queue, closing{t, t.prior.log.Last}) }

func (w *window) trim(a *Assembler) {
	// After a takeover, a turn that closed beyond the cursor must stay until its frames have been passed over.
	for len(w.queue) > a.config.Window && w.queue[0].last <= a.cursor {
		oldest := w.queue[0]
		w.queue[0], w.queue = closing{}, w.queue[1:]
		if t := oldest.turn; t.state == nil && t.prior.log.Last == oldest.last && a.turns[t.id] == t {
			w.horizon = max(w.horizon, oldest.last)
			a.forget(t)
		}
	}
}
