package sqlite

import (
	"context"
	"math"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// maxBatch bounds a transaction, and with it the offsets in a segment.
const maxBatch = 1 << 14

// writer is the writing connection, and what it remembers of the database.
// Other processes write too, so each transaction first catches up.
type writer struct {
	*conn
	seen       seen
	seenBelow  int64 // seen has every turn with a lower sequence number.
	erased     core.Tombstones
	lastErased int64

	row            core.Row
	terms          []core.Term
	entries, spare []entry
}

// Write implements sinks.Sink.
func (s *Store) Write(ctx context.Context, results []trace.Result) error {
	for batch := range slices.Chunk(results, maxBatch) {
		err := s.exclusively(ctx, func(c *conn) error {
			var next int64
			err := c.transact(ctx, "BEGIN IMMEDIATE", func(*conn) { next = s.writer.write(batch) })
			if err == nil { // Otherwise another process may yet use these numbers.
				s.writer.seenBelow = next
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// write stores a batch, and returns the next sequence number.
func (w *writer) write(results []trace.Result) int64 {
	segments := w.segments()
	w.catchUp(segments, len(results))
	seq := w.number("SELECT next_seq FROM store")
	added := segment{id: 1, first: seq, period: never}
	if len(segments) > 0 {
		added.id = segments[len(segments)-1].id + 1
	}
	w.entries = w.entries[:0]
	bounds := newZone()
	finder := finder{conn: w.conn, segments: segments}
	for _, u := range core.Updates(results, w.erased) {
		var stored core.Row
		var storedSeq int64
		if w.seen.add(traceKey(u.ID)) {
			storedSeq, stored = finder.find(u.ID)
		}
		t, err := u.Apply(stored)
		if w.fail(err) {
			return 0
		} else if t == nil {
			continue
		}
		if storedSeq != 0 {
			w.exec("DELETE FROM turns WHERE seq = ?", storedSeq)
		}
		w.insert(seq, t)
		w.index(seq-added.first, t)
		bounds.add(&t.Summary)
		added.period = added.join(bounds.period)
		if seq++; seq%zoneSize == 0 {
			w.widenZone(seq-1, bounds)
			bounds = newZone()
		}
	}
	if seq == added.first {
		return seq
	}
	if seq%zoneSize != 0 {
		w.widenZone(seq-1, bounds)
	}
	w.exec("UPDATE store SET next_seq = ?", seq)
	added.last = seq - 1
	w.spare = slices.Grow(w.spare[:0], len(w.entries))
	w.saveSegment(&added, sortEntries(w.entries, w.spare))
	if dueForMerge(append(segments, added)) != nil {
		w.rewrite(dueForMerge(w.segments())) // Read again, for what this batch deleted.
	}
	return seq
}

// catchUp learns what others wrote and erased, and makes room for more ids.
func (w *writer) catchUp(segments []segment, more int) {
	if w.erased == nil {
		w.erased = core.Tombstones{}
	}
	for row := range w.rows("SELECT id, session FROM erased WHERE id > ? ORDER BY id", w.lastErased) {
		w.lastErased, w.erased[events.SessionDigest(row.bytes(1))] = row.int(0), true
	}
	if w.err != nil {
		return
	}
	if w.seen.room < int64(more) {
		turns := int64(more)
		for _, s := range segments {
			turns += s.turns
		}
		w.seen, w.seenBelow = newSeen(max(2*turns, 1<<16)), 0
	}
	for _, s := range segments {
		if s.last >= w.seenBelow {
			w.entries = w.appendEntries(w.entries[:0], &s, firstTraceKey)
			for _, e := range w.entries {
				w.seen.add(e.key())
			}
		}
	}
}

func (w *writer) insert(seq int64, t *trace.Trace) {
	w.row.Encode(t)
	w.exec("INSERT INTO turns VALUES (?, ?, ?, ?, ?)", seq, int64(t.When()), int64(t.Logged), int64(core.ClassOf(&t.Summary)), w.row.Summary)
	if len(w.row.Spans) > 0 {
		w.exec("INSERT INTO spans VALUES (?, ?)", seq, w.row.Spans)
	}
}

func (w *writer) index(offset int64, t *trace.Trace) {
	w.entries = append(w.entries, traceKey(t.ID).at(offset))
	w.terms = core.AppendTerms(core.AppendTracePrefixes(w.terms[:0], t.ID), t)
	for _, term := range w.terms {
		w.entries = append(w.entries, termKey(term).at(offset))
	}
}

// zoneSize is how many sequence numbers share a row of zones.
const zoneSize = 256

// zone bounds the times of some rows, so that searches and retention can pass over them.
type zone struct {
	period
	logged [core.Held + 1]int64 // The least of each class.
}

func newZone() zone { return zone{never, [...]int64{math.MaxInt64, math.MaxInt64, math.MaxInt64}} }

func (z *zone) add(s *trace.Summary) {
	class := core.ClassOf(s)
	z.period, z.logged[class] = z.join(period{int64(s.When()), int64(s.When())}), min(z.logged[class], int64(s.Logged))
}

func (c *conn) widenZone(seq int64, z zone) {
	c.exec(`INSERT INTO zones VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
		earliest = min(earliest, excluded.earliest), latest = max(latest, excluded.latest),
		ordinary = min(ordinary, excluded.ordinary), notable = min(notable, excluded.notable)`,
		seq/zoneSize, z.earliest, z.latest, z.logged[core.Ordinary], z.logged[core.Notable])
}
