package tracer

import (
	"context"
	"slices"
	"sync"
	"time"
	"weak"

	"github.com/spanloom/spanloom/pkg/events"
)

// keeper collects the traces that have opened since keepAlive last looked.
type keeper struct {
	mu      sync.Mutex
	fresh   []*trace
	stopped bool
}

func (k *keeper) watch(tr *trace) {
	if tr.watched.Swap(true) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.stopped {
		k.fresh = append(k.fresh, tr)
	}
}

func (k *keeper) collect(stop bool) []*trace {
	k.mu.Lock()
	defer k.mu.Unlock()
	fresh := k.fresh
	k.fresh, k.stopped = nil, stop
	return fresh
}

// stillOpen reports whether the trace needs watching, and lets it go if not.
func (tr *trace) stillOpen() bool {
	if tr.open.Load() > 0 {
		return true
	}
	tr.watched.Store(false)
	return tr.open.Load() > 0 && !tr.watched.Swap(true) // A span may have begun in between.
}

// keepAlive speaks for open traces that are silent. It holds them weakly: one
// whose spans the agent has let go can never end, so it is left to be found abandoned.
func (t *Tracer) keepAlive(ctx context.Context) {
	type watch struct {
		trace weak.Pointer[trace]
		due   time.Time
	}
	var watches []watch
	period := min(max(t.cfg.Keepalive/4, time.Millisecond), time.Second)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	defer t.keeper.collect(true)
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		for _, tr := range t.keeper.collect(false) {
			if tr.stillOpen() {
				watches = append(watches, watch{trace: weak.Make(tr)})
			}
		}
		// During an outage keepalives would only push real events out of the queue.
		now, stats := time.Now(), t.Stats()
		wanted := stats.Err == nil || stats.Pending == 0
		next := now.Add(t.cfg.Keepalive - period)
		for i := range watches {
			w := &watches[i]
			switch tr := w.trace.Value(); {
			case tr == nil || !tr.stillOpen():
				*w = watch{}
			case tr.spoke.Swap(false) || w.due.IsZero():
				w.due = next
			case wanted && !now.Before(w.due):
				n := newBareNode()
				n.Kind, n.Time, n.Trace, n.Source = events.Keepalive, t.now(), tr.id, tr.source
				t.queue.push(&tr.to, n, false)
				w.due = next
			}
		}
		watches = slices.DeleteFunc(watches, func(w watch) bool { return w.due.IsZero() })
		if len(watches) < cap(watches)/4 {
			watches = append([]watch(nil), watches...)
		}
	}
}
