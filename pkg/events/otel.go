package events

import "github.com/spanloom/spanloom/internal/wire"

// OTel is what a span that came in by OTLP has beyond ours, kept so that it survives to the exporter.
type OTel struct {
	Name           string      `json:"name,omitzero"` // The sender's span name.
	Kind           int         `json:"kind,omitzero"` // OTLP's SpanKind.
	StatusCode     int         `json:"status_code,omitzero"`
	Flags          uint32      `json:"flags,omitzero"`
	TraceState     string      `json:"trace_state,omitzero"`
	Resource       Attrs       `json:"resource,omitzero"`
	ResourceSchema string      `json:"resource_schema,omitzero"`
	Scope          string      `json:"scope,omitzero"`
	ScopeVersion   string      `json:"scope_version,omitzero"`
	ScopeAttrs     Attrs       `json:"scope_attributes,omitzero"`
	ScopeSchema    string      `json:"scope_schema,omitzero"`
	Events         []OTelEvent `json:"events,omitzero"`
	Links          []OTelLink  `json:"links,omitzero"`
}

// OTelEvent is an OpenTelemetry span event.
type OTelEvent struct {
	Time  Time   `json:"time"`
	Name  string `json:"name"`
	Attrs Attrs  `json:"attributes,omitzero"`
}

// OTelLink is an OpenTelemetry span link.
type OTelLink struct {
	Trace      TraceID `json:"trace_id"`
	Span       SpanID  `json:"span_id"`
	TraceState string  `json:"trace_state,omitzero"`
	Attrs      Attrs   `json:"attributes,omitzero"`
}

func (o *OTel) fields(c *wire.Codec) {
	r := c.Begin()
	c.String(&o.Name)
	wire.Int(c, &o.Kind)
	wire.Int(c, &o.StatusCode)
	wire.Int(c, &o.Flags)
	c.String(&o.TraceState)
	o.Resource.fields(c)
	c.String(&o.ResourceSchema)
	c.String(&o.Scope)
	c.String(&o.ScopeVersion)
	o.ScopeAttrs.fields(c)
	c.String(&o.ScopeSchema)
	wire.List(c, &o.Events, MaxAttrs, (*OTelEvent).fields)
	wire.List(c, &o.Links, MaxAttrs, (*OTelLink).fields)
	c.End(r)
}

func (e *OTelEvent) fields(c *wire.Codec) {
	r := c.Begin()
	wire.Int(c, &e.Time)
	c.String(&e.Name)
	e.Attrs.fields(c)
	c.End(r)
}

func (l *OTelLink) fields(c *wire.Codec) {
	r := c.Begin()
	c.ID(l.Trace[:])
	c.ID(l.Span[:])
	c.String(&l.TraceState)
	l.Attrs.fields(c)
	c.End(r)
}
