package core

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Filter is a query made ready. Its fields are what a back end may narrow by.
type Filter struct {
	From, To events.Time // Of Summary.When, both included.
	Traces   Prefix
	Terms    []Term // A match has all of them. Those that tend to be rare come first.
	Rare     bool   // It names an id or a session, so few turns are likely to have its terms.
	InSpans  bool   // Rows must come with their spans.

	query sinks.Query
	spans Prefix
	clue  clue // Of the query's text.
}

// Prefix is the range of ids that begin with some digits.
type Prefix struct {
	Low, High []byte // Both included.
	Digits    int
}

func parsePrefix(what, digits string, size int) (Prefix, error) {
	rest := max(2*size-len(digits), 0)
	low, err := hex.DecodeString(digits + strings.Repeat("0", rest))
	if err != nil || len(low) != size {
		return Prefix{}, fmt.Errorf("%w: a %s id is up to %d hex digits", sinks.ErrBadQuery, what, 2*size)
	}
	high, err := hex.DecodeString(digits + strings.Repeat("f", rest))
	return Prefix{low, high, len(digits)}, err
}

// Has reports whether id is in the range.
func (p *Prefix) Has(id []byte) bool {
	return p.Digits == 0 || bytes.Compare(p.Low, id) <= 0 && bytes.Compare(id, p.High) <= 0
}

// NewFilter checks a query, apart from its Limit and Cursor.
func NewFilter(q sinks.Query) (*Filter, error) {
	f := &Filter{From: math.MinInt64, To: math.MaxInt64, query: q}
	var err error
	if f.Traces, err = parsePrefix("trace", q.TracePrefix, len(events.TraceID{})); err != nil {
		return nil, err
	}
	if f.spans, err = parsePrefix("span", q.SpanPrefix, len(events.SpanID{})); err != nil {
		return nil, err
	}
	if q.Since != 0 {
		f.From = q.Since
	}
	if q.Until != 0 {
		f.To = q.Until - 1
	}
	f.InSpans = q.SpanPrefix != "" || len(q.Attrs) > 0 || q.Text != ""
	f.Rare = q.Session != "" || f.Traces.Digits >= TraceDigits || f.spans.Digits >= spanDigits
	f.query.Text = strings.ToLower(q.Text)
	f.clue, f.Terms = clueOf(f.query.Text), f.terms()
	return f, nil
}

func (f *Filter) terms() (terms []Term) {
	q := &f.query
	if term, ok := spanPrefixes.narrowest(f.spans); ok {
		terms = append(terms, term)
	}
	if q.Session != "" {
		terms = append(terms, SessionTerm(events.Digest(q.Session)))
	}
	terms = byUser.appendSet(terms, q.User)
	for key, value := range q.Attrs {
		terms = append(terms, attrTerm(key, xxhash.Sum64String(value)))
	}
	if q.Status > events.OK {
		terms = append(terms, byStatus.number(uint64(q.Status)))
	}
	if q.MinRisk != 0 {
		terms = append(terms, byRisk.number(uint64(q.MinRisk)))
	}
	terms = byTool.appendSet(terms, q.Tool)
	terms = byAgent.appendSet(terms, q.Agent)
	terms = byModel.appendSet(terms, q.Model)
	terms = byService.appendSet(terms, q.Service)
	terms = byEnvironment.appendSet(terms, q.Environment)
	if q.Kept != nil {
		terms = append(terms, byKept.truth(*q.Kept))
	} else if f.InSpans {
		terms = append(terms, byKept.truth(true))
	}
	if q.Status == events.OK {
		terms = append(terms, byStatus.number(uint64(q.Status)))
	}
	return terms
}

// match decodes a row into s, and reports whether the query selects it.
// wanted, if it is given, may turn the row down before its spans are decoded.
func (f *Filter) match(row Row, s *trace.Summary, wanted func(*trace.Summary) bool) (bool, error) {
	if err := s.Decode(row.Summary); err != nil {
		return false, err
	}
	if wanted != nil && !wanted(s) || !f.query.MatchesSummary(s) {
		return false, nil
	}
	if !f.InSpans {
		return true, nil
	}
	ok, err := f.matchSpans(row)
	if err != nil {
		return false, fmt.Errorf("trace %s: %w", s.ID, err)
	}
	return ok, nil
}
