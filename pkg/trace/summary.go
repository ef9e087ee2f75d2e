package trace

import (
	"time"

	"github.com/spanloom/spanloom/pkg/events"
)

// Trace is a turn: its summary and, unless it was sampled out, its spans by start time.
type Trace struct {
	Summary
	Spans []Span `json:"spans"`
}

// Summary is what every turn leaves, kept or not. It holds no money: cost is
// worked out on reading, so that history can be repriced.
type Summary struct {
	ID      events.TraceID `json:"trace_id"`
	Session string         `json:"session"`
	Name    string         `json:"name,omitzero"` // The root's.
	Start   events.Time    `json:"start"`
	End     events.Time    `json:"end"`
	// Status is the root's, or Abandoned or Incomplete if the root never finished.
	Status events.Status `json:"status"`
	Error  string        `json:"error,omitzero"` // The beginning of the earliest failure's text.
	Flags  Flags         `json:"flags"`

	Origin      events.Origin `json:"origin"`
	Agent       string        `json:"agent"`
	User        string        `json:"user"`
	Service     string        `json:"service"`
	Environment string        `json:"environment"`
	Instance    string        `json:"instance"`

	Totals
	Events   int `json:"event_count"`             // Distinct events.
	Untagged int `json:"untagged_count,omitzero"` // Those that came without a trace id.
	Lost     int `json:"lost_count,omitzero"`     // Events that publishers reported dropping.

	Verdict
	Revision int `json:"revision"` // From 1.

	Key string `json:"log_key"` // The subject token under which the log has its events.
	Log Range  `json:"log_id"`  // The stretch of the log that this summary covers.
	// Logged is when the log took its last event. Retention goes by it, never by an agent's clock.
	Logged events.Time `json:"logged"`
}

// Totals are the sums over a trace's spans.
type Totals struct {
	SpanCount  int          `json:"span_count"`  // Placeholders aside.
	ErrorCount int          `json:"error_count"` // Spans with the status Error.
	Iterations int          `json:"iterations"`  // Of the main agent.
	Risk       events.Risk  `json:"risk,omitzero"`
	Usage      events.Usage `json:"usage"`
	Models     []ModelCalls `json:"models"`
	Tools      []ToolCalls  `json:"tools"`
	Retrievals Calls        `json:"retrievals,omitzero"`
}

// Verdict says whether a trace's spans are kept, and why.
type Verdict struct {
	Kept   bool   `json:"kept"`
	Reason string `json:"reason"` // The rule that decided.
	// Weight is how many turns a kept trace stands for: 1 by rule, 1/rate by chance, 0 if dropped.
	Weight float64 `json:"weight"`
	Held   bool    `json:"held,omitzero"` // Kept on request, past retention.
}

// Calls counts outcomes and time.
type Calls struct {
	Calls       int           `json:"calls"`
	Errors      int           `json:"errors"`
	Interrupted int           `json:"interrupted,omitzero"` // Or never finished.
	Latency     time.Duration `json:"latency_ns"`           // The sum.
	Slowest     time.Duration `json:"slowest_ns"`
}

// ToolCalls sums a turn's calls to one tool.
type ToolCalls struct {
	Name string `json:"name"`
	Calls
}

// ModelKey is what model calls are summed by.
type ModelKey struct {
	Model     string `json:"model"`
	Provider  string `json:"provider,omitzero"`
	Component string `json:"component,omitzero"`
	Feature   string `json:"feature,omitzero"`
}

// ModelCalls sums a turn's calls to one model for one purpose. A key may have several; see LongContexts.
type ModelCalls struct {
	ModelKey
	Calls
	Usage      events.Usage  `json:"usage"`
	NoUsage    int           `json:"no_usage,omitzero"`       // Calls that reported none.
	Streamed   int           `json:"streamed,omitzero"`       // Calls that reported a first token.
	FirstToken time.Duration `json:"first_token_ns,omitzero"` // The sum over those.
}

// IsError reports whether a span failed anywhere in the trace, or its agent died.
func (s *Summary) IsError() bool { return s.ErrorCount > 0 || s.Flags.Has(Abandoned) }

// Duration returns how long the root took.
func (s *Summary) Duration() time.Duration { return s.End.Sub(s.Start) }

// When is the time that lists sort and filter by: the start, unless the
// agent's clock put that after the log already had the turn.
func (s *Summary) When() events.Time { return min(s.Start, s.Logged) }

// Result is the assembler's word on a trace. A trace that gets events after it
// has closed gets another result, with a higher revision.
type Result struct {
	Trace
	// Replaces is the summary of the revision before, or nil for the first.
	Replaces *Summary `json:"replaces,omitzero"`
	// Changes says of each span how it differs from what earlier results
	// carried. It is nil if they carried none, so that every span is new.
	Changes []Change `json:"changes,omitzero"`
}

// Change is what a revision did to a span.
type Change int

// Changes.
const (
	Added     Change = iota // New, or real where there was a placeholder.
	Unchanged               // The same status and times as before.
	Amended                 // Sent before with another status or end.
)

// Change returns what this result did to Spans[i].
func (r *Result) Change(i int) Change {
	if i < len(r.Changes) {
		return r.Changes[i]
	}
	return Added
}
