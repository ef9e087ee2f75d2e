package sqlite

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
)

const (
	keyBits    = 40
	offsetBits = 64 - keyBits
	maxOffset  = 1<<offsetBits - 1
	maxKey     = 1<<keyBits - 1
	// The keys of whole trace ids sort after all others, so they can be read alone.
	firstTraceKey = 1 << (keyBits - 1)
)

// key is a term, cut short.
type key int64

func termKey(t core.Term) key { return key(t) & (firstTraceKey - 1) }

func traceKey(id events.TraceID) key { return termKey(core.TraceTerm(id)) | firstTraceKey }

// entry says that a turn has a key. It holds the key, then the turn's offset from the first of its segment.
type entry uint64

func (k key) at(offset int64) entry { return entry(k)<<offsetBits | entry(offset) }
func (e entry) key() key            { return key(e >> offsetBits) }
func (e entry) offset() int64       { return int64(e & maxOffset) }

// sortEntries sorts entries in which each key's offsets already ascend, and
// drops repeats. A radix sort keeps that order, and is several times faster than slices.Sort.
func sortEntries(entries, spare []entry) []entry {
	const digitBits = keyBits / 4 // An even number of passes ends in entries.
	from, to := entries, slices.Grow(spare[:0], len(entries))[:len(entries)]
	for shift := offsetBits; shift < 64; shift += digitBits {
		var next [1 << digitBits]int
		for _, e := range from {
			next[e>>shift%(1<<digitBits)]++
		}
		sum := 0
		for digit, n := range next {
			next[digit], sum = sum, sum+n
		}
		for _, e := range from {
			at := &next[e>>shift%(1<<digitBits)]
			to[*at] = e
			*at++
		}
		from, to = to, from
	}
	return slices.Compact(entries)
}

// packPiece appends some first entries as differences, and returns how many.
// A common key takes one byte a turn. No key is split between pieces.
func packPiece(buf []byte, entries []entry) ([]byte, int) {
	const pieceBytes = 2000
	var last entry
	for i, e := range entries {
		if len(buf) >= pieceBytes && e.key() != last.key() {
			return buf, i
		}
		buf, last = binary.AppendUvarint(buf, uint64(e-last)), e
	}
	return buf, len(entries)
}

var errDamaged = errors.New("the store's index is damaged")

// unpackPiece appends a piece's entries whose keys are from low to high.
func unpackPiece(entries []entry, piece []byte, low, high key) ([]entry, error) {
	for e := entry(0); len(piece) > 0; {
		delta, n := binary.Uvarint(piece)
		if n <= 0 {
			return entries, errDamaged
		}
		if e, piece = e+entry(delta), piece[n:]; e.key() > high {
			break
		} else if e.key() >= low {
			entries = append(entries, e)
		}
	}
	return entries, nil
}
