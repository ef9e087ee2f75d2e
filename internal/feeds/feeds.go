// Package feeds is what package consumer and retention share: where each feed is, and the notes on what it has missed.
package feeds

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
)

// All returns the durable consumers of a stream.
func All(ctx context.Context, b *bus.Bus, s bus.Stream) (feeds []*jetstream.ConsumerInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, bus.RequestTimeout)
	defer cancel()
	stream, err := b.JS.Stream(ctx, s.Name)
	if err != nil {
		return nil, fmt.Errorf("list the consumers of %s: %w", s.Name, err)
	}
	list := stream.ListConsumers(ctx)
	for info := range list.Info() {
		if info.Config.Durable != "" {
			feeds = append(feeds, info)
		}
	}
	return feeds, list.Err()
}

func filterOf(feed *jetstream.ConsumerInfo) string { return cmp.Or(feed.Config.FilterSubject, ">") }

// OldestUnhandled returns the zero position for a feed that has handled everything.
func OldestUnhandled(ctx context.Context, stream bus.Stream, feed *jetstream.ConsumerInfo) (bus.Position, error) {
	from := feed.AckFloor.Stream + 1
	if feed.NumAckPending == 0 { // A feed that started late has no acknowledgements for what came before.
		from = feed.Delivered.Stream + 1
	}
	m, err := stream.Next(ctx, filterOf(feed), from)
	if errors.Is(err, bus.ErrNoMessage) {
		err = nil
	}
	return m.Position, err
}
