package tracer_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
)

func TestAnotherModuleLinksOnlyTheSDK(t *testing.T) {
	const module = "github.com/spanloom/spanloom"
	root, err := filepath.Abs("../..")
	testkit.Must(t, err)
	dir := t.TempDir()
	goTool := func(args ...string) []string {
		var stderr strings.Builder
		cmd := exec.Command("go", args...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off"), &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", args, err, &stderr)
		}
		return strings.Fields(string(out))
	}
	deps := func(packages ...string) []string {
		return goTool(append([]string{"list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}"}, packages...)...)
	}
	for _, name := range []string{"go.mod", "go.sum"} { // With the same versions, nothing needs downloading.
		text, err := os.ReadFile(filepath.Join(root, name))
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	goTool("mod", "edit", "-module=agent", "-require="+module+"@v0.0.0", "-replace="+module+"="+root)
	source := strings.ReplaceAll(`package agent; import (_ "SDK"; _ "SDK/llm"; _ "SDK/decision")`, "SDK", module+"/pkg/tracer")
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "agent.go"), []byte(source), 0o600))

	allowed := append(deps("github.com/nats-io/nats.go/jetstream", "github.com/tinylib/msgp/msgp", "github.com/klauspost/compress/s2", "github.com/tidwall/gjson"), "agent")
	for p := range strings.FieldsSeq("internal/wire internal/rawjson internal/retry pkg/events pkg/redact pkg/risk internal/bus pkg/bus pkg/tracer pkg/tracer/llm pkg/tracer/decision") {
		allowed = append(allowed, module+"/"+p)
	}
	linked := deps(".")
	if !slices.Contains(linked, module+"/pkg/tracer") {
		t.Fatalf("the agent links only %s", linked)
	}
	for _, p := range linked {
		if !slices.Contains(allowed, p) {
			t.Errorf("an agent would link %s", p)
		}
	}
}
