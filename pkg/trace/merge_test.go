package trace_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

var source = &events.Source{Agent: "a"}

func root(status events.Status, flags trace.Flags) trace.Span {
	return trace.Span{ID: events.SpanID{1}, Type: events.Turn, Start: 1, End: 100, Status: status, Flags: flags, Source: source}
}

func call(id byte, status events.Status) trace.Span {
	return trace.Span{
		ID: events.SpanID{id}, Parent: events.SpanID{1}, Type: events.LLM, Start: events.Time(id), End: 50, Status: status,
		Usage: events.Usage{Input: events.Counted(100)}, Source: source,
	}
}

// result is what an assembler makes of a stretch of the log. It keeps only error traces, unless told.
func result(first, last uint64, keep bool, spans ...trace.Span) *trace.Trace {
	t := &trace.Trace{Spans: spans, Summary: trace.Summary{Log: trace.Range{First: first, Last: last}, Status: spans[0].Status, Events: 2 * len(spans), Revision: 1}}
	t.Tally()
	if t.Kept = keep || t.IsError(); !t.Kept {
		t.Spans = nil
	}
	return t
}

func ExampleMerge() {
	stored := result(1, 5, false, root(events.OK, 0), call(2, events.OK))
	revision := result(1, 9, false, root(events.OK, 0), call(2, events.OK), call(3, events.Error))
	merged, changed := trace.Merge(stored, revision)
	fmt.Println(changed, merged.Kept, merged.SpanCount)
	_, changed = trace.Merge(&merged, stored) // A repeat of the first result.
	fmt.Println(changed)
	// Output:
	// true true 3
	// false
}

func TestAResultThatSawLessOnlyAdds(t *testing.T) {
	ok, gone := root(events.OK, 0), root(events.Abandoned, trace.Abandoned|trace.Unfinished)
	standIn := root(events.Abandoned, trace.Abandoned|trace.Unfinished|trace.Placeholder)
	whole := func(keep bool) *trace.Trace { return result(1, 5, keep, ok, call(2, events.OK), call(3, events.OK)) }
	type outcome struct {
		Changed, Kept bool
		Status        events.Status
		Spans, Errors int
		Tokens        int64
	}
	for name, c := range map[string]struct {
		stored, next *trace.Trace
		want         outcome
	}{
		"the same again":           {whole(true), whole(true), outcome{false, true, events.OK, 3, 0, 200}},
		"its start, a week later":  {whole(true), result(90, 90, false, gone), outcome{false, true, events.OK, 3, 0, 200}},
		"that, once sampled out":   {whole(false), result(90, 90, false, gone), outcome{false, false, events.OK, 3, 0, 200}},
		"an error after a trim":    {whole(true), result(90, 90, false, standIn, call(4, events.Error)), outcome{true, true, events.OK, 4, 1, 300}},
		"that, for a dropped turn": {whole(false), result(90, 90, false, standIn, call(4, events.Error)), outcome{true, true, events.OK, 3, 1, 200}},
		"a revision that drops it": {whole(true), result(1, 9, false, ok, call(2, events.OK), call(3, events.OK)), outcome{true, true, events.OK, 3, 0, 200}},
		"the end of an abandoned":  {result(1, 1, false, gone), result(90, 90, true, ok), outcome{true, true, events.OK, 1, 0, 0}},
		"a new log's same numbers": {result(2, 3, false, ok, call(2, events.Error)), result(1, 4, true, ok, call(2, events.OK)), outcome{false, true, events.OK, 2, 1, 100}},
	} {
		got, changed := trace.Merge(c.stored, c.next)
		if diff := cmp.Diff(c.want, outcome{changed, got.Kept, got.Status, got.SpanCount, got.ErrorCount, got.Usage.Input.N()}); diff != "" {
			t.Error(name, diff)
		}
		if _, changed := trace.Merge(&got, c.next); changed {
			t.Error(name, "changes the trace a second time")
		}
	}
}

func TestStoredFormsComeBack(t *testing.T) {
	want := result(1, 5, true, root(events.OK, 0), call(2, events.Error))
	want.Spans[1].Annotations = []trace.Annotation{{Kind: "note", Time: 3, Body: events.Body{Inputs: "1"}}}
	summary, err := trace.DecodeSummary(trace.AppendSummary(nil, &want.Summary))
	spans, spansErr := trace.DecodeSpans(trace.AppendSpans(nil, want.Spans))
	if diff := cmp.Diff(*want, trace.Trace{Summary: summary, Spans: spans}, cmpopts.EquateEmpty()); diff != "" || err != nil || spansErr != nil {
		t.Fatal(err, spansErr, diff)
	}
}

func TestHoldingAKeptTraceAddsNothingButTheHold(t *testing.T) {
	stored := result(1, 5, true, root(events.OK, 0))
	next := *stored
	next.Held = true
	if got, changed := trace.Merge(stored, &next); !changed || !got.Held || len(got.Spans) != 1 {
		t.Fatalf("%+v", got)
	}
}

func TestLongContextsAreSummedApart(t *testing.T) {
	spans := []trace.Span{root(events.OK, 0)}
	for i, input := range []int64{10, 100_000, 100_001, 300_000} {
		spans = append(spans, call(byte(2+i), events.OK))
		spans[i+1].Usage.Input = events.Counted(input)
	}
	var sums []int64
	for _, m := range result(1, 1, true, spans...).Models {
		sums = append(sums, m.Usage.Input.N())
	}
	if !cmp.Equal(sums, []int64{100_010, 100_001, 300_000}) {
		t.Fatal(sums)
	}
}
