package e2e_test

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	tt "github.com/spanloom/spanloom/internal/tracertest"
)

// The blocks are put into one program, which runs against a service. Any other must be part of an example that go test runs.
func TestGoInTheManualRuns(t *testing.T) {
	t.Parallel()
	s := rig.Start(t)
	var blocks []string
	eachBlock(t, "go", func(_, block string) { blocks = append(blocks, block) })
	take := func(text string) (string, error) {
		i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, text) })
		if i < 0 {
			return "", fmt.Errorf("no block of the manual has %s", text)
		}
		block := blocks[i]
		blocks = slices.Delete(blocks, i, i+1)
		return strings.ReplaceAll(block, bus.DefaultURL, s.NATS), nil
	}
	frame, err := template.New("main.go.tmpl").Funcs(template.FuncMap{"snippet": take}).ParseFiles("testdata/manual/main.go.tmpl")
	testkit.Must(t, err)
	var source strings.Builder
	testkit.Must(t, frame.Execute(&source, nil))
	wantInExamples(t, blocks)

	dir := filepath.Dir(rig.File(t, "app.conf", "port = 8080"))
	program := filepath.Join(dir, "manual.exe")
	rig.Run(t, exec.Command("go", "build", "-o", program, rig.File(t, "main.go", source.String())), nil).OK(t)
	cmd := exec.CommandContext(t.Context(), program)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(child.Environ(), "SPANLOOM_NATS="+s.NATS), t.Output()
	stdout, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	testkit.Must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	defer time.AfterFunc(testkit.Patience, func() { _ = cmd.Process.Kill() }).Stop()

	paged, err := bufio.NewReader(stdout).ReadString('\n')
	testkit.Must(t, err)
	first, second := s.AwaitSummaries("session=s-1", 1)[0], s.AwaitSummaries("session=s-2", 1)[0]
	wantText(t, paged, second.ID.String()+` failed in session "s-2"`)
	tt.Stored(t, s, first.ID, 3).Is("turn:ops-bot[iteration 1[tool:read_file]]")
	tree := tt.Stored(t, s, second.ID, 4)
	tree.Is("turn:ops-bot[llm:local-7b tool:delete_file!error subagent:researcher]")
	tt.Equal(t, "reason", tt.Attr(tree.Span("delete_file"), "agent.decision.reason"), "It is stale")
	tt.Equal(t, "input tokens", second.Usage.Input.N(), 12)
}

func wantInExamples(t *testing.T, blocks []string) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var examples strings.Builder
	for _, text := range projectFiles(t, ".go") {
		for function := range strings.SplitSeq(text, "\nfunc ") {
			if strings.HasPrefix(function, "Example") && strings.Contains(function, "// Output:") {
				examples.WriteString(squeeze(function))
			}
		}
	}
	for _, block := range blocks {
		if !strings.Contains(examples.String(), squeeze(block)) {
			t.Errorf("neither testdata/manual nor an example with output runs\n%s", block)
		}
	}
}
