package tracer

import (
	"context"
	"errors"
	"sync"
	"time"
	"unsafe"

	"github.com/spanloom/spanloom/pkg/events"
)

// What the queue's own structures count for against its limit.
const (
	nodeBytes = int(unsafe.Sizeof(node{}))
	laneBytes = int(unsafe.Sizeof(lane{}) + 2*unsafe.Sizeof(address{}))
	attrBytes = int(unsafe.Sizeof(events.Attr{}))
	lossBytes = 512
)

// Tool calls are judged in groups, so that a busy agent does not wake the sender for each.
const judgeDelay = 5 * time.Millisecond

// lane holds what waits to be sent to one address.
type lane struct {
	to     address
	events link[node]
	lost   map[events.TraceID]*events.Event // Dropped events, by trace.
	due    time.Time                        // Zero once it is ready.
	place  link[lane]
}

func (l *lane) bytes() int { return laneBytes + len(l.to.session) }

// queue holds events between the agent and the sender, within a limit in bytes.
type queue struct {
	limit  int
	linger time.Duration
	alarm  *time.Timer // Wakes the sender.

	mu               sync.Mutex
	lanes            map[address]*lane
	lingering, ready link[lane]
	// Events in order of age. Failures are shed only when there is nothing else.
	ordinary, failures link[node]
	unjudged           link[node]
	seq                uint64
	sending            uint64 // The lowest seq that the sender holds, or zero.
	lossBytes          int    // The part of Bytes that reports of loss keep in use.
	awake              bool
	alarmAt            time.Time
	progress           chan struct{} // Closed when a flush should look again.
	refusing, finished bool
	reported           int // Losses that a Flush has told of.
	Stats
}

func newQueue(limit int, linger time.Duration) *queue {
	return &queue{limit: limit, linger: linger, alarm: time.NewTimer(0), lanes: map[address]*lane{}}
}

// push takes ownership of n.
func (q *queue) push(to *address, n *node, urgent bool) {
	size := n.Size()
	if size > q.limit/4 {
		n.shrink(q.limit / 4)
		size = n.Size()
	}
	n.bytes = size + nodeBytes + cap(n.Attrs)*attrBytes
	n.source, n.Source = n.Source, nil

	q.mu.Lock()
	defer q.mu.Unlock()
	if q.refusing {
		q.Lost++
		return
	}
	l := q.lanes[*to]
	if l == nil {
		l = &lane{to: *to, due: time.Now().Add(q.linger)}
		q.lanes[*to], q.Bytes = l, q.Bytes+l.bytes()
		q.lingering.append(&l.place, l)
		q.wakeAt(l.due)
	}
	q.seq++
	n.seq, n.lane = q.seq, l
	q.Pending, q.Bytes = q.Pending+1, q.Bytes+n.bytes
	l.events.append(&n.byLane, n)
	if n.Status == events.Error {
		q.failures.append(&n.byAge, n)
	} else {
		q.ordinary.append(&n.byAge, n)
	}
	if n.unjudged {
		if q.unjudged.front() == nil {
			q.wakeAt(time.Now().Add(judgeDelay))
		}
		q.unjudged.append(&n.toJudge, n)
	}
	if urgent || n.Status == events.Error || n.Risk == events.Destructive {
		q.hurry(l)
	}
	if q.Bytes > q.limit/2 { // Lingering must never be what fills the queue.
		q.hurryAll()
		q.shed()
	}
}

func (q *queue) wakeAt(at time.Time) {
	if !q.awake && (q.alarmAt.IsZero() || at.Before(q.alarmAt)) {
		q.alarmAt = at
		q.alarm.Reset(time.Until(at))
	}
}

func (q *queue) hurry(l *lane) {
	if l.due.IsZero() {
		return
	}
	l.due = time.Time{}
	unlink(&l.place)
	q.ready.append(&l.place, l)
	if !q.awake {
		q.awake = true
		q.alarm.Reset(0)
	}
}

func (q *queue) hurryAll() {
	for l := q.lingering.front(); l != nil; l = q.lingering.front() {
		q.hurry(l)
	}
}

func (q *queue) shed() {
	for q.Bytes > q.limit {
		n := q.ordinary.front()
		if n == nil {
			if n = q.failures.front(); n == nil {
				return
			}
		}
		q.remove(n)
		q.Pending, q.Lost = q.Pending-1, q.Lost+1
		q.noteLoss(n)
		q.retire(n.lane)
		if !n.lent {
			n.recycle()
		}
	}
}

// noteLoss counts an event against its trace, while such reports take under an eighth of the queue.
// Past that, the assembler still sees that the trace has fewer spans than its root counted.
func (q *queue) noteLoss(n *node) {
	l := n.lane
	report := l.lost[n.Trace]
	if report == nil {
		if q.lossBytes > q.limit/8 {
			return
		}
		if l.lost == nil {
			l.lost = map[events.TraceID]*events.Event{}
		}
		report = &events.Event{Head: events.Head{Kind: events.Dropped, Time: n.Time, Trace: n.Trace, Source: n.source}}
		l.lost[n.Trace] = report
		q.Bytes, q.lossBytes = q.Bytes+lossBytes, q.lossBytes+lossBytes+l.bytes()
	}
	report.Count++
}

func (q *queue) remove(n *node) {
	unlink(&n.byAge)
	unlink(&n.byLane)
	unlink(&n.toJudge)
	q.Bytes -= n.bytes
}

// retire forgets a lane if nothing waits in it.
func (q *queue) retire(l *lane) {
	if l.events.front() == nil && len(l.lost) == 0 {
		unlink(&l.place)
		delete(q.lanes, l.to)
		q.Bytes -= l.bytes()
	}
}

// flush waits until nothing is left of what was pushed before the call.
func (q *queue) flush(ctx context.Context) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.hurryAll()
	for last := q.seq; q.holdsUpTo(last); {
		if ctx.Err() != nil {
			return errors.Join(q.Err, ctx.Err())
		}
		if q.progress == nil {
			q.progress = make(chan struct{})
		}
		progress := q.progress
		q.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
		}
		q.mu.Lock()
	}
	return nil
}

func (q *queue) holdsUpTo(seq uint64) bool {
	ordinary, failure := q.ordinary.front(), q.failures.front()
	return ordinary != nil && ordinary.seq <= seq || failure != nil && failure.seq <= seq ||
		q.sending != 0 && q.sending <= seq || q.lossBytes > 0
}

func (q *queue) advance() {
	if q.progress != nil {
		close(q.progress)
		q.progress = nil
	}
}

// refuse makes every later event a loss.
func (q *queue) refuse() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.refusing = true
}

// abandon gives up all that is pending, with what the sender holds.
func (q *queue) abandon() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.Lost, q.Pending, q.Bytes, q.lossBytes, q.sending, q.finished = q.Lost+q.Pending, 0, 0, 0, 0, true
	q.lanes, q.lingering, q.ready = nil, link[lane]{}, link[lane]{}
	q.ordinary, q.failures, q.unjudged = link[node]{}, link[node]{}, link[node]{}
	q.advance()
}

func (q *queue) stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.Stats
}

func (q *queue) newlyLost() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	n := q.Lost - q.reported
	q.reported = q.Lost
	return n
}
