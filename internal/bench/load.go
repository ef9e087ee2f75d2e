package bench

import (
	"context"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	// batchEvents makes a batch 512 spans, which is what OpenTelemetry's SDKs export at once.
	batchEvents = 1024
	// senders is the number of batches that wait for their acknowledgement at once.
	senders = 4
)

// Batch is what is sent, and acknowledged, at once.
type Batch struct {
	Frames  []bus.Frame // In the native form.
	Request []byte      // In any other.
	Events  int
	Ended   []events.TraceID
}

// Encoding puts steps into a batch.
type Encoding func(*Batch, []Step)

// Native encodes each step as one frame, as an agent's SDK does.
func Native(b *Batch, steps []Step) {
	for _, s := range steps {
		b.Frames = append(b.Frames, bus.Frames(bus.Key(s.Session), s.Part())...)
	}
}

// Batches groups steps into batches of about size events.
func Batches(steps iter.Seq[Step], encode Encoding, size int) iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		batch, held := new(Batch), []Step(nil)
		flush := func() bool {
			encode(batch, held)
			full := batch
			batch, held = new(Batch), held[:0]
			return yield(full)
		}
		for s := range steps {
			if held, batch.Events = append(held, s), batch.Events+s.To-s.From; s.To == len(s.Events) {
				batch.Ended = append(batch.Ended, s.ID)
			}
			if batch.Events >= size && !flush() {
				return
			}
		}
		if len(held) > 0 {
			flush()
		}
	}
}

// Load is a shape with its batches, and what must come of them.
type Load struct {
	Shape
	Batches iter.Seq[*Batch]
	Rest    iter.Seq[*Batch] // Finishes the turns that Batches leaves open.
	Start   time.Time        // No turn begins earlier.
	Truths  []Truth          // Only once it is prepared.
}

// Stream encodes the turns while they are sent, for loads too large to hold.
func (s Shape) Stream(encode Encoding) *Load {
	start, rest := time.Now().Add(-time.Minute), s
	rest.From, rest.To, rest.InFlight = s.To, 0, 0
	size := batchEvents
	if s.Alone {
		size = 1
	}
	return &Load{s, Batches(s.Steps(start), encode, size), Batches(rest.Steps(start), encode, batchEvents), start, nil}
}

// Prepare encodes the turns in advance, so that their sender takes little of the machine.
func (s Shape) Prepare(encode Encoding) *Load {
	load := s.Stream(encode)
	load.Batches, load.Truths = slices.Values(slices.Collect(load.Batches)), s.Truths()
	return load
}

// Sender returns nil once the other side has acknowledged the batch.
type Sender func(context.Context, *Batch) error

// Publisher sends native batches to the log.
func Publisher(b *bus.Bus) Sender {
	return func(ctx context.Context, batch *Batch) error { return b.Publish(ctx, slices.Clone(batch.Frames)) }
}

// Insistent tries each batch until it is acknowledged, as an agent does through an outage.
func (send Sender) Insistent() Sender {
	return func(ctx context.Context, b *Batch) error {
		return (&retry.Backoff{Max: 250 * time.Millisecond}).Do(ctx, func() error { return send(ctx, b) })
	}
}

// All sends the batches at a rate in spans a second, or at zero as fast as they are taken.
func (send Sender) All(ctx context.Context, batches iter.Seq[*Batch], rate float64) error {
	group, sending := errgroup.WithContext(ctx)
	group.SetLimit(senders)
	start, sent := time.Now(), 0
	for b := range batches {
		if rate > 0 {
			retry.Sleep(sending, time.Until(start.Add(time.Duration(float64(sent)/2/rate*float64(time.Second)))))
		}
		if sending.Err() != nil {
			break
		}
		group.Go(func() error { return send(sending, b) })
		sent += b.Events
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
