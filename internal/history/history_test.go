package history

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/trace"
)

func TestAnErasedSessionIsHiddenBeforeItsBytesGo(t *testing.T) {
	b, ctx := testkit.StartNATS(t).Bus(), t.Context()
	var w workload.Workload
	gone, stays, linked := w.Turn(0, time.Now()), w.Turn(workload.TurnsPerSession, time.Now()), w.Turn(1, time.Now())
	testkit.Must(t, b.Publish(ctx, slices.Concat(
		bus.Frames(bus.Key(gone.Session), gone.Events), bus.Frames(bus.Key(stays.Session), stays.Events), bus.Frames(bus.TraceKey(linked.ID), linked.Events))))
	log := Log{Bus: b, Assembler: assembler.Config{Redactor: redact.Default(), Erased: b.Erased}, Warn: func(err error) { t.Error(err) }}
	count := func(sel Selection) (logged, turns int, err error) {
		err = errors.Join(
			log.Events(ctx, sel, func(uint64, *events.Event) error { logged++; return nil }),
			log.Traces(ctx, sel, func(*trace.Trace) error { turns++; return nil }))
		return logged, turns, err
	}
	if logged, turns, err := count(Selection{}); err != nil || logged != 3*len(stays.Events) || turns != 3 {
		t.Fatalf("before: %d events, %d turns, %v", logged, turns, err)
	}

	testkit.Must(t, b.AddTombstone(ctx, events.Digest(gone.Session)))
	_, err := b.Tombstones(ctx)
	testkit.Must(t, err)
	if logged, turns, err := count(Selection{}); err != nil || logged != len(stays.Events) || turns != 1 {
		t.Errorf("after: %d events, %d turns, %v", logged, turns, err)
	}
	for _, sel := range []Selection{{Session: gone.Session}, {Trace: gone.ID.String()}, {Trace: linked.ID.String()}} {
		if logged, turns, err := count(sel); !errors.Is(err, ErrNoEvents) || logged+turns > 0 {
			t.Errorf("%+v: %d events, %d turns, %v", sel, logged, turns, err)
		}
	}
	if _, err := log.Turn(ctx, gone.ID, bus.Key(gone.Session), trace.Range{First: 1, Last: bus.End}, false); !errors.Is(err, ErrNoEvents) {
		t.Errorf("the turn: %v", err)
	}
}
