package e2e_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/trace"
)

var rewriteOutput = flag.Bool("rewrite-output", false, "rewrite testdata/commands/*.txt with what the commands print")

func incidentEvents(t *testing.T) string {
	text, err := os.ReadFile("testdata/commands/events.jsonl")
	testkit.Must(t, err)
	return string(text)
}

// startIncident starts a service at sample rate 0 that has had four turns:
// monday reads a wiki page; friday, in the same session, drops a table because
// a runbook said so; refund fails; and notes is healthy, so it is sampled out.
func startIncident(t *testing.T, args ...string) *rig.Service {
	t.Helper()
	s := rig.Start(t, append([]string{"--sample-rate", "0"}, args...)...)
	lines := strings.SplitAfter(incidentEvents(t), "\n")
	for _, id := range []string{"monday", "friday", "refund", "notes"} { // One at a time, so that the log's order is fixed.
		var turn []string
		for _, line := range lines {
			if strings.Contains(line, `"trace_id":"`+id+`"`) {
				turn = append(turn, strings.TrimSpace(line))
			}
		}
		s.Post(turn...)
		s.Await(id, nil)
		if id == "friday" {
			s.Await("monday", func(t *trace.Trace) bool { return t.Kept })
		}
	}
	return s
}

func TestCommands(t *testing.T) {
	t.Parallel()
	tryCommands(t, startIncident(t))
}

func tryCommands(t *testing.T, s *rig.Service) {
	// In this order: each adds turns that the ones before do not expect.
	for _, step := range []struct {
		name string
		run  func(*testing.T, *rig.Service)
	}{
		{"fit their columns", commandsFit},
		{"filter", commandsFilter},
		{"page", commandsPage},
		{"say what to try", commandsAdvise},
		{"see what is running", commandsSeeRunning},
		{"keep", commandsKeep},
		{"never call the unknown free", commandsPrice},
		{"take odd turns", commandsTakeOddTurns},
		{"find a long turn's delete", commandsFindALongTurnsDelete},
		{"show text as text", commandsShowText},
		{"look after the pipeline", commandsOperate},
		{"answer as described", apiAnswersAsDescribed},
		{"have the metrics that monitoring names", monitoringNamesRealMetrics},
		{"tell what the log has lost", commandsTellOfTrimming},
	} {
		t.Run(step.name, func(t *testing.T) { step.run(t, s) })
	}
}

// ask runs a command with --json, and decodes what it prints.
func ask[T any](t *testing.T, s *rig.Service, args ...string) (v T) {
	t.Helper()
	testkit.Must(t, json.Unmarshal([]byte(s.Traces(append(args, "--json")...).OK(t)), &v))
	return v
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// postTurn sends events of a turn that is alone in its session, given as the rest of their JSON.
func postTurn(s *rig.Service, id string, rest ...string) {
	for i := range rest {
		rest[i] = fmt.Sprintf(`{"session":%q,"trace_id":%[1]q,%s}`, id, rest[i])
	}
	s.Post(rest...)
}

func commandsFit(t *testing.T, s *rig.Service) {
	cursors := regexp.MustCompile(`--cursor=\S{32}`)
	for _, width := range []int{80, 160} {
		var got strings.Builder
		for _, line := range []string{
			"traces ls", "traces ls --limit 2 --user u-204 --since 2025-11-01", "traces ls --limit 1",
			"traces find --text orders_2024", "traces find --text orders_2024 --log",
			"traces show friday", "traces show refund", "traces show notes", "traces show friday --under call_task", "traces show friday call_drop",
			"traces why call_drop", "traces why call_rm", "traces why call_note",
			"traces touched cleanup-41", "traces touched notes-9", "traces touched --target orders_2024 --around 2025-11-07T02:14",
			"traces cost", "traces cost --by agent,feature", "traces cost --compare --since 2025-11-05 --until 2025-11-08 --service ops",
			"traces stats", "traces explain friday", "traces explain monday", "traces explain notes", "traces ps",
			"traces aside",
		} {
			words := append(strings.Fields(line), "--zone", "UTC", "--width", strconv.Itoa(width))
			output := s.Traces(words[1:]...).OK(t)
			for printed := range strings.SplitSeq(output, "\n") {
				if ansi.StringWidth(printed) > width {
					t.Errorf("%s is wider than %d:\n%s", line, width, printed)
				}
			}
			fmt.Fprintf(&got, "$ %s\n%s\n", line, cursors.ReplaceAllString(output, "--cursor=CURSOR"))
		}
		path := fmt.Sprintf("testdata/commands/%d.txt", width)
		if *rewriteOutput {
			testkit.Must(t, os.WriteFile(path, []byte(got.String()), 0o600))
		}
		want, err := os.ReadFile(path)
		testkit.Must(t, err)
		if diff := cmp.Diff(string(want), got.String()); diff != "" {
			t.Errorf("%s differs (-want +got); -rewrite-output updates it:\n%s", path, diff)
		}
	}
}

func TestTheManualShowsRealOutput(t *testing.T) {
	manual, err := os.ReadFile("../../docs/investigating.md")
	testkit.Must(t, err)
	printed, err := os.ReadFile("testdata/commands/80.txt")
	testkit.Must(t, err)
	blocks := regexp.MustCompile("(?s)```text\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
	for _, block := range blocks {
		if !strings.Contains(string(printed), block[1]) {
			t.Errorf("no command prints:\n%s", block[1])
		}
	}
	if len(blocks) == 0 {
		t.Error("the manual shows no output")
	}
}
