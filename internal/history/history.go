// Package history reads the log back: as events in log order, or as the traces
// that they make. All that leaves it is masked, since not every publisher masks.
package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// ErrNoEvents says that the log has nothing of a session or trace: it never had, or it was trimmed or erased.
var ErrNoEvents = errors.New("the log has no events")

// Log reads a pipeline's log. It is safe for concurrent use.
type Log struct {
	Bus *bus.Bus
	// Assembler gives timeouts, verdicts and the erased sessions. Its Redactor must be set, and masks events too.
	Assembler assembler.Config
	// Warn hears of what a read passed over, such as a message that does not decode. It must be set.
	Warn func(error)
}

// Selection is a part of the log. Its zero value is all of it.
type Selection struct {
	Session string
	Trace   string // Its id as hex, a prefix of that, or its original text.
	// Window goes by when the log took an event, not by the agent's clock.
	Window when.Window
	// Follow goes on with what arrives, until the context ends.
	Follow bool
	// Idle, if set, is called whenever a follower has nothing left to read.
	Idle func() error
}

// Turn assembles a turn from the stretch of the log that a summary or an open
// trace names, or returns ErrNoEvents. If it is running, its open spans say so.
func (l *Log) Turn(ctx context.Context, id events.TraceID, key string, stretch trace.Range, running bool) (trace.Trace, error) {
	replay := assembler.NewReplay(l.Assembler, id)
	var now events.Time
	err := l.scanStretch(ctx, key, stretch, func(m bus.Message) error {
		if l.passOver(m, replay.Add(m)); running {
			now = m.Time // So that it cannot have timed out: that is for its owner to say.
		}
		return nil
	})
	if err != nil {
		return trace.Trace{}, err
	}
	for t := range replay.Traces(now) {
		return t, nil
	}
	return trace.Trace{}, ErrNoEvents
}

// scanStretch asks for a lone message by its number, since for a scan the server first counts the rest of its block.
func (l *Log) scanStretch(ctx context.Context, key string, stretch trace.Range, visit func(bus.Message) error) error {
	if stretch.First != stretch.Last {
		return l.Bus.ScanKey(ctx, key, stretch.First, stretch.Last, visit)
	}
	m, err := l.Bus.Frame(ctx, stretch.First)
	if errors.Is(err, bus.ErrNoMessage) || err == nil && m.Key() != key {
		return nil
	} else if err != nil {
		return err
	}
	return visit(m)
}

// erased reports whether a session has a tombstone. Its bytes take a while longer to leave the log.
func (l *Log) erased(session string) bool {
	return session != "" && l.Assembler.Erased != nil && l.Assembler.Erased(events.Digest(session))
}

func (l *Log) erasedKey(key string) bool {
	session, ok := bus.KeySession(key)
	return ok && l.Assembler.Erased != nil && l.Assembler.Erased(session)
}

func (l *Log) passOver(m bus.Message, err error) {
	if err != nil {
		l.Warn(fmt.Errorf("passed over message %d of the log: %w", m.Seq, err))
	}
}

// extent is the state of the log when a read began.
type extent struct {
	trace.Range             // Of the selection's window.
	end         uint64      // Of the log.
	now         events.Time // The server's.
}

func (l *Log) extent(ctx context.Context, w when.Window) (extent, error) {
	info, err := l.Bus.Events().Info(ctx)
	if err != nil {
		return extent{}, err
	}
	x := extent{end: info.State.LastSeq, now: events.At(info.TimeStamp)}
	firstAt := func(t events.Time, otherwise uint64) uint64 {
		if t == 0 || err != nil {
			return otherwise
		}
		var m bus.Message
		if m, err = l.Bus.Events().Since(ctx, t); errors.Is(err, bus.ErrNoMessage) {
			m.Seq, err = x.end+1, nil
		}
		return min(m.Seq, x.end+1)
	}
	x.Range = trace.Range{First: firstAt(w.Since, 1), Last: firstAt(w.Until, x.end+1) - 1}
	return x, err
}

// gather returns, in log order, the messages under a key up to a sequence
// number. With links, it adds those of the traces that the key's Link events name.
func (l *Log) gather(ctx context.Context, key string, last uint64, links bool) (list []bus.Message, err error) {
	if l.erasedKey(key) {
		return nil, nil
	}
	linked := linker{}
	var stretches []stretch
	err = l.Bus.ScanKey(ctx, key, 1, last, func(m bus.Message) error {
		if list = append(list, m); links {
			stretches = append(stretches, linksOf(m)...)
		}
		return nil
	})
	for _, s := range stretches {
		if s.Last = min(s.Last, last); err == nil {
			err = linked.read(ctx, l.Bus, s, func(m bus.Message) error { list = append(list, m); return nil })
		}
	}
	slices.SortFunc(list, func(a, b bus.Message) int { return cmp.Compare(a.Seq, b.Seq) })
	return slices.CompactFunc(list, func(a, b bus.Message) bool { return a.Seq == b.Seq }), err
}

// stretch is where a Link says that a trace of the session is logged.
type stretch struct {
	id  events.TraceID
	key string
	trace.Range
}

func linksOf(m bus.Message) (links []stretch) {
	var f events.Frame
	_ = f.Decode(m.Data) // Whoever reads its events reports it.
	for i := range f.Heads {
		if h := &f.Heads[i]; h.Kind == events.Link && bus.ValidKey(h.Name) && h.Name != m.Key() {
			body, _ := f.Body(i)
			links = append(links, stretch{h.Trace, h.Name, trace.RangeOf(body.Attrs)})
		}
	}
	return links
}

// linker remembers what has been read of each trace, since each revision links it again.
type linker map[events.TraceID]trace.Range

func (read linker) read(ctx context.Context, b *bus.Bus, s stretch, visit func(bus.Message) error) error {
	before := read[s.id]
	whole := before.Join(s.Range)
	if read[s.id] = whole; whole == before {
		return nil
	}
	if whole.First == before.First {
		whole.First = before.Last + 1
	}
	var f events.Frame
	return b.ScanKey(ctx, s.key, whole.First, whole.Last, func(m bus.Message) error {
		isNew := !before.Covers(trace.Range{First: m.Seq, Last: m.Seq})
		if isNew && f.Decode(m.Data) == nil && slices.ContainsFunc(f.Heads, func(h events.Head) bool { return h.Trace == s.id }) {
			return visit(m)
		}
		return nil // The key is shared with other sessions' traces.
	})
}
