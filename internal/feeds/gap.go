package feeds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/pkg/events"
)

// Gap is the span of the log's time that a feed has missed.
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

// Note tells a feed of its gap. JetStream moves a consumer past deleted messages without
// a word, so whoever trims leaves a note, which the feed clears once it has dealt with it.
type Note struct {
	Taken Gap `json:"taken,omitzero"` // The feed is dealing with it.
	Fresh Gap `json:"fresh,omitzero"` // Trimmed since.

	subject string
	seq     uint64
}

// Whole returns all that the feed lacks.
func (n *Note) Whole() Gap { return n.Taken.join(n.Fresh) }

// ReadNote returns a feed's note, which is empty if it has none.
func ReadNote(ctx context.Context, b *bus.Bus, stream bus.Stream, name string) (Note, error) {
	note := Note{subject: b.Subject("notes", "gap", stream.Name, name)}
	m, err := b.Notes().Last(ctx, note.subject)
	if errors.Is(err, bus.ErrNoMessage) {
		return note, nil
	}
	if note.seq = m.Seq; err == nil {
		err = json.Unmarshal(m.Data, &note)
	}
	return note, err
}

// Save fails if the note has changed since it was read.
func (n *Note) Save(ctx context.Context, b *bus.Bus) error {
	data, err := json.Marshal(n)
	if err == nil {
		_, err = b.JS.Publish(ctx, n.subject, data, jetstream.WithExpectLastSequencePerSubject(n.seq))
	}
	return err
}

// AddGap adds to a feed's note.
func AddGap(ctx context.Context, b *bus.Bus, stream bus.Stream, name string, gap Gap) error {
	note, err := ReadNote(ctx, b, stream, name)
	if err != nil || note.Fresh.join(gap) == note.Fresh {
		return err
	}
	note.Fresh = note.Fresh.join(gap)
	return note.Save(ctx, b)
}

// WarnOfTrim tells the feeds that would miss something that stream is about to
// be trimmed up to seq. Do not trim if it fails.
func WarnOfTrim(ctx context.Context, b *bus.Bus, stream bus.Stream, seq uint64) error {
	feeds, err := All(ctx, b, stream)
	if err != nil {
		return err
	}
	for _, feed := range feeds {
		oldest, err := OldestUnhandled(ctx, stream, feed)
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
			err = AddGap(ctx, b, stream, feed.Name, gap)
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
