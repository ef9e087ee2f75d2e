package otlp

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// convention is how a type of span is exported.
type convention struct {
	operation     string
	kind          int
	openInference string // Sets the type in Phoenix and Langfuse.
	input, output string // The keys of its content.
}

const (
	keyOperation         = "gen_ai.operation.name"
	keyOpenInferenceKind = "openinference.span.kind"
	keyInputMessages     = "gen_ai.input.messages"
	keyOutputMessages    = "gen_ai.output.messages"
	keyInputValue        = "input.value"
	keyOutputValue       = "output.value"
	keyConversation      = "gen_ai.conversation.id"
	keySession           = "session.id"
	keyWeight            = "spanloom.sampling.weight"
	keyReason            = "spanloom.sampling.reason"
	keyLogKey            = "spanloom.log_key"
)

// The GenAI conventions have no operation for an iteration, a compaction or a guardrail, but allow others.
var conventions = [...]convention{
	events.Turn:       {"invoke_agent", otlpwire.KindInternal, "AGENT", keyInputMessages, keyOutputMessages},
	events.Subagent:   {"invoke_agent", otlpwire.KindInternal, "AGENT", keyInputMessages, keyOutputMessages},
	events.LLM:        {"chat", otlpwire.KindClient, "LLM", keyInputMessages, keyOutputMessages},
	events.Embedding:  {"embeddings", otlpwire.KindClient, "EMBEDDING", keyInputValue, keyOutputValue},
	events.Tool:       {"execute_tool", otlpwire.KindInternal, "TOOL", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"},
	events.Retrieval:  {"retrieval", otlpwire.KindClient, "RETRIEVER", "gen_ai.retrieval.query.text", "gen_ai.retrieval.documents"},
	events.Iteration:  {"agent_step", otlpwire.KindInternal, "CHAIN", keyInputValue, keyOutputValue},
	events.Compaction: {"compaction", otlpwire.KindInternal, "CHAIN", keyInputValue, keyOutputValue},
	events.Guardrail:  {"run_guardrail", otlpwire.KindInternal, "GUARDRAIL", keyInputValue, keyOutputValue},
	events.Custom:     {"", otlpwire.KindInternal, "CHAIN", keyInputValue, keyOutputValue},
}

func conventionOf(t events.SpanType) *convention {
	return &conventions[min(cmp.Or(t, events.Custom), events.Custom)]
}

func spanName(s *trace.Span) string {
	operation, subject := conventionOf(s.Type).operation, s.Name
	switch {
	case s.IsModel():
		if own, ok := s.Attrs.Get(keyOperation); ok {
			operation = own.String()
		}
		subject = s.Model
	case s.IsAgent():
		subject = agentName(s)
	case s.Type == events.Iteration, s.Type == events.Compaction:
		subject = ""
	}
	return cmp.Or(strings.TrimSpace(operation+" "+subject), "span")
}

func agentName(s *trace.Span) string {
	if s.Type == events.Subagent && s.OTel == nil {
		return cmp.Or(s.Name, s.Agent)
	}
	return s.Agent
}

// usageKeys are in the order input, output, cache read, cache write, reasoning.
type usageKeys [5]string

var (
	// Jaeger, Phoenix and Langfuse know cache_creation, and not yet its successor cache_write.
	standardUsage = usageKeys{
		"gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens", "gen_ai.usage.cache_read.input_tokens",
		"gen_ai.usage.cache_creation.input_tokens", "gen_ai.usage.reasoning.output_tokens",
	}
	// No back end adds these up.
	rolledUpUsage = usageKeys{
		"spanloom.usage.input_tokens", "spanloom.usage.output_tokens", "spanloom.usage.cache_read_tokens",
		"spanloom.usage.cache_write_tokens", "spanloom.usage.reasoning_tokens",
	}
)

// describe writes the attributes that follow from the span's fields.
func (e *encoder) describe(it *item) {
	s := it.span()
	if c := conventionOf(s.Type); s.OTel == nil || s.Type != events.Custom {
		e.putText(keyOperation, c.operation)
		e.putText(keyOpenInferenceKind, c.openInference)
	}
	switch {
	case s.IsModel():
		e.describeModel(s)
	case s.IsAgent():
		e.putText("gen_ai.agent.name", agentName(s))
	case s.Type == events.Tool:
		e.putText("gen_ai.tool.name", s.Name)
		e.putText("gen_ai.tool.call.id", s.CallID)
		e.putText("gen_ai.tool.type", "function")
		e.putText("gen_ai.agent.name", s.Agent)
	case s.Type == events.Retrieval && s.OTel == nil:
		e.putText("gen_ai.data_source.id", s.Name)
	}
	switch {
	case !it.counts:
		e.usage(rolledUpUsage, s.Usage)
	case !slices.ContainsFunc(s.Attrs, isStandardUsage):
		e.usage(standardUsage, s.Usage)
	}
	if s.Flags.Has(trace.Placeholder) {
		e.putText("spanloom.stands_for", s.ID.String())
	}
	e.putText(events.AttrRisk, s.Risk.String())
	e.putText("spanloom.component", s.Component)
	e.putText("spanloom.feature", s.Feature)
	e.putText("spanloom.runtime", s.Runtime)
	e.putText("spanloom.invoker", s.Invoker)
	e.putCount("spanloom.iteration", s.Iteration)
	if it.counts && e.profile.openInference && s.Usage.Reasoning.Known() {
		e.put(events.Int("llm.token_count.completion_details.reasoning", s.Usage.Reasoning.N()))
	}
	e.describeTrace(it)
}

func isStandardUsage(a events.Attr) bool {
	return a.Key == standardUsage[0] || a.Key == standardUsage[1]
}

func (e *encoder) describeModel(s *trace.Span) {
	e.putText("gen_ai.request.model", s.Model)
	e.putText("gen_ai.provider.name", cmp.Or(s.Provider, "unknown"))
	if s.FirstToken > 0 {
		e.put(events.Bool("gen_ai.request.stream", true))
		e.put(events.Float("gen_ai.response.time_to_first_chunk", s.FirstToken.Seconds()))
		if e.profile.completionStart {
			e.putText("langfuse.observation.completion_start_time", s.Start.Add(s.FirstToken).Time().Format(time.RFC3339Nano))
		}
	}
}

// describeTrace writes what every span says of its outcome and its trace, since back ends filter span by span.
func (e *encoder) describeTrace(it *item) {
	s, r := it.span(), it.result
	switch {
	case s.Status == events.Abandoned:
		e.putText("error.type", "abandoned")
	case failed(s):
		e.putText("error.type", errorType(s.ErrorType))
	}
	if s.Status != events.OK {
		e.putText("spanloom.status", s.Status.String())
	}
	if s.Flags != 0 {
		e.putText("spanloom.flags", s.Flags.String())
	}
	e.putText("user.id", cmp.Or(s.User, r.User))
	e.putText("spanloom.log_id", s.Log.String())
	e.putCommon(r)
}

// putCommon writes the attributes that all of a trace's spans share. They are encoded once.
func (e *encoder) putCommon(r *trace.Result) {
	reusable := !e.shrinking && !slices.ContainsFunc(e.own, isCommon)
	if reusable && e.commonOf == r {
		e.Buf = append(e.Buf, e.common...)
		return
	}
	start := len(e.Buf)
	e.putText(keyConversation, r.Session)
	e.putText(keySession, r.Session)
	e.put(events.Float(keyWeight, r.Weight))
	e.putText(keyReason, r.Reason)
	e.putText(keyLogKey, r.Key)
	if reusable {
		e.commonOf, e.common = r, append(e.common[:0], e.Buf[start:]...)
	}
}

func isCommon(a events.Attr) bool {
	switch a.Key {
	case keyConversation, keySession, keyWeight, keyReason, keyLogKey:
		return true
	}
	return false
}

// errorType keeps the attribute's cardinality low where a publisher put a sentence in it.
func errorType(given string) string {
	if given == "" || len(given) > 128 || strings.ContainsAny(given, " \n") {
		return "_OTHER"
	}
	return given
}

func (e *encoder) usage(keys usageKeys, u events.Usage) {
	for i, count := range [...]events.Tokens{u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Reasoning} {
		if count.Known() {
			e.put(events.Int(keys[i], count.N()))
		}
	}
}

// put writes an attribute unless the span has its own under that key.
func (e *encoder) put(a events.Attr) {
	if !e.owns(a.Key) {
		e.attr(otlpwire.SpanAttrs, a)
	}
}

func (e *encoder) owns(key string) bool {
	return e.ownKeys&keyBit(key) != 0 && slices.ContainsFunc(e.own, func(a events.Attr) bool { return a.Key == key })
}

// putText is put for text that may be empty, under a key of ours.
func (e *encoder) putText(key, text string) {
	if text != "" && !e.owns(key) && !e.ShortText(otlpwire.SpanAttrs, key, text) {
		e.attr(otlpwire.SpanAttrs, events.String(key, text))
	}
}

func (e *encoder) putCount(key string, n int) {
	if n != 0 {
		e.put(events.Int(key, n))
	}
}
