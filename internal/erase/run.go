package erase

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	checkEvery = 5 * time.Second
	// A task that is this old and waits for no feed has lost its instance.
	orphanAge   = 10 * time.Minute
	lateBacklog = 1 << 16
)

// Run answers other instances, finishes what requests had to leave, and overwrites late events, until ctx ends.
func (e *Eraser) Run(ctx context.Context, instance string) error {
	sub, err := e.Bus.Conn.Subscribe(e.askSubject(instance), func(m *nats.Msg) { e.answer(ctx, m) })
	if err != nil {
		return err
	}
	defer sub.Unsubscribe() //nolint:errcheck // Fails only once the connection is closed.
	var sweeping sync.WaitGroup
	defer sweeping.Wait()
	sweeping.Go(func() { e.sweep(ctx) })

	backoff := retry.Backoff{Max: checkEvery, Log: e.Log, What: "finishing erasures"}
	for backoff.Do(ctx, func() error {
		_, err := e.applyTo(ctx, nil)
		if _, away := e.Store(); away != nil { // Whoever opens the store reports that.
			err = nil
		}
		return errors.Join(err, e.resume(ctx))
	}) == nil {
		if !retry.Tick(ctx, checkEvery) {
			return nil
		}
	}
	return nil
}

// resume finishes the tasks that nothing holds up any longer. One instance does it for all.
func (e *Eraser) resume(ctx context.Context) error {
	members := e.Instance.Members()
	if len(members) > 1 && members[1].ID < members[0].ID {
		return nil
	}
	return e.Bus.Notes().Scan(ctx, e.Bus.Subject("notes", "erasing", "*"), 1, bus.End, func(m bus.Message) error {
		t := task{id: m.Key(), seq: m.Seq}
		if err := json.Unmarshal(m.Data, &t); err != nil || t.After == 0 && time.Since(m.Time.Time()) < orphanAge {
			return err
		}
		if behind, err := e.feedsBefore(ctx, t.After); err != nil || len(behind) > 0 {
			return err
		}
		erased, err := e.Bus.Tombstones(ctx)
		if err != nil {
			return err
		}
		if _, err := e.Instance.Forget(ctx); err != nil {
			return err
		}
		forgotten := map[events.SessionDigest]bool{}
		for _, session := range erased {
			forgotten[session] = true
		}
		return e.scrub(ctx, &t, func(s events.SessionDigest) bool { return forgotten[s] }, &Receipt{})
	})
}

// Late takes frames that an owner has passed over because their session is erased. It never blocks.
func (e *Eraser) Late(frames []uint64) {
	for _, seq := range frames {
		select {
		case e.late <- seq:
		default:
			e.Log.Warn("an erased session sends more than can be overwritten; stop its agent, and erase it again")
			return
		}
	}
}

// sweep rests between messages, because each holds up the log.
func (e *Eraser) sweep(ctx context.Context) {
	backoff := retry.Backoff{Max: checkEvery, Log: e.Log, What: "overwriting an erased session's late events"}
	for {
		select {
		case <-ctx.Done():
			return
		case seq := <-e.late:
			began := time.Now()
			_ = backoff.Do(ctx, func() error { return e.Bus.Events().Overwrite(ctx, seq) })
			time.Sleep(min(4*time.Since(began), 200*time.Millisecond))
		}
	}
}
