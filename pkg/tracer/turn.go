package tracer

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// Turn describes one run of an agent, from a prompt to its answer.
type Turn struct {
	// Session groups turns. It is an address and is never masked, so keep secrets out of it.
	// Turns without one share a session named for the Tracer; one over 16 KiB is replaced by its digest.
	Session string
	Agent   string // Default Config.Agent.
	User    string
	Name    string // Default: the agent's.
	Input   any    // The prompt; see [Op].
}

// StartTurn begins a new trace, whatever span ctx holds, and returns its root.
func (t *Tracer) StartTurn(ctx context.Context, turn Turn, attrs ...events.Attr) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	var id events.TraceID
	*(*[8]byte)(id[:8]), *(*[8]byte)(id[8:]) = t.cfg.NewID(), t.cfg.NewID()
	tr := t.newTrace(id, "", &turn)
	root := &Span{outer: orBackground(ctx), trace: tr, id: id.Root(), typ: events.Turn, top: true}
	root.start(&Op{Name: turn.Name, Input: turn.Input}, attrs)
	return (*spanContext)(root), root
}

// trace is this process's part of a trace.
type trace struct {
	tracer *Tracer
	id     events.TraceID
	to     address
	source *events.Source
	state  string // Other vendors' tracestate, to pass on.

	started atomic.Int64
	open    atomic.Int64
	shared  atomic.Bool // Spans may come from elsewhere, so started is not their number.
	spoke   atomic.Bool // An event was recorded since the keeper last looked.
	watched atomic.Bool // The keeper has it.
}

// newTrace returns a trace that is published under key, or else its session's.
func (t *Tracer) newTrace(id events.TraceID, key string, turn *Turn) *trace {
	tr := &trace{tracer: t, id: id, to: t.address(turn.Session, key, id), source: t.source}
	if turn.Agent != "" || turn.User != "" {
		source := *t.source
		source.Agent, source.User = cmp.Or(turn.Agent, source.Agent), turn.User
		tr.source = &source
	}
	return tr
}

// address is what the events of one frame share.
type address struct {
	key, session string
	trace        events.TraceID // Set under a key that traces share, where a frame holds only one.
}

func (t *Tracer) address(session, key string, id events.TraceID) address {
	to := address{key: key, session: cmp.Or(session, t.unnamed)}
	if len(session) > events.MaxSessionLen {
		to.session = events.Digest(session).String()
	}
	if key == "" {
		to.key = bus.Key(to.session)
	} else if strings.HasPrefix(key, events.TraceKeyPrefix) {
		to.trace = id
	}
	return to
}

// record queues an event of the trace, and takes ownership of n.
func (tr *trace) record(n *node, urgent bool) {
	n.Trace, n.Source = tr.id, cmp.Or(n.Source, tr.source)
	if !tr.spoke.Load() {
		tr.spoke.Store(true)
	}
	tr.tracer.queue.push(&tr.to, n, urgent)
}

// Emit records a raw event, such as a hook of an agent framework. It fills in
// the time and source. An event that names no other session or trace also gets
// those of the span in ctx: an annotation goes on that span, and a span goes under it.
func (t *Tracer) Emit(ctx context.Context, e events.Event) {
	if t == nil {
		return
	}
	n := newNode()
	n.Head, n.Error, n.ErrorType = e.Head, e.Error, e.ErrorType
	n.Inputs, n.InputSize, n.Outputs, n.OutputSize = e.Inputs, e.InputSize, e.Outputs, e.OutputSize
	n.Attrs = append(n.Attrs, e.Attrs...)
	n.Kind = events.ParseKind(cmp.Or(string(e.Kind), "note"))
	rule := n.Kind.Rule()
	n.Type = cmp.Or(n.Type, rule.Type)
	if n.Time == 0 {
		n.Time = t.now()
	}
	if n.Status == 0 && (n.Error != "" || rule.Outcome == events.Error) {
		n.Status = events.Error
	}
	if e.Source != nil {
		n.Source = new(*e.Source)
	}
	n.unjudged = rule.Role == events.Opens && n.Type == events.Tool
	urgent := rule.Role == events.Closes && rule.Type == events.Turn || n.Kind == events.SessionEnd

	s := FromContext(ctx)
	if s == nil || rule.OfSession && e.Session != "" ||
		e.Session != "" && e.Session != s.trace.to.session || !e.Trace.IsZero() && e.Trace != s.trace.id {
		to := t.address(e.Session, "", e.Trace)
		n.Source = cmp.Or(n.Source, t.source)
		t.queue.push(&to, n, urgent)
		return
	}
	s.adopt(&n.Head, rule)
	s.trace.record(n, urgent)
}

// adopt places a raw event that was emitted within s.
func (s *Span) adopt(h *events.Head, rule events.Rule) {
	if rule.Role == events.Signals || !h.Parent.IsZero() && h.Span.IsZero() && rule.Role == events.Annotates {
		return
	}
	sameCall := h.CallID == s.callID && (h.CallID != "" || rule.Role == events.Annotates) && (rule.Type == 0 || rule.Type == s.typ)
	if h.Span == s.id || h.Span.IsZero() && sameCall {
		h.Span, h.Parent = s.id, s.parent
		return
	}
	if rule.Role != events.Annotates {
		s.trace.shared.Store(true)
	}
	if h.Parent.IsZero() && (rule.Type != events.Turn || s.typ != events.Turn) {
		h.Parent, h.Iteration = s.id, cmp.Or(h.Iteration, s.innerIteration())
	}
}

func randomID() (id [8]byte) {
	binary.LittleEndian.PutUint64(id[:], max(rand.Uint64(), 1))
	return id
}
