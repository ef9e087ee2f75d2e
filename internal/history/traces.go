package history

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// source is where a selection's events lie. Without a key, they are all over the log.
type source struct {
	key      string
	links    bool
	messages []bus.Message
	turn     *trace.Summary // The one trace that was selected.
}

func (l *Log) source(ctx context.Context, sel Selection, x extent) (src source, err error) {
	if sel.Session != "" {
		src = source{key: bus.Key(sel.Session), links: true}
		if src.messages, err = l.gather(ctx, src.key, x.end, true); err != nil {
			return src, err
		}
		if len(src.messages) == 0 && !sel.Follow {
			return src, fmt.Errorf("%w of the session %.80q", ErrNoEvents, sel.Session)
		}
	}
	if sel.Trace == "" {
		return src, nil
	}
	if src.turn, err = l.locate(ctx, sel.Trace, src.messages, x); err != nil {
		return src, err
	}
	src.key, src.links = src.turn.Key, false
	src.messages, err = l.gather(ctx, src.key, x.end, false)
	return src, err
}

// locate finds the one trace that text names: among a session's messages if there are any, and else in all the log.
func (l *Log) locate(ctx context.Context, text string, session []bus.Message, x extent) (*trace.Summary, error) {
	name := answer.TraceName(text)
	found := map[events.TraceID]*trace.Summary{}
	search := func(messages []bus.Message) {
		for t := range l.assemble(messages, x.now, func(bus.Message, error) {}) {
			if name.Matches(t.ID.String()) {
				found[t.ID] = &t.Summary
			}
		}
	}
	if search(session); len(session) == 0 {
		var f events.Frame
		keys, err := l.keys(ctx, x.Range, func(m bus.Message) bool {
			// A turn without a trace id gets one only by being assembled.
			return f.Decode(m.Data) == nil && slices.ContainsFunc(f.Heads, func(h events.Head) bool {
				return h.Trace.IsZero() && !h.Kind.Rule().OfSession || name.Matches(h.Trace.String())
			})
		})
		for i := 0; i < len(keys) && err == nil; i++ {
			session, err = l.gather(ctx, keys[i], x.end, false)
			search(session)
		}
		if err != nil {
			return nil, err
		}
	}
	if exact := found[events.ParseTraceID(text)]; exact != nil {
		return exact, nil
	}
	all := slices.Collect(maps.Values(found))
	switch len(all) {
	case 0:
		return nil, fmt.Errorf("%w of the trace %.80q", ErrNoEvents, text)
	case 1:
		return all[0], nil
	}
	return nil, fmt.Errorf("%s begins the ids of %d traces, such as %s and %s: give more digits", text, len(all), all[0].ID, all[1].ID)
}

// keys lists, in order of first sight, the keys of the wanted messages in a stretch of the log.
func (l *Log) keys(ctx context.Context, r trace.Range, wanted func(bus.Message) bool) (keys []string, err error) {
	seen := map[string]bool{}
	err = l.Bus.Events().Scan(ctx, ">", r.First, r.Last, func(m bus.Message) error {
		if key := m.Key(); !seen[key] && bus.ValidKey(key) && wanted(m) {
			key = strings.Clone(key)
			seen[key], keys = true, append(keys, key)
		}
		return nil
	})
	return keys, err
}

func (l *Log) assemble(messages []bus.Message, now events.Time, report func(bus.Message, error)) iter.Seq[trace.Trace] {
	replay := assembler.NewReplay(l.Assembler)
	for _, m := range messages {
		report(m, replay.Add(m))
	}
	return replay.Traces(now)
}

// Traces visits the traces that have events in the selection, each whole and
// with its spans, kept or not. It holds one session in memory at a time. A
// follower gets a trace when it has ended, and again if late events revise it.
func (l *Log) Traces(ctx context.Context, sel Selection, visit func(*trace.Trace) error) error {
	x, err := l.extent(ctx, sel.Window)
	if err != nil {
		return err
	}
	src, err := l.source(ctx, sel, x)
	if err != nil {
		return err
	}
	if sel.Follow && sel.Window.Until == 0 {
		x.Last = bus.End
	}
	w := &watch{Log: l, sel: sel, src: src, window: x.Range, visit: visit, watched: map[string]*watched{}}
	keys := []string{src.key}
	if src.key == "" {
		keys, err = l.keys(ctx, trace.Range{First: x.First, Last: min(x.Last, x.end)}, func(bus.Message) bool { return true })
	}
	for i := 0; i < len(keys) && err == nil; i++ {
		err = w.look(ctx, keys[i], &watched{}, x.end, x.now)
	}
	if err != nil || !sel.Follow {
		return err
	}
	return w.follow(ctx, x.end)
}

// watch assembles keys, and for a follower assembles them again as they change.
type watch struct {
	*Log
	sel     Selection
	src     source
	window  trace.Range
	visit   func(*trace.Trace) error
	watched map[string]*watched
}

// watched is a key that has news, or running traces that may time out.
type watched struct {
	seen    uint64 // Traces that had ended by this message have been visited.
	running map[events.TraceID]bool
	due     events.Time
}

const lookAgain = 15 * time.Second

func (w *watch) look(ctx context.Context, key string, k *watched, end uint64, now events.Time) (err error) {
	messages := w.src.messages // Those of the first look have been read already.
	if w.src.messages = nil; messages == nil {
		if messages, err = w.gather(ctx, key, end, w.src.links); err != nil {
			return err
		}
	}
	linked := map[events.TraceID]bool{} // A link comes later than the trace's own events.
	report := func(m bus.Message, err error) {
		if m.Seq <= k.seen {
			return
		}
		if w.passOver(m, err); w.src.links && k.seen > 0 {
			for _, s := range linksOf(m) {
				linked[s.id] = true
			}
		}
	}
	running := map[events.TraceID]bool{}
	for t := range w.assemble(messages, now, report) {
		switch {
		case t.Log.Last < w.window.First || t.Log.First > w.window.Last || w.src.turn != nil && t.ID != w.src.turn.ID:
		case w.sel.Follow && t.Status == events.Running:
			running[t.ID] = true
		case t.Log.Last > k.seen || k.running[t.ID] || linked[t.ID]:
			if err := w.visit(&t); err != nil {
				return err
			}
		}
	}
	if delete(w.watched, key); len(running) > 0 {
		w.watched[key] = &watched{end, running, now.Add(lookAgain)}
	}
	return nil
}

func (w *watch) follow(ctx context.Context, end uint64) error {
	var lastLook events.Time
	lookAtDue := func(now events.Time) error {
		for _, key := range slices.Sorted(maps.Keys(w.watched)) {
			if k := w.watched[key]; k.due <= now {
				if err := w.look(ctx, key, k, end, now); err != nil {
					return err
				}
			}
		}
		lastLook = now
		return w.sel.idle()
	}
	return w.Log.follow(ctx, w.src.key, end, func(m bus.Message) error {
		if end = m.Seq; !bus.ValidKey(m.Key()) {
			return nil
		}
		if w.watched[m.Key()] == nil {
			w.watched[m.Key()] = &watched{seen: m.Seq - 1}
		}
		if w.watched[m.Key()].due = 0; m.Time.Sub(lastLook) > time.Second { // A busy log never lets its reader catch up.
			return lookAtDue(m.Time)
		}
		return nil
	}, lookAtDue)
}
