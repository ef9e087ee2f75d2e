// Package answer works out the answers to an on-call's questions from traces
// and summaries, and defines their JSON. It does no I/O, so the service and its clients share it.
package answer

import (
	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Summary is a turn's summary with its price.
type Summary struct {
	trace.Summary
	pricing.Money
}

// Priced prices a summary.
func Priced(s *trace.Summary, meter *pricing.Meter) Summary {
	bill := meter.Turn(s)
	priced := Summary{*s, bill.Money()}
	priced.Models, priced.Tools = list(s.Models), list(s.Tools)
	return priced
}

// Trace is a turn with its spans.
type Trace struct {
	Summary
	Spans []trace.Span `json:"spans"`
	// FromLog says that the spans were assembled for this answer, because no store holds them.
	FromLog bool `json:"from_log,omitzero"`
}

// NewTrace prices a trace.
func NewTrace(t *trace.Trace, meter *pricing.Meter) Trace {
	return Trace{Summary: Priced(&t.Summary, meter), Spans: list(t.Spans)}
}

// Listing is what every paged answer has.
type Listing struct {
	Next *string `json:"next"` // The cursor of the next page, or nil after the last.
	// Unsearched counts sampled-out turns whose events the log no longer has, or not all of them.
	Unsearched int `json:"unsearched_turns,omitzero"`
	// Unread counts open turns that are beyond what one question reads.
	Unread int `json:"unread_open_turns,omitzero"`
}

// Page is a page of turns, newest first.
type Page struct {
	Traces []Found `json:"traces"`
	Listing
	// SampledOut says that the search looked inside spans, and so passed over turns that were sampled out.
	SampledOut bool `json:"sampled_out_skipped,omitzero"`
}

// Found is a turn that matched, with the first of the spans that made it match.
type Found struct {
	Summary
	Matches    []Brief `json:"matches,omitzero"`
	MatchCount int     `json:"match_count,omitzero"`
}

// Brief names a span in a listing.
type Brief struct {
	Trace  events.TraceID  `json:"trace_id"`
	ID     events.SpanID   `json:"span_id"`
	Type   events.SpanType `json:"type"`
	Name   string          `json:"name"`
	Start  events.Time     `json:"start"`
	Status events.Status   `json:"status"`
	Target string          `json:"target"` // As declared, or else the beginning of the inputs.
}

// NewBrief names a span.
func NewBrief(s *trace.Span) Brief {
	return Brief{s.Trace, s.ID, s.Type, s.Name, s.Start, s.Status, Target(s)}
}

// Target returns what a call declared as its target, or else the beginning of its inputs.
func Target(s *trace.Span) string {
	if target := Attr(s, events.AttrTarget); target != "" {
		return target
	}
	return Beginning(string(s.Inputs))
}

// Beginning cuts text to a length fit for a listing, and marks the cut.
func Beginning(text string) string {
	n := 0
	for i := range text {
		if n++; n > 200 {
			return text[:i] + "…"
		}
	}
	return text
}

// Attr returns a span's attribute as text, or nothing.
func Attr(s *trace.Span, key string) string {
	value, _ := s.Attrs.Get(key)
	return value.String()
}

// Explanation says why a turn's spans were kept or dropped.
type Explanation struct {
	Summary
	Explanation string  `json:"explanation"`
	Evidence    []Brief `json:"evidence"` // The first of the spans that decided.
	InLog       InLog   `json:"in_log"`
}

// InLog says how much of a turn's events the log still has.
type InLog string

// How much the log has.
const (
	Whole InLog = "whole"
	Part  InLog = "part"
	Gone  InLog = "gone"
)

// KeepRequest names a trace or a session to keep.
type KeepRequest struct {
	Trace   string `json:"trace,omitzero"`
	Session string `json:"session,omitzero"`
}

// Keeping is what came of a KeepRequest.
type Keeping struct {
	Turns []Kept `json:"turns"`
}

// Kept is what came of it for one turn.
type Kept struct {
	Trace   events.TraceID `json:"trace_id"`
	Outcome KeepOutcome    `json:"outcome"`
	Spans   int            `json:"span_count"`
}

// KeepOutcome is what keeping did to a turn.
type KeepOutcome string

// Outcomes of keeping.
const (
	Rescued     KeepOutcome = "rescued"         // It was sampled out, and is now stored and held.
	RescuedPart KeepOutcome = "rescued_in_part" // The log had lost its beginning.
	Held        KeepOutcome = "held"            // It was stored already.
	HeldAtEnd   KeepOutcome = "running"         // It will be held when it ends.
	NotInLog    KeepOutcome = "not_in_log"      // Nothing changed, because the log no longer has its events.
)

// list makes JSON say [] rather than null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
