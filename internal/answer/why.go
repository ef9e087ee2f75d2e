package answer

import (
	"slices"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/risk"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Attributes that link a call to what led to it.
const (
	attrToolCalls   = "spanloom.tool_calls"
	AttrDocumentIDs = "retrieval.document_ids"
)

// Why is the recorded evidence of why a call was made.
type Why struct {
	Turn     Summary    `json:"turn"`
	Span     trace.Span `json:"span"`
	Decision Decision   `json:"decision"`
	// AskedBy is the model call that asked for the span, if the record shows one.
	AskedBy *Link `json:"asked_by"`
	// Preceding is the agent's last model call before the span, where the record does not show that it asked.
	Preceding *trace.Span `json:"preceding_model_call,omitzero"`
	// Sources are the spans that the declared context source names, in this turn or an earlier one.
	Sources []Link `json:"sources"`
	// Context is the latest of what came back to the agent since its model call before.
	Context      []trace.Span `json:"context"`
	ContextCount int          `json:"context_count"`
	// Compactions are the latest of the agent's, in this turn, before the span.
	Compactions []trace.Span       `json:"compactions"`
	Approvals   []trace.Annotation `json:"approvals"`
	// Delegation lists the agents above the span and the tool calls that started them, outermost first.
	Delegation []trace.Span `json:"delegation"`
}

// Decision is what the agent declared of a call.
type Decision struct {
	Reason        string      `json:"reason"`
	Risk          events.Risk `json:"risk"`
	RiskSource    string      `json:"risk_source,omitzero"` // Whether the agent declared the risk, or a rule derived it.
	Target        string      `json:"target"`
	ContextSource string      `json:"context_source"`
}

// Link is a span, with the evidence that ties it to the call.
type Link struct {
	Span  trace.Span `json:"span"`
	Basis string     `json:"basis"`
}

const maxEvidence = 10

// NewWhy gathers the evidence for the span at an index of a turn.
func NewWhy(t *Trace, index int) Why {
	s := &t.Spans[index]
	w := Why{
		Turn: t.Summary, Span: *s,
		Decision: Decision{Attr(s, events.AttrReason), s.Risk, Attr(s, risk.AttrSource), Attr(s, events.AttrTarget), Attr(s, events.AttrContextSource)},
		Sources:  []Link{}, Approvals: []trace.Annotation{}, Delegation: []trace.Span{},
	}
	var tree trace.Tree
	tree.Read(t.Spans)
	agents := agentsOf(t.Spans)
	var models, results []*trace.Span // The same agent's, before the call.
	for i := range t.Spans {
		other := &t.Spans[i]
		switch {
		case i == index || agents[i] != agents[index] || other.Start > s.Start:
		case other.Type == events.LLM:
			models = append(models, other)
		case other.Type == events.Compaction:
			w.Compactions = append(w.Compactions, *other)
		case other.Type == events.Tool || other.Type == events.Retrieval || other.Type == events.Subagent:
			results = append(results, other)
		}
	}
	w.Compactions = latest(w.Compactions)
	w.findContext(w.findAsker(models), models, results)
	w.FindSources(t.Spans)

	for _, a := range s.Annotations {
		if a.Kind == events.PermissionRequest || a.Kind == events.PermissionDenied || a.Kind == events.RejectedAt {
			w.Approvals = append(w.Approvals, a)
		}
	}
	for p, steps := tree.Parent[index], 0; p >= 0 && steps < len(t.Spans); p, steps = tree.Parent[p], steps+1 {
		if above := &t.Spans[p]; above.IsAgent() || above.Type == events.Tool {
			w.Delegation = append(w.Delegation, *above)
		}
	}
	slices.Reverse(w.Delegation)
	return w
}

// findAsker returns the model call that decided, or else the nearest span to that.
func (w *Why) findAsker(models []*trace.Span) *trace.Span {
	s := &w.Span
	if s.Type == events.LLM {
		return s
	}
	for _, m := range slices.Backward(models) {
		if basis := asks(m, s); basis != "" {
			w.AskedBy = &Link{*m, basis}
			return m
		}
	}
	if len(models) == 0 {
		return s
	}
	w.Preceding = models[len(models)-1]
	return w.Preceding
}

// asks returns the evidence that a model call asked for s, if there is any.
func asks(model, s *trace.Span) string {
	switch {
	case mentions(Attr(model, attrToolCalls), `"`+s.CallID+`"`) && s.CallID != "":
		return "it lists the call's id among its tool calls"
	case mentions(outputsOf(model), s.CallID):
		return "the call's id appears in its outputs"
	case s.Parent == model.ID:
		return "the call is its child span"
	}
	return ""
}

// outputsOf adds to a model call's outputs the attributes in which OTLP's dialects spread them.
func outputsOf(model *trace.Span) string {
	all := []string{string(model.Outputs)}
	for _, a := range model.Attrs {
		if strings.Contains(a.Key, "output") || strings.Contains(a.Key, "response") || strings.Contains(a.Key, "completion") {
			all = append(all, a.Value.String())
		}
	}
	return strings.Join(all, " ")
}

func (w *Why) findContext(decided *trace.Span, models, results []*trace.Span) {
	var since events.Time
	for _, m := range models {
		// A failed attempt took nothing in, and a wrapper around the same call is no call before it.
		if m.Status == events.OK && m.End <= decided.Start && m != decided {
			since = max(since, m.Start)
		}
	}
	for _, r := range results {
		if r.End > since && r.End <= decided.Start && !r.Flags.Has(trace.Unfinished) && r.ID != w.Span.Parent {
			w.Context = append(w.Context, *r)
		}
	}
	w.ContextCount, w.Context = len(w.Context), latest(w.Context)
}

// FindSources adds those of a turn's spans that the declared context source names.
func (w *Why) FindSources(spans []trace.Span) {
	source := w.Decision.ContextSource
	var byName []Link
	for i := range slices.Backward(spans) {
		s := &spans[i]
		if source == "" || s.End > w.Span.Start || s.ID == w.Span.ID || s.Type != events.Tool && s.Type != events.Retrieval && s.Type != events.Subagent {
			continue
		}
		named := func(id string) bool { return mentions(source, id) }
		switch {
		case len(w.Sources) == maxEvidence:
		case slices.ContainsFunc(strings.FieldsFunc(Attr(s, AttrDocumentIDs), isListSyntax), named):
			w.Sources = append(w.Sources, Link{*s, "the context source names a document that it returned"})
		case named(s.CallID) || named(s.ID.String()):
			w.Sources = append(w.Sources, Link{*s, "the context source names its id"})
		case named(Attr(s, events.AttrTarget)):
			w.Sources = append(w.Sources, Link{*s, "the context source names its target"})
		case byName == nil && named(s.Name):
			byName = []Link{{*s, "it is the latest span whose name is in the context source"}}
		}
	}
	if len(w.Sources) == 0 {
		w.Sources = append(w.Sources, byName...)
	}
}

func isListSyntax(r rune) bool { return strings.ContainsRune(`[]",`, r) }

// mentions reports whether text holds word, other than inside a longer one: c-1 is not in c-10.
func mentions(text, word string) bool {
	joins := func(i int) bool {
		return i >= 0 && i < len(text) && (text[i] == '_' || text[i] == '-' || text[i]-'0' < 10 || text[i]|0x20-'a' < 26)
	}
	for from := 0; strings.TrimSpace(word) != "" && from < len(text); {
		at := strings.Index(text[from:], word)
		if at < 0 {
			break
		}
		if at += from; !joins(at-1) && !joins(at+len(word)) {
			return true
		}
		from = at + len(word)
	}
	return false
}

func latest(spans []trace.Span) []trace.Span { return list(spans[max(len(spans)-maxEvidence, 0):]) }
