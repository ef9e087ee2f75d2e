//go:build services

package e2e_test

import (
	"bufio"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/cluster"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/testkit/servers"
	"github.com/spanloom/spanloom/pkg/consumer"
)

// notRun has the beginnings of the commands that this test leaves out, and why.
var notRun = map[string]string{
	"make ":        "these build and test the project",
	"go ":          "it needs a module of the reader's; the SDK's own tests make one",
	"pip ":         "it installs Python packages",
	"npm ":         "the TypeScript example has a test of its own",
	"nats backup ": "the NATS command line is not among the tests' tools; TestBackupAndRestore makes its requests",
}

// The files that the commands name.
const manualFiles = `
cp "$0"/events.jsonl .
cp "$0"/claude-code.jsonl hooks.jsonl
cp "$0"/otlp.json collector.jsonl
gzip <collector.jsonl >collector.json.gz
echo "exporters: [{name: jaeger, otlp: {url: '$1'}}]" >spanloom.yaml
echo 'sampling: {rate: 0.5}' >proposed.yaml
mv cert.pem server.pem; mv key.pem server.key
replay --all --to sqlite:traces.db`

// A shell runs each command against a service that has the examples' sessions and ids, with real
// servers in place of those that are named. An assembler only checks its settings.
func TestServicesCommandsInTheManualSucceed(t *testing.T) {
	t.Parallel()
	s, backend, dir := startIncident(t), newOTLPBackend(t), t.TempDir()
	const supportTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
	s.Post(healthyTurn("support-7731", supportTrace, "")...)
	s.Await(supportTrace, nil)
	ours := strings.NewReplacer("http://127.0.0.1:4418", s.URL, "http://127.0.0.1:4318", backend.url,
		"postgres://db/spanloom", servers.Start(t, servers.Postgres).Database(t))
	rig.Binary(t, "cmd/traces")
	rig.Binary(t, "cmd/replay")
	shell := func(script string, args ...string) *exec.Cmd {
		const programs = `assembler() { command assembler "$@" --check; }; curl() { command curl -sSf --noproxy '*' "$@"; }` + "\n"
		cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", programs + ours.Replace(script)}, args...)...)
		cmd.Dir, cmd.Env = dir, append(child.Environ(), "PATH="+filepath.Dir(rig.Binary(t, "cmd/assembler"))+":"+os.Getenv("PATH"),
			"SPANLOOM_SERVER="+s.URL, "HOME="+dir, "XDG_CACHE_HOME="+dir)
		if !strings.HasPrefix(script, "assembler") && !strings.HasPrefix(script, "export") {
			cmd.Env = append(cmd.Env, "SPANLOOM_NATS="+s.NATS)
		}
		return cmd
	}
	samples, err := filepath.Abs("testdata/ingest")
	testkit.Must(t, err)
	_, _, err = cluster.Certificate(dir)
	testkit.Must(t, err)
	rig.Run(t, shell(manualFiles, samples, backend.url), nil).OK(t)

	// A command goes on over continued lines and a here-document, and takes the variables set just before it.
	command := regexp.MustCompile(`(?m)^(?:export .*\n)?(?:.*<<'END'\n(?s:.*?)\nEND|(?:.*\\\n)*.+)$`)
	b := s.Bus()
	eachBlock(t, "sh", func(page, block string) {
		for _, line := range command.FindAllString(block, -1) {
			if slices.ContainsFunc(slices.Collect(maps.Keys(notRun)), func(start string) bool { return strings.HasPrefix(line, start) }) {
				continue
			}
			if strings.Contains(line, "rm billing") {
				_, err := consumer.Results(t.Context(), b, consumer.Config{Name: "billing"})
				testkit.Must(t, err)
			}
			if strings.Contains(line, "--follow") {
				wantALine(t, shell("exec "+line))
				continue
			}
			out := rig.Run(t, shell(line), nil)
			ok := out.Code == 0
			if strings.HasSuffix(line, "--resume") { // The run before it was not interrupted.
				ok = out.Code == 1 && strings.Contains(out.Stderr, "nothing to resume")
			}
			if !ok {
				t.Errorf("%s: %s\nexit code %d: %s", page, line, out.Code, out.Stderr)
			}
		}
	})
}

// wantALine ends a command once it has printed a line.
func wantALine(t *testing.T, cmd *exec.Cmd) {
	stdout, err := cmd.StdoutPipe()
	testkit.Must(t, err)
	cmd.Stderr = t.Output()
	testkit.Must(t, cmd.Start())
	defer time.AfterFunc(testkit.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if _, err := bufio.NewReader(stdout).ReadString('\n'); err != nil {
		t.Errorf("%s printed nothing: %v", cmd, err)
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}
