package tracer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/spanloom/spanloom/pkg/events"
)

// ErrInterrupted ends a span that was stopped or paused rather than failed, as context.Canceled does.
var ErrInterrupted = errors.New("interrupted")

// Attributes that the SDK writes.
const (
	AttrAttempt    = "attempt"
	attrBackground = "background"
	// attrDroppedAttrs counts the attributes that were set past the limit of 256 a span.
	attrDroppedAttrs = "spanloom.dropped_attributes"
)

const maxSetAttrs = 256

// Op describes a piece of work within a turn. Every field is optional.
type Op struct {
	Type   events.SpanType // Default events.Custom.
	Name   string
	CallID string // The id that the model gave a tool call, or a subagent's task id.
	// Input is a string, JSON as events.JSON or json.RawMessage, or anything that
	// encoding/json can marshal. It is read before the call returns, so it may change afterwards.
	Input any

	Iteration  int         // From 1. Default: that of the parent.
	Attempt    int         // From 1, on work that is retried.
	Risk       events.Risk // As declared. A tool call gets the higher of this and what its input shows.
	Background bool        // A subagent that may outlive its turn.

	Model, Provider string
	// Component and Feature say who called a model and what for. Usage is broken down by them.
	Component, Feature string
}

// Span is work in progress. A nil *Span records nothing, and neither does one that has ended.
type Span struct {
	outer  context.Context
	trace  *trace
	id     events.SpanID
	parent events.SpanID
	typ    events.SpanType
	marks  events.Marks
	top    bool // It has no parent in this process.
	remote bool // It stands for a span of another process.

	iteration           int
	name, callID, model string
	started             events.Time

	mu      sync.Mutex
	ended   bool
	dropped int
	finish  *node // The closing event, once something has been set.
}

// spanContext makes a span its own context, which saves an allocation.
type spanContext Span

type spanKey struct{}

func (c *spanContext) Deadline() (time.Time, bool) { return c.outer.Deadline() }
func (c *spanContext) Done() <-chan struct{}       { return c.outer.Done() }
func (c *spanContext) Err() error                  { return c.outer.Err() }
func (c *spanContext) String() string              { return "span " + c.id.String() }

func (c *spanContext) Value(key any) any {
	if key == (spanKey{}) {
		return (*Span)(c)
	}
	return c.outer.Value(key)
}

// FromContext returns the span that ctx is within, or nil.
func FromContext(ctx context.Context) *Span {
	if ctx == nil {
		return nil
	}
	s, _ := ctx.Value(spanKey{}).(*Span)
	return s
}

// Start begins a child of the span in ctx. Outside a turn it returns ctx and a nil span.
func Start(ctx context.Context, op Op, attrs ...events.Attr) (context.Context, *Span) {
	parent := FromContext(ctx)
	if parent == nil {
		return ctx, nil
	}
	s := &Span{
		outer: ctx, trace: parent.trace, id: parent.trace.tracer.cfg.NewID(), parent: parent.id,
		typ: min(cmp.Or(op.Type, events.Custom), events.Custom), iteration: cmp.Or(op.Iteration, parent.innerIteration()),
	}
	switch {
	case s.typ == events.Turn: // A trace has one.
		s.typ = events.Subagent
	case s.typ == events.Iteration && parent.typ == events.Iteration: // A loop that reuses its context.
		s.parent = parent.parent
	}
	if op.Background {
		s.marks |= events.Background
	}
	if s.top = parent.remote; s.top {
		s.marks |= events.Remote
	}
	s.start(&op, attrs)
	return (*spanContext)(s), s
}

// StartIteration begins round n, from 1, of the loop of the agent in ctx.
func StartIteration(ctx context.Context, n int) (context.Context, *Span) {
	return Start(ctx, Op{Type: events.Iteration, Iteration: n})
}

// innerIteration is the iteration of the span's children. A subagent counts its own.
func (s *Span) innerIteration() int {
	if s.typ == events.Subagent {
		return 0
	}
	return s.iteration
}

