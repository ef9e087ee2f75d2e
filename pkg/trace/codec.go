package trace

import (
	"fmt"
	"math"
	"time"

	"github.com/spanloom/spanloom/internal/wire"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	formatVersion = 1
	// These formats are written only by the pipeline itself, so their lists need no limit of their own.
	unlimited = math.MaxInt32
)

// AppendSummary appends a summary's stored form to buf.
func AppendSummary(buf []byte, s *Summary) []byte {
	c := wire.Writer(buf)
	s.Fields(c)
	return c.Bytes()
}

// DecodeSummary reads what AppendSummary wrote. Its strings point into data, which must not change.
func DecodeSummary(data []byte) (s Summary, err error) {
	err = s.Decode(data)
	return s, err
}

// Decode is DecodeSummary in place. It reuses the memory of Models and Tools.
func (s *Summary) Decode(data []byte) error {
	*s = Summary{Totals: Totals{Models: s.Models[:0], Tools: s.Tools[:0]}}
	c := wire.Reader(data)
	if s.Fields(c); c.Err() != nil {
		*s = Summary{}
		return fmt.Errorf("decode summary: %w", c.Err())
	}
	return nil
}

// AppendSpans appends the stored form of a trace's spans to buf, uncompressed.
func AppendSpans(buf []byte, spans []Span) []byte {
	c := wire.Writer(buf)
	spanFields(c, &spans)
	return c.Bytes()
}

// DecodeSpans reads what AppendSpans wrote. Its strings point into data, which must not change.
func DecodeSpans(data []byte) (spans []Span, err error) {
	c := wire.Reader(data)
	if spanFields(c, &spans); c.Err() != nil {
		return nil, fmt.Errorf("decode spans: %w", c.Err())
	}
	return spans, nil
}

// Fields lists the wire form. It is for the other packages of this module.
func (r *Result) Fields(c *wire.Codec) {
	at := c.Begin()
	r.Summary.Fields(c)
	spanFields(c, &r.Spans)
	wire.Optional(c, &r.Replaces, (*Summary).Fields)
	wire.List(c, &r.Changes, unlimited, func(change *Change, c *wire.Codec) { wire.Int(c, change) })
	c.End(at)
}

// Fields lists the wire form. It is for the other packages of this module.
func (s *Summary) Fields(c *wire.Codec) {
	r := c.Begin()
	c.Version("summary", formatVersion)
	c.ID(s.ID[:])
	c.String(&s.Session)
	c.String(&s.Name)
	wire.Int(c, &s.Start)
	wire.Int(c, &s.End)
	wire.Int(c, &s.Status)
	c.String(&s.Error)
	wire.Int(c, &s.Flags)
	wire.Int(c, &s.Origin)
	c.String(&s.Agent)
	c.String(&s.User)
	c.String(&s.Service)
	c.String(&s.Environment)
	c.String(&s.Instance)
	s.Totals.fields(c)
	wire.Int(c, &s.Events)
	wire.Int(c, &s.Untagged)
	wire.Int(c, &s.Lost)
	s.Verdict.Fields(c)
	wire.Int(c, &s.Revision)
	c.String(&s.Key)
	s.Log.Fields(c)
	wire.Int(c, &s.Logged)
	c.End(r)
}

// Fields lists the wire form. It is for the other packages of this module.
func (v *Verdict) Fields(c *wire.Codec) {
	r := c.Begin()
	c.String(&v.Reason)
	c.Bool(&v.Kept)
	c.Float(&v.Weight)
	c.Bool(&v.Held)
	c.End(r)
}

// Fields lists the wire form. It is for the other packages of this module.
func (r *Range) Fields(c *wire.Codec) {
	at := c.Begin()
	wire.Int(c, &r.First)
	wire.Int(c, &r.Last)
	c.End(at)
}

