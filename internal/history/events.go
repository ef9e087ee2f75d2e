package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Events visits the selected events in log order. A follower gets a linked
// trace's events when the link arrives, which is once the trace has closed.
func (l *Log) Events(ctx context.Context, sel Selection, visit func(seq uint64, e *events.Event) error) error {
	x, err := l.extent(ctx, sel.Window)
	if err != nil {
		return err
	}
	src, err := l.source(ctx, sel, x)
	if err != nil {
		return err
	}
	emit := func(m bus.Message) error {
		if !sel.Window.Contains(m.Time) || l.erasedKey(m.Key()) {
			return nil
		}
		list, err := l.decode(m)
		l.passOver(m, err)
		for i := range list {
			if e := &list[i]; !l.erased(e.Session) && (src.turn == nil || belongs(e, m.Seq, src.turn)) {
				l.Assembler.Redactor.Event(e)
				if err := visit(m.Seq, e); err != nil {
					return err
				}
			}
		}
		return nil
	}
	if src.key == "" {
		err = l.Bus.Events().Scan(ctx, ">", x.First, x.Last, emit)
	}
	for i := 0; i < len(src.messages) && err == nil; i++ {
		err = emit(src.messages[i])
	}
	if err != nil || !sel.Follow {
		return err
	}
	linked := linker{}
	for _, m := range src.messages {
		for _, s := range linksOf(m) {
			linked[s.id] = linked[s.id].Join(s.Range)
		}
	}
	return l.follow(ctx, src.key, x.end, func(m bus.Message) error {
		if src.links && !l.erasedKey(m.Key()) {
			for _, s := range linksOf(m) {
				if err := linked.read(ctx, l.Bus, s, emit); err != nil {
					return err
				}
			}
		}
		return emit(m)
	}, func(events.Time) error { return sel.idle() })
}

// decode gives an event without a time the log's, as the assembler does.
func (l *Log) decode(m bus.Message) ([]events.Event, error) {
	var f events.Frame
	failure := f.Decode(m.Data)
	list := make([]events.Event, len(f.Heads))
	for i := range list {
		body, err := f.Body(i)
		if err != nil && i == 0 {
			l.Warn(fmt.Errorf("message %d of the log is shown without its payloads: %w", m.Seq, err))
		}
		if list[i] = (events.Event{Session: f.Session, Head: f.Heads[i], Body: *body}); list[i].Time == 0 {
			list[i].Time, list[i].Marks = m.Time, list[i].Marks|events.Stamped
		}
	}
	return list, failure
}

// belongs reports whether an event is a turn's. One without a trace id is, if it came within the turn.
func belongs(e *events.Event, seq uint64, t *trace.Summary) bool {
	if !e.Trace.IsZero() {
		return e.Trace == t.ID
	}
	startsAnother := e.Kind == events.OnStart && e.Parent.IsZero() && e.Time != t.Start
	return t.Untagged > 0 && !startsAnother && seq >= t.Log.First && e.Time >= t.Start && (seq <= t.Log.Last || t.Status == events.Running)
}

func (sel *Selection) idle() error {
	if sel.Idle == nil {
		return nil
	}
	return sel.Idle()
}

// follow delivers a key's messages, or all, after a sequence number. It rides
// out outages and reports gaps, and ends only with the context or a callback's error.
func (l *Log) follow(ctx context.Context, key string, after uint64, visit func(bus.Message) error, idle func(now events.Time) error) error {
	at, failing := bus.Position{Seq: after}, false
	var failure error
	reader := bus.Reader{
		Message: func(m bus.Message) error {
			at, failure = m.Position, visit(m)
			return failure
		},
		CaughtUp: func(end bus.Position, now events.Time) error {
			at, failing, failure = end, false, idle(now)
			return failure
		},
	}
	if key != "" {
		subject, err := l.Bus.KeySubject(ctx, key)
		if err != nil {
			return err
		}
		reader.Subjects = []string{subject}
	}
	for {
		err := l.Bus.Events().Poll(ctx, at, reader)
		if failure != nil || ctx.Err() != nil {
			return err
		}
		if gap, ok := errors.AsType[*bus.Break](err); ok {
			l.Warn(gap)
			at = gap.Resume
			continue
		}
		if !failing {
			l.Warn(fmt.Errorf("waiting for the log: %w", err))
		}
		failing = true
		retry.Sleep(ctx, 250*time.Millisecond)
	}
}
