package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/feeds"
	public "github.com/spanloom/spanloom/pkg/bus"
)

// ErrNotFound says that no feed has the name.
var ErrNotFound = errors.New("no consumer has that name")

// Info is how a feed is doing.
type Info struct {
	Name string `json:"name"`
	Of   string `json:"of"` // "results" or "events".
	// Pending counts the messages that it has not handled; each holds many items.
	Pending uint64 `json:"pending"`
	// Lag is the age of the oldest of those.
	Lag time.Duration `json:"lag_ns"`
	// Attached says that some process is asking for its messages or holds some.
	Attached bool `json:"attached"`
	// Gap is what retention took from it and it has not yet caught up on.
	Gap Gap `json:"gap,omitzero"`
}

func streams(b *bus.Bus) map[string]bus.Stream {
	return map[string]bus.Stream{"results": b.Traces(), "events": b.Events()}
}

// List returns every feed, the pipeline's own stores and exporters among them, by name.
func List(ctx context.Context, conn public.Bus) ([]Info, error) {
	b := bus.Behind(conn)
	list := []Info{}
	for of, stream := range streams(b) {
		found, err := feeds.All(ctx, b, stream)
		if err != nil {
			return nil, err
		}
		for _, feed := range found {
			oldest, err := feeds.OldestUnhandled(ctx, stream, feed)
			if err != nil {
				return nil, err
			}
			note, err := feeds.ReadNote(ctx, b, stream, feed.Name)
			if err != nil {
				return nil, err
			}
			info := Info{
				Name: feed.Name, Of: of, Pending: feed.NumPending + uint64(feed.NumAckPending),
				Attached: feed.NumWaiting > 0 || feed.NumAckPending > 0 || justAcknowledged(feed), Gap: note.Whole(),
			}
			if oldest.Seq > 0 {
				info.Lag = max(feed.TimeStamp.Sub(oldest.Time.Time()), 0)
			}
			list = append(list, info)
		}
	}
	slices.SortFunc(list, func(a, b Info) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Of, b.Of)) })
	return list, nil
}

// Remove deletes the feeds of that name, with their place in the stream. Stop
// their processes first, or they will make them anew.
func Remove(ctx context.Context, conn public.Bus, name string) error {
	b := bus.Behind(conn)
	if err := CheckName(name); err != nil {
		return err
	}
	result := ErrNotFound
	for _, stream := range streams(b) {
		err := b.JS.DeleteConsumer(ctx, stream.Name, name)
		if errors.Is(err, jetstream.ErrConsumerNotFound) {
			continue
		}
		var note feeds.Note
		if err == nil {
			note, err = feeds.ReadNote(ctx, b, stream, name)
		}
		if err == nil && note.Whole() != (Gap{}) {
			note.Fresh, note.Taken = Gap{}, Gap{}
			err = note.Save(ctx, b)
		}
		if err != nil {
			return fmt.Errorf("remove consumer %s: %w", name, err)
		}
		result = nil
	}
	return result
}

// justAcknowledged is true while a feed pauses between batches.
func justAcknowledged(feed *jetstream.ConsumerInfo) bool {
	return feed.AckFloor.Last != nil && feed.TimeStamp.Sub(*feed.AckFloor.Last) < time.Second
}
