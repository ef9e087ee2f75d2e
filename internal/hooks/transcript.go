package hooks

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	// What is read at most of a transcript that is new to us, and while a turn is under way.
	transcriptWindow = 4 << 20
	// A session that was killed leaves its cursor behind.
	cursorLife = 30 * 24 * time.Hour
)

// cursor is how far a transcript has been read. It holds no content.
type cursor struct {
	Offset int64
	Turn   events.TraceID
	Before events.Time // Of the last entry: when the next request began, at the earliest.
	Open   *modelCall  // The last message, which may have lines to come.
	Done   string      // The last message reported.
}

type modelCall struct {
	ID, Model, StopReason string
	Start, First, End     events.Time
	Usage                 events.Usage
	Turn                  events.TraceID
	Streaming             bool
}

// ModelCalls returns the model calls that Claude Code's transcript has gained
// since the last hook, and remembers in dir how far it read. No hook reports
// them. It opens a path from the payload, so a service must never call it.
func (p *Payload) ModelCalls(dir string) ([]events.Event, error) {
	path, name := p.text("transcript_path"), p.name()
	betweenTurns := name == "UserPromptSubmit" || name == "SessionEnd"
	ofSubagent := name == "SubagentStop"
	ended := betweenTurns || ofSubagent || name == "Stop" || name == "StopFailure"
	if ofSubagent {
		path = p.text("agent_transcript_path")
	}
	if p.source.Agent != ClaudeCode || !ended && name != "PostToolUse" || ofSubagent != (p.text("agent_id") != "") || p.isSummariser() {
		return nil, nil
	}
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil //nolint:nilerr // The transcript may lag behind its hooks, or be turned off.
	}

	t := transcript{ofSubagent: ofSubagent}
	state := filepath.Join(dir, events.Digest(path).String())
	saved, _ := os.ReadFile(state)
	if json.Unmarshal(saved, &t.cursor) != nil || t.Offset > info.Size() {
		if betweenTurns {
			return nil, nil //nolint:nilerr // All that it holds is history, as in a resumed session.
		}
		if t.cursor, t.fresh = (cursor{}), true; !ofSubagent {
			t.Offset = max(info.Size()-transcriptWindow, 0)
		}
	}
	if !betweenTurns {
		t.Turn = p.turn()
	}
	size := info.Size() - t.Offset
	if !ended {
		size = min(size, transcriptWindow)
	}
	if err := t.read(path, size); err != nil {
		return nil, err
	}
	if ended && t.Open != nil && (!t.Open.Streaming || name != "Stop") {
		t.finish()
	}
	if name == "UserPromptSubmit" {
		t.Turn = p.turn()
	}
	if name == "SessionEnd" {
		_ = os.Remove(state)
		prune(dir)
		return p.callEvents(t.calls), nil
	}
	saved, _ = json.Marshal(t.cursor)
	return p.callEvents(t.calls), writePrivate(state, saved)
}

type transcript struct {
	cursor
	fresh, ofSubagent bool
	calls             []modelCall
}

// read takes the whole lines among the next size bytes.
func (t *transcript) read(path string, size int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewReaderSize(io.NewSectionReader(file, t.Offset, size), 64<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil && !rawjson.Valid(string(line)) {
			return nil //nolint:nilerr // The rest is still being written.
		}
		t.Offset += int64(len(line))
		if bytes.HasPrefix(line, []byte("{")) {
			t.take(gjson.ParseBytes(line).Map())
		}
	}
}

func (t *transcript) take(entry map[string]gjson.Result) {
	message, at := entry["message"], timeOf(entry["timestamp"])
	if entry["isSidechain"].Bool() && !t.ofSubagent || !message.IsObject() {
		return
	}
	switch entry["type"].Str {
	case "user":
		if t.fresh && !entry["isMeta"].Bool() && !entry["isCompactSummary"].Bool() && message.Get("content.0.type").Str != "tool_result" {
			t.calls, t.Open = nil, nil // They answered an earlier prompt.
		}
	case "assistant":
		t.takeAnswer(message.Map(), at)
	}
	t.Before = at
}

// takeAnswer folds in one line of a message. Each block of it has a line, with the usage so far.
func (t *transcript) takeAnswer(message map[string]gjson.Result, at events.Time) {
	id, model := message["id"].Str, message["model"].Str
	if id == "" || id == t.Done || model == "<synthetic>" {
		return
	}
	if t.Open != nil && t.Open.ID != id {
		t.finish()
	}
	if t.Open == nil {
		t.Open = &modelCall{ID: id, Model: model, Start: min(cmp.Or(t.Before, at), at), First: at, Turn: t.Turn}
	}
	stop := message["stop_reason"]
	t.Open.End, t.Open.StopReason, t.Open.Streaming = at, stop.Str, stop.Raw == "null"
	count := func(key string) (n events.Tokens) {
		if v := message["usage"].Get(key); v.Type == gjson.Number {
			n = events.Counted(v.Int())
		}
		return n
	}
	u := events.Usage{Output: count("output_tokens"), CacheRead: count("cache_read_input_tokens"), CacheWrite: count("cache_creation_input_tokens")}
	u.Input = count("input_tokens").Add(u.CacheRead).Add(u.CacheWrite) // Anthropic's figure leaves the cache out.
	if u.Known() && u.Output.N() >= t.Open.Usage.Output.N() {
		t.Open.Usage = u
	}
}

func (t *transcript) finish() { t.calls, t.Done, t.Open = append(t.calls, *t.Open), t.Open.ID, nil }

func (p *Payload) callEvents(calls []modelCall) (list []events.Event) {
	for _, c := range calls {
		start := events.Event{Session: p.text("session_id"), Head: events.Head{
			Kind: events.LLMStarted, Time: c.Start, Trace: c.Turn, Span: events.ParseSpanID(c.ID),
			Parent: events.ParseSpanID(p.text("agent_id")), Source: p.source, Model: c.Model, Provider: "anthropic",
		}}
		if c.Turn.IsZero() {
			start.Time = c.First // Time picks the turn, and the prompt's entry is older than its hook.
		}
		finish := start
		finish.Kind, finish.Time, finish.Usage = events.LLMFinished, c.End, c.Usage
		if c.StopReason != "" {
			finish.Attrs = events.Attrs{events.FromJSON("gen_ai.response.finish_reasons", "["+events.Quote(c.StopReason)+"]")}
		}
		list = append(list, start, finish)
	}
	return list
}

func prune(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > cursorLife {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
}
