package render

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Trace prints a turn: its summary, whether its record is complete, and its tree.
func (p *Printer) Trace(t *answer.Trace, options TreeOptions) {
	p.summary(&t.Summary)
	switch {
	case options.NoVerdict:
	case t.Status == events.Running:
		p.Field("verdict", Plain.Of("none yet: assembled from the log, as it stands"))
	case t.FromLog:
		p.Field("verdict", Plain.Of("sampled out: assembled from the log"), Faint.Textf("to store it: traces keep %s", t.ID))
	default:
		p.Field("verdict", verdict(&t.Verdict))
	}
	p.Field("record", record(t)...)
	if len(t.Spans) > 0 {
		p.Line()
		p.tree(t.Spans, options)
	}
}

func (p *Printer) summary(s *answer.Summary) {
	p.Field("trace", Bold.Of(s.ID.String()))
	p.Field("session", Plain.Of(s.Session))
	p.Field("agent", Plain.Of(who(&events.Source{Agent: s.Agent, User: s.User, Service: s.Service, Environment: s.Environment, Instance: s.Instance})))
	if p.Field("started", Plain.Of(p.Time(s.Start))); s.Logged != 0 && s.Start.Sub(s.Logged) > time.Minute {
		p.Field("", Yellow.Textf("by a clock that is ahead of the log, which had it at %s", p.Time(s.Logged)))
	}
	outcome := []string{s.Status.String() + " after " + Duration(s.Duration()), Count(s.SpanCount, "span")}
	if s.Status == events.Running {
		outcome[0] = "running for " + Duration(s.Duration())
	}
	if s.ErrorCount > 0 {
		outcome = append(outcome, number(s.ErrorCount)+" failed")
	}
	if s.Iterations > 0 {
		outcome = append(outcome, Count(s.Iterations, "iteration"))
	}
	p.Field("status", turnStatus(&s.Summary).style.Of(strings.Join(outcome, ", ")))
	p.Field("tokens", Plain.Of(usage(s.Usage)))
	if cost := strings.Replace(money(s.Money), "?", "unknown", 1); s.Unpriced > 0 {
		p.Field("cost", Plain.Textf("%s (%s unpriced)", cost, Count(s.Unpriced, "call")))
	} else {
		p.Field("cost", Plain.Of(cost))
	}
}

func who(s *events.Source) string {
	if s == nil {
		return ""
	}
	place := join(", ", wrapped("for ", s.User, ""), wrapped("in ", join("/", s.Service, s.Environment), ""), wrapped("on ", s.Instance, ""))
	if s.Agent == "" {
		return wrapped("unnamed, ", place, "")
	}
	return join(", ", s.Agent, place)
}

func verdict(v *trace.Verdict) Cell {
	switch {
	case !v.Kept:
		return Plain.Of("sampled out")
	case v.Held:
		return Plain.Textf("kept (%s), past retention", v.Reason)
	}
	return Plain.Textf("kept (%s)", v.Reason)
}

// damage says what each flag means for the reader. The first few say that something is missing.
var damage = []struct {
	flag    trace.Flags
	missing bool
	meaning string
}{
	{trace.EventsLost, true, "events were dropped by the agent, or have left the log"},
	{trace.CountMismatch, true, "fewer spans arrived than the agent counted"},
	{trace.Truncated, true, "it passed the size limit, and only failures were taken after that"},
	{trace.Placeholder, true, "a placeholder stands for a span that never arrived"},
	{trace.NoStart, true, "a span's start never arrived"},
	{trace.Unfinished, true, "a span's finish never arrived"},
	{trace.Abandoned, true, "the agent went silent"},
	{trace.BadPayload, true, "a payload could not be decoded"},
	{trace.Partial, true, "it was put together from parts"},
	{trace.Evicted, true, "it was closed early to save memory"},
	{trace.Cycle, false, "a span was its own ancestor, and was moved under the root"},
	{trace.EndBeforeStart, false, "a clock ran backwards"},
	{trace.Conflict, false, "two finishes of a span disagreed"},
	{trace.Inferred, false, "events without a trace id were placed by their time"},
	{trace.BadUsage, false, "a part of a call's usage is larger than the whole"},
	{trace.ErrorNoted, false, "an annotation reported an error"},
}

