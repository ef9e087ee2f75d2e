package assembler

import (
	"slices"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// Forget lets go of every turn that Config.Erased now covers. It returns how
// many of those were open, and how many there were with the closed ones that it remembered.
func (a *Assembler) Forget() (open, all int) {
	for key, s := range a.sessions {
		whole := a.erasedKey(key)
		if !whole && !events.IsTraceKey(key) {
			continue
		}
		for t := range s.all {
			if whole || t.state != nil && slices.ContainsFunc(t.refs, a.erasedFrame) {
				if all++; t.state != nil {
					open++
				}
				a.erase(t)
			}
		}
	}
	return open, all
}

// erase removes a turn without a result.
func (a *Assembler) erase(t *turn) {
	if t.state != nil {
		for _, ref := range t.refs {
			a.ready.Erased = append(a.ready.Erased, ref.seq)
		}
		a.drop(t)
	}
	a.forget(t)
}

func (r *router) erased(session string) bool {
	return session != "" && r.config.Erased != nil && r.config.Erased(events.Digest(session))
}

func (r *router) erasedKey(key string) bool {
	if r.config.Erased == nil {
		return false
	}
	session, ok := bus.KeySession(key)
	return ok && r.config.Erased(session)
}

// erasedFrame is false for a frame that was let go. Its turn is caught when it closes.
func (r *router) erasedFrame(f ref) bool {
	var frame events.Frame
	return frame.Decode(f.data) == nil && r.erased(frame.Session)
}
