package core

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// matchSpans reports whether a row meets the conditions that look inside spans.
func (f *Filter) matchSpans(row Row) (bool, error) {
	if len(row.Spans) == 0 {
		return false, nil
	}
	buf := scratch.Get().(*[2][]byte)
	defer scratch.Put(buf)
	var err error
	if buf[0], err = row.plainSpans(buf[0]); err != nil {
		return false, err
	}
	// Decoding costs many times what searching the bytes does, and most rows lack what is sought.
	if !bytes.Contains(buf[0], f.spans.Low[:f.spans.Digits/2]) || !f.clue.mayBeIn(buf[0], &buf[1]) {
		return false, nil
	}
	spans, err := trace.DecodeSpans(buf[0])
	some := func(test func(*trace.Span) bool) bool {
		for i := range spans {
			if test(&spans[i]) {
				return true
			}
		}
		return false
	}
	for key, want := range f.query.Attrs {
		if !some(func(s *trace.Span) bool { v, ok := s.Attrs.Get(key); return ok && v.String() == want }) {
			return false, err
		}
	}
	return some(func(s *trace.Span) bool { return f.spans.Has(s.ID[:]) }) &&
		(f.query.Text == "" || some(func(s *trace.Span) bool { return sinks.Mentions(s.Inputs, f.query.Text) })), err
}

// clue is a part of some text that any JSON which mentions the text has byte for byte, but for case.
type clue []byte

// clueOf returns the longest run of lower-case text that has no short escape, and no case beyond ASCII's.
func clueOf(lower string) clue {
	longest := ""
	for run := range strings.FieldsFuncSeq(lower, func(r rune) bool { return r < ' ' || r >= utf8.RuneSelf || strings.ContainsRune(`"\/`, r) }) {
		if len(run) > len(longest) {
			longest = run
		}
	}
	return fold(nil, []byte(longest))
}

// disguises are the other ways to write an ASCII character: an escape, and the two capitals whose lower case is ASCII.
var disguises = [][]byte{[]byte(`\u`), []byte("\u0130"), []byte("\u212a")}

// mayBeIn is false only if no JSON among data mentions the text.
func (c clue) mayBeIn(data []byte, buf *[]byte) bool {
	if len(c) == 0 {
		return true
	}
	*buf = fold(*buf, data)
	return bytes.Contains(*buf, c) || slices.ContainsFunc(disguises, func(d []byte) bool { return bytes.Contains(data, d) })
}

// fold copies data into buf with the bit set, in every byte, by which ASCII's cases differ.
func fold(buf, data []byte) []byte {
	buf = append(buf[:0], data...)
	rest := buf
	for ; len(rest) >= 8; rest = rest[8:] {
		binary.LittleEndian.PutUint64(rest, binary.LittleEndian.Uint64(rest)|0x2020202020202020)
	}
	for i := range rest {
		rest[i] |= 0x20
	}
	return buf
}
