package core

import (
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Tombstones are the sessions that a store refuses.
type Tombstones map[events.SessionDigest]bool

// NewTombstones returns the set of some sessions.
func NewTombstones(sessions []events.SessionDigest) Tombstones {
	erased := Tombstones{}
	for _, session := range sessions {
		erased[session] = true
	}
	return erased
}

// Update is what one batch says of one trace.
type Update struct {
	ID    events.TraceID
	first *trace.Trace
	more  []*trace.Trace
}

// Sessions returns the distinct sessions of a batch.
func Sessions(results []trace.Result) []events.SessionDigest {
	var digests []events.SessionDigest
	seen := map[string]bool{}
	for i := range results {
		if session := results[i].Session; !seen[session] {
			seen[session], digests = true, append(digests, events.Digest(session))
		}
	}
	return digests
}

// Updates groups a batch by trace, in order of first sight, without the
// results that have no trace id or belong to an erased session.
func Updates(results []trace.Result, erased Tombstones) []Update {
	updates := make([]Update, 0, len(results))
	index := make(map[events.TraceID]int, len(results))
	for i := range results {
		t := &results[i].Trace
		if t.ID.IsZero() || len(erased) > 0 && erased[events.Digest(t.Session)] {
			continue
		}
		if !t.Kept && len(t.Spans) > 0 {
			t = &trace.Trace{Summary: t.Summary}
		}
		if j, seen := index[t.ID]; seen {
			updates[j].more = append(updates[j].more, t)
		} else {
			index[t.ID], updates = len(updates), append(updates, Update{ID: t.ID, first: t})
		}
	}
	return updates
}

// Apply returns what the store should hold in place of stored, which is the
// zero Row for a new trace. It returns nil if there is nothing to write.
func (u *Update) Apply(stored Row) (*trace.Trace, error) {
	if len(stored.Summary) == 0 {
		return merge(u.first, u.more...), nil
	}
	old, err := stored.Decode()
	if err != nil {
		return nil, err
	}
	if merged := merge(merge(&old, u.first), u.more...); merged != &old {
		return merged, nil
	}
	return nil, nil
}

// merge returns t itself if no result changes it.
func merge(t *trace.Trace, results ...*trace.Trace) *trace.Trace {
	for _, next := range results {
		if merged, changed := trace.Merge(t, next); changed {
			t = &merged
		}
	}
	return t
}
