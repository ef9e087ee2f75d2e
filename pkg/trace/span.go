// Package trace defines what the assembler makes of events: spans, the summary
// that every turn leaves, and the rule by which a store merges two results for one trace.
package trace

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
)

// Who ran a span.
const (
	MainAgent = "main"
	Subagent  = "subagent"
)

// Span is one piece of work in a turn.
type Span struct {
	Trace  events.TraceID  `json:"trace_id"`
	ID     events.SpanID   `json:"span_id"`
	Parent events.SpanID   `json:"parent_span_id"` // Zero for the root.
	Type   events.SpanType `json:"type"`
	Name   string          `json:"name"`
	Start  events.Time     `json:"start"`
	End    events.Time     `json:"end"` // Never before Start.
	Status events.Status   `json:"status"`
	Model  string          `json:"model"`
	// Usage on a turn or subagent is the sum of what lies beneath it.
	Usage events.Usage `json:"usage"`
	// Counted marks the spans that make up the trace's totals: each model call
	// once, and a parent's own figure where no descendant has one.
	Counted bool `json:"counted,omitzero"`
	events.Body
	Annotations []Annotation `json:"annotations,omitzero"`
	Flags       Flags        `json:"flags"`
	Log         Range        `json:"log_id"` // Under the key in the trace's summary.

	CallID     string        `json:"call_id,omitzero"`
	Iteration  int           `json:"iteration,omitzero"`
	Invoker    string        `json:"invoker,omitzero"` // MainAgent or Subagent.
	Risk       events.Risk   `json:"risk,omitzero"`    // Also among the attributes.
	Provider   string        `json:"provider,omitzero"`
	Component  string        `json:"component,omitzero"`
	Feature    string        `json:"feature,omitzero"`
	FirstToken time.Duration `json:"first_token_ns,omitzero"`
	// RawEnd is the reported end of a span that is flagged EndBeforeStart.
	RawEnd events.Time `json:"raw_end,omitzero"`
	// RemoteParent is the parent that a root has in some other system.
	RemoteParent events.SpanID `json:"remote_parent_span_id,omitzero"`
	// Source is never nil, and may be shared with other spans.
	*events.Source
}

// Annotation is an event that neither opens nor closes its span.
type Annotation struct {
	Kind events.Kind `json:"kind"`
	Time events.Time `json:"time"`
	Name string      `json:"name,omitzero"`
	events.Body
}

// Duration returns how long the span took.
func (s *Span) Duration() time.Duration { return s.End.Sub(s.Start) }

// IsModel reports whether the span is a call to a model.
func (s *Span) IsModel() bool { return s.Type == events.LLM || s.Type == events.Embedding }

// IsAgent reports whether the span is the run of an agent.
func (s *Span) IsAgent() bool { return s.Type == events.Turn || s.Type == events.Subagent }

// Range is a stretch of the log by sequence number, both ends included.
type Range struct{ First, Last uint64 }

// Attrs returns r as the pipeline's own events carry it.
func (r Range) Attrs() events.Attrs {
	return events.Attrs{events.Int("first", int64(r.First)), events.Int("last", int64(r.Last))}
}

// RangeOf is the reverse of Range.Attrs. It returns the zero Range for other attributes.
func RangeOf(attrs events.Attrs) Range {
	first, _ := attrs.Get("first")
	last, _ := attrs.Get("last")
	return Range{uint64(first.Int()), uint64(last.Int())}
}

// Covers reports whether r includes all of other.
func (r Range) Covers(other Range) bool { return r.First <= other.First && r.Last >= other.Last }

// Join returns the least range that includes both. The zero Range includes nothing.
func (r Range) Join(other Range) Range {
	if r == (Range{}) {
		return other
	}
	if other == (Range{}) {
		return r
	}
	return Range{min(r.First, other.First), max(r.Last, other.Last)}
}

func (r Range) String() string {
	text := append(strconv.AppendUint(make([]byte, 0, 48), r.First, 10), '-')
	return string(strconv.AppendUint(text, r.Last, 10))
}

// MarshalText writes FIRST-LAST.
func (r Range) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads FIRST-LAST.
func (r *Range) UnmarshalText(text []byte) error {
	if _, err := fmt.Sscan(strings.Replace(string(text), "-", " ", 1), &r.First, &r.Last); err != nil {
		return fmt.Errorf("log range: %w", err)
	}
	return nil
}
