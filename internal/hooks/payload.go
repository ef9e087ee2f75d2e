// Package hooks turns what coding agents tell their hooks into events, and
// holds what the traces hook command needs besides: the transcript reader, the spool and the settings.
package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
)

// The agents whose hooks are understood.
const (
	ClaudeCode = "claude-code"
	Codex      = "codex"
)

// Payload is what an agent told one hook.
type Payload struct {
	fields   map[string]gjson.Result
	source   *events.Source
	recorded events.Time // What a recorder added. Agents give no time.
}

const maxFields = 1024

// NameKey is the key that tells a payload from any other JSON object.
const NameKey = "hook_event_name"

// Parse reads a payload. If agent is empty, the payload decides which it is.
func Parse(text []byte, agent string) (*Payload, error) {
	own := string(text)
	if err := rawjson.Check(own); err != nil {
		return nil, err
	}
	p := &Payload{fields: map[string]gjson.Result{}}
	for key, value := range gjson.Parse(own).ForEach {
		if p.fields[key.Str] = value; len(p.fields) > maxFields {
			return nil, fmt.Errorf("the payload is over the limit of %d fields", maxFields)
		}
	}
	switch session := p.text("session_id"); {
	case p.name() == "":
		return nil, errors.New(`"hook_event_name" is required`)
	case strings.TrimSpace(session) == "":
		return nil, errors.New(`"session_id" is required`)
	case len(session) > events.MaxSessionLen:
		return nil, fmt.Errorf(`"session_id" is over the limit of %d bytes`, events.MaxSessionLen)
	}
	for _, key := range [...]string{"timestamp", "_shim_ts_ms"} {
		if v := p.fields[key]; v.Type != gjson.Null {
			if p.recorded = timeOf(v); p.recorded == 0 {
				return nil, fmt.Errorf("%q must be RFC 3339 with a zone, or epoch seconds or milliseconds", key)
			}
		}
	}
	if agent == "" {
		agent = ClaudeCode
		if p.text("turn_id") != "" && p.text("prompt_id") == "" || strings.Contains(p.text("transcript_path"), ".codex") {
			agent = Codex
		}
	}
	p.source = &events.Source{Origin: events.Hooks, Agent: agent}
	return p, nil
}

// timeOf reads a time as recording scripts write it, or returns zero. Between
// the years 2001 and 2261, seconds and milliseconds cannot be mistaken for each other.
func timeOf(v gjson.Result) events.Time {
	const first, last = 1e9, 9.2e9
	switch n := v.Float(); {
	case n >= first && n < last:
		return events.At(time.UnixMicro(int64(n * 1e6)))
	case n >= first*1e3 && n < last*1e3:
		return events.At(time.UnixMicro(int64(n * 1e3)))
	}
	t, err := rawjson.Time(v.Str)
	if err != nil || t.Unix() < first || t.Unix() >= last {
		return 0
	}
	return events.At(t)
}

func (p *Payload) text(key string) string { return p.fields[key].String() }
func (p *Payload) name() string           { return p.text(NameKey) }

func (p *Payload) json(key string) events.JSON {
	if p.fields[key].Type == gjson.Null {
		return ""
	}
	return events.JSON(p.fields[key].Raw)
}

// turn returns the id of the payload's turn, or zero if time has to decide.
func (p *Payload) turn() events.TraceID {
	id := p.text("prompt_id")
	if id == "" && p.text("agent_id") == "" { // In a subagent, turn_id need not be the main agent's.
		id = p.text("turn_id")
	}
	if id != "" && len(id) < 32 { // Too short to be unique beyond its session.
		id = p.text("session_id") + " " + id
	}
	return events.ParseTraceID(id)
}

var kinds = map[string]events.Kind{
	"SessionStart": events.SessionStart, "SessionEnd": events.SessionEnd,
	"UserPromptSubmit": events.OnStart, "Stop": events.OnStop, "StopFailure": events.ExecutionError,
	"PreToolUse": events.PreTool, "PostToolUse": events.PostTool, "PostToolUseFailure": events.PostTool,
	"PermissionRequest": events.PermissionRequest, "PermissionDenied": events.PermissionDenied,
	"SubagentStart": events.SubagentStart, "SubagentStop": events.SubagentStop,
	"PreCompact": events.PreCompact, "PostCompact": events.PostCompact,
	"Notification": notification,
}

const notification events.Kind = "notification"

