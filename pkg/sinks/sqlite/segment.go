package sqlite

import (
	"math"
	"slices"
)

// Each batch adds a segment, and small segments are merged into larger ones,
// so an entry is written about three times and a look-up reads few segments.
const (
	fanIn       = 8       // A merge is worth it when it multiplies the size by this.
	fullSegment = 1 << 19 // Entries. Merging ends here, which bounds its pause and its memory.
)

// segment is the index of a run of turns. Its entries are sorted, and stored
// in pieces under the segment's id and the piece's last key. The entries of a
// deleted turn lead nowhere, and go when the segment is next rewritten.
type segment struct {
	id          int64
	first, last int64 // Sequence numbers.
	period
	entries, turns int64 // As it was written.
	deleted        int64 // Turns, since then.
	filter         bloom // Nil unless it is at hand.
}

// period bounds the Summary.When of some turns.
type period struct{ earliest, latest int64 }

var never = period{math.MaxInt64, math.MinInt64}

func (p period) join(q period) period {
	return period{min(p.earliest, q.earliest), max(p.latest, q.latest)}
}

// segments lists them all, oldest first.
func (c *conn) segments() (all []segment) {
	for r := range c.rows("SELECT id, first, last, earliest, latest, entries, turns, deleted FROM segments ORDER BY id") {
		all = append(all, segment{r.int(0), r.int(1), r.int(2), period{r.int(3), r.int(4)}, r.int(5), r.int(6), r.int(7), nil})
	}
	return all
}

func (s *segment) piece(k key) int64 { return s.id<<keyBits | int64(k) }

// lookUp returns the entries under one key.
func (c *conn) lookUp(s *segment, k key) (entries []entry) {
	if len(s.filter) >= blockBytes && !s.filter.probe(k, false) {
		return nil
	}
	for row := range c.rows("SELECT entries FROM postings WHERE id BETWEEN ? AND ? LIMIT 1", s.piece(k), s.piece(maxKey)) {
		entries, c.err = unpackPiece(nil, row.bytes(0), k, k)
	}
	return entries
}

// appendEntries appends the entries from a key on.
func (c *conn) appendEntries(entries []entry, s *segment, from key) []entry {
	for row := range c.rows("SELECT entries FROM postings WHERE id BETWEEN ? AND ? ORDER BY id", s.piece(from), s.piece(maxKey)) {
		entries, c.err = unpackPiece(entries, row.bytes(0), from, maxKey)
	}
	return entries
}

// saveSegment stores s with sorted entries, and counts them.
func (c *conn) saveSegment(s *segment, entries []entry) {
	s.entries, s.turns, s.deleted = int64(len(entries)), 0, 0
	firstTrace, _ := slices.BinarySearch(entries, key(firstTraceKey).at(0))
	if s.turns = int64(len(entries) - firstTrace); s.turns == 0 {
		return
	}
	c.exec("INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?, 0)", s.id, s.first, s.last, s.earliest, s.latest, s.entries, s.turns)
	if s.entries >= filteredSegment {
		c.exec("INSERT INTO filters VALUES (?, ?)", s.id, []byte(filterOf(entries)))
	}
	var piece []byte
	for n := 0; len(entries) > 0; entries = entries[n:] {
		piece, n = packPiece(piece[:0], entries)
		c.exec("INSERT INTO postings VALUES (?, ?)", s.piece(entries[n-1].key()), piece)
	}
}

// rewrite replaces neighbouring segments by one that has only the turns that are still there.
func (c *conn) rewrite(run []segment) {
	merged := segment{id: run[0].id, first: run[0].first, last: run[len(run)-1].last, period: never}
	for _, s := range run {
		merged.entries, merged.period = merged.entries+s.entries, merged.join(s.period)
	}
	entries := make([]entry, 0, merged.entries)
	for _, s := range run {
		own := c.liveEntries(entries[len(entries):], &s)
		for _, e := range own {
			entries = append(entries, e+entry(s.first-merged.first))
		}
		c.exec("DELETE FROM postings WHERE id BETWEEN ? AND ?", s.piece(0), s.piece(maxKey))
		c.exec("DELETE FROM filters WHERE id = ?", s.id)
		c.exec("DELETE FROM segments WHERE id = ?", s.id)
	}
	if len(run) > 1 {
		entries = sortEntries(entries, nil)
	}
	c.saveSegment(&merged, entries)
}

// liveEntries reads a segment into an empty buffer.
func (c *conn) liveEntries(buffer []entry, s *segment) []entry {
	if s.deleted >= s.turns {
		return nil
	}
	entries := c.appendEntries(buffer, s, 0)
	if s.deleted == 0 {
		return entries
	}
	live := make([]bool, s.last-s.first+1)
	for row := range c.rows("SELECT seq FROM turns WHERE seq BETWEEN ? AND ?", s.first, s.last) {
		live[row.int(0)-s.first] = true
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return e.offset() >= int64(len(live)) || !live[e.offset()] })
}

// dueForMerge returns the newest segments if it is time to merge them, or else none.
func dueForMerge(all []segment) (run []segment) {
	var sum, largest int64
	for i, s := range slices.Backward(all) {
		if s.entries >= fullSegment || all[len(all)-1].last-s.first > maxOffset {
			break
		}
		if sum, largest = sum+s.entries, max(largest, s.entries); sum >= 2*fullSegment {
			return all[i:]
		} else if sum >= fanIn*largest {
			run = all[i:]
		}
	}
	return run
}
