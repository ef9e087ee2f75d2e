package assembler

import (
	"cmp"
	"encoding/hex"
	"slices"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// OpenTrace is a trace that has not closed.
type OpenTrace struct {
	ID     events.TraceID `json:"trace_id"`
	Key    string         `json:"log_key"`
	Log    trace.Range    `json:"log_id"`
	Silent time.Duration  `json:"silent_ns"` // Since its last event or keepalive.
}

// OpenCount returns how many traces are open.
func (a *Assembler) OpenCount() int { return a.open }

// Which selects open traces. Its zero value selects them all.
type Which struct {
	IDs []string `json:"ids,omitzero"` // In hex, or their first digits.
	Key string   `json:"key,omitzero"` // A session's. Traces under a key that tells no session are selected too.
}

// Rank is lower for the key that is asked for than for any other.
func (w *Which) Rank(key string) int {
	if w.Key == "" || key == w.Key {
		return 0
	}
	return 1
}

func (w *Which) selects(t *turn) bool {
	if key := t.session.key; w.Key != "" && key != w.Key && !events.IsTraceKey(key) {
		return false
	}
	if len(w.IDs) == 0 {
		return true
	}
	var id [2 * len(t.id)]byte
	hex.Encode(id[:], t.id[:])
	return slices.ContainsFunc(w.IDs, func(digits string) bool { return string(id[:min(len(digits), len(id))]) == digits })
}

// Open returns the oldest of some open traces, at most limit of them, and how many those are in all.
// With a Key, that key's come first, so that the others cannot crowd them out.
func (a *Assembler) Open(which Which, limit int) (list []OpenTrace, total int) {
	turns := slices.DeleteFunc(a.unsorted(), func(t *turn) bool { return !which.selects(t) })
	slices.SortFunc(turns, func(t, u *turn) int {
		return cmp.Or(which.Rank(t.session.key)-which.Rank(u.session.key), t.compare(u))
	})
	list = make([]OpenTrace, min(limit, len(turns)))
	for i := range list {
		t := turns[i]
		list[i] = OpenTrace{t.id, t.session.key, t.log.Join(t.prior.log), a.now - t.heard}
	}
	return list, len(turns)
}

// openTurns lists the open turns, oldest first.
func (a *Assembler) openTurns() []*turn {
	turns := a.unsorted()
	slices.SortFunc(turns, (*turn).compare)
	return turns
}

func (a *Assembler) unsorted() []*turn {
	return slices.AppendSeq(slices.Clone([]*turn(a.timers)), a.recalls.all)
}
