// Package core is what every store does alike: the stored form of a turn,
// index terms, merging a batch, filtering and paging. A back end only narrows
// by its indexes and moves bytes; what a query matches is decided here.
package core

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Row is a turn as it is stored. What is decoded from it points into it, so it must not change afterwards.
type Row struct {
	Summary []byte
	Spans   []byte // Empty if the turn was sampled out, or the reader did not need them.
}

var scratch = sync.Pool{New: func() any { return new([2][]byte) }}

// Encode makes r the stored form of t, reusing r's memory.
func (r *Row) Encode(t *trace.Trace) {
	r.Summary, r.Spans = trace.AppendSummary(r.Summary[:0], &t.Summary), r.Spans[:0]
	if len(t.Spans) > 0 {
		buf := scratch.Get().(*[2][]byte)
		defer scratch.Put(buf)
		buf[0] = trace.AppendSpans(buf[0][:0], t.Spans)
		buf[1] = s2.Encode(buf[1][:cap(buf[1])], buf[0])
		r.Spans = append(r.Spans, buf[1]...)
	}
}

// Decode returns the turn with its spans by start time, or sinks.ErrNotFound for the zero Row.
func (r *Row) Decode() (t trace.Trace, err error) {
	if len(r.Summary) == 0 {
		return t, sinks.ErrNotFound
	}
	if t.Summary, err = trace.DecodeSummary(r.Summary); err != nil {
		return t, err
	}
	if t.Spans, err = r.decodeSpans(); err != nil {
		return t, fmt.Errorf("trace %s: %w", t.ID, err)
	}
	if byStart := func(a, b trace.Span) int { return cmp.Compare(a.Start, b.Start) }; !slices.IsSortedFunc(t.Spans, byStart) {
		slices.SortStableFunc(t.Spans, byStart)
	}
	return t, nil
}

func (r *Row) decodeSpans() ([]trace.Span, error) {
	if len(r.Spans) == 0 {
		return nil, nil
	}
	plain, err := r.plainSpans(nil)
	if err != nil {
		return nil, err
	}
	return trace.DecodeSpans(plain)
}

// plainSpans decompresses the spans, into buf if they fit.
func (r *Row) plainSpans(buf []byte) ([]byte, error) {
	plain, err := s2.Decode(buf[:cap(buf)], r.Spans)
	if err != nil {
		return nil, fmt.Errorf("decompress spans: %w", err)
	}
	return plain, nil
}

// Class says which retention applies to a turn.
type Class int

// Classes. The numbers are stored.
const (
	Ordinary Class = iota
	Notable
	Held
)

// ClassOf returns a turn's class.
func ClassOf(s *trace.Summary) Class {
	switch {
	case s.Held:
		return Held
	case s.IsError() || s.Risk >= events.Destructive:
		return Notable
	}
	return Ordinary
}

// Expiry returns the classes that expire at all, each with the Summary.Logged before which it does.
func Expiry(cutoffs sinks.Cutoffs) map[Class]events.Time {
	before := map[Class]events.Time{}
	if cutoffs.Ordinary != 0 {
		before[Ordinary] = cutoffs.Ordinary
	}
	if cutoffs.Notable != 0 {
		before[Notable] = cutoffs.Notable
	}
	return before
}
