package assembler

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Bounds of one Recall, which holds all that it reads.
const (
	recallTurns = 1024
	recallBytes = 8 << 20
)

// Recall is a request for frames that the log has and the assembler does not:
// those it let go of, and those of a trace that had closed. It shares nothing
// with the assembler, so Read can run while the partition goes on.
type Recall struct {
	key    string
	turns  []*turn // Touched only by the assembler.
	wanted map[events.TraceID]bool
	scan   trace.Range       // Searched for the wanted traces' frames.
	frames map[uint64][]byte // Fetched by sequence number.
	size   int
	config Config
	found  router
}

// Log is where a Recall reads.
type Log interface {
	// Frame returns the message at seq, or bus.ErrNoMessage.
	Frame(ctx context.Context, seq uint64) (bus.Message, error)
	ScanKey(ctx context.Context, key string, from, to uint64, visit func(bus.Message) error) error
}

// Size estimates the bytes that its traces take once they are read and decoded.
func (r *Recall) Size() int { return r.size }

// Read fetches the frames. After an error it can be called again.
func (r *Recall) Read(ctx context.Context, log Log) error {
	r.found = newRouter(r.config)
	r.found.wanted = r.wanted
	if r.scan.Last > 0 {
		err := log.ScanKey(ctx, r.key, r.scan.First, r.scan.Last, func(m bus.Message) error {
			r.found.now = max(r.found.now, time.Duration(m.Time))
			_ = r.found.route(m) // One that does not decode was set aside when it was first read.
			return nil
		})
		if err != nil {
			return err
		}
	}
	for seq, data := range r.frames {
		if data != nil {
			continue
		}
		m, err := log.Frame(ctx, seq)
		if err != nil && !errors.Is(err, bus.ErrNoMessage) {
			return err
		}
		r.frames[seq] = m.Data
	}
	return nil
}

// recallQueue holds the turns that wait, by key, so that one search of a session serves all of its turns.
type recallQueue struct {
	keys    []string
	byKey   map[string][]*turn
	waiting map[*turn]bool // True if it needs a search.
}

func (q *recallQueue) all(visit func(*turn) bool) {
	for t := range q.waiting {
		if !visit(t) {
			return
		}
	}
}

func (q *recallQueue) any(test func(*turn) bool) bool {
	for t := range q.waiting {
		if test(t) {
			return true
		}
	}
	return false
}

// recall makes t wait for the frames it lacks, and reports whether there are any. With earlier, those
// include the frames of results already given.
func (a *Assembler) recall(t *turn, earlier bool) bool {
	earlier = earlier && !t.recalled && a.searchRange(t).Last > 0
	if !earlier && !slices.ContainsFunc(t.refs, func(r ref) bool { return r.data == nil }) {
		return false
	}
	q, key := &a.recalls, t.session.key
	if q.waiting == nil {
		q.waiting, q.byKey = map[*turn]bool{}, map[string][]*turn{}
	}
	if len(q.byKey[key]) == 0 {
		q.keys = append(q.keys, key)
	}
	t.waiting, q.waiting[t], q.byKey[key] = true, earlier, append(q.byKey[key], t)
	return true
}

// searchRange returns where the frames of t's earlier results can be.
func (a *Assembler) searchRange(t *turn) trace.Range {
	if t.prior.revision > 0 {
		return t.prior.log
	}
	if last := min(a.closed.horizon, max(t.firstSeq, t.prior.log.Last+1)-1); last > 0 {
		return trace.Range{First: 1, Last: last}
	}
	return trace.Range{}
}

// NextRecall returns a request to Read and then give to Complete, or nil if there is none.
func (a *Assembler) NextRecall() *Recall {
	q := &a.recalls
	if len(q.keys) == 0 {
		return nil
	}
	r := &Recall{key: q.keys[0], wanted: map[events.TraceID]bool{}, frames: map[uint64][]byte{}, config: a.config}
	turns := q.byKey[r.key]
	for len(turns) > 0 && len(r.turns) < recallTurns && r.size < recallBytes {
		t := turns[0]
		turns, r.turns = turns[1:], append(r.turns, t)
		if !t.isWaiting() {
			continue
		}
		r.size += t.size + int(t.prior.events)*eventWeight
		if q.waiting[t] {
			r.wanted[t.id], r.scan = true, r.scan.Join(a.searchRange(t))
		}
		for _, ref := range t.refs {
			if ref.data == nil {
				r.frames[ref.seq] = nil
			}
		}
	}
	if q.keys = q.keys[1:]; len(turns) > 0 {
		q.byKey[r.key], q.keys = turns, append(q.keys, r.key)
	} else {
		delete(q.byKey, r.key)
	}
	return r
}

// isWaiting is false for a turn that was erased while it waited.
func (t *turn) isWaiting() bool { return t.state != nil && t.waiting }

// Complete takes back a Recall that has been read, and looks again at the traces that waited for it.
func (a *Assembler) Complete(r *Recall) {
	for _, t := range r.turns {
		if !t.isWaiting() {
			continue
		}
		t.refs = slices.DeleteFunc(t.refs, func(ref ref) bool {
			data, asked := r.frames[ref.seq]
			lost := ref.data == nil && asked && data == nil
			if lost {
				t.flags |= trace.EventsLost
				a.refs--
			}
			return lost
		})
		for i := range t.refs {
			if ref := &t.refs[i]; ref.data == nil {
				a.cache(ref, r.frames[ref.seq])
			}
		}
		if r.wanted[t.id] {
			a.adopt(t, r.found.turns[t.id])
		}
		t.waiting = false
		delete(a.recalls.waiting, t)
		a.review(t)
	}
	a.closed.trim(a)
	a.fitMemory()
}

// adopt gives t the earlier frames that a search found for it.
func (a *Assembler) adopt(t, found *turn) {
	t.recalled = true
	if found == nil || found.state == nil {
		if t.prior.revision > 0 {
			t.flags |= trace.EventsLost
		}
		return
	}
	// A search that served other turns too may have run on into frames that t holds.
	earlier := slices.DeleteFunc(found.refs, func(f ref) bool {
		_, held := slices.BinarySearchFunc(t.refs, f.seq, func(r ref, seq uint64) int { return cmp.Compare(r.seq, seq) })
		return held || f.seq > a.cursor
	})
	if len(earlier) == 0 {
		return
	}
	log := trace.Range{First: earlier[0].seq, Last: earlier[len(earlier)-1].seq}
	if t.prior.revision == 0 {
		// Every frame before the cursor is open or in a result, so these were in one.
		t.prior = outcome{log: log, revision: 1}
		if found.cut.seq < t.firstSeq {
			t.prior.log.Last = max(log.Last, found.cut.seq)
		}
	}
	for _, ref := range earlier {
		a.cached += len(ref.data)
	}
	a.refs += len(earlier)
	t.refs = append(earlier, t.refs...)
	sortRefs(t.refs)
	t.log, t.size, t.flags = t.log.Join(log), t.size+found.size, t.flags|found.flags
	t.began = min(t.began, found.began)
	t.native, t.started, t.watched = t.native || found.native, t.started || found.started, true
	t.cutBy(found.cut)
}

func sortRefs(refs []ref) {
	slices.SortStableFunc(refs, func(x, y ref) int { return cmp.Compare(x.seq, y.seq) })
}
