package dialect

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

// Reader interprets the spans of one resource.
type Reader struct {
	resource facts
	sources  map[events.Source]*events.Source
	last     *events.Source
}

// NewReader returns a Reader for the spans of the resource with these attributes.
func NewReader(resource events.Attrs) *Reader {
	r := &Reader{}
	r.resource.gather(resource)
	return r
}

// Read fills in e from its attributes and e.OTel. The attributes stay, except
// that the span's main input and output move to e.Inputs and e.Outputs, and its risk to e.Risk.
func (r *Reader) Read(e *events.Event) {
	f := facts{dialect: owner(e.OTel.Scope, e.OTel.Name)}
	f.gather(e.Attrs)
	f.gatherEvents(e.OTel.Events)

	e.Type, e.Name = f.spanType(e.OTel.Name), e.OTel.Name
	e.Session = cmp.Or(f.text(session), r.resource.text(session))
	source := events.Source{
		Origin:      events.OTLP,
		Agent:       f.text(agent),
		User:        cmp.Or(f.text(user), r.resource.text(user)),
		Service:     r.resource.text(service),
		Environment: r.resource.text(environment),
		Instance:    r.resource.text(instance),
	}
	switch e.Type {
	case agentRun:
		source.Agent = cmp.Or(source.Agent, f.text(entity))
		e.Name = cmp.Or(source.Agent, strings.TrimPrefix(e.Name, "invoke_agent "))
	case events.Tool:
		e.Name, e.CallID = cmp.Or(f.text(tool), f.text(entity), strings.TrimPrefix(e.Name, "execute_tool ")), f.text(callID)
	case events.Retrieval:
		e.Name = cmp.Or(f.text(dataSource), e.Name)
	case events.LLM:
		seconds := cmp.Or(f.number(firstTokenSeconds), f.number(firstTokenMillis)/1000)
		e.FirstToken = time.Duration(min(max(seconds, 0), 1e9) * float64(time.Second))
	}
	e.Source = r.share(source)
	if e.Type != agentRun || f.dialect == nil || !f.dialect.runningTotals {
		e.Usage = f.usage()
	}
	if e.Type == events.LLM || e.Type == events.Embedding || e.Usage.Known() {
		e.Model, e.Provider = f.text(model), f.text(provider)
	}
	f.readOutcome(e)
	e.Inputs, e.Outputs = takePayload(f.attr[input], AttrInputsFrom), takePayload(f.attr[output], AttrOutputsFrom)
	if text := f.text(risk); text != "" && e.Risk.UnmarshalText([]byte(text)) == nil { // A word that we do not know stays a plain attribute.
		e.Attrs = slices.DeleteFunc(e.Attrs, func(a events.Attr) bool { return a.Key == events.AttrRisk })
	}
}

func (r *Reader) share(s events.Source) *events.Source {
	if r.last == nil || *r.last != s {
		if r.last = r.sources[s]; r.last == nil {
			if r.sources == nil {
				r.sources = map[events.Source]*events.Source{}
			}
			r.last = new(s)
			r.sources[s] = r.last
		}
	}
	return r.last
}

// facts holds the best attribute for each field.
type facts struct {
	dialect *dialect
	attr    [fieldCount]*events.Attr
	rank    [fieldCount]int
	typ     events.SpanType
	typedBy *dialect
}

func (f *facts) gather(attrs events.Attrs) {
	for i := range attrs {
		a := &attrs[i]
		if a.Key == "" || !outlines[outline(a.Key)] {
			continue
		}
		m := meanings[a.Key]
		if m == nil || m.bare && m.dialect != f.dialect || f.attr[m.field] != nil && f.rank[m.field] < m.rank || m.dialect.isEmpty(a.Value) {
			continue
		}
		if m.field == spanType {
			t, known := m.types[a.Value.String()]
			if !known {
				t, known = m.types[strings.ToLower(a.Value.String())]
			}
			if !known {
				if t, known = m.types["*"]; !known {
					continue
				}
			}
			f.typ, f.typedBy = t, m.dialect
		}
		f.attr[m.field], f.rank[m.field] = a, m.rank
	}
}

func (d *dialect) isEmpty(v events.Value) bool {
	switch v.Type() {
	case events.StringType:
		return v.String() == "" || v.String() == d.empty
	case events.JSONType:
		return v.String() == "null"
	}
	return false
}

// gatherEvents looks in span events for an input or output that the attributes lack. The latest wins.
func (f *facts) gatherEvents(list []events.OTelEvent) {
	for _, ev := range slices.Backward(list) {
		if !contentEvents[ev.Name] {
			continue
		}
		var found facts
		found.gather(ev.Attrs)
		if p, ok := eventPayloads[ev.Name]; ok {
			if i := slices.IndexFunc(ev.Attrs, func(a events.Attr) bool { return a.Key == p.key }); i >= 0 {
				found.attr[p.field] = &ev.Attrs[i]
			}
		}
		f.attr[input], f.attr[output] = cmp.Or(f.attr[input], found.attr[input]), cmp.Or(f.attr[output], found.attr[output])
	}
}