// record says whether a trace is all that happened.
func record(t *answer.Trace) []Cell {
	if len(t.Spans) == 0 {
		return []Cell{Yellow.Of("only the summary is left: the log no longer has the events")}
	}
	lines := []Cell{Plain.Of("complete")}
	if t.Status == events.Running {
		lines[0] = Plain.Of("complete so far")
	}
	for _, d := range damage {
		if !t.Flags.Has(d.flag) {
			continue
		}
		if d.missing {
			lines[0] = Yellow.Of("incomplete")
		}
		if d.flag == trace.EventsLost && t.Lost > 0 {
			d.meaning = "the agent dropped " + Count(t.Lost, "event")
		}
		lines = append(lines, Plain.Of("· "+d.meaning))
	}
	cut, sized := 0, 0
	for i := range t.Spans {
		s := &t.Spans[i]
		if s.InputSize > 0 && s.Inputs != "" || s.OutputSize > 0 && s.Outputs != "" {
			cut++
		} else if s.InputSize > 0 || s.OutputSize > 0 {
			sized++
		}
	}
	if cut > 0 {
		lines = append(lines, Plain.Textf("· a payload was cut in %s", Count(cut, "span")))
	}
	if sized > 0 {
		lines = append(lines, Plain.Textf("· only a payload's size was captured in %s", Count(sized, "span")))
	}
	return lines
}

// Span prints all of one span.
func (p *Printer) Span(s *trace.Span) {
	p.Field("span", Bold.Textf("%s  %s", s.ID, label(s.Type, s.Name)))
	p.Field("trace", Plain.Of(s.Trace.String()))
	if !s.Parent.IsZero() {
		p.Field("parent", Plain.Of(s.Parent.String()))
	}
	p.Field("agent", Plain.Of(who(s.Source)))
	if s.Iteration > 0 {
		p.Field("iteration", Plain.Of(strconv.Itoa(s.Iteration)+bracket(s.Invoker)))
	}
	p.Field("started", Plain.Of(p.Time(s.Start)))
	p.Field("status", statusStyle(s.Status).Textf("%s after %s", s.Status, Duration(s.Duration())))
	if p.Field("flags", Yellow.Of(s.Flags.String())); s.RawEnd != 0 {
		p.Field("", Yellow.Of("it reported its end at "+p.Time(s.RawEnd)))
	}
	p.Field("call id", Plain.Of(s.CallID))
	p.Field("model", Plain.Of(join(", ", s.Model+bracket(s.Provider), wrapped("component ", s.Component, ""), wrapped("feature ", s.Feature, ""))))
	p.Field("tokens", Plain.Of(usage(s.Usage)))
	if s.FirstToken > 0 {
		p.Field("first token", Plain.Of(Duration(s.FirstToken)))
	}
	p.Field("log", Plain.Of(s.Log.String()))
	p.body(&s.Body)
	for i := range s.Annotations {
		a := &s.Annotations[i]
		p.Line()
		p.Field("noted", Bold.Of(join(" ", string(a.Kind), a.Name)+", "+p.Time(a.Time)))
		p.body(&a.Body)
	}
}

func (p *Printer) body(b *events.Body) {
	p.Field("error", Red.lines(join(": ", b.ErrorType, b.Error))...)
	p.Field("attributes", attributes(b.Attrs)...)
	p.Field("inputs", payload(b.Inputs, b.InputSize)...)
	p.Field("outputs", payload(b.Outputs, b.OutputSize)...)
	if b.OTel == nil {
		return
	}
	for _, e := range b.OTel.Events {
		p.Field("event", slices.Insert(attributes(e.Attrs), 0, Bold.Of(e.Name+", "+p.Time(e.Time)))...)
	}
	for _, link := range b.OTel.Links {
		p.Field("link", slices.Insert(attributes(link.Attrs), 0, Plain.Textf("span %s of trace %s", link.Span, link.Trace))...)
	}
	p.Field("scope", Plain.Of(join(" ", b.OTel.Scope, b.OTel.ScopeVersion)))
	p.Field("resource", attributes(b.OTel.Resource)...)
}

