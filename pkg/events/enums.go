package events

import (
	"fmt"
	"strings"
)

// SpanType says what kind of work a span stands for.
type SpanType uint8

// Span types. The numbers are part of the wire format.
const (
	Turn SpanType = iota + 1
	Iteration
	LLM
	Tool
	Subagent
	Compaction
	Retrieval
	Embedding
	Guardrail
	Custom
)

// Status is how a span ended.
type Status uint8

// An event can report the first three statuses; the assembler gives the rest.
const (
	OK          Status = iota + 1
	Interrupted        // Cancelled, or paused for approval: not a failure.
	Error
	Abandoned  // Still open when its agent went silent.
	Incomplete // Still open, from a source whose silence proves nothing.
	Running
)

// Risk is the most harm that a call can do. Higher is worse.
type Risk uint8

// Risks.
const (
	Read Risk = iota + 1
	Write
	Destructive
)

// Origin is the way an event came in, which decides what its silence means.
type Origin uint8

const (
	// Native publishers send keepalives, so silence means that the agent died.
	Native Origin = iota
	// Hooks of a coding agent send none, and a session runs one turn at a time.
	Hooks
	// OTLP sends none, and reports a span only once it has ended.
	OTLP
)

var (
	spanTypes = enum{"type", []string{"", "turn", "iteration", "llm", "tool", "subagent", "compaction", "retrieval", "embedding", "guardrail", "custom"}}
	statuses  = enum{"status", []string{"", "ok", "interrupted", "error", "abandoned", "incomplete", "running"}}
	risks     = enum{"risk", []string{"", "read", "write", "destructive"}}
	origins   = enum{"origin", []string{"native", "hooks", "otlp"}}
)

func (t SpanType) String() string { return spanTypes.name(uint8(t)) }
func (s Status) String() string   { return statuses.name(uint8(s)) }
func (r Risk) String() string     { return risks.name(uint8(r)) }
func (o Origin) String() string   { return origins.name(uint8(o)) }

// MarshalText writes the type's name.
func (t SpanType) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// MarshalText writes the status's name.
func (s Status) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// MarshalText writes the risk's name.
func (r Risk) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// MarshalText writes the origin's name.
func (o Origin) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads a type's name, in any case.
func (t *SpanType) UnmarshalText(text []byte) error { return spanTypes.parse(text, (*uint8)(t)) }

// UnmarshalText reads a status's name, in any case.
func (s *Status) UnmarshalText(text []byte) error { return statuses.parse(text, (*uint8)(s)) }

// UnmarshalText reads a risk's name, in any case.
func (r *Risk) UnmarshalText(text []byte) error { return risks.parse(text, (*uint8)(r)) }

// UnmarshalText reads an origin's name, in any case.
func (o *Origin) UnmarshalText(text []byte) error { return origins.parse(text, (*uint8)(o)) }

type enum struct {
	what  string
	names []string
}

func (e *enum) name(v uint8) string {
	if int(v) < len(e.names) {
		return e.names[v]
	}
	return ""
}

func (e *enum) parse(text []byte, v *uint8) error {
	for i, name := range e.names {
		if strings.EqualFold(name, string(text)) {
			*v = uint8(i)
			return nil
		}
	}
	// The text is not echoed: it has not been masked.
	return fmt.Errorf("%s must be one of %s", e.what, strings.TrimPrefix(strings.Join(e.names, ", "), ", "))
}