func (f *facts) spanType(name string) events.SpanType {
	if f.typ != 0 && f.typ != events.Custom {
		return f.typ
	}
	if d := cmp.Or(f.dialect, f.typedBy); d != nil {
		if t, ok := d.names[strings.TrimRight(name, " 0123456789")]; ok {
			return t
		}
	}
	switch {
	case f.typ != 0:
		return f.typ
	case f.attr[tool] != nil:
		return events.Tool
	case f.attr[model] != nil, f.attr[inputTokens] != nil, f.attr[outputTokens] != nil:
		return events.LLM
	}
	return events.Custom
}

func (f *facts) text(of field) string {
	if f.attr[of] == nil {
		return ""
	}
	return f.attr[of].Value.String()
}

// number returns 0 for what is absent or no number.
func (f *facts) number(of field) float64 {
	n, _ := parseNumber(f.attr[of])
	return n
}

// parseNumber also takes the doubles and strings that some senders use for counts.
func parseNumber(a *events.Attr) (n float64, ok bool) {
	if a == nil {
		return 0, false
	}
	if a.Value.Type() == events.IntType {
		n = float64(a.Value.Int())
	} else if parsed, err := strconv.ParseFloat(a.Value.String(), 64); err == nil {
		n = parsed
	} else {
		return 0, false
	}
	if n >= 0 && n <= 1<<53 {
		return n, true
	}
	return 0, false
}

func (f *facts) tokens(of field) events.Tokens {
	if n, ok := parseNumber(f.attr[of]); ok {
		return events.Counted(int64(n))
	}
	return events.Tokens{}
}

func (f *facts) usage() events.Usage {
	u := events.Usage{
		Input: f.tokens(inputTokens), Output: f.tokens(outputTokens),
		CacheRead: f.tokens(cacheReadTokens), CacheWrite: f.tokens(cacheWriteTokens), Reasoning: f.tokens(reasoningTokens),
	}
	if !u.Known() && f.attr[usageBuckets] != nil {
		return sumBuckets(f.text(usageBuckets))
	}
	cached := u.CacheRead.Add(u.CacheWrite)
	// Some senders pass on a provider's figure that leaves a part out. Their total gives them away.
	surplus := f.tokens(totalTokens).N() - u.Input.N() - u.Output.N()
	switch uncached := f.tokens(uncachedTokens); {
	case uncached.Known():
		u.Input = uncached.Add(cached)
	case surplus <= 0:
	case surplus == cached.N():
		u.Input = u.Input.Add(cached)
	case surplus == u.Reasoning.N():
		u.Output = u.Output.Add(u.Reasoning)
	}
	return u
}

// sumBuckets reads Langfuse's usage, in which each token is in one bucket, named for its side.
func sumBuckets(object string) (u events.Usage) {
	for key, value := range rawjson.Members(object) {
		count, err := strconv.ParseUint(value, 10, 53)
		if err != nil {
			continue
		}
		has := func(word string) bool { return strings.Contains(key, word) }
		switch n := events.Counted(int64(count)); {
		case has("total"):
		case has("cache") && (has("creation") || has("write")):
			u.Input, u.CacheWrite = u.Input.Add(n), u.CacheWrite.Add(n)
		case has("cache"):
			u.Input, u.CacheRead = u.Input.Add(n), u.CacheRead.Add(n)
		case has("reasoning"):
			u.Output, u.Reasoning = u.Output.Add(n), u.Reasoning.Add(n)
		case has("input"), has("prompt"):
			u.Input = u.Input.Add(n)
		case has("output"), has("completion"):
			u.Output = u.Output.Add(n)
		}
	}
	return u
}

// readOutcome sets the status. An exception alone is no failure: it may have been handled.
func (f *facts) readOutcome(e *events.Event) {
	said := f.text(outcome)
	failed := said == "error" || said == "false" || f.attr[errorType] != nil
	if code := e.OTel.StatusCode; code != otlpwire.CodeError && (code == otlpwire.CodeOK || !failed) {
		e.Status, e.Error = events.OK, ""
		return
	}
	var thrown, message events.Value
	for _, ev := range e.OTel.Events {
		if ev.Name == "exception" {
			thrown, _ = ev.Attrs.Get("exception.type")
			message, _ = ev.Attrs.Get("exception.message")
		}
	}
	e.Status = events.Error
	e.Error, e.ErrorType = cmp.Or(e.Error, message.String(), f.text(errorText)), cmp.Or(f.text(errorType), thrown.String())
	if strings.HasSuffix(e.ErrorType, "GraphInterrupt") || strings.HasPrefix(e.Error, "GraphInterrupt") {
		e.Status = events.Interrupted // LangGraph pauses for a person by raising this.
	}
}
