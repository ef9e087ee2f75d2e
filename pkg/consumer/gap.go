package consumer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

// Gap says what was trimmed before a feed had handled it: events that the log
// took from From to just before Until, or the results of turns with such events.
// The log outlives results, so `replay --since --until` can make those again.
type Gap struct {
	From  events.Time `json:"from"`
	Until events.Time `json:"until"`
}

func (g Gap) join(h Gap) Gap {
	switch {
	case g == Gap{}:
		return h
	case h == Gap{}:
		return g
	}
	return Gap{min(g.From, h.From), max(g.Until, h.Until)}
}

// JetStream moves a consumer past deleted messages without a word, so whoever
// trims leaves the feed a note, which the feed clears once it has dealt with it.
type gapNote struct {
	Taken Gap `json:"taken,omitzero"` // The feed is dealing with it.
	Fresh Gap `json:"fresh,omitzero"` // Trimmed since.

	subject string
	seq     uint64
}

func (n *gapNote) all() Gap { return n.Taken.join(n.Fresh) }

func readGap(ctx context.Context, b *bus.Bus, stream bus.Stream, name string) (gapNote, error) {
	note := gapNote{subject: b.Subject("notes", "gap", stream.Name, name)}
	m, err := b.Notes().Last(ctx, note.subject)
	if errors.Is(err, bus.ErrNoMessage) {
		return note, nil
	}
	if note.seq = m.Seq; err == nil {
		err = json.Unmarshal(m.Data, &note)
	}
	return note, err
}

// save fails if the note has changed since it was read.
func (n *gapNote) save(ctx context.Context, b *bus.Bus) error {
	data, err := json.Marshal(n)
	if err == nil {
		_, err = b.JS.Publish(ctx, n.subject, data, jetstream.WithExpectLastSequencePerSubject(n.seq))
	}
	return err
}

func addGap(ctx context.Context, b *bus.Bus, stream bus.Stream, name string, gap Gap) error {
	note, err := readGap(ctx, b, stream, name)
	if err != nil || note.Fresh.join(gap) == note.Fresh {
		return err
	}
	note.Fresh = note.Fresh.join(gap)
	return note.save(ctx, b)
}

func (f *Feed[T]) watchGaps(ctx context.Context, log *slog.Logger) {
	backoff := retry.Backoff{Max: maxPause, Log: log, What: "catching up"}
	for backoff.Do(ctx, func() error { return f.closeGap(ctx, log) }) == nil && ctx.Err() == nil {
		retry.Sleep(ctx, pollTime)
	}
}

func (f *Feed[T]) closeGap(ctx context.Context, log *slog.Logger) error {
	note, err := readGap(ctx, f.bus, f.stream, f.config.Name)
	gap := note.all()
	if err != nil || gap == (Gap{}) {
		return err
	}
	note.Taken, note.Fresh = gap, Gap{}
	if err := note.save(ctx, f.bus); err != nil {
		return err
	}
	if f.config.Behind == nil {
		log.Error("fell behind retention, and missed data", "from", gap.From.Time(), "until", gap.Until.Time())
	} else if err := f.config.Behind(ctx, gap); err != nil {
		return err
	}
	// Failing here would repeat all that work.
	return (&retry.Backoff{Max: maxPause}).Do(ctx, func() error {
		note, err := readGap(ctx, f.bus, f.stream, f.config.Name)
		if err != nil || note.Taken != gap { // A replica has taken more.
			return err
		}
		note.Taken = Gap{}
		return note.save(ctx, f.bus)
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
	gap := Gap{max(events.At(f.config.From), 1), events.At(info.TimeStamp)}
	if info.State.Msgs > 0 {
		gap.Until = events.At(info.State.FirstTime)
	}
	if gap.From >= gap.Until {
		return nil
	}
	return addGap(ctx, f.bus, f.stream, f.config.Name, gap)
}

// StartOver is for a feed whose handler has lost what it was given, as by a restore from a backup.
// Config.Behind is called, on one of the replicas, for everything from Config.From until now.
func (f *Feed[T]) StartOver(ctx context.Context) error {
	info, err := f.stream.Info(ctx)
	if err != nil {
		return err
	}
	return addGap(ctx, f.bus, f.stream, f.config.Name, Gap{max(events.At(f.config.From), 1), events.At(info.TimeStamp)})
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
		var gap Gap
		switch {
		case oldest.Seq == 0:
		case stream == b.Traces():
			gap, err = lostResults(ctx, b, oldest.Seq, seq)
		case oldest.Seq < seq:
			gap = Gap{oldest.Time, events.At(feed.TimeStamp)}
			if kept, err := stream.Next(ctx, filterOf(feed), seq); err == nil {
				gap.Until = kept.Time
			}
		}
		if err == nil && gap != (Gap{}) {
			err = addGap(ctx, b, stream, feed.Name, gap)
		}
		if err != nil {
			return fmt.Errorf("warn consumer %s: %w", feed.Name, err)
		}
	}
	return nil
}

// lostResults returns the gap of a feed that is to read on from one sequence number, once TRACES begins at
// another. It reads the results themselves: a record's own time says nothing of theirs after a backlog or a timeout.
func lostResults(ctx context.Context, b *bus.Bus, from, kept uint64) (gap Gap, err error) {
	traces := b.Traces()
	add := func(m bus.Message) error {
		record, err := commit.Decode(m.Data)
		if err != nil {
			return err
		}
		if chunks := record.Chunks(); m.Seq >= kept && (len(chunks) == 0 || chunks[0] >= kept) {
			return nil
		}
		results, err := record.Results(ctx, traces)
		for i := range results {
			gap = gap.join(Gap{results[i].Logged, results[i].Logged + 1})
		}
		if errors.Is(err, bus.ErrNoMessage) {
			return nil // An earlier trim took its chunks, and told of it.
		}
		return err
	}
	if err := traces.Scan(ctx, b.Subject("traces", "*"), from, kept-1, add); err != nil {
		return gap, err
	}
	// A partition's first record that stays may have its chunks among those that go.
	partitions, err := b.Partitions(ctx)
	for p := commit.Reissued; p < partitions && err == nil; p++ {
		var m bus.Message
		if m, err = traces.Next(ctx, commit.Subject(b.Names, p), max(from, kept)); err == nil {
			err = add(m)
		} else if errors.Is(err, bus.ErrNoMessage) {
			err = nil
		}
	}
	return gap, err
}
