// Package retry repeats what may succeed later.
package retry

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"
)

const (
	firstPause = 20 * time.Millisecond
	// An outage is logged when it begins, and then this often.
	logEvery = 30 * time.Second
)

// Backoff paces the attempts at one thing. It is not safe for concurrent use.
type Backoff struct {
	Max  time.Duration // The longest pause.
	Log  *slog.Logger  // May be nil.
	What string        // Such as "commit".

	pause  time.Duration
	logged time.Time
}

// Wait pauses after a failed attempt, a little longer each time. It returns an error only if ctx ends.
func (b *Backoff) Wait(ctx context.Context, failure error) error {
	if ctx.Err() != nil {
		return errors.Join(ctx.Err(), failure)
	}
	if b.Log != nil && time.Since(b.logged) > logEvery {
		b.logged = time.Now()
		b.Log.Warn(b.What+" failed; trying again", "error", failure)
	}
	b.pause = min(max(2*b.pause, firstPause), b.Max)
	if !Sleep(ctx, b.pause/2+rand.N(b.pause/2+1)) {
		return errors.Join(ctx.Err(), failure)
	}
	return nil
}

// Reset makes the next pause the shortest again.
func (b *Backoff) Reset() { b.pause = 0 }

// Do calls try until it returns nil or ctx ends.
func (b *Backoff) Do(ctx context.Context, try func() error) error {
	defer b.Reset()
	for {
		failure := try()
		if failure == nil {
			return nil
		}
		if err := b.Wait(ctx, failure); err != nil {
			return err
		}
	}
}

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// UntilNext returns the time until the next multiple of every on the clock. Chores
// that go by it share their wake-ups, which are most of what a quiet process costs.
func UntilNext(every time.Duration) time.Duration {
	return every - time.Duration(time.Now().UnixNano())%every
}

// Tick is Sleep until the next multiple of every.
func Tick(ctx context.Context, every time.Duration) bool { return Sleep(ctx, UntilNext(every)) }
