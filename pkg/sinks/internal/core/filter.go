package core

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"
	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Filter is a query made ready. Its fields are what a back end may narrow by.
type Filter struct {
	From, To events.Time // Of Summary.When, both included.
	Traces   Prefix
	Terms    []Term // A match has all of them. Those that tend to be rare come first.
	InSpans  bool   // Rows must come with their spans.

	query sinks.Query
	spans Prefix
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
	f.query.Text = strings.ToLower(q.Text)
	f.Terms = f.terms()
	return f, nil
}

func (f *Filter) terms() (terms []Term) {
	q := &f.query
	if f.spans.Digits == 2*len(f.spans.Low) {
		terms = append(terms, bySpan.prefix(f.spans.Low, f.spans.Digits))
	} else if f.spans.Digits >= spanDigits {
		terms = append(terms, bySpanPrefix.prefix(f.spans.Low, spanDigits))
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
func (f *Filter) match(row Row, s *trace.Summary, wanted func(*trace.Summary) bool) (_ bool, err error) {
	if *s, err = trace.DecodeSummary(row.Summary); err != nil {
		return false, err
	}
	if wanted != nil && !wanted(s) || !f.matchSummary(s) {
		return false, nil
	}
	if !f.InSpans {
		return true, nil
	}
	spans, err := row.decodeSpans()
	if err != nil {
		return false, fmt.Errorf("trace %s: %w", s.ID, err)
	}
	return f.matchSpans(spans), nil
}

func (f *Filter) matchSummary(s *trace.Summary) bool {
	q := &f.query
	is := func(want, have string) bool { return want == "" || want == have }
	return f.From <= s.When() && s.When() <= f.To && f.Traces.Has(s.ID[:]) &&
		is(q.Session, s.Session) && is(q.Agent, s.Agent) && is(q.User, s.User) &&
		is(q.Service, s.Service) && is(q.Environment, s.Environment) &&
		(q.Status == 0 || q.Status == s.Status || q.Status == events.Error && s.IsError()) &&
		(q.Kept == nil || *q.Kept == s.Kept) && s.Risk >= q.MinRisk &&
		(q.Tool == "" || slices.ContainsFunc(s.Tools, func(t trace.ToolCalls) bool { return t.Name == q.Tool })) &&
		(q.Model == "" || slices.ContainsFunc(s.Models, func(m trace.ModelCalls) bool { return m.Model == q.Model })) &&
		(q.MinDuration == 0 || s.Duration() >= q.MinDuration) && s.Usage.Input.N()+s.Usage.Output.N() >= q.MinTokens &&
		(q.Where == nil || q.Where(s))
}

func (f *Filter) matchSpans(spans []trace.Span) bool {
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
			return false
		}
	}
	return some(func(s *trace.Span) bool { return f.spans.Has(s.ID[:]) }) &&
		(f.query.Text == "" || some(func(s *trace.Span) bool { return mentions(string(s.Inputs), f.query.Text) }))
}

// mentions looks for lower-case text in JSON, both as it is written and as its
// strings read: people look for C:\tmp and café, not for C:\\tmp and caf\u00e9.
func mentions(json, text string) bool {
	if strings.Contains(strings.ToLower(json), text) {
		return true
	}
	if !strings.Contains(json, `\`) {
		return false
	}
	for {
		quote := strings.IndexByte(json, '"')
		if quote < 0 {
			return false
		}
		s := gjson.Parse(json[quote:])
		if strings.Contains(strings.ToLower(s.Str), text) {
			return true
		}
		json = json[quote+len(s.Raw):]
	}
}
