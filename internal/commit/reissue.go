package commit

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Reissued stands for a partition in the subjects of reissued records. They belong to no chain.
const Reissued = -1

// Reissue publishes what is left of a record that erasure is about to delete,
// for the sake of feeds that start from the past later. stored is the original's time.
func Reissue(ctx context.Context, b *bus.Bus, stored events.Time, results []trace.Result) error {
	c, record := &Chain{store: NewStore(b, Reissued), retrier: &retry.Backoff{Max: time.Second}}, Record{Reissues: stored}
	err := c.attach(ctx, &record, results)
	if err == nil {
		_, err = b.Put(ctx, Subject(b.Names, Reissued), record.encode())
	}
	return err
}

// Repeats reports whether a feed should pass over the record, which was stored
// at that time: it is reissued, and the feed has had the original or began after it.
func (r *Record) Repeats(feed *jetstream.ConsumerInfo, stored time.Time) bool {
	from := feed.Config.OptStartTime
	return r.Reissues != 0 && (feed.Created.Before(stored) || from == nil || from.After(r.Reissues.Time()))
}

// Chunks returns where the record's results are, if they do not stand in it.
func (r *Record) Chunks() []uint64 { return r.chunks }

// Read returns the snapshot's bytes. It gives bus.ErrNoMessage if some have been deleted.
func (s *Snapshot) Read(ctx context.Context, from Getter) ([]byte, error) {
	return readChunks(ctx, from, s.Chunks)
}