var kinds = [events.Custom + 1]struct{ opens, closes events.Kind }{
	events.Turn:       {events.OnStart, events.OnStop},
	events.Iteration:  {events.IterationStarted, events.IterationCompleted},
	events.LLM:        {events.LLMStarted, events.LLMFinished},
	events.Tool:       {events.PreTool, events.PostTool},
	events.Subagent:   {events.SubagentStart, events.SubagentStop},
	events.Compaction: {events.PreCompact, events.PostCompact},
	events.Retrieval:  {events.SpanStarted, events.SpanFinished},
	events.Embedding:  {events.SpanStarted, events.SpanFinished},
	events.Guardrail:  {events.SpanStarted, events.SpanFinished},
	events.Custom:     {events.SpanStarted, events.SpanFinished},
}

func (s *Span) start(op *Op, attrs []events.Attr) {
	tr, t := s.trace, s.trace.tracer
	s.name, s.callID, s.model, s.started = op.Name, op.CallID, op.Model, t.now()
	n := newNode()
	s.identify(&n.Head)
	n.Kind, n.Time, n.Risk = kinds[s.typ].opens, s.started, op.Risk
	n.Provider, n.Component, n.Feature = op.Provider, op.Component, op.Feature
	n.Attrs = append(n.Attrs, attrs...)
	if op.Attempt > 0 {
		n.Attrs = append(n.Attrs, events.Int(AttrAttempt, op.Attempt))
	}
	if op.Background {
		n.Attrs = append(n.Attrs, events.Bool(attrBackground, true))
	}
	if op.Input != nil {
		n.Inputs, n.InputSize, n.input = t.payloads.take(op.Input, t.payloads.inputs[s.typ])
	}
	n.unjudged = s.typ == events.Tool
	tr.started.Add(1)
	if tr.open.Add(1) == 1 {
		t.keeper.watch(tr)
	}
	tr.record(n, false)
}

// identify is repeated on the closing event, so that a failure makes sense even if its start was shed.
func (s *Span) identify(h *events.Head) {
	h.Span, h.Parent, h.Type, h.Iteration, h.Marks = s.id, s.parent, s.typ, s.iteration, s.marks
	h.Name, h.CallID, h.Model = s.name, s.callID, cmp.Or(h.Model, s.model)
}

// TraceID returns the id that finds the span's turn, or zero.
func (s *Span) TraceID() events.TraceID {
	if s == nil {
		return events.TraceID{}
	}
	return s.trace.id
}

// ID returns the span's id, or zero.
func (s *Span) ID() events.SpanID {
	if s == nil {
		return events.SpanID{}
	}
	return s.id
}

// update changes the closing event of a span that is still open.
func (s *Span) update(change func(*node)) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return
	}
	if s.finish == nil {
		s.finish = newNode()
	}
	change(s.finish)
}

// Set adds attributes, or replaces them. They are sent when the span ends;
// give Start those that should be seen even if the agent dies.
func (s *Span) Set(attrs ...events.Attr) {
	s.update(func(n *node) {
		for _, a := range attrs {
			if i := slices.IndexFunc(n.Attrs, func(b events.Attr) bool { return b.Key == a.Key }); i >= 0 {
				n.Attrs[i] = a
			} else if len(n.Attrs) < maxSetAttrs {
				n.Attrs = append(n.Attrs, a)
			} else {
				s.dropped++
			}
		}
	})
}

// SetOutput records the span's result, in any form that [Op.Input] takes.
func (s *Span) SetOutput(v any) {
	if s == nil {
		return
	}
	p := &s.trace.tracer.payloads
	text, size, form := p.take(v, p.outputs[s.typ])
	s.update(func(n *node) { n.Outputs, n.OutputSize, n.output, n.streamed = text, size, form, nil })
}

