// Package filter applies an exporter's filter to results, live or rebuilt.
package filter

import (
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Results returns those that match. A nil condition passes them all.
func Results(results []trace.Result, condition *sampling.Condition) (passed []trace.Result) {
	if condition == nil {
		return results
	}
	for _, r := range results {
		if !condition.Match(&r.Trace, nil) {
			continue
		}
		// A trace that only now passes, as after a late error, has sent none of its spans yet.
		if r.Replaces != nil && !condition.Match(&trace.Trace{Summary: *r.Replaces, Spans: earlierSpans(&r)}, nil) {
			r.Changes = nil
		}
		passed = append(passed, r)
	}
	return passed
}

func earlierSpans(r *trace.Result) (spans []trace.Span) {
	for i := range r.Spans {
		if r.Change(i) == trace.Unchanged {
			spans = append(spans, r.Spans[i])
		}
	}
	return spans
}
