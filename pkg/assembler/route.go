package assembler

import (
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// What an event weighs beside its bytes: about what it takes to decode and place it.
const eventWeight = 192

// router files each frame under the turns that have events in it. Live
// assembly, recalls and replays all use it, so they agree on what a turn's events are.
type router struct {
	config   Config
	turns    map[events.TraceID]*turn
	sessions map[string]*session
	now      time.Duration
	// wanted, if set, names the only turns whose frames are held.
	wanted map[events.TraceID]bool

	open   int // Turns.
	refs   int
	cached int // Bytes of frames.

	// The message being routed.
	message bus.Message
	frame   events.Frame
	touched []*turn
}

func newRouter(cfg Config) router {
	return router{config: cfg, turns: map[events.TraceID]*turn{}, sessions: map[string]*session{}}
}

// route files m, and leaves in r.touched the open turns that it affects.
func (r *router) route(m bus.Message) error {
	r.message, r.touched = m, r.touched[:0]
	if err := r.frame.Peek(m.Data); err != nil {
		return err
	}
	// Turns are placed first, so that the order within a frame does not matter to the rest.
	var t *turn
	var rest []int
	for i := range r.frame.Heads {
		h := &r.frame.Heads[i]
		rule := h.Kind.Rule()
		if h.Trace.IsZero() || rule.OfSession && rule.Role == events.Signals {
			if rest = append(rest, i); h.Trace.IsZero() && opensRoot(h, rule) {
				r.mention(r.inferredID(r.timeOf(h)), i)
			}
			continue
		}
		if t == nil || t.id != h.Trace {
			t = r.mention(h.Trace, i)
		}
		r.take(t, i, rule)
	}
	for _, i := range rest {
		r.routeRest(i)
	}
	for _, t := range r.touched {
		t.touched = false
		r.findCut(t)
	}
	return nil
}

func (r *router) routeRest(i int) {
	h := &r.frame.Heads[i]
	rule := h.Kind.Rule()
	switch {
	case h.Kind == events.Keep && !h.Trace.IsZero():
		t := r.mention(h.Trace, i)
		wasClosed := t.state == nil
		if wasClosed && t.prior.log.Last == 0 { // It has been forgotten. Where the request says that it lies, its session need not be searched.
			body, _ := r.frame.Body(i)
			if log := trace.RangeOf(body.Attrs); 0 < log.First && log.First <= log.Last && log.Last < r.message.Seq {
				t.prior = outcome{log: log, revision: 1}
			}
		}
		if r.take(t, i, rule); wasClosed && t.state != nil {
			t.forced = true
		}
	case h.Kind == events.SessionEnd:
		r.endSession(cut{r.timeOf(h), r.message.Seq})
	case h.Kind == events.Keepalive || h.Kind == events.EndOfInput:
		r.signal(h)
	case rule.OfSession:
	case opensRoot(h, rule):
		r.take(r.mention(r.inferredID(r.timeOf(h)), i), i, rule)
	default:
		r.take(r.latestBefore(i), i, rule)
	}
}

func (r *router) timeOf(h *events.Head) events.Time {
	if h.Time == 0 {
		return r.message.Time
	}
	return h.Time
}

func typeOf(h *events.Head, rule events.Rule) events.SpanType {
	if rule.Type != 0 {
		return rule.Type
	}
	return h.Type
}

// atTop reports whether an event names no parent but the turn.
func atTop(h *events.Head) bool { return h.Parent.IsZero() || h.Parent == h.Trace.Root() }

func opensRoot(h *events.Head, rule events.Rule) bool {
	return rule.Role == events.Opens && typeOf(h, rule) == events.Turn && atTop(h)
}

// inferredID names a turn that has no id by its session and its start. With no
// start, it names the trace of the session's events that belong to no turn.
func (r *router) inferredID(start events.Time) events.TraceID {
	return events.ParseTraceID("turn " + r.message.Key() + " " + strconv.FormatInt(int64(start), 10))
}

// latestBefore returns the turn that an event without a trace id joins.
func (r *router) latestBefore(i int) *turn {
	at, seq, stray := r.timeOf(&r.frame.Heads[i]), r.message.Seq, r.inferredID(0)
	var best *turn
	if s := r.sessions[r.message.Key()]; s != nil {
		for t := range s.recent {
			// After a takeover, turns from later in the log are already known.
			begun := t.firstSeq <= seq && (t.began < at || t.began == at && (t.firstSeq < seq || int(t.firstIndex) < i))
			if begun && t.id != stray && (best == nil || t.began > best.began) {
				best = t
			}
		}
	}
	if best == nil {
		return r.mention(stray, i)
	}
	return best
}

// mention returns the turn of event i, which it makes if need be.
func (r *router) mention(id events.TraceID, i int) *turn {
	t := r.turns[id]
	if t == nil {
		t = r.addTurn(id, r.message.Key())
		t.began, t.firstSeq, t.firstIndex = r.timeOf(&r.frame.Heads[i]), r.message.Seq, uint16(i)
	}
	t.session.mention(t)
	return t
}

func (r *router) addTurn(id events.TraceID, key string) *turn {
	s := r.sessions[key]
	if s == nil {
		s = &session{key: strings.Clone(key)}
		r.sessions[s.key] = s
	}
	t := &turn{id: id, session: s}
	r.turns[id] = t
	s.mention(t)
	return t
}

func (r *router) forget(t *turn) {
	delete(r.turns, t.id)
	if t.session.unlink(t); t.session.latest == nil {
		delete(r.sessions, t.session.key)
	}
}

// take gives event i to t.
func (r *router) take(t *turn, i int, rule events.Rule) {
	h, m := &r.frame.Heads[i], &r.message
	isRootStart := opensRoot(h, rule)
	if rule.Role != events.Signals {
		t.began = min(t.began, r.timeOf(h))
	}
	if isRootStart && h.Source.Origin == events.Hooks {
		t.exclusive = true
		r.interrupt(t.session.recent, cut{r.timeOf(h), m.Seq}, t)
	}
	if m.Seq <= t.prior.log.Last || r.wanted != nil && !r.wanted[t.id] {
		return // A committed result already has it, or nobody asked.
	}
	first := t.state == nil
	if first {
		t.state = &state{timer: -1, watched: t.prior.revision > 0}
		r.open++
	}
	if r.touch(t); t.log.Last != m.Seq {
		t.log, t.logged = t.log.Join(trace.Range{First: m.Seq, Last: m.Seq}), m.Time
	}
	t.heard, t.changed = r.now, true

	endsRoot := rule.Role == events.Spans && (h.Parent.IsZero() || h.Marks&events.Remote != 0) ||
		rule.Role == events.Closes && (typeOf(h, rule) == events.Turn && (atTop(h) || h.Parent == t.rootAlias) ||
			h.Span == t.id.Root() || h.Span == t.rootAlias && !h.Span.IsZero())
	if rule.Role != events.Signals {
		t.forced = false
		t.native = t.native || h.Source.Origin == events.Native
	}
	if isRootStart {
		t.started, t.rootAlias = true, h.Span
		// An earlier event may have ended the root by a name that is only now known.
		t.watched = t.watched || !first && !h.Span.IsZero() && h.Span != t.id.Root()
	}
	if endsRoot {
		t.watched, t.counted = true, h.Count > 0
	}
	r.hold(t, i, endsRoot || h.Status == events.Error || rule.Outcome == events.Error || h.Risk == events.Destructive)
}

// hold adds the frame to t's, unless t is over its size and the event is not vital.
func (r *router) hold(t *turn, i int, vital bool) {
	if len(t.refs) == 0 || t.refs[len(t.refs)-1].seq != r.message.Seq {
		limit := r.config.TraceBytes
		if vital {
			limit += limit / 4
		}
		if t.size > limit {
			t.flags |= trace.Truncated
			return
		}
		t.refs = append(t.refs, ref{seq: r.message.Seq, data: r.message.Data})
		r.refs++
		r.cached += len(r.message.Data)
	}
	t.size += eventWeight + r.frame.Size/len(r.frame.Heads)
	if r.frame.Heads[i].Trace.IsZero() {
		last := &t.refs[len(t.refs)-1]
		last.adopted, t.inferred = append(last.adopted, uint16(i)), true
	}
}

// release lets go of an open turn's state.
func (r *router) release(t *turn) {
	for i := range t.refs {
		r.cached -= len(t.refs[i].data)
	}
	r.refs -= len(t.refs)
	r.open--
	t.state = nil
}

func (r *router) touch(t *turn) {
	if !t.touched {
		t.touched, r.touched = true, append(r.touched, t)
	}
}

// timeout returns how long t may be silent.
func (r *router) timeout(t *turn) time.Duration {
	if t.native {
		return r.config.IdleTimeout
	}
	return r.config.QuietTimeout
}

// silent reports whether an open turn has had its last word.
func (r *router) silent(t *turn) bool { return t.forced || r.now-t.heard >= r.timeout(t) }
