package eventjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

type document struct {
	Session   string          `json:"session"`
	Kind      events.Kind     `json:"kind"`
	Time      events.Time     `json:"time,omitzero"`
	Trace     events.TraceID  `json:"trace_id,omitzero"`
	Span      events.SpanID   `json:"span_id,omitzero"`
	Parent    events.SpanID   `json:"parent_span_id,omitzero"`
	Iteration int             `json:"iteration,omitzero"`
	CallID    string          `json:"call_id,omitzero"`
	Type      events.SpanType `json:"type,omitzero"`
	Name      string          `json:"name,omitzero"`
	*events.Source
	Component  string        `json:"component,omitzero"`
	Feature    string        `json:"feature,omitzero"`
	Model      string        `json:"model,omitzero"`
	Provider   string        `json:"provider,omitzero"`
	Usage      events.Usage  `json:"usage,omitzero"`
	FirstToken float64       `json:"first_token_ms,omitzero"`
	Duration   float64       `json:"duration_ms,omitzero"`
	Count      int           `json:"count,omitzero"`
	Status     events.Status `json:"status,omitzero"`
	Error      string        `json:"error,omitzero"`
	ErrorType  string        `json:"error_type,omitzero"`
	InputSize  int           `json:"input_chars,omitzero"`
	OutputSize int           `json:"output_chars,omitzero"`
	OTel       *events.OTel  `json:"otel,omitzero"`
	Quoted     quotedTypes   `json:"quoted_types,omitempty"`
	Stamped    bool          `json:"stamped,omitzero"`
	Background bool          `json:"background,omitzero"`
	Remote     bool          `json:"remote,omitzero"`
	Rated      bool          `json:"rated,omitzero"`
}

var lines = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Write writes e as one line that Parse reads back. Its payloads must be valid JSON, as they are after masking.
func Write(w io.Writer, e *events.Event) error {
	doc := document{
		Session: e.Session, Kind: e.Kind, Time: e.Time, Trace: e.Trace, Span: e.Span, Parent: e.Parent,
		Iteration: e.Iteration, CallID: e.CallID, Type: e.Type, Name: e.Name, Source: e.Source,
		Component: e.Component, Feature: e.Feature, Model: e.Model, Provider: e.Provider, Usage: e.Usage,
		FirstToken: millis(e.FirstToken), Duration: millis(e.Duration), Count: e.Count,
		Status: e.Status, Error: e.Error, ErrorType: e.ErrorType,
		InputSize: e.InputSize, OutputSize: e.OutputSize, OTel: e.OTel, Quoted: quotedTypesOf(e),
		Stamped: e.Marks&events.Stamped != 0, Background: e.Marks&events.Background != 0, Remote: e.Marks&events.Remote != 0,
	}
	if rule := e.Kind.Rule(); e.Source != nil && e.Source.Origin == events.Native && (e.Type == events.Tool || rule.Type == events.Tool) {
		doc.Rated = rule.Role == events.Opens || e.Inputs != "" // Others passed the table already, or have yet to.
	}
	if e.Status == 0 && e.Error != "" {
		doc.Status = e.Kind.Rule().Outcome // Or Parse would take the text for a failure.
	}
	line := lines.Get().(*bytes.Buffer)
	defer lines.Put(line)
	line.Reset()
	enc := json.NewEncoder(line)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(&doc); err != nil {
		return err
	}
	// The encoder would respace the rest, and an event that is sent again must be an exact repeat.
	line.Truncate(line.Len() - len("}\n"))
	attrs := e.Attrs
	if e.Risk != 0 {
		attrs = append(slices.Clip(attrs), events.String(events.AttrRisk, e.Risk.String()))
	}
	var object []byte
	if len(attrs) > 0 {
		object, _ = attrs.MarshalJSON() // It cannot fail.
	}
	for _, field := range [...][2]string{{"inputs", string(e.Inputs)}, {"outputs", string(e.Outputs)}, {"attributes", string(object)}} {
		if key, value := field[0], field[1]; value != "" {
			if err := rawjson.Check(value); err != nil {
				return fmt.Errorf("%s: %w", key, err)
			}
			line.WriteString(`,"` + key + `":`)
			line.WriteString(rawjson.OneLine(value))
		}
	}
	line.WriteString("}\n")
	_, err := line.WriteTo(w)
	return err
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
