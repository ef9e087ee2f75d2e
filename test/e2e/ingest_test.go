package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

const ingestData = "testdata/ingest/"

// storedTraces returns the traces that match a query, oldest first.
func storedTraces(t *testing.T, s *rig.Service, query string) (all []trace.Trace) {
	t.Helper()
	summaries, err := s.Summaries(query)
	testkit.Must(t, err)
	for _, summary := range slices.Backward(summaries) {
		all = append(all, s.Await(summary.ID.String(), nil))
	}
	return all
}

// storedOutline draws the traces that match a query.
func storedOutline(t *testing.T, s *rig.Service, query string) string {
	t.Helper()
	var b strings.Builder
	for _, found := range storedTraces(t, s, query) {
		b.WriteString(otlptest.Outline(found.Spans))
	}
	return b.String()
}

func wantOutline(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(strings.TrimSpace(want), strings.TrimSpace(got)); diff != "" {
		t.Errorf("the trees differ (-want +got):\n%s", diff)
	}
}

// changesNothing fails if again, which must wait for its own effect, changes any stored trace.
func changesNothing(t *testing.T, s *rig.Service, again func()) {
	t.Helper()
	snapshot := func() []string {
		text, err := json.MarshalIndent(storedTraces(t, s, ""), "", " ")
		testkit.Must(t, err)
		return strings.Split(string(text), "\n")
	}
	before := snapshot()
	again()
	if diff := cmp.Diff(before, snapshot()); diff != "" {
		t.Errorf("a repeat changed the store (-before +after):\n%.4000s", diff)
	}
}

func importText(t *testing.T, s *rig.Service, text string) rig.Output {
	t.Helper()
	return rig.Run(t, rig.Command(t, "cmd/traces", "--server", s.URL, "import"), strings.NewReader(text))
}

// checkRepeats sends the files again, and then the whole log as replay prints it.
func checkRepeats(t *testing.T, s *rig.Service, files ...string) {
	t.Helper()
	changesNothing(t, s, func() {
		if len(files) > 0 {
			s.Traces(append([]string{"import"}, files...)...).OK(t)
		}
		log := s.Replay("--all", "--json").OK(t)
		s.Post(log)
		importText(t, s, log).OK(t) // It returns once the assembler has dealt with both.
	})
}

func TestImportReadsEveryFormat(t *testing.T) {
	t.Parallel()
	s := rig.Start(t)
	files := []string{ingestData + "events.jsonl", ingestData + "claude-code.jsonl", ingestData + "codex.jsonl", ingestData + "aimon.jsonl", ingestData + "otlp.json"}
	s.Traces(append([]string{"import"}, files...)...).OK(t)
	for session, want := range map[string]string{
		"s-1": `
turn ops-bot ok
  iteration iteration 1 ok
    llm m ok 1200/340
    tool Read error`,
		"claude-1": `
turn claude-code ok
  tool Read ok
  tool Agent ok
    subagent Explore ok
      tool Grep ok
  tool Bash error
  compaction compaction:auto ok
turn claude-code interrupted
  tool Bash interrupted
turn claude-code error`,
		"codex-1": `
turn codex ok
  tool Bash ok`,
		"aimon-1": `
turn ops ok
  iteration iteration 1 ok 10/5
    tool Read error
  iteration iteration 2 ok
turn ops interrupted
  iteration iteration 1 interrupted`,
		"thread-1": `
turn planner ok
  llm chat gpt-4o ok 120/30
  tool lookup error`,
	} {
		t.Run(session, func(t *testing.T) {
			wantOutline(t, storedOutline(t, s, "session="+session), want)
		})
	}
	if log := s.Replay("claude-1", "--json").OK(t); strings.Contains(log, "Tidy the notes") || !strings.Contains(log, "/work/notes.txt") {
		t.Errorf("by default the log must have the arguments of tools, and no prompt:\n%s", log)
	}
	checkRepeats(t, s, files...)

	t.Run("into another service", func(t *testing.T) {
		other := rig.Start(t)
		importText(t, other, s.Replay("--all", "--json").OK(t)).OK(t)
		for _, original := range storedTraces(t, s, "") {
			wantOutline(t, otlptest.Outline(other.Await(original.ID.String(), nil).Spans), otlptest.Outline(original.Spans))
		}
	})
}

