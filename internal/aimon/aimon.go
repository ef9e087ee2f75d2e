// Package aimon reads JSON events that may be in the flat form of the AIMON
// agent framework, and gives its endings their right status.
package aimon

import (
	"cmp"
	"hash/maphash"
	"strings"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
)

const attrTaskID = "aimon.subagent.task_id"

// ourNames maps the keys of execution events and hooks to ours. Other keys become attributes.
var ourNames = map[string]string{
	"type": "kind", "ts": "time", "timestamp": "time", "sessionId": "session", "session_id": "session",
	"ctx": "runtime", "agentRuntimeId": "runtime", "principal": "user", "executionAttributes": "tags",
	"iter": "iteration", "iterationCount": "iteration", "elapsedMillis": "duration_ms",
	"tool": "name", "toolName": "name", "subagent": "name", "subagentName": "name",
	"toolUseId": "call_id", "taskId": "call_id",
	"input": "inputs", "toolInput": "inputs", "userMessage": "inputs", "goal": "inputs",
	"summary": "outputs", "delta": "outputs", "partial": "outputs", "finalAnswer": "outputs", "result": "outputs", "detail": "outputs",
	"preview": "output_chars", "errorMessage": "error", "denyReason": "error",
}

var (
	tokenNames   = map[string]string{"prompt": "input", "completion": "output", "cacheRead": "cache_read", "cacheWrite": "cache_write", "reasoning": "reasoning"}
	toolUseNames = map[string]string{"id": "call_id", "name": "name", "input": "inputs"}
)

// Reader reads events. The zero Reader is ready, and safe for concurrent use.
type Reader struct {
	// announcing holds hashes of the latest sessions that have sent a turn's start themselves.
	announcing [1 << 14]atomic.Uint64
}

var seed = maphash.MakeSeed()

func (r *Reader) slot(session string) (*atomic.Uint64, uint64) {
	hash := maphash.String(seed, session)
	return &r.announcing[hash%uint64(len(r.announcing))], hash
}

// Append reads one event, ours or flat, and appends it with any that it implies.
// Without a time of its own it gets received.
func (r *Reader) Append(list []events.Event, text []byte, received events.Time) ([]events.Event, error) {
	var flat gjson.Result
	if !gjson.GetBytes(text, "kind").Exists() && gjson.GetBytes(text, "type").Exists() && rawjson.Valid(string(text)) {
		flat = gjson.ParseBytes(text)
		text = translate(flat)
	}
	e, err := eventjson.Parse(text, received)
	if err != nil {
		return list, err
	}
	if flat.Exists() {
		place(&e)
	}
	if e.Status == 0 || flat.Exists() && !flat.Get("status").Exists() {
		e.Status = cmp.Or(outcome(&e), e.Status)
	}
	switch {
	case e.Kind == events.OnStart:
		slot, hash := r.slot(e.Session)
		slot.Store(hash)
	case flat.Exists() && e.Kind == events.IterationStarted && e.Iteration == 1 && e.Parent.IsZero():
		// Execution events alone never say that a turn has begun. Without an id, a second start would be a second turn.
		if slot, hash := r.slot(e.Session); !e.Trace.IsZero() || slot.Load() != hash {
			list = append(list, events.Event{Session: e.Session, Head: events.Head{
				Kind: events.OnStart, Time: e.Time, Marks: e.Marks, Trace: e.Trace, Source: e.Source,
			}})
		}
	}
	return append(list, e), nil
}

// translate rewrites a flat event under our names, so that one parser checks both forms.
func translate(flat gjson.Result) []byte {
	out := make([]byte, 0, len(flat.Raw)+64)
	out = append(out, '{')
	put := func(key, raw string) {
		out = append(append(append(append(out, events.Quote(key)...), ':'), raw...), ',')
	}
	putKnown := func(object gjson.Result, names map[string]string) {
		for key, v := range object.ForEach {
			if name := names[strings.TrimSuffix(key.Str, "Tokens")]; name != "" {
				put(name, v.Raw)
			}
		}
	}
	for key, v := range flat.ForEach {
		switch key.Str {
		case "turn": // The tags, which the LLM decorator also has, come first.
			if !strings.Contains(flat.Get("tags").Raw+flat.Get("executionAttributes").Raw, events.TagTraceID) && !flat.Get("trace_id").Exists() {
				put("trace_id", v.Raw)
			}
		case "tokens", "tokenUsage":
			out = append(out, `"usage":{`...)
			putKnown(v, tokenNames)
			out = append(out, `"total":null},`...)
		case "toolUse":
			putKnown(v, toolUseNames)
		default:
			put(cmp.Or(ourNames[key.Str], key.Str), v.Raw)
		}
	}
	out[len(out)-1] = '}'
	return out
}

// place finds an event's agent, and keeps a subagent's hooks from being taken for the turn's.
func place(e *events.Event) {
	inSubagent := attr(e, "invokerType") == "SUBAGENT"
	if name, ok := strings.CutPrefix(e.Source.Runtime, "agent:"); ok && e.Source.Agent == "" {
		e.Source.Agent, _, _ = strings.Cut(name, ":")
	}
	if !inSubagent {
		e.Source.Agent = cmp.Or(e.Source.Agent, attr(e, "invokerName"))
	}
	if task := attr(e, attrTaskID); e.Parent.IsZero() && task != e.CallID {
		e.Parent = events.ParseSpanID(task)
	}
	if e.Kind == events.OnStop {
		e.Iteration = 0 // It is the total.
	}
	if inSubagent && e.Parent.IsZero() && e.Kind.Rule().Type == events.Turn {
		e.Kind = "subagent_" + e.Kind // An annotation: it does not say which subagent it means.
	}
}

// outcome returns the status that a closing event's own fields give, if any.
// AIMON reports every early stop as a failure, but only one reason is.
func outcome(e *events.Event) events.Status {
	rule := e.Kind.Rule()
	if e.Kind == events.SubagentTaskCompleted && attr(e, "outcome") == "FAILED" {
		return events.Error
	}
	if len(e.Attrs) == 0 || rule.Role != events.Closes || rule.Outcome != events.OK {
		return 0
	}
	ofAgent := rule.Type == events.Turn || rule.Type == events.Subagent
	ofSubagent := rule.Type == events.Subagent || !e.Parent.IsZero() && e.Parent != e.Trace.Root()
	switch reason := cmp.Or(attr(e, "completion"), attr(e, "completionReason")); {
	case !ofAgent || reason == "":
	case reason == "ERROR":
		e.Error = cmp.Or(e.Error, "the execution completed with the reason ERROR")
		return events.Error
	case reason == "INTERRUPTED", reason == "ABORTED", reason == "SUSPENDED":
		return events.Interrupted
	case reason == "COMPLETED", reason == "TRUNCATED", ofSubagent: // A subagent at its cap still answers.
		return events.OK
	default: // A budget, a quota or a cap.
		return events.Interrupted
	}
	switch {
	case attr(e, "success") != "false" && attr(e, "isError") != "true":
		return 0
	case e.Kind != events.OnStop:
		return events.Error
	case ofSubagent: // Its subagentStop tells.
		return events.OK
	}
	return events.Interrupted // If it was a failure, the execution event beside it says so, and wins.
}

func attr(e *events.Event, key string) string {
	v, _ := e.Attrs.Get(key)
	return v.String()
}
