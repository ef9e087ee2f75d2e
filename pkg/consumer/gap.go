package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// Gap is a stretch of a stream, by the server's time, that was trimmed before a feed had handled it.
type Gap struct {
	From  events.Time `json:"from"`
	Until events.Time `json:"until"`
}

// JetStream moves a consumer past deleted messages without a word, so whoever
// trims leaves the feed a note, which the feed clears once it has dealt with it.
type gapNote struct {
	Gap
	subject string
	seq     uint64
}

func readGap(ctx context.Context, b *bus.Bus, stream bus.Stream, name string) (gapNote, error) {
	note := gapNote{subject: b.Subject("notes", "gap", stream.Name, name)}
	m, err := b.Notes().Last(ctx, note.subject)
	if errors.Is(err, bus.ErrNoMessage) {
		return note, nil
	}
	if note.seq = m.Seq; err == nil {
		err = json.Unmarshal(m.Data, &note.Gap)
	}
	return note, err
}

// replace fails if the note has changed since it was read.
func (n *gapNote) replace(ctx context.Context, b *bus.Bus, gap Gap) error {
	data, err := json.Marshal(gap)
	if err == nil {
		_, err = b.JS.Publish(ctx, n.subject, data, jetstream.WithExpectLastSequencePerSubject(n.seq))
	}
	return err
}

func (f *Feed[T]) watchGaps(ctx context.Context, log *slog.Logger) {
	backoff := retry.Backoff{Max: maxPause, Log: log, What: "catching up"}
	for {
		_ = backoff.Do(ctx, func() error {
			note, err := readGap(ctx, f.bus, f.stream, f.config.Name)
			if err != nil || note.Gap == (Gap{}) {
				return err
			}
			if f.config.Behind == nil {
				log.Error("fell behind retention, and missed data", "from", note.From.Time(), "until", note.Until.Time())
			} else if err := f.config.Behind(ctx, note.Gap); err != nil {
				return err
			}
			return f.clearGap(ctx, note.Gap)
		})
		select {
		case <-ctx.Done():
			return
		case <-time.After(pollTime):
		}
	}
}

// clearGap takes what has been dealt with out of the note, which may have grown meanwhile.
func (f *Feed[T]) clearGap(ctx context.Context, done Gap) error {
	note, err := readGap(ctx, f.bus, f.stream, f.config.Name)
	if err != nil || note.From < done.From {
		return err
	}
	var rest Gap
	if note.Until > done.Until {
		rest = Gap{max(done.Until, note.From), note.Until}
	}
	return note.replace(ctx, f.bus, rest)
}

// WarnOfTrim tells the feeds that would miss something that stream is about to
// be trimmed up to seq. It is for retention, which must not trim if it fails.
func WarnOfTrim(ctx context.Context, b *bus.Bus, stream bus.Stream, seq uint64) error {
	feeds, err := durables(ctx, b, stream)
	if err != nil {
		return err
	}
	for _, feed := range feeds {
		oldest, err := oldestUnhandled(ctx, stream, feed)
		if err != nil {
			return err
		}
		if oldest.Seq == 0 || oldest.Seq >= seq {
			continue
		}
		gap := Gap{oldest.Time, events.At(feed.TimeStamp)}
		// The first record that stays may have its chunks among those that go, so the gap takes it in.
		if kept, err := stream.Next(ctx, filterOf(feed), seq); err == nil {
			gap.Until = kept.Time
		}
		note, err := readGap(ctx, b, stream, feed.Name)
		if note.Gap != (Gap{}) {
			gap = Gap{min(gap.From, note.From), max(gap.Until, note.Until)}
		}
		if err == nil {
			err = note.replace(ctx, b, gap)
		}
		if err != nil {
			return fmt.Errorf("warn consumer %s: %w", feed.Name, err)
		}
	}
	return nil
}