func TestReplayOfNativeFramesIsAnExactRepeat(t *testing.T) {
	t.Parallel()
	s := rig.Start(t)
	b := s.Bus()
	for n := range 3 {
		turn := workload.Workload{Seed: 1, ErrorShare: 0.5, Content: 100}.Turn(n, time.Now().Add(-time.Hour))
		testkit.Must(t, b.Publish(t.Context(), bus.Frames(bus.Key(turn.Session), turn.Events)))
	}
	s.AwaitSummaries("", 3)
	checkRepeats(t, s)
}

func TestRecordedHookLogs(t *testing.T) {
	t.Parallel()
	want := map[string]string{
		"claude-tool-run":             "turn claude-code interrupted\n  tool Read ok\n  tool Bash ok\n  tool Read ok",
		"claude-permission-unmatched": "turn claude-code interrupted\n  tool Bash ok\n  tool Read ok\n  tool Bash interrupted",
		"claude-subagents":            "turn claude-code incomplete\n  subagent general-purpose ok\n  subagent workflow-subagent ok",
		"codex-permission":            "turn codex ok\n  tool Bash ok",
	}
	var files []string
	for name := range want {
		files = append(files, testkit.Recording(t, "hooks-"+name+".jsonl"))
	}
	s := rig.Start(t)
	s.Traces(append([]string{"import"}, files...)...).OK(t)
	for name, outline := range want {
		file, err := os.Open(testkit.Recording(t, "hooks-"+name+".jsonl"))
		testkit.Must(t, err)
		var first struct {
			Session string `json:"session_id"`
		}
		testkit.Must(t, json.NewDecoder(file).Decode(&first))
		file.Close()
		wantOutline(t, storedOutline(t, s, "session="+first.Session), outline)
		spans := storedTraces(t, s, "session="+first.Session)[0].Spans
		isCodex := name == "codex-permission"
		if spans[0].Flags.Has(trace.Placeholder) == isCodex {
			t.Errorf("%s: the root has the flags %q", name, spans[0].Flags)
		}
		if notes := spans[1].Annotations; isCodex && (len(notes) != 1 || notes[0].Kind != events.PermissionRequest) {
			t.Errorf("%s: the tool's annotations are %+v", name, notes)
		}
	}
	checkRepeats(t, s, files...)
}

func TestBadLines(t *testing.T) {
	t.Parallel()
	s := rig.Start(t)
	turn := func(id, between string) string {
		return fmt.Sprintf(`{"session":%[1]q,"kind":"on_start","trace_id":%[1]q}`+"\n%s\n"+`{"session":%[1]q,"kind":"on_stop","trace_id":%[1]q}`, id, between)
	}
	for i, c := range []struct{ line, cause string }{
		{`{"session":"s","kind":"pre_tool","name":"Re`, "cut short"},
		{`{"session":"s","kind":pre_tool}`, "not valid JSON"},
		{`{"session":"s"}`, "is required"},
		{`{"session":"s","kind":"llm_started"}`, "span_id"},
		{`{"session":"s","kind":"pre_tool","time":"yesterday"}`, "RFC 3339"},
		{`a note`, "not a JSON object"},
	} {
		id := fmt.Sprint("bad-", i)
		code, answer, err := s.Do(http.MethodPost, "/v1/events", turn("refused", c.line))
		if code != http.StatusBadRequest || !strings.Contains(answer, "line 2") || !strings.Contains(answer, c.cause) {
			t.Errorf("POST of %s: %d %s %v", c.line, code, answer, err)
		}
		file := rig.File(t, "in.jsonl", turn(id, c.line))
		if out := s.Traces("import", file); out.Code != 1 || !strings.Contains(out.Stderr, file+": line 2: ") || !strings.Contains(out.Stderr, c.cause) {
			t.Errorf("import of %s: %+v", c.line, out)
		}
		wantOutline(t, storedOutline(t, s, "session="+id), "turn turn ok")
	}
	if slices.ContainsFunc(testkit.Logged(t, s.Bus()), func(e events.Event) bool { return e.Session == "refused" }) {
		t.Error("the log has events of a request that was refused")
	}
	if out := s.Traces("import", ingestData+"events.jsonl", "missing.jsonl"); out.Code != 1 || !strings.Contains(out.Stderr, "missing.jsonl") {
		t.Errorf("import of a missing file: %+v", out)
	}
}
