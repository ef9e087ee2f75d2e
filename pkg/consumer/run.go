package consumer

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	// A replica that dies holding messages delays them this long. One that lives keeps renewing them.
	ackWait       = 5 * time.Second
	maxAckPending = 16384
	batchBytes    = 4 << 20
	batchMessages = 4096
	// A replica may take the messages that were waiting, so a request for them must end by itself.
	backlogWait = 20 * time.Millisecond
	// The handler is called once a batch weighs this much, so large traces come a few at a time.
	batchWeight = 50_000
	// Nothing wakes a request whose server has died, so this bounds how long that goes unnoticed.
	pollTime        = 2 * time.Second
	maxPause        = 5 * time.Second
	tombstonesEvery = time.Second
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
		held, drained, err := f.fetch(ctx)
		if len(held) > 0 {
			next := time.Now().Add(f.config.Pace)
			reading.Reset()
			if f.deliver(ctx, held, &handling, handle); drained {
				retry.Sleep(ctx, time.Until(next))
			}
		} else {
			err = errors.Join(err, f.open(ctx)) // A consumer that is gone is as silent as one that is idle.
		}
		if err != nil {
			_ = reading.Wait(ctx, err)
		}
	}
	_ = f.bus.Conn.FlushTimeout(time.Second) // The caller may exit now. A lost acknowledgement only means another delivery.
	return nil
}

// message is one that is held: delivered, and not yet acknowledged.
type message struct {
	*nats.Msg
	meta *nats.MsgMetadata
}

// fetch waits for one message, and adds those that wait behind it. It never reads
// ahead: a message that sat in a buffer through an outage would be delivered twice.
func (f *Feed[T]) fetch(ctx context.Context) (held []message, drained bool, err error) {
	pull := func(r bus.Request) error {
		got, err := f.stream.Fetch(ctx, f.config.Name, r)
		for _, m := range got {
			meta, err := m.Metadata()
			if err != nil {
				return err
			}
			held = append(held, message{m, meta})
		}
		return err
	}
	if err := pull(bus.Request{Messages: 1, Wait: pollTime}); err != nil || len(held) == 0 {
		return held, true, err
	}
	waiting := min(held[0].meta.NumPending, batchMessages)
	if held[0].meta.NumDelivered > 1 { // The server does not count those that it is to deliver again.
		waiting = batchMessages
	}
	if waiting > 0 {
		err = pull(bus.Request{Messages: int(waiting), Bytes: batchBytes, Wait: backlogWait})
	}
	return held, uint64(len(held)) > held[0].meta.NumPending, err
}

// deliver returns once the messages are acknowledged, or given back because ctx has ended.
func (f *Feed[T]) deliver(ctx context.Context, held []message, backoff *retry.Backoff, handle func(context.Context, []T) error) {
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
			err = backoff.Do(ctx, func() (err error) {
				// At each try, since a session may be erased while its batch waits out an outage.
				if batch, err = f.withoutErased(ctx, batch); err != nil || len(batch) == 0 {
					return err
				}
				return handle(ctx, batch)
			})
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

func (f *Feed[T]) withoutErased(ctx context.Context, batch []T) ([]T, error) {
	if time.Since(f.tombstonesRead) > tombstonesEvery {
		now := time.Now()
		erased, err := f.bus.Tombstones(ctx)
		if err != nil {
			return batch, err
		}
		f.tombstonesRead, f.anyErased = now, len(erased) > 0
	}
	if !f.anyErased {
		return batch, nil
	}
	return slices.DeleteFunc(batch, func(item T) bool { return f.bus.Erased(events.Digest(f.session(&item))) }), nil
}

func renew(held []message, done <-chan struct{}) {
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
