package sqlite

import (
	"encoding/binary"
	"slices"
	"sync"
)

// bloom is a split-block Bloom filter of keys. Segments store theirs, so its layout is part of the schema.
type bloom []byte

const blockBytes = 32

func newBloom(keys, bitsEach int64) bloom {
	return make(bloom, (keys*bitsEach/8/blockBytes+1)*blockBytes)
}

// probe reports whether k may have been added before, and adds it if asked to.
func (b bloom) probe(k key, add bool) bool {
	block := b[uint64(k)%uint64(len(b)/blockBytes)*blockBytes:][:blockBytes]
	var missing uint32
	for bits := uint64(k) * 0x9e3779b97f4a7c15; len(block) > 0; block, bits = block[4:], bits<<5 {
		word, bit := binary.LittleEndian.Uint32(block), uint32(1)<<(bits>>59)
		if missing |= bit &^ word; add {
			binary.LittleEndian.PutUint32(block, word|bit)
		}
	}
	return missing == 0
}

// seen has the trace ids in the store. It tells a new trace, which nearly every result is, without
// reading the database. It takes 3 to 6 bytes a turn, and errs for fewer than one new trace in 5,000.
type seen struct {
	bloom
	room int64 // How many more ids fit before it errs more often.
}

func newSeen(capacity int64) seen { return seen{newBloom(capacity, 24), capacity} }

// add reports whether k may have been added before.
func (s *seen) add(k key) bool {
	before := s.probe(k, true)
	if !before {
		s.room--
	}
	return before
}

// A segment of so many entries has a filter. Smaller ones are few, and are soon merged.
const filteredSegment = 1 << 16

// filterOf returns a filter of the keys of sorted entries, which errs about once in a hundred.
func filterOf(entries []entry) bloom {
	var keys int64
	for i, e := range entries {
		if i == 0 || e.key() != entries[i-1].key() {
			keys++
		}
	}
	filter := newBloom(keys, 11)
	for i, e := range entries {
		if i == 0 || e.key() != entries[i-1].key() {
			filter.probe(e.key(), true)
		}
	}
	return filter
}

// filters keeps those of the newest segments in memory, so that a look-up reads
// only the segments that have its key. A run of turns only ever loses keys, so
// what is kept for it stays right whoever rewrites the segment.
type filters struct {
	mu    sync.Mutex
	byRun map[[2]int64]bloom
}

// attach gives segments their filters, and forgets those of segments that are gone.
func (f *filters) attach(c *conn, segments []segment) []segment {
	const maxBytes = 64 << 20
	f.mu.Lock()
	defer f.mu.Unlock()
	kept, size := make(map[[2]int64]bloom, len(f.byRun)), 0
	for i := range slices.Backward(segments) {
		s := &segments[i]
		if s.entries < filteredSegment || size >= maxBytes {
			continue
		}
		run := [2]int64{s.first, s.last}
		if s.filter = f.byRun[run]; s.filter == nil {
			for row := range c.rows("SELECT bits FROM filters WHERE id = ?", s.id) {
				s.filter = row.bytes(0)
			}
		}
		kept[run], size = s.filter, size+len(s.filter)
	}
	if c.err == nil {
		f.byRun = kept
	}
	return segments
}
