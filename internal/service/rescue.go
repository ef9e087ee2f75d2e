package service

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// An earlier turn may still be in its grace, or on its way to the store through
// another instance, so each session gets a second look after this long.
const secondLook = 3 * time.Second

// rescuer keeps the sampled-out turns that came before a destructive call in
// its session: Monday's poisoned context explains Friday's delete. It asks the
// store, which knows a session's turns under whatever key they are logged.
type rescuer struct {
	bus   *bus.Bus
	store sinks.Reader
	log   *slog.Logger

	mu    sync.Mutex
	again map[string]events.Time // Sessions, and before when.
}

func newRescuer(b *bus.Bus, store sinks.Reader, log *slog.Logger) *rescuer {
	return &rescuer{bus: b, store: store, log: log, again: map[string]events.Time{}}
}

// consider runs before the results are acknowledged, so a crash repeats it.
func (r *rescuer) consider(ctx context.Context, results []trace.Result) {
	sessions := map[string]events.Time{}
	for i := range results {
		if t := &results[i]; t.Risk == events.Destructive && t.Kept && t.Session != "" {
			sessions[t.Session] = max(sessions[t.Session], t.When()+1)
		}
	}
	for session, before := range sessions {
		_ = r.rescue(ctx, session, before) // The second look goes on until it succeeds.
		r.later(session, before)
	}
}

func (r *rescuer) later(session string, before events.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.again[session] = max(r.again[session], before)
}

func (r *rescuer) run(ctx context.Context) {
	for {
		r.mu.Lock()
		due := r.again
		r.again = map[string]events.Time{}
		r.mu.Unlock()
		if !retry.Sleep(ctx, secondLook) {
			return
		}
		var failure error
		for session, before := range due {
			if err := r.rescue(ctx, session, before); err != nil {
				failure = err
				r.later(session, before)
			}
		}
		if failure != nil && ctx.Err() == nil {
			r.log.Warn("could not rescue the turns before a destructive call; trying again", "error", failure)
		}
	}
}

func (r *rescuer) rescue(ctx context.Context, session string, before events.Time) error {
	keeps := map[string][]events.Event{}
	now := events.At(time.Now())
	err := r.store.Scan(ctx, sinks.Query{Session: session, Until: before, Kept: new(false)}, func(s *trace.Summary) error {
		head := events.Head{Kind: events.Keep, Time: now, Trace: s.ID, Name: sampling.BeforeDestructive}
		keeps[s.Key] = append(keeps[s.Key], events.Event{Session: session, Head: head})
		return nil
	})
	if err != nil {
		return err
	}
	var frames []bus.Frame
	for key, list := range keeps {
		frames = append(frames, bus.Frames(key, list)...)
	}
	return r.bus.Publish(ctx, frames)
}
