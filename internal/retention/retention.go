// Package retention trims the streams. JetStream's own limits would delete
// unread events and live snapshots, so it is done here: by an unfiltered purge,
// and never past the oldest message that any partition needs.
package retention

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/internal/feeds"
	"github.com/spanloom/spanloom/internal/fleet"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	checkEvery = time.Second
	idleEvery  = 4 * time.Second // While neither stream grows, and nothing is due.
)

// Trimming starts at the high mark of a cap and goes down to the low one. What
// lies above is room for the events that arrive while the owners let go.
const highMark, lowMark = 0.8, 0.7

// Limits say how much of a stream is kept. A zero field sets no limit.
type Limits struct {
	Age      time.Duration
	Bytes    int64
	Subjects int
}

// Trimmer keeps the streams within their limits. Every instance runs one: they
// come to the same conclusions, and a purge that is repeated does nothing.
type Trimmer struct {
	Bus *bus.Bus
	// Events.Bytes is taken from the stream, which refuses events beyond it.
	Events, Traces Limits
	// Release tells this instance's partitions what to let go of.
	Release func(fleet.Floors)
	Log     *slog.Logger
}

// Run trims until ctx ends.
func (t *Trimmer) Run(ctx context.Context) {
	backoff := retry.Backoff{Max: checkEvery, Log: t.Log, What: "retention"}
	var last, now survey
	for backoff.Do(ctx, func() (err error) { now, err = t.trim(ctx); return err }) == nil {
		pause := checkEvery
		if now == last && now.events.goal+now.traces.goal == 0 {
			pause = idleEvery
		}
		last = now
		if !retry.Tick(ctx, pause) {
			return
		}
	}
}

type survey struct{ events, traces extent }

// extent is where a stream begins and ends, and where it should begin if it is over a limit.
type extent struct{ first, last, goal uint64 }

func (t *Trimmer) trim(ctx context.Context) (s survey, err error) {
	log, traces := t.Bus.Events(), t.Bus.Traces()
	if s.events, err = plan(ctx, log, t.Events); err != nil {
		return s, err
	}
	if s.traces, err = plan(ctx, traces, t.Traces); err != nil {
		return s, err
	}
	goal := fleet.Floors{Events: s.events.goal, Traces: s.traces.goal}
	if t.Release(goal); goal == (fleet.Floors{}) {
		return s, nil
	}
	floors, err := t.floors(ctx)
	if err != nil {
		return s, err
	}
	return s, errors.Join(
		t.purge(ctx, log, s.events.first, min(goal.Events, floors.Events)),
		t.purge(ctx, traces, s.traces.first, min(goal.Traces, floors.Traces)))
}

func plan(ctx context.Context, stream bus.Stream, limits Limits) (extent, error) {
	info, err := stream.Info(ctx)
	if err != nil || info.State.Msgs == 0 {
		return extent{}, err
	}
	state := &info.State
	if info.Config.MaxBytes > 0 { // Less a frame, or a small log could refuse a large one and never be trimmed.
		limits.Bytes = max(info.Config.MaxBytes-events.MaxFrameBytes, 1)
	}
	goal := max(overCap(state, state.Bytes, limits.Bytes), overCap(state, state.NumSubjects, int64(limits.Subjects)))
	// The slack makes it a trim every so often, rather than one for each message that comes of age.
	if limits.Age > 0 && info.TimeStamp.Sub(state.FirstTime) > limits.Age+limits.Age/20 {
		young, err := stream.Since(ctx, events.At(info.TimeStamp.Add(-limits.Age)))
		if errors.Is(err, bus.ErrNoMessage) {
			young.Seq = state.LastSeq + 1
		} else if err != nil {
			return extent{}, err
		}
		goal = max(goal, young.Seq)
	}
	return extent{state.FirstSeq, state.LastSeq, goal}, nil
}

// overCap estimates the first message to keep, as if all were alike. The next round corrects it.
func overCap(state *jetstream.StreamState, used uint64, limit int64) uint64 {
	if limit <= 0 || float64(used) <= highMark*float64(limit) {
		return 0
	}
	share := 1 - lowMark*float64(limit)/float64(used)
	return state.FirstSeq + uint64(math.Ceil(share*float64(state.LastSeq-state.FirstSeq+1)))
}

// floors returns the oldest messages that any partition's chain needs.
func (t *Trimmer) floors(ctx context.Context) (fleet.Floors, error) {
	partitions, err := t.Bus.Partitions(ctx)
	floors := fleet.Floors{Events: bus.End, Traces: bus.End}
	for p := 0; p < partitions && err == nil; p++ {
		var head *commit.Record
		if head, _, err = commit.Head(ctx, commit.NewStore(t.Bus, p)); err != nil || len(head.Snapshot.Chunks) == 0 {
			return fleet.Floors{}, err
		}
		floors.Events, floors.Traces = min(floors.Events, head.Snapshot.Floor), min(floors.Traces, head.Snapshot.Chunks[0])
	}
	return floors, err
}

func (t *Trimmer) purge(ctx context.Context, stream bus.Stream, first, upTo uint64) error {
	if upTo <= first {
		return nil
	}
	// On a full disk the note cannot be written, and only the purge can help that.
	if err := feeds.WarnOfTrim(ctx, t.Bus, stream, upTo); err != nil && !bus.IsFull(err) {
		return err
	}
	t.Log.Debug("trimming", "stream", stream.Name, "messages", upTo-first)
	return stream.Trim(ctx, upTo)
}
