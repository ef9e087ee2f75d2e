package importer

import (
	"fmt"
	"strings"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
)

// session is what the input has said of a session so far.
type session struct {
	time  events.Time // Of its last event, once one has had a time of its own.
	turn  events.TraceID
	turns int
}

// place gives an event without a time one, and makes sure that a second import
// will put it in the same turn. After an event with a time, it follows that
// one. Otherwise it takes the clock's; but the assembler finds a missing trace id
// by time, which will differ then, so the id is made here from the input alone.
func (im *Importer) place(e *events.Event) {
	s, ok := im.sessions.get(e.Session)
	if !ok {
		s = new(session)
	}
	if !im.sessions.isRecent(e.Session) {
		im.sessions.put(strings.Clone(e.Session), s)
	}
	switch {
	case e.Time != 0:
		s.time = e.Time
		return
	case s.time != 0:
		s.time = s.time.Add(time.Microsecond)
		e.Time = s.time
		return
	}
	e.Time = im.config.Now()
	rule := e.Kind.Rule()
	begins := rule.Role == events.Opens && (rule.Type == events.Turn || e.Type == events.Turn) && (e.Parent.IsZero() || e.Parent == e.Trace.Root())
	switch {
	case rule.OfSession:
	case !e.Trace.IsZero():
		if begins || s.turn.IsZero() {
			s.turn = e.Trace
		}
	case begins || s.turn.IsZero():
		s.turns++
		s.turn = events.ParseTraceID(fmt.Sprintf("import %q %d %s %q %q %d", e.Session, s.turns, e.Kind, e.CallID, e.Inputs, e.InputSize))
		fallthrough
	default:
		e.Trace = s.turn
	}
}

// generations is a map that can forget what has not been put into it lately.
type generations[K comparable, V any] struct{ recent, older map[K]V }

func (g *generations[K, V]) isRecent(key K) bool {
	_, ok := g.recent[key]
	return ok
}

func (g *generations[K, V]) get(key K) (v V, ok bool) {
	if v, ok = g.recent[key]; !ok {
		v, ok = g.older[key]
	}
	return v, ok
}

func (g *generations[K, V]) put(key K, v V) {
	if g.recent == nil {
		g.recent = map[K]V{}
	}
	g.recent[key] = v
	delete(g.older, key)
}

// age forgets and returns what has not been put since the call before.
func (g *generations[K, V]) age() (forgotten map[K]V) {
	forgotten, g.older, g.recent = g.older, g.recent, nil
	return forgotten
}
