package hooks_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/hooks"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
	"github.com/spanloom/spanloom/pkg/redact"
)

func payload(t *testing.T, name, fields string) *hooks.Payload {
	t.Helper()
	p, err := hooks.Parse(fmt.Appendf(nil, `{"session_id":"s","hook_event_name":%q,%s}`, name, fields), "")
	testkit.Must(t, err)
	return p
}

func TestOutcomesOfTools(t *testing.T) {
	for _, c := range []struct {
		name, fields string
		want         events.Status
	}{
		{"PostToolUse", `"tool_response":"is_error"`, 0},
		{"PostToolUse", `"tool_response":{"interrupted":true}`, events.Interrupted},
		{"PostToolUse", `"tool_response":{"isError":true}`, events.Error},
		{"PostToolUseFailure", `"error":"exit 1"`, events.Error},
		{"PostToolUseFailure", `"error":"stopped","is_interrupt":true`, events.Interrupted},
	} {
		if got := payload(t, c.name, c.fields).Append(nil, 1, redact.Summary)[0].Status; got != c.want {
			t.Errorf("%s with %s is %q, want %q", c.name, c.fields, got, c.want)
		}
	}
}

func TestCaptureDecidesWhatAPromptLeaves(t *testing.T) {
	p := payload(t, "UserPromptSubmit", `"prompt":"안녕"`)
	summary, full := p.Append(nil, 1, redact.Summary)[0], p.Append(nil, 1, redact.Full)[0]
	if summary.Inputs != "" || summary.InputSize != 2 || full.Inputs != `"안녕"` {
		t.Errorf("summary: %+v\nfull: %+v", summary.Body, full.Body)
	}
}

func TestALaunchedSubagentMayOutliveItsTurn(t *testing.T) {
	list := payload(t, "PostToolUse", `"tool_name":"Agent","tool_use_id":"t1","tool_response":{"status":"async_launched","agentId":"a1"}`).Append(nil, 1, redact.Summary)
	if e := list[len(list)-1]; e.Type != events.Subagent || e.Marks&events.Background == 0 || e.Parent != events.ParseSpanID("t1") {
		t.Errorf("%+v", e)
	}
}

func TestATranscriptIsReadOnceAsItGrows(t *testing.T) {
	dir := t.TempDir()
	path, written := filepath.Join(dir, "transcript.jsonl"), ""
	const (
		prompt = `{"type":"user","timestamp":"2027-01-02T02:14:00Z","message":{"content":"Go"}}` + "\n"
		result = `{"type":"user","timestamp":"2027-01-02T02:14:05Z","message":{"content":[{"type":"tool_result"}]}}` + "\n"
	)
	answer := func(id string, output int) string {
		return fmt.Sprintf(`{"type":"assistant","timestamp":"2027-01-02T02:14:03Z","message":{"id":%q,"model":%[1]q,"stop_reason":"end_turn",`+
			`"usage":{"input_tokens":1,"cache_read_input_tokens":90,"cache_creation_input_tokens":9,"output_tokens":%d}}}`+"\n", id, output)
	}
	for _, step := range []struct{ gains, hook, want string }{
		{prompt + answer("history", 1), "UserPromptSubmit", ""},
		{prompt + answer("a", 2) + answer("a", 20), "PostToolUse", ""},
		{result + answer("b", 3) + answer("c", 4)[:50], "PostToolUse", "a 100/20 "},
		{answer("c", 4)[50:], "Stop", "b 100/3 c 100/4 "},
		{"", "Stop", ""},
		{answer("late", 5), "SessionEnd", "late 100/5 "},
	} {
		written += step.gains
		testkit.Must(t, os.WriteFile(path, []byte(written), 0o600))
		list, err := payload(t, step.hook, fmt.Sprintf(`"prompt_id":"p","transcript_path":%q`, path)).ModelCalls(filepath.Join(dir, "cursors"))
		var got strings.Builder
		for _, e := range list {
			if e.Kind == events.LLMFinished && !e.Trace.IsZero() {
				fmt.Fprintf(&got, "%s %d/%d ", e.Model, e.Usage.Input.N(), e.Usage.Output.N())
			}
		}
		if got.String() != step.want || err != nil {
			t.Errorf("%s gives %q and %v, want %q", step.hook, &got, err, step.want)
		}
	}
	if left, _ := os.ReadDir(filepath.Join(dir, "cursors")); len(left) > 0 {
		t.Errorf("the session's end left %v", left)
	}
}

func TestAFullSpoolDropsTheOldestAndCountsThem(t *testing.T) {
	for _, spool := range []hooks.Spool{{MaxFiles: 3, Bytes: 1 << 20}, {MaxFiles: 100, Bytes: 1000}} {
		spool.Dir = t.TempDir()
		for i := range 20 {
			testkit.Must(t, spool.Add(payload(t, "PreToolUse", fmt.Sprintf(`"prompt_id":"p","tool_use_id":"%d"`, i)).Append(nil, 1, redact.Summary)))
		}
		if more, err := spool.Drain(100, func([]byte) error { return errors.New("down") }); !more || err == nil {
			t.Fatalf("a failed send gives %v, %v", more, err)
		}
		kept, lost, last := 0, 0, ""
		more, err := spool.Drain(100, func(lines []byte) error {
			for line := range strings.Lines(string(lines)) {
				e, err := eventjson.Parse([]byte(line), 0)
				testkit.Must(t, err)
				if lost += e.Count; e.Kind == events.PreTool {
					kept, last = kept+1, e.CallID
				}
			}
			return nil
		})
		if more || err != nil || kept > 6 || kept+lost != 20 || last != "19" {
			t.Errorf("%+v: kept %d up to %s, lost %d; then %v, %v", spool, kept, last, lost, more, err)
		}
	}
}

// Whatever a hook spools, the service must take.
func FuzzPayload(f *testing.F) {
	for _, fields := range []string{
		`"PostToolUse","tool_name":"Agent","tool_input":{"a":1},"tool_response":{"agentId":"a"},"duration_ms":1e300`,
		`"SubagentStop","agent_id":"a","agent_type":"t","timestamp":1.8e9`, `"StopFailure","error":"x","turn_id":"t"`,
		`"PostToolUse","tool_name":"Task","tool_response":{"agentId":"0000000000000000"}`,
	} {
		f.Add([]byte(`{"session_id":"s","hook_event_name":` + fields + `}`))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		p, err := hooks.Parse(text, "")
		if err != nil {
			return
		}
		list := p.Append(nil, 1, redact.Full)
		for i := range list {
			redact.Default().Event(&list[i])
			if _, err := eventjson.Parse(hooks.Lines(list[i:i+1]), 0); err != nil {
				t.Fatalf("%+v: %v", list[i], err)
			}
		}
	})
}