func (t *Totals) fields(c *wire.Codec) {
	if c.Reading() && (t.Models == nil || t.Tools == nil) { // So that JSON has lists, never null.
		t.Models, t.Tools = []ModelCalls{}, []ToolCalls{}
	}
	r := c.Begin()
	wire.Int(c, &t.SpanCount)
	wire.Int(c, &t.ErrorCount)
	wire.Int(c, &t.Iterations)
	wire.Int(c, &t.Risk)
	t.Usage.Fields(c)
	wire.List(c, &t.Models, unlimited, (*ModelCalls).fields)
	wire.List(c, &t.Tools, unlimited, (*ToolCalls).fields)
	t.Retrievals.fields(c)
	c.End(r)
}

func (n *Calls) fields(c *wire.Codec) {
	r := c.Begin()
	wire.Int(c, &n.Calls)
	wire.Int(c, &n.Latency)
	wire.Int(c, &n.Slowest)
	wire.Int(c, &n.Errors)
	wire.Int(c, &n.Interrupted)
	c.End(r)
}

func (t *ToolCalls) fields(c *wire.Codec) {
	r := c.Begin()
	c.String(&t.Name)
	t.Calls.fields(c)
	c.End(r)
}

func (m *ModelCalls) fields(c *wire.Codec) {
	r := c.Begin()
	c.String(&m.Model)
	c.String(&m.Provider)
	c.String(&m.Component)
	c.String(&m.Feature)
	m.Calls.fields(c)
	m.Usage.Fields(c)
	wire.Int(c, &m.NoUsage)
	wire.Int(c, &m.Streamed)
	wire.Int(c, &m.FirstToken)
	c.End(r)
}

// spanFields moves a trace's spans. The trace id stands once, and a source only where it changes.
func spanFields(c *wire.Codec, spans *[]Span) {
	var id events.TraceID
	if len(*spans) > 0 {
		id = (*spans)[0].Trace
	}
	r := c.Begin()
	c.ID(id[:])
	if !id.IsZero() {
		c.Version("list of spans", formatVersion)
	}
	current := &noSource
	wire.List(c, spans, unlimited, func(s *Span, c *wire.Codec) {
		var changed *events.Source
		if s.Source != nil && s.Source != current && *s.Source != *current {
			changed = s.Source
		}
		if s.fields(c, &changed); changed != nil {
			current = changed
		}
		if c.Reading() {
			s.Trace, s.Source = id, current
		}
	})
	c.End(r)
}

var noSource events.Source

func (s *Span) fields(c *wire.Codec, source **events.Source) {
	r := c.Begin()
	c.ID(s.ID[:])
	c.ID(s.Parent[:])
	wire.Int(c, &s.Type)
	c.String(&s.Name)
	wire.Int(c, &s.Start)
	var duration time.Duration
	if !c.Reading() {
		duration = s.Duration()
	}
	if wire.Int(c, &duration); c.Reading() {
		s.End = s.Start.Add(duration)
	}
	wire.Int(c, &s.Status)
	s.Log.Fields(c)
	c.String(&s.Invoker)
	wire.Int(c, &s.Iteration)
	s.Body.Fields(c)
	c.String(&s.CallID)
	wire.Int(c, &s.Risk)
	wire.Int(c, &s.Flags)
	c.String(&s.Model)
	s.Usage.Fields(c)
	c.Bool(&s.Counted)
	c.String(&s.Provider)
	c.String(&s.Component)
	c.String(&s.Feature)
	wire.Int(c, &s.FirstToken)
	wire.List(c, &s.Annotations, unlimited, (*Annotation).fields)
	wire.Optional(c, source, sourceFields)
	wire.Int(c, &s.RawEnd)
	c.ID(s.RemoteParent[:])
	c.End(r)
}

// sourceFields wraps a source so that an empty one is still told from an absent one.
func sourceFields(s *events.Source, c *wire.Codec) {
	r := c.Begin()
	present := true
	c.Bool(&present)
	s.Fields(c)
	c.End(r)
}

func (a *Annotation) fields(c *wire.Codec) {
	r := c.Begin()
	c.String((*string)(&a.Kind))
	wire.Int(c, &a.Time)
	c.String(&a.Name)
	a.Body.Fields(c)
	c.End(r)
}