// AppendOutput adds to a result that is streamed as text. What came before an interruption is kept.
func (s *Span) AppendOutput(text string) {
	s.update(func(n *node) {
		n.OutputSize += utf8.RuneCountInString(text)
		if p := &s.trace.tracer.payloads; p.outputs[s.typ] {
			n.streamed = append(n.streamed, text[:min(len(text), p.maxBytes/4-len(n.streamed))]...)
		}
	})
}

// SetUsage records the tokens that a model call used.
func (s *Span) SetUsage(u events.Usage) { s.update(func(n *node) { n.Usage = u }) }

// SetModel records the model that answered, where that is not the one asked for.
func (s *Span) SetModel(model string) { s.update(func(n *node) { n.Model = model }) }

// FirstToken notes that a streamed answer has begun. Only the first call counts.
func (s *Span) FirstToken() {
	s.update(func(n *node) {
		if n.FirstToken == 0 {
			n.FirstToken = max(s.trace.tracer.now().Sub(s.started), 1)
		}
	})
}

// Note records something that happened during the span, such as an approval.
// The kind is a name of your own, or one of package events that annotates.
func (s *Span) Note(kind events.Kind, attrs ...events.Attr) {
	if s == nil {
		return
	}
	n := newNode()
	if n.Kind = events.ParseKind(string(kind)); kind == "" || n.Kind.Rule().Role != events.Annotates {
		n.Kind, n.Name = "note", string(kind)
	}
	n.Time, n.Span, n.Parent, n.Attrs = s.trace.tracer.now(), s.id, s.parent, append(n.Attrs, attrs...)
	s.trace.record(n, false)
}

// End finishes the span: OK if err is nil, interrupted if it is context.Canceled or
// ErrInterrupted, and else failed. An error's class is what its ErrorType() string
// method returns, if it has one, or else its Go type. Only the first call counts.
func (s *Span) End(err error) {
	if s == nil {
		return
	}
	s.mu.Lock()
	n, ended := s.finish, s.ended
	s.finish, s.ended = nil, true
	s.mu.Unlock()
	if ended {
		return
	}
	if n == nil {
		n = newBareNode()
	}
	tr := s.trace
	s.identify(&n.Head)
	n.Kind, n.Time, n.Status = kinds[s.typ].closes, tr.tracer.now(), events.OK
	if err != nil {
		describe(&n.Event, err)
	}
	if len(n.streamed) > 0 {
		if utf8.RuneCount(n.streamed) == n.OutputSize {
			n.OutputSize = 0 // It is whole.
		}
		n.Outputs, n.output, n.streamed = events.JSON(n.streamed), toQuote, nil
	}
	if s.dropped > 0 {
		n.Attrs = append(n.Attrs, events.Int(attrDroppedAttrs, s.dropped))
	}
	if s.typ == events.Turn && !tr.shared.Load() {
		n.Count = int(tr.started.Load())
	}
	last := tr.open.Add(-1) == 0
	tr.record(n, s.top || last)
}

func describe(e *events.Event, err error) {
	defer func() { _ = recover() }()                  // The methods of a nil pointer in an error may panic.
	e.Status, e.Error = events.Error, fmt.Sprint(err) // Sprint survives that.
	if errors.Is(err, context.Canceled) || errors.Is(err, ErrInterrupted) {
		e.Status = events.Interrupted
		return
	}
	type classed interface {
		error
		ErrorType() string
	}
	if c, ok := errors.AsType[classed](err); ok {
		e.ErrorType = c.ErrorType()
		return
	}
	if errors.Is(err, context.DeadlineExceeded) {
		e.ErrorType = "timeout"
		return
	}
	for ; err != nil; err = errors.Unwrap(err) {
		// The types behind errors.New and fmt.Errorf say nothing of the cause.
		if class := fmt.Sprintf("%T", err); !strings.HasPrefix(class, "*errors.") && !strings.HasPrefix(class, "*fmt.") {
			e.ErrorType = class
			return
		}
	}
}
