package tracer

import (
	"time"

	"github.com/spanloom/spanloom/pkg/events"
)

// A batch stays small enough for one frame. A round is what the sender holds
// until it is acknowledged, and so the one part of the queue that cannot be shed.
const (
	maxBatchBytes = events.MaxFrameBytes / 2
	maxRoundBytes = 4 << 20
)

// round is what the sender has taken from the queue: at most one batch for an
// address, so that a session's frames stay in order when some of them must be sent again.
type round struct {
	batches []batch
	nodes   []*node // Recycled as soon as they are encoded, while they are still in the processor's cache.
	bytes   int
}

type batch struct {
	to      address
	reports []*events.Event
	nodes   []*node
}

// take fills r from the lanes that are due. If there are none, it sets the alarm for when there will be work.
func (q *queue) take(r *round) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awake = true
	now := time.Now()
	q.hurryUntil(now)
	if q.ready.front() != nil { // A round costs more than a frame, so lanes that are nearly due share this one.
		q.hurryUntil(now.Add(q.linger / 8))
	}
	room := min(q.limit/8, maxRoundBytes)
	var first *lane // The first lane to go to the back with events to spare.
	for l := q.ready.front(); l != nil && l != first && r.bytes < room; l = q.ready.front() {
		q.takeBatch(r, l, min(r.bytes+maxBatchBytes, room))
		unlink(&l.place)
		q.ready.append(&l.place, l)
		if q.retire(l); first == nil && l.place.next != nil {
			first = l
		}
	}
	q.Bytes += r.bytes
	if len(r.batches) > 0 {
		return true
	}
	q.awake, q.alarmAt = false, time.Time{}
	if l := q.lingering.front(); l != nil {
		q.wakeAt(l.due)
	}
	if q.unjudged.front() != nil {
		q.wakeAt(now.Add(judgeDelay))
	}
	return false
}

func (q *queue) hurryUntil(at time.Time) {
	for l := q.lingering.front(); l != nil && !l.due.After(at); l = q.lingering.front() {
		q.hurry(l)
	}
}

func (q *queue) takeBatch(r *round, l *lane, room int) {
	b := batch{to: l.to}
	// Reports go first, so that a trace is flagged before its last event closes it.
	for id, report := range l.lost {
		if len(b.reports) == events.MaxFrameEvents/2 {
			break
		}
		b.reports = append(b.reports, report)
		delete(l.lost, id)
		q.Bytes, q.lossBytes, q.sending = q.Bytes-lossBytes, q.lossBytes-lossBytes-l.bytes(), 1
		r.bytes += lossBytes
	}
	from := len(r.nodes)
	for n := l.events.front(); n != nil && len(b.reports)+len(b.nodes) < events.MaxFrameEvents; n = l.events.front() {
		if len(b.nodes) > 0 && r.bytes+n.bytes > room {
			break
		}
		if q.sending == 0 || n.seq < q.sending {
			q.sending = n.seq
		}
		q.remove(n)
		r.nodes, r.bytes = append(r.nodes, n), r.bytes+n.bytes
		b.nodes = r.nodes[from:]
	}
	r.batches = append(r.batches, b)
}

// settle ends a round that the log has acknowledged.
func (q *queue) settle(r *round) {
	q.mu.Lock()
	if !q.finished {
		q.Pending, q.Bytes, q.sending = q.Pending-len(r.nodes), q.Bytes-r.bytes, 0
		q.Delivered, q.Err = q.Delivered+len(r.nodes), nil
		q.advance()
	}
	q.mu.Unlock()
	clear(r.batches)
	clear(r.nodes)
	*r = round{batches: r.batches[:0], nodes: r.nodes[:0]}
}

// lend appends the tool calls that wait to be judged. They stay in the queue,
// which reads only their time, trace and source until the sender takes them.
func (q *queue) lend(calls []*node) []*node {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.awake = true
	for n := q.unjudged.front(); n != nil; n = q.unjudged.front() {
		unlink(&n.toJudge)
		n.lent, calls = true, append(calls, n)
	}
	return calls
}

// expedite sends a lent event without lingering, unless it has been shed.
func (q *queue) expedite(n *node) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n.byLane.next != nil && !q.finished {
		q.hurry(n.lane)
	}
}

// setErr records why the log cannot be reached, or that it can, and reports whether an outage has just begun.
func (q *queue) setErr(err error) (began bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.finished {
		began, q.Err = q.Err == nil && err != nil, err
	}
	return began
}
