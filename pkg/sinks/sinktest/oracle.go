package sinktest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// oracle is the plainest store there can be. It shares no code with the real ones but trace.Merge.
type oracle map[events.TraceID]trace.Trace

func (o oracle) write(results []trace.Result) {
	for _, r := range results {
		if stored, ok := o[r.ID]; ok {
			r.Trace, _ = trace.Merge(&stored, &r.Trace)
		}
		o[r.ID] = r.Trace
	}
}

func (o oracle) find(q sinks.Query) (found []trace.Summary) {
	for _, t := range o {
		if matches(&q, &t) {
			found = append(found, t.Summary)
		}
	}
	slices.SortFunc(found, newestFirst)
	return found
}

func newestFirst(a, b trace.Summary) int {
	return cmp.Or(cmp.Compare(b.When(), a.When()), slices.Compare(b.ID[:], a.ID[:]))
}

func matches(q *sinks.Query, t *trace.Trace) bool {
	someSpan := func(test func(trace.Span) bool) bool { return slices.ContainsFunc(t.Spans, test) }
	for key, value := range q.Attrs {
		if !someSpan(func(s trace.Span) bool {
			return slices.ContainsFunc(s.Attrs, func(a events.Attr) bool { return a.Key == key && a.Value.String() == value })
		}) {
			return false
		}
	}
	switch {
	case q.Since != 0 && t.When() < q.Since,
		q.Until != 0 && t.When() >= q.Until,
		!strings.HasPrefix(t.ID.String(), strings.ToLower(q.TracePrefix)),
		q.Session != "" && q.Session != t.Session,
		q.Agent != "" && q.Agent != t.Agent,
		q.User != "" && q.User != t.User,
		q.Service != "" && q.Service != t.Service,
		q.Environment != "" && q.Environment != t.Environment,
		q.Status != 0 && q.Status != t.Status && (q.Status != events.Error || !t.IsError()),
		q.Kept != nil && *q.Kept != t.Kept,
		q.Tool != "" && !slices.ContainsFunc(t.Tools, func(c trace.ToolCalls) bool { return c.Name == q.Tool }),
		q.Model != "" && !slices.ContainsFunc(t.Models, func(c trace.ModelCalls) bool { return c.Model == q.Model }),
		t.Risk < q.MinRisk,
		q.MinDuration != 0 && t.Duration() < q.MinDuration,
		t.Usage.Input.N()+t.Usage.Output.N() < q.MinTokens,
		q.Where != nil && !q.Where(&t.Summary),
		q.SpanPrefix != "" && !someSpan(func(s trace.Span) bool { return strings.HasPrefix(s.ID.String(), q.SpanPrefix) }),
		q.Text != "" && !someSpan(func(s trace.Span) bool {
			return strings.Contains(strings.ToLower(string(s.Inputs)), strings.ToLower(q.Text))
		}):
		return false
	}
	return true
}
