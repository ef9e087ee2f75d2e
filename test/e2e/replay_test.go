package e2e_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// shortTurn returns the events of a turn with one tool call, as JSON.
func shortTurn(session, id, status string) []string {
	quoted, _ := json.Marshal(session)
	event := func(rest string) string {
		return fmt.Sprintf(`{"session":%s,"trace_id":%q,"time":%q,%s}`, quoted, id, time.Now().Format(time.RFC3339Nano), rest)
	}
	return []string{
		event(`"kind":"on_start","agent":"ops-bot"`),
		event(`"kind":"pre_tool","call_id":"c","name":"Read","inputs":{"path":"/etc/app.conf"}`),
		event(`"kind":"post_tool","call_id":"c","status":"` + status + `"`),
		event(`"kind":"on_stop"`),
	}
}

func decodeLines[T any](t *testing.T, text string) (list []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var v T
		testkit.Must(t, json.Unmarshal([]byte(line), &v))
		list = append(list, v)
	}
	return list
}

func TestReplayPrints(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--sample-rate", "0")
	sessions := []string{"plain", "a.b", "a b", "*", ">", "세션", strings.Repeat("x", 5000)}
	for i, session := range sessions {
		s.Post(shortTurn(session, fmt.Sprint("t-", i), "ok")...)
	}
	later := time.Now().Format(time.RFC3339Nano)
	s.Post(shortTurn("plain", "failed", "error")...)

	t.Run("each session's own events, whatever its id", func(t *testing.T) {
		for _, session := range sessions[1:] {
			list := decodeLines[struct{ Session string }](t, s.Replay(session, "--json").OK(t))
			if len(list) != 4 || list[0].Session != session {
				t.Errorf("%.20q has %d events", session, len(list))
			}
		}
	})
	t.Run("by session, trace, time or all", func(t *testing.T) {
		for want, args := range map[int][]string{
			2: {"plain"}, 1: {"--trace", events.ParseTraceID("t-0").String()[:10]}, 8: {"--all"}, 7: {"--until", later},
		} {
			traces := decodeLines[trace.Trace](t, s.Replay(append(args, "--tree", "--json")...).OK(t))
			if len(traces) != want || len(traces[0].Spans) != 2 {
				t.Errorf("%v gave %d traces, want %d with their spans", args, len(traces), want)
			}
		}
		for _, args := range [][]string{{"plain"}, {"plain", "--tree"}, {"--since", later}} {
			if text := s.Replay(args...).OK(t); !strings.Contains(text, "Read") {
				t.Errorf("%v printed:\n%s", args, text)
			}
		}
	})
	t.Run("events that the gateway takes back as repeats", func(t *testing.T) {
		before := s.Await("failed", nil)
		s.Post(s.Replay("plain", "--json").OK(t))
		again := decodeLines[trace.Trace](t, s.Replay("plain", "--trace", "failed", "--tree", "--json").OK(t))
		if again[0].Events != before.Events || again[0].SpanCount != 2 {
			t.Errorf("got %+v, want %+v", again[0].Summary, before.Summary)
		}
	})
	t.Run("what arrives", func(t *testing.T) {
		cmd := rig.Command(t, "cmd/replay", "--nats", s.NATS, "a.b", "--follow", "--json")
		out, err := cmd.StdoutPipe()
		testkit.Must(t, err)
		testkit.Must(t, cmd.Start())
		lines := bufio.NewScanner(out)
		for n := 1; n <= 8; n++ {
			if !lines.Scan() {
				t.Fatalf("it ended after %d events", n-1)
			} else if n == 4 {
				s.Post(shortTurn("a.b", "next", "ok")...)
			}
		}
		testkit.Must(t, cmd.Process.Signal(os.Interrupt))
		testkit.Must(t, cmd.Wait())
	})
	t.Run("what is wrong", func(t *testing.T) {
		missing := "sqlite:" + filepath.Join(t.TempDir(), "missing.db")
		for want, args := range map[string][]string{
			"name a session":         {},
			"no events of":           {"unknown"},
			"check --nats":           {"--all", "--prefix", "other"},
			"must be a store":        {"--all", "--to", "notes.txt"},
			"need --to":              {"--all", "--resume"},
			"from 0 to 1":            {"--all", "--sample-rate", "10"},
			"no such file":           {"--from", missing, "--to", missing + "2"},
			"copies a whole store":   {"--from", missing},
			"go round again":         {"--all", "--to", s.URL},
			`line 1: unknown key "r`: {"--what-if", rig.File(t, "bad.yaml", "rate: 1")},
		} {
			if out := s.Replay(args...); out.Code == 0 || !strings.Contains(out.Stderr, want) {
				t.Errorf("%v ended with %d and %q, want %q", args, out.Code, out.Stderr, want)
			}
		}
	})
	t.Run("to a file, with content only on request", func(t *testing.T) {
		for _, args := range [][]string{{"plain"}, {"plain", "--content"}} {
			path := filepath.Join(t.TempDir(), "out.jsonl")
			s.Replay(append(args, "--to", path, "--sample-rate", "0")...).OK(t)
			text, err := os.ReadFile(path)
			testkit.Must(t, err)
			results := decodeLines[trace.Result](t, string(text))
			if len(results) != 2 || len(results[0].Spans) != 0 || len(results[1].Spans) != 2 ||
				strings.Contains(string(text), "app.conf") != slices.Contains(args, "--content") {
				t.Errorf("%v wrote:\n%s", args, text)
			}
		}
	})
}
