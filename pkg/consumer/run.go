package consumer

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/retry"
)

const (
	// A replica that dies holding messages delays them this long. One that lives keeps renewing them.
	ackWait       = 5 * time.Second
	maxAckPending = 16384
	// After the first message, a batch waits this long for more.
	linger     = 50 * time.Millisecond
	batchBytes = 4 << 20
	// The handler is called once a batch weighs this much, so large traces come a few at a time.
	batchWeight = 50_000
	// Nothing wakes a request whose server has died, so this bounds how long that goes unnoticed.
	pollTime = 2 * time.Second
	maxPause = 5 * time.Second
)

// Run calls handle with batches of items until ctx ends, and then returns nil.
// A batch is acknowledged once handle returns nil; after an error it is handed
// over again, with a pause, for as long as it takes. Calls never overlap.
func (f *Feed[T]) Run(ctx context.Context, handle func(context.Context, []T) error) error {
	log := f.config.Log.With("consumer", f.config.Name)
	reading := retry.Backoff{Max: time.Second, Log: log, What: "reading"}
	handling := retry.Backoff{Max: maxPause, Log: log, What: "delivery"}
	// Apart from the rest, so that what is new does not wait for what was missed.
	var gaps sync.WaitGroup
	defer gaps.Wait()
	gaps.Go(func() { f.watchGaps(ctx, log) })
	for ctx.Err() == nil {
		held, err := f.fetch(ctx)
		if len(held) > 0 {
			f.deliver(ctx, held, &handling, handle)
		} else {
			err = errors.Join(err, f.open(ctx)) // A consumer that is gone is as silent as one that is idle.
		}
		if err != nil {
			_ = reading.Wait(ctx, err)
		}
	}
	return nil
}

// fetch never reads ahead: a message that waited in a buffer through an outage would be delivered twice.
func (f *Feed[T]) fetch(ctx context.Context) (held []jetstream.Msg, err error) {
	collect := func(batch jetstream.MessageBatch, err error) error {
		if err != nil {
			return err
		}
		for {
			select {
			case m, ok := <-batch.Messages():
				if !ok {
					return batch.Error()
				}
				held = append(held, m)
			case <-ctx.Done():
				return nil
			}
		}
	}
	if err := collect(f.consumer.Fetch(1, jetstream.FetchMaxWait(pollTime))); err != nil || len(held) == 0 {
		return held, err
	}
	err = collect(f.consumer.FetchBytes(batchBytes, jetstream.FetchMaxWait(linger)))
	return held, err
}

// deliver returns once the messages are acknowledged, or given back because ctx has ended.
func (f *Feed[T]) deliver(ctx context.Context, held []jetstream.Msg, backoff *retry.Backoff, handle func(context.Context, []T) error) {
	var renewing sync.WaitGroup
	done := make(chan struct{})
	defer renewing.Wait()
	defer close(done)
	renewing.Go(func() { renew(held, done) })

	// A lost acknowledgement only means another delivery, so none is waited for.
	for rest := held; len(rest) > 0; {
		var batch []T
		n, weight := 0, 0
		err := backoff.Do(ctx, func() error {
			for ; n < len(rest) && weight < batchWeight; n++ {
				items, w, err := f.decode(ctx, rest[n])
				if err != nil {
					return err
				}
				batch, weight = append(batch, items...), weight+w
			}
			return nil
		})
		if err == nil && len(batch) > 0 {
			err = backoff.Do(ctx, func() error { return handle(ctx, batch) })
		}
		if err != nil {
			for _, m := range rest {
				_ = m.Nak()
			}
			return
		}
		for _, m := range rest[:n] {
			_ = m.Ack()
		}
		rest = rest[n:]
	}
}

func renew(held []jetstream.Msg, done <-chan struct{}) {
	tick := time.NewTicker(ackWait / 3)
	defer tick.Stop()
	for {
		select {
		case <-done:
			return
		case <-tick.C:
			for _, m := range held {
				_ = m.InProgress() // Refused for those already acknowledged.
			}
		}
	}
}
