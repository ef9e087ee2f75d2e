package render

import (
	"cmp"
	"strconv"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Why prints the evidence of why a call was made, and says where there is none.
func (p *Printer) Why(w *answer.Why) {
	s, d := &w.Span, &w.Decision
	p.Field("call", Bold.Textf("%s  %s", s.ID, label(s.Type, s.Name)))
	p.Field("target", Plain.Of(d.Target))
	p.Field("inputs", Plain.Of(answer.Beginning(string(s.Inputs))))
	p.Field("outcome", statusStyle(s.Status).Of(join(": ", s.Status.String(), answer.Beginning(s.Error))+", started "+p.Time(s.Start)))
	p.Field("turn", Plain.Of(w.Turn.ID.String()+wrapped(" of session ", w.Turn.Session, "")))
	p.Line()
	p.fieldOr("reason", "none was declared", Bold.Of(d.Reason))
	p.fieldOr("risk", "none was declared", Plain.Of(d.Risk.String()+bracket(d.RiskSource)))
	p.fieldOr("source", "none was declared", Bold.Of(d.ContextSource))
	for i := range w.Sources {
		source := &w.Sources[i]
		p.Field("", p.result(&source.Span, s.Trace)...)
		p.Field("", Faint.Of("evidence: "+source.Basis))
	}
	if d.ContextSource != "" && len(w.Sources) == 0 {
		p.Field("", Faint.Of("no recorded span answers to that name"))
	}

	p.Line()
	switch {
	case w.AskedBy != nil:
		p.Field("asked by", step(&w.AskedBy.Span), Faint.Of("evidence: "+w.AskedBy.Basis))
	case w.Preceding != nil:
		p.Field("asked by", Faint.Of("not recorded; the agent's last model call before it was"), step(w.Preceding))
	default:
		p.Field("asked by", Faint.Of("no model call of this agent is recorded before it"))
	}
	var entered, compactions, approvals, chain []Cell
	if more := w.ContextCount - len(w.Context); more > 0 {
		entered = append(entered, Faint.Textf("%s, and then", Count(more, "earlier result")))
	}
	for i := range w.Context {
		entered = append(entered, p.result(&w.Context[i], s.Trace)...)
	}
	for i := range w.Compactions {
		c := &w.Compactions[i]
		compactions = append(compactions, step(c), Faint.Of(Duration(s.Start.Sub(c.Start))+" before the call"))
	}
	for _, a := range w.Approvals {
		approvals = append(approvals, Plain.Of(join(" ", string(a.Kind), a.Name)+", "+p.Time(a.Time)))
		approvals = append(approvals, attributes(a.Attrs)...)
	}
	if s.ErrorType == string(events.PermissionDenied) {
		approvals = append(approvals, Red.Of("denied"))
	}
	for i := range w.Delegation {
		above := &w.Delegation[i]
		chain = append(chain, step(above), Faint.Of(wrapped("  given ", answer.Beginning(string(above.Inputs)), "")),
			Faint.Of(wrapped("  because ", answer.Attr(above, events.AttrReason), "")))
	}
	p.fieldOr("just in", "no tool result or document since the model call before", entered...)
	p.fieldOr("compaction", "none before it in this turn", compactions...)
	p.fieldOr("approval", "none is recorded", approvals...)
	p.fieldOr("delegation", "none", chain...)
	if w.Turn.Flags.Has(trace.EventsLost | trace.CountMismatch | trace.Truncated | trace.Placeholder | trace.Partial) {
		p.Field("record", Yellow.Of("incomplete, so evidence may be missing: see traces show "+w.Turn.ID.String()))
	}
	p.Line()
	p.Notef("Any of these in full: traces show SPAN")
}

func (p *Printer) fieldOr(label, otherwise string, values ...Cell) {
	if len(values) == 0 || values[0].text == "" {
		values = []Cell{Faint.Of(otherwise)}
	}
	p.Field(label, values...)
}

// step names a span, with what sets it apart from its like.
func step(s *trace.Span) Cell {
	var iteration, outcome string
	if s.Iteration > 0 {
		iteration = "iteration " + strconv.Itoa(s.Iteration)
	}
	if s.Status != events.OK {
		outcome = s.Status.String()
	}
	return Plain.Textf("%s  %s%s", s.ID, join(" ", spanLabel(s), answer.Beginning(answer.Attr(s, events.AttrTarget))), bracket(join(", ", iteration, outcome)))
}

// result names a span and the beginning of what it brought.
func (p *Printer) result(s *trace.Span, turn events.TraceID) []Cell {
	lines := []Cell{step(s)}
	if s.Trace != turn {
		lines = append(lines, Yellow.Textf("  in the earlier turn %s, %s", s.Trace, p.Time(s.Start)))
	}
	brought := answer.Beginning(cmp.Or(s.Error, string(s.Outputs)))
	if brought == "" && s.OutputSize > 0 {
		brought = Count(s.OutputSize, "character") + ", not captured"
	}
	return append(lines, Plain.Of(wrapped("  documents ", answer.Beginning(answer.Attr(s, answer.AttrDocumentIDs)), "")), Faint.Of(wrapped("  ", brought, "")))
}
