package events

import "strings"

// Kind names an event in the vocabulary of its source. A kind that is not
// listed here is kept as an annotation.
type Kind string

// Hook events.
const (
	SessionStart      Kind = "session_start"
	SessionEnd        Kind = "session_end"
	OnStart           Kind = "on_start"
	OnStop            Kind = "on_stop"
	PermissionRequest Kind = "permission_request"
	PermissionDenied  Kind = "permission_denied"
	PreTool           Kind = "pre_tool"
	PostTool          Kind = "post_tool"
	SubagentStart     Kind = "subagent_start"
	SubagentStop      Kind = "subagent_stop"
	PreCompact        Kind = "pre_compact"
	PostCompact       Kind = "post_compact"
	ConfigReload      Kind = "config_reload"
)

// Agent execution events.
const (
	IterationStarted             Kind = "iteration_started"
	IterationCompleted           Kind = "iteration_completed"
	AssistantMessageReceived     Kind = "assistant_message_received"
	AssistantTextDelta           Kind = "assistant_text_delta"
	AssistantReasoningDelta      Kind = "assistant_reasoning_delta"
	AssistantTextStreamReset     Kind = "assistant_text_stream_reset"
	AssistantTextStreamCompleted Kind = "assistant_text_stream_completed"
	ToolUseStarted               Kind = "tool_use_started"
	ToolResultReady              Kind = "tool_result_ready"
	CompactBoundary              Kind = "compact_boundary"
	ExecutionCompleted           Kind = "execution_completed"
	ExecutionError               Kind = "execution_error"
	InterruptedAt                Kind = "interrupted_at"
	RejectedAt                   Kind = "rejected_at"
	SkillTurnSuspended           Kind = "skill_turn_suspended"
	SubagentTaskCompleted        Kind = "subagent_task_completed"
)

// The LLM decorator's events, and spans of any type.
const (
	LLMStarted   Kind = "llm_started"
	LLMFinished  Kind = "llm_finished"
	SpanStarted  Kind = "span_started"
	SpanFinished Kind = "span_finished"
	Whole        Kind = "span" // A span reported once, after its end, as OTLP does.
)

// Events about the pipeline rather than the agent.
const (
	Keepalive  Kind = "keepalive"      // The trace's agent is alive.
	Dropped    Kind = "events_dropped" // The publisher lost Count events of the trace.
	EndOfInput Kind = "end_of_input"   // An import has ended: close the trace as if it had gone silent.
	Keep       Kind = "keep"           // Keep the trace whatever the sampler says; Name is the reason.
	Link       Kind = "link"           // The trace belongs to this session but is logged under another key.
)

// Role is what an event does to its span.
type Role uint8

// Roles, in the order that events with equal times apply.
const (
	Opens Role = iota + 1
	Annotates
	Closes
	Spans   // Opens and closes.
	Signals // Belongs to no span.
)

// Rule says how a kind of event shapes a trace.
type Rule struct {
	Role    Role
	Type    SpanType // Zero: the event's own Type, or for an annotation, whichever span it names.
	Outcome Status   // Of a closing event that reports none.
	// OfSession marks an event that, without a trace id, belongs to no turn.
	OfSession bool
}

var rules = map[Kind]Rule{
	OnStart:            {Role: Opens, Type: Turn},
	OnStop:             {Role: Closes, Type: Turn, Outcome: OK},
	ExecutionCompleted: {Role: Closes, Type: Turn, Outcome: OK},
	ExecutionError:     {Role: Closes, Type: Turn, Outcome: Error},
	InterruptedAt:      {Role: Closes, Type: Turn, Outcome: Interrupted},

	IterationStarted:   {Role: Opens, Type: Iteration},
	IterationCompleted: {Role: Closes, Type: Iteration, Outcome: OK},

	LLMStarted:  {Role: Opens, Type: LLM},
	LLMFinished: {Role: Closes, Type: LLM, Outcome: OK},

	PreTool:           {Role: Opens, Type: Tool},
	ToolUseStarted:    {Role: Opens, Type: Tool},
	PermissionRequest: {Role: Annotates, Type: Tool},
	PermissionDenied:  {Role: Closes, Type: Tool, Outcome: Error},
	PostTool:          {Role: Closes, Type: Tool, Outcome: OK},
	ToolResultReady:   {Role: Closes, Type: Tool, Outcome: OK},

	SubagentStart:         {Role: Opens, Type: Subagent},
	SubagentTaskCompleted: {Role: Annotates, Type: Subagent},
	SubagentStop:          {Role: Closes, Type: Subagent, Outcome: OK},

	PreCompact:      {Role: Opens, Type: Compaction},
	PostCompact:     {Role: Closes, Type: Compaction, Outcome: OK},
	CompactBoundary: {Role: Closes, Type: Compaction, Outcome: OK},

	SpanStarted:  {Role: Opens},
	SpanFinished: {Role: Closes, Outcome: OK},
	Whole:        {Role: Spans, Outcome: OK},

	AssistantMessageReceived:     {Role: Annotates},
	AssistantTextDelta:           {Role: Annotates},
	AssistantReasoningDelta:      {Role: Annotates},
	AssistantTextStreamReset:     {Role: Annotates},
	AssistantTextStreamCompleted: {Role: Annotates},
	RejectedAt:                   {Role: Annotates},
	SkillTurnSuspended:           {Role: Annotates},
	SessionStart:                 {Role: Annotates, OfSession: true},
	ConfigReload:                 {Role: Annotates, OfSession: true},

	SessionEnd: {Role: Signals, OfSession: true},
	Keepalive:  {Role: Signals, OfSession: true},
	EndOfInput: {Role: Signals, OfSession: true},
	Keep:       {Role: Signals, OfSession: true},
	Link:       {Role: Signals, OfSession: true},
	Dropped:    {Role: Signals},
}

// spellings finds a kind by its letters alone.
var spellings = func() map[string]Kind {
	m := map[string]Kind{
		"onsessionstart":          SessionStart,
		"onsessionend":            SessionEnd,
		"onconfigreload":          ConfigReload,
		"skillturnsuspendedevent": SkillTurnSuspended,
	}
	for kind := range rules {
		m[letters(string(kind))] = kind
	}
	return m
}()

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

func letters(s string) string { return strings.ToLower(separators.Replace(s)) }

// ParseKind accepts a kind as any source spells it: PRE_TOOL, preTool or
// PreTool. An unknown kind keeps its spelling.
func ParseKind(s string) Kind {
	if known := &slots[Kind(s).slot(&slots)]; known.kind != "" {
		return known.kind
	}
	if kind, ok := spellings[letters(s)]; ok {
		return kind
	}
	return Kind(s)
}

// Rule returns what events of this kind do.
func (k Kind) Rule() Rule {
	if known := &slots[k.slot(&slots)]; known.kind != "" {
		return known.rule
	}
	return Rule{Role: Annotates}
}

// kindTable holds the rules by a hash of two bytes and the length. Each event is
// looked up several times, and a map's hashing would be a tenth of assembly.
type kindTable [256]struct {
	kind Kind
	rule Rule
}

var slots = func() (t kindTable) {
	for kind, rule := range rules {
		slot := &t[kind.slot(&t)]
		slot.kind, slot.rule = kind, rule
	}
	return t
}()

// slot returns where k is, or else an empty place.
func (k Kind) slot(t *kindTable) (i uint8) {
	if k != "" {
		i = uint8(len(k))*37 + k[0]*5 + k[len(k)/2]
	}
	for t[i].kind != k && t[i].kind != "" {
		i++
	}
	return i
}
