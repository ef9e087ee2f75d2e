package e2e_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
)

func TestAHookNeverStopsItsAgent(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0") // It takes connections, and never answers.
	testkit.Must(t, err)
	defer silent.Close()
	const good = `{"session_id":"s","hook_event_name":"Stop"}`
	down := "http://" + child.FreeAddress()
	for name, c := range map[string]struct {
		args          []string
		stdin, stderr string
	}{
		"a bad flag":       {[]string{"--nonsense"}, good, "--nonsense"},
		"a bad agent":      {[]string{"emacs"}, good, "claude-code or codex"},
		"a bad server":     {[]string{"--server", "::"}, good, ""},
		"bad JSON":         {nil, `{"session_id":`, "not valid JSON"},
		"deep JSON":        {nil, strings.Repeat("[", 1e6), "depth"},
		"no input":         {nil, "", "not valid JSON"},
		"no service":       {nil, good, ""},
		"no spool":         {[]string{"--spool", os.DevNull}, good, "--spool"},
		"a silent service": {[]string{"--server", silent.Addr().String(), "--spool", os.DevNull}, good, "deadline"},
	} {
		args := append([]string{"hook", "--server", down, "--spool", t.TempDir()}, c.args...)
		if out := rig.Run(t, rig.Command(t, "cmd/traces", args...), strings.NewReader(c.stdin)); out.Code != 0 || out.Stdout != "" || !strings.Contains(out.Stderr, c.stderr) {
			t.Errorf("%s: %+v", name, out)
		}
	}
}

func TestHooksFromThePrintedSettingsOutlastAnOutage(t *testing.T) {
	t.Parallel()
	s := rig.New(t)
	spool := filepath.Join(t.TempDir(), "it's a spool")
	var settings struct {
		Hooks map[string][]struct{ Hooks []struct{ Command string } }
	}
	testkit.Must(t, json.Unmarshal([]byte(s.Traces("hook", "--print-config", "claude-code", "--spool", spool).OK(t)), &settings))
	if settings.Hooks["WorktreeCreate"] != nil {
		t.Error("a hook on WorktreeCreate would replace what the agent does")
	}
	transcript := rig.File(t, "transcript.jsonl", "")
	fire := func(name, fields string) {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", settings.Hooks[name][0].Hooks[0].Command)
		cmd.Env = rig.Command(t, "cmd/traces").Env
		payload := fmt.Sprintf(`{"session_id":"s","prompt_id":"p","transcript_path":%q,"hook_event_name":%q,%s}`, transcript, name, fields)
		if out := rig.Run(t, cmd, strings.NewReader(payload)); out != (rig.Output{}) {
			t.Fatalf("%s: %+v", name, out)
		}
	}
	fire("UserPromptSubmit", `"prompt":"a private wish"`)
	const calls = 6 // More files than a hook sends itself.
	for i := range calls {
		call := fmt.Sprintf(`"tool_name":"Bash","tool_use_id":"t%d","tool_input":{"command":"TOKEN=private1 make"}`, i)
		fire("PreToolUse", call)
		fire("PostToolUse", call+`,"tool_response":"a private result"`)
	}
	testkit.Must(t, filepath.WalkDir(spool, func(path string, entry fs.DirEntry, _ error) error {
		text, _ := os.ReadFile(path)
		if info, err := entry.Info(); err == nil && (info.Mode().Perm()&0o077 != 0 || strings.Contains(string(text), "private")) {
			t.Errorf("%s has the mode %v and holds %s", path, info.Mode(), text)
		}
		return nil
	}))

	s.Start()
	const answer = `{"type":"assistant","timestamp":"2099-01-01T00:00:00Z","message":{"id":"m1","model":"claude","stop_reason":"end_turn",` +
		`"usage":{"input_tokens":10,"cache_read_input_tokens":90,"output_tokens":7}}}`
	testkit.Must(t, os.WriteFile(transcript, []byte(answer+"\n"), 0o600))
	fire("Stop", `"last_assistant_message":"Done."`)
	want := "turn claude-code ok\n" + strings.Repeat("  tool Bash ok\n", calls) + "  llm claude ok 100/7\n"
	testkit.Eventually(t, func() error {
		left, _ := filepath.Glob(filepath.Join(spool, "*", "*.jsonl"))
		if got := storedOutline(t, s, ""); got != want || len(left) > 0 {
			return fmt.Errorf("%d files are left, and the store has\n%s", len(left), got)
		}
		return nil
	})
}

// BenchmarkHook times the whole process, which is what a coding agent waits for.
func BenchmarkHook(b *testing.B) {
	const payload = `{"session_id":"s","prompt_id":"p","hook_event_name":"PreToolUse","tool_name":"Bash","tool_use_id":"t","tool_input":{"command":"make"}}`
	for name, server := range map[string]string{"up": rig.Start(b).URL, "down": child.FreeAddress()} {
		spool := b.TempDir()
		rig.Binary(b, "cmd/traces")
		b.Run(name, func(b *testing.B) {
			var cpu float64
			for b.Loop() {
				cmd := rig.Command(b, "cmd/traces", "hook", "--server", server, "--spool", spool)
				rig.Run(b, cmd, strings.NewReader(payload)).OK(b)
				cpu += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
			}
			b.ReportMetric(1e3*cpu/float64(b.N), "cpu-ms/op")
		})
	}
}