// Unknown returns the hook's name if no event stands for it, and else nothing.
func (p *Payload) Unknown() string {
	if kinds[p.name()] != "" {
		return ""
	}
	return p.name()
}

// Append appends the payload's events, not yet masked. A hook that shapes no trace has none.
func (p *Payload) Append(list []events.Event, received events.Time, capture redact.Capture) []events.Event {
	// A recorder's time is a time of receipt too.
	e := events.Event{Session: p.text("session_id"), Head: events.Head{
		Kind: kinds[p.name()], Time: cmp.Or(p.recorded, received), Marks: events.Stamped,
		Trace: p.turn(), Parent: events.ParseSpanID(p.text("agent_id")), Source: p.source,
	}}
	switch e.Kind {
	case "":
		return list
	case events.SessionStart, events.SessionEnd:
		e.Trace, e.Model, e.Attrs = events.TraceID{}, p.text("model"), p.attrs("source", "reason", "cwd")
	case events.OnStart:
		e.Inputs, e.Model, e.Attrs = p.json("prompt"), p.text("model"), p.attrs("cwd", "permission_mode")
	case events.OnStop:
		e.Outputs = p.json("last_assistant_message")
	case events.ExecutionError:
		e.Status, e.ErrorType, e.Error = events.Error, p.text("error"), cmp.Or(p.text("error_details"), p.text("error"))
		e.Outputs = p.json("last_assistant_message")
	case events.SubagentStart, events.SubagentStop:
		e.Parent, e.CallID, e.Name, e.Outputs = events.SpanID{}, p.text("agent_id"), p.text("agent_type"), p.json("last_assistant_message")
		if p.isSummariser() {
			return list
		}
	case events.PreCompact, events.PostCompact:
		e.Name, e.Inputs, e.Outputs = "compaction:"+cmp.Or(p.text("trigger"), "auto"), p.json("custom_instructions"), p.json("compact_summary")
	case notification:
		if e.Name = p.text("notification_type"); e.Trace.IsZero() {
			return list // It may come before any turn.
		}
		e.Outputs = p.json("message")
	default:
		p.describeTool(&e)
	}
	capture.Apply(&e)
	return p.appendLaunched(append(list, e), &e)
}

// isSummariser reports the stop of one of the agent's own helpers, for which no start is fired.
func (p *Payload) isSummariser() bool {
	return p.name() == "SubagentStop" && p.fields["agent_type"].Raw == `""`
}

func (p *Payload) attrs(keys ...string) (attrs events.Attrs) {
	for _, key := range keys {
		if value := p.text(key); value != "" {
			attrs = append(attrs, events.String(key, value))
		}
	}
	return attrs
}

func (p *Payload) describeTool(e *events.Event) {
	e.Name, e.CallID, e.Inputs, e.Outputs = p.text("tool_name"), p.text("tool_use_id"), p.json("tool_input"), p.json("tool_response")
	e.Duration, e.Attrs = time.Duration(p.fields["duration_ms"].Int())*time.Millisecond, p.attrs("cwd")
	response := p.fields["tool_response"]
	is := func(key string) bool { return response.IsObject() && response.Get(key).Type == gjson.True }
	switch {
	case e.Kind == events.PermissionDenied:
		e.Error = p.text("reason")
	case p.fields["is_interrupt"].Bool(), is("interrupted"):
		e.Status = events.Interrupted
	case p.name() == "PostToolUseFailure", is("is_error"), is("isError"):
		e.Status, e.Error = events.Error, p.text("error")
	}
}

// appendLaunched puts a subagent under the call that started it. Only that call's result names both.
func (p *Payload) appendLaunched(list []events.Event, call *events.Event) []events.Event {
	response := p.fields["tool_response"]
	if call.Name != "Agent" && call.Name != "Task" || !response.IsObject() || events.ParseSpanID(response.Get("agentId").Str).IsZero() {
		return list
	}
	id := response.Get("agentId").Str
	head := events.Head{
		Kind: events.SpanFinished, Type: events.Subagent, Time: call.Time, Marks: call.Marks, Source: call.Source,
		Trace: call.Trace, Span: events.ParseSpanID(id), CallID: id, Parent: events.ParseSpanID(call.CallID),
		Name: cmp.Or(response.Get("agentType").Str, p.fields["tool_input"].Get("subagent_type").Str),
	}
	if response.Get("status").Str == "async_launched" {
		head.Kind, head.Marks = events.SpanStarted, head.Marks|events.Background
	}
	return append(list, events.Event{Session: call.Session, Head: head})
}