func attributes(attrs events.Attrs) []Cell {
	lines := make([]Cell, len(attrs))
	for i, a := range attrs {
		lines[i] = Plain.Textf("%s = %s", a.Key, a.Value)
	}
	return lines
}

// maxNesting is the most brackets in a payload that is indented, which takes their square in spaces.
const maxNesting = 1000

func payload(value events.JSON, size int) (lines []Cell) {
	var text string
	var indented bytes.Buffer
	switch raw := string(value); {
	case value == "" && size > 0:
		return []Cell{Faint.Textf("%s, not captured", Count(size, "character"))}
	case strings.HasPrefix(raw, `"`) && json.Unmarshal([]byte(raw), &text) == nil && text != "":
		lines = Plain.lines(text)
	case len(raw) > 60 && strings.Count(raw, "[")+strings.Count(raw, "{") < maxNesting && json.Indent(&indented, []byte(raw), "", "  ") == nil:
		lines = Plain.lines(indented.String())
	default:
		lines = []Cell{Plain.Of(raw)}
	}
	if size > 0 {
		lines = append(lines, Faint.Textf("cut from %s", Count(size, "character")))
	}
	return lines
}

// Explanation prints why a turn was kept or dropped.
func (p *Printer) Explanation(e *answer.Explanation) {
	p.summary(&e.Summary)
	if e.Status != events.Running {
		p.Field("verdict", verdict(&e.Verdict))
	}
	p.Field("because", Bold.Of(e.Explanation))
	var evidence []Cell
	for _, b := range e.Evidence {
		evidence = append(evidence, Plain.Textf("%s  %s", b.ID, join(" ", label(b.Type, b.Name), b.Target)))
	}
	p.Field("evidence", evidence...)
	inLog := map[answer.InLog]string{answer.Whole: "has all its events", answer.Part: "has lost its first events", answer.Gone: "no longer has its events"}
	p.Field("log", Plain.Of(inLog[e.InLog]))
	if !e.Kept && e.InLog != answer.Gone {
		p.Field("", Faint.Textf("to store it: traces keep %s", e.ID))
	}
}

// Event prints an event on one line, after its place in the log.
func (p *Printer) Event(seq uint64, e *events.Event, withSession bool) {
	head := []Cell{Faint.Textf("%6d  ", seq), Plain.Of(p.local(e.Time).Format("15:04:05.000") + "  "), Cyan.Textf("%-8s  ", "-")}
	if !e.Trace.IsZero() {
		head[2] = Cyan.Textf("%.8s  ", e.Trace)
	}
	if withSession {
		head = append(head, Faint.Of(wrapped("", answer.Beginning(e.Session), "  ")))
	}
	style, iteration := Plain, ""
	if e.Status == events.Error || e.Kind.Rule().Outcome == events.Error {
		style = Red
	}
	if e.Kind.Rule().Type == events.Iteration {
		iteration = strconv.Itoa(e.Iteration)
	}
	if e.Kind == events.Dropped {
		iteration = strconv.Itoa(e.Count)
	}
	what := join(" ", iteration, e.Type.String(), e.Name, e.Model, wrapped("[", e.CallID, "]"), inOut(e.Usage), e.Risk.String(), e.Status.String(), e.Error)
	p.Line(append(head, Bold.Of(string(e.Kind)), style.Of(wrapped(" ", what, "")), Faint.Of(wrapped("  ", join(" → ", string(e.Inputs), string(e.Outputs)), "")))...)
}
