package assembler

import (
	"cmp"
	"iter"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// signal applies a keepalive or the end of an import. Neither opens a turn.
func (r *router) signal(h *events.Head) {
	apply := func(t *turn) {
		switch {
		case t == nil || t.state == nil:
		case h.Kind == events.Keepalive:
			t.heard = r.now
		case t.inferred || !h.Trace.IsZero():
			t.forced = true
			r.touch(t)
		}
	}
	if !h.Trace.IsZero() {
		apply(r.turns[h.Trace])
	} else if s := r.sessions[r.message.Key()]; s != nil {
		for t := range s.all {
			apply(t)
		}
	}
}

func (r *router) endSession(c cut) {
	if s := r.sessions[r.message.Key()]; s != nil {
		if c.at > s.ended.at {
			s.ended = c
		}
		r.interrupt(s.all, c, nil)
	}
}

// interrupt cuts the open turns that began before c.
func (r *router) interrupt(turns iter.Seq[*turn], c cut, except *turn) {
	for t := range turns {
		// A turn that had timed out stays abandoned, in a replay as it did live.
		if t != except && t.state != nil && !r.silent(t) && t.cutBy(c) {
			r.touch(t)
		}
	}
}

// findCut applies a cut that reached the log before the turn's own events did.
func (r *router) findCut(t *turn) {
	if t.prior.revision > 0 { // Its recall brings the cut that it had.
		return
	}
	t.cutBy(t.session.ended)
	if t.native || events.IsTraceKey(t.session.key) {
		return
	}
	for next := range t.session.recent {
		if next.exclusive && next.began > t.began && next.firstSeq <= r.message.Seq {
			t.cutBy(cut{next.began, next.firstSeq})
		}
	}
}

// cutBy makes c the turn's cut, if it is the first since the turn began.
func (t *turn) cutBy(c cut) bool {
	if c.at < t.began || c.at == 0 || t.cut.at != 0 && cmp.Or(cmp.Compare(t.cut.at, c.at), cmp.Compare(t.cut.seq, c.seq)) <= 0 {
		return false
	}
	t.cut, t.watched, t.changed = c, true, true
	t.log = t.log.Join(trace.Range{First: c.seq, Last: c.seq})
	return true
}
