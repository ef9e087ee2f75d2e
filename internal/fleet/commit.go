package fleet

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// A snapshot bounds what a successor must read again, and is taken when that
// has grown worth its cost: by the partition's own frames, by records to go
// through, or by other partitions' frames to pass over.
const (
	snapshotGap      = 5 * time.Second
	snapshotBytes    = 4 << 20
	snapshotRecords  = 1000
	snapshotDistance = 500_000
	// Retention is waiting, so these come sooner: but not so soon that large ones would be all that TRACES holds.
	releaseGap     = 500 * time.Millisecond
	releasePerByte = 50 * time.Nanosecond
)

// savepoint is what has happened since the last snapshot.
type savepoint struct {
	at    time.Time
	size  int  // Of the snapshot.
	bytes int  // Folded in since.
	due   bool // Whatever the rest says.
}

func (o *owner) snapshotDue() bool {
	head, age := o.chain.Head(), time.Since(o.saved.at)
	last := &head.Snapshot
	if floors := o.in.floors.Load(); age >= releaseGap+releasePerByte*time.Duration(o.saved.size) {
		if last.Floor < min(floors.Events, o.cursor.Seq+1) {
			o.asm.Pin(floors.Events)
			return true
		}
		if floors.Traces > 0 && (len(last.Chunks) == 0 || last.Chunks[0] < floors.Traces) {
			return true
		}
	}
	return o.saved.due || age >= snapshotGap && (o.saved.bytes >= max(snapshotBytes, 4*o.saved.size) ||
		head.Serial-last.Serial >= snapshotRecords || o.cursor.Seq >= last.Cursor.Seq+snapshotDistance)
}

// commit publishes what the assembler has ready. Notes and links go first: a
// crash in between repeats them, which is harmless, and never loses them.
func (o *owner) commit(ctx context.Context, snapshot bool) error {
	ready := o.asm.Ready()
	if err := errors.Join(o.setAside(ctx, ready.Aside), o.link(ctx, ready.Results)); err != nil {
		return err
	}
	if err := o.chain.Commit(ctx, o.cursor, ready.Results); err != nil {
		return err
	}
	o.in.config.Committed(&ready)
	if !snapshot {
		return nil
	}
	size, err := o.chain.Save(ctx, o.cursor, o.asm)
	o.saved = savepoint{at: time.Now(), size: size}
	return err
}

func (o *owner) setAside(ctx context.Context, list []assembler.Aside) error {
	if len(list) > 0 {
		o.log.Warn("set aside messages that do not decode", "count", len(list), "seq", list[0].Seq, "reason", list[0].Reason)
	}
	// The stream holds only so many, and a flood of garbage must not slow the partition.
	const atOnce = 64
	for _, a := range list[:min(len(list), atOnce)] {
		note := bus.AsideNote{By: "assembler", ID: strconv.FormatUint(a.Seq, 10), Key: a.Key, Reason: a.Reason}
		if err := o.backoff("setting a message aside").Do(ctx, func() error { return o.in.config.Bus.SetAside(ctx, note) }); err != nil {
			return err
		}
	}
	return nil
}

// link names, under their session's own key, the traces that are logged under another.
func (o *owner) link(ctx context.Context, results []trace.Result) error {
	var frames []bus.Frame
	for i := range results {
		s := &results[i].Summary
		if s.Session == "" || !events.IsTraceKey(s.Key) {
			continue
		}
		frames = append(frames, bus.Frames(bus.Key(s.Session), []events.Event{{
			Session: s.Session,
			Head:    events.Head{Kind: events.Link, Time: s.Start, Trace: s.ID, Name: s.Key},
			Body:    events.Body{Attrs: s.Log.Attrs()},
		}})...)
	}
	if len(frames) == 0 {
		return nil
	}
	return o.backoff("linking traces to their sessions").Do(ctx, func() error {
		err := o.in.config.Bus.Publish(ctx, frames)
		if errors.Is(err, bus.ErrFull) { // Only a commit can make room, so this must not hold one up.
			o.log.Error("the log is full; replay will find these OTLP traces by trace id, but not by session", "count", len(frames))
			return nil
		}
		return err
	})
}
