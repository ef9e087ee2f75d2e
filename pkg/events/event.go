// Package events defines what agents observe and how it travels: the kinds of
// event, ids, and the msgpack frame that is one NATS message. The JSON form is
// in package eventjson.
package events

import (
	"time"
)

// Tags that carry a parent span through a metadata map.
const (
	TagTraceID      = "aimon.trace_id"
	TagParentSpanID = "aimon.parent_span_id"
)

// Attributes that record why an agent made a call.
const (
	AttrReason        = "agent.decision.reason"
	AttrContextSource = "agent.decision.context_source"
	AttrRisk          = "agent.decision.risk" // Travels as Head.Risk.
	AttrTarget        = "agent.decision.target"
)

// Event is one raw observation.
type Event struct {
	// Session groups turns. It is an address, so it is never masked. Only
	// spans that came in by OTLP may lack one.
	Session string
	Head
	Body
}

// Head is what it takes to place an event in its tree and to sum up the turn.
type Head struct {
	Kind      Kind
	Time      Time
	Trace     TraceID // Zero: the latest turn of the session that began before Time.
	Span      SpanID  // Zero: the identity that Kind implies, such as CallID for a tool.
	Parent    SpanID  // Zero: the turn; for Whole, no parent at all.
	Iteration int     // From 1; 0 is tied to no iteration.
	Type      SpanType
	Status    Status // Unset on a closing event means the kind's own outcome.
	Marks     Marks
	Risk      Risk
	Name      string
	CallID    string
	// Source is shared between events and must not change. Decoding never leaves it nil.
	Source     *Source
	Usage      Usage
	Model      string
	Provider   string
	Component  string
	Feature    string
	FirstToken time.Duration // From the start of a streamed model call.
	Duration   time.Duration // Of a Whole span, which starts at Time.
	// Count is the number of spans in the trace on the root's closing event,
	// which lets the trace close at once, and the number of events lost on Dropped.
	Count int
}

// Body is the rest of an event. It is decoded only for traces that are kept.
type Body struct {
	Error     string `json:"error"`
	ErrorType string `json:"error_type"` // Low-cardinality: a provider's code or an exception's class.
	Inputs    JSON   `json:"inputs"`
	Outputs   JSON   `json:"outputs"`
	// InputSize and OutputSize count the characters of a payload that was cut or left out.
	InputSize  int   `json:"input_chars,omitzero"`
	OutputSize int   `json:"output_chars,omitzero"`
	Attrs      Attrs `json:"attributes"`
	OTel       *OTel `json:"otel,omitzero"`
}

// Source says who emitted an event and where. A frame sends each source once.
type Source struct {
	Origin      Origin `json:"origin,omitzero"`
	Agent       string `json:"agent,omitzero"`
	User        string `json:"user,omitzero"`
	Service     string `json:"service,omitzero"`
	Environment string `json:"environment,omitzero"`
	Instance    string `json:"instance,omitzero"`
	Runtime     string `json:"runtime,omitzero"` // The agent runtime, shared by its sessions.
}

// Marks qualify an event.
type Marks uint8

const (
	// Stamped says that Time is the time of receipt, so a repeat may carry another.
	Stamped Marks = 1 << iota
	// Background says that a subagent may outlive its turn and its session.
	Background
	// Remote says that Parent may lie in a system that does not report here.
	// If the trace has no other root, this span is its root.
	Remote
)

// Time is nanoseconds since the Unix epoch. Zero is unknown.
type Time int64

// At converts a time between the years 1678 and 2262.
func At(t time.Time) Time { return Time(t.UnixNano()) }

// Time converts t to UTC.
func (t Time) Time() time.Time { return time.Unix(0, int64(t)).UTC() }

// Add returns t+d.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// MarshalText writes RFC 3339.
func (t Time) MarshalText() ([]byte, error) { return t.Time().MarshalText() }

// UnmarshalText reads RFC 3339.
func (t *Time) UnmarshalText(text []byte) error {
	var parsed time.Time
	err := parsed.UnmarshalText(text)
	*t = At(parsed)
	return err
}

// JSON is the text of one JSON value, or empty for none. Payloads stay text
// from end to end, so numbers keep every digit.
type JSON string

// MarshalJSON returns j itself.
func (j JSON) MarshalJSON() ([]byte, error) {
	if j == "" {
		return []byte("null"), nil
	}
	return []byte(j), nil
}

// UnmarshalJSON keeps the text.
func (j *JSON) UnmarshalJSON(text []byte) error {
	if *j = JSON(text); *j == "null" {
		*j = ""
	}
	return nil
}
