package assembler

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Replay assembles a stretch of the log that fits in memory, such as a session.
// It gives each trace as the live assembler's last revision has it, with its
// spans whether they were kept or not. It is not safe for concurrent use.
type Replay struct{ router }

// NewReplay returns a replay of every trace, or of only those named.
func NewReplay(cfg Config, only ...events.TraceID) *Replay {
	r := &Replay{newRouter(cfg.withDefaults())}
	if len(only) > 0 {
		r.wanted = map[events.TraceID]bool{}
		for _, id := range only {
			r.wanted[id] = true
		}
	}
	return r
}

// Add takes the next message. Those under one key must come in log order, each
// once. An error says that the message does not decode; the replay can go on.
func (r *Replay) Add(m bus.Message) error {
	r.now = max(r.now, time.Duration(m.Time))
	if r.erasedKey(m.Key()) {
		return nil
	}
	return r.route(m)
}

// Traces yields the traces in the order that the log first mentions them, as
// they stand at the log's time now: one that has neither finished nor timed out
// has the status Running. With a zero now, none is still running.
func (r *Replay) Traces(now events.Time) iter.Seq[trace.Trace] {
	return func(yield func(trace.Trace) bool) {
		r.now = max(r.now, time.Duration(now))
		b := builder{masker: newMasker(r.config.Redactor)}
		for _, t := range slices.SortedFunc(maps.Values(r.turns), (*turn).compare) {
			if t.state == nil {
				continue
			}
			b.reset()
			b.gather(&r.router, t, t.log.Last)
			if b.build(now != 0 && !r.silent(t)); len(b.trace.Spans) == 0 || r.erased(b.trace.Session) {
				continue
			}
			b.judge(r.config.Sampler)
			b.loadPayloads()
			b.trace.Revision = 1
			if !yield(trace.Trace{Summary: b.trace.Summary, Spans: slices.Clone(b.trace.Spans)}) {
				return
			}
		}
	}
}
