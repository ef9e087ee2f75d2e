package eventjson

import (
	"encoding/json"
	"io"
	"slices"
	"time"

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
	Inputs     events.JSON   `json:"inputs,omitzero"`
	Outputs    events.JSON   `json:"outputs,omitzero"`
	InputSize  int           `json:"input_chars,omitzero"`
	OutputSize int           `json:"output_chars,omitzero"`
	Attrs      events.Attrs  `json:"attributes,omitempty"`
	OTel       *events.OTel  `json:"otel,omitzero"`
	Stamped    bool          `json:"stamped,omitzero"`
	Background bool          `json:"background,omitzero"`
	Remote     bool          `json:"remote,omitzero"`
}

// Write writes e as one line that Parse reads back.
func Write(w io.Writer, e *events.Event) error {
	doc := document{
		Session: e.Session, Kind: e.Kind, Time: e.Time, Trace: e.Trace, Span: e.Span, Parent: e.Parent,
		Iteration: e.Iteration, CallID: e.CallID, Type: e.Type, Name: e.Name, Source: e.Source,
		Component: e.Component, Feature: e.Feature, Model: e.Model, Provider: e.Provider, Usage: e.Usage,
		FirstToken: millis(e.FirstToken), Duration: millis(e.Duration), Count: e.Count,
		Status: e.Status, Error: e.Error, ErrorType: e.ErrorType,
		Inputs: e.Inputs, Outputs: e.Outputs, InputSize: e.InputSize, OutputSize: e.OutputSize,
		Attrs: e.Attrs, OTel: e.OTel,
		Stamped: e.Marks&events.Stamped != 0, Background: e.Marks&events.Background != 0, Remote: e.Marks&events.Remote != 0,
	}
	if e.Status == 0 && e.Error != "" {
		doc.Status = e.Kind.Rule().Outcome // Or Parse would take the text for a failure.
	}
	if e.Risk != 0 {
		doc.Attrs = append(slices.Clip(doc.Attrs), events.String(events.AttrRisk, e.Risk.String()))
	}
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(&doc)
}

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
