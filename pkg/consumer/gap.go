package consumer

import (
	"context"
	"log/slog"

	"github.com/spanloom/spanloom/internal/feeds"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

// Gap says what was trimmed before a feed had handled it: events that the log
// took from From to just before Until, or the results of turns with such events.
// The log outlives results, so `replay --since --until` can make those again.
type Gap = feeds.Gap

func (f *Feed[T]) watchGaps(ctx context.Context, log *slog.Logger) {
	backoff := retry.Backoff{Max: maxPause, Log: log, What: "catching up"}
	for backoff.Do(ctx, func() error { return f.closeGap(ctx, log) }) == nil && ctx.Err() == nil {
		retry.Tick(ctx, pollTime)
	}
}

func (f *Feed[T]) closeGap(ctx context.Context, log *slog.Logger) error {
	note, err := feeds.ReadNote(ctx, f.bus, f.stream, f.config.Name)
	gap := note.Whole()
	if err != nil || gap == (Gap{}) {
		return err
	}
	note.Taken, note.Fresh = gap, Gap{}
	if err := note.Save(ctx, f.bus); err != nil {
		return err
	}
	if f.config.Behind == nil {
		log.Error("fell behind retention, and missed data", "from", gap.From.Time(), "until", gap.Until.Time())
	} else if err := f.config.Behind(ctx, gap); err != nil {
		return err
	}
	// Failing here would repeat all that work.
	return (&retry.Backoff{Max: maxPause}).Do(ctx, func() error {
		note, err := feeds.ReadNote(ctx, f.bus, f.stream, f.config.Name)
		if err != nil || note.Taken != gap { // A replica has taken more.
			return err
		}
		note.Taken = Gap{}
		return note.Save(ctx, f.bus)
	})
}

// noteLateStart gives a new feed that can catch up the gap between its start and what its stream still has.
func (f *Feed[T]) noteLateStart(ctx context.Context) error {
	if f.config.Behind == nil {
		return nil
	}
	info, err := f.stream.Info(ctx)
	if err != nil || info.State.FirstSeq <= 1 {
		return err
	}
	gap := Gap{From: max(events.At(f.config.From), 1), Until: events.At(info.TimeStamp)}
	if info.State.Msgs > 0 {
		gap.Until = events.At(info.State.FirstTime)
	}
	if gap.From >= gap.Until {
		return nil
	}
	return feeds.AddGap(ctx, f.bus, f.stream, f.config.Name, gap)
}

// StartOver is for a feed whose handler has lost what it was given, as by a restore from a backup.
// Config.Behind is called, on one of the replicas, for everything from Config.From until now.
func (f *Feed[T]) StartOver(ctx context.Context) error {
	info, err := f.stream.Info(ctx)
	if err != nil {
		return err
	}
	return feeds.AddGap(ctx, f.bus, f.stream, f.config.Name, Gap{From: max(events.At(f.config.From), 1), Until: events.At(info.TimeStamp)})
}
