//go:build services

package e2e_test

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/testkit/servers"
)

func TestServicesCommandsOnEveryStore(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func() (*servers.Server, error){"postgres": servers.Postgres, "mongo": servers.Mongo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tryCommands(t, startIncident(t, "--store", servers.Start(t, start).Database(t)))
		})
	}
}

func TestServicesPromtool(t *testing.T) {
	t.Parallel()
	home, _ := os.UserHomeDir()
	promtool, err := exec.LookPath(filepath.Join(cmp.Or(os.Getenv("SPANLOOM_CACHE"), filepath.Join(home, ".cache", "spanloom")), "bin", "promtool"))
	if err != nil {
		if promtool, err = exec.LookPath("promtool"); err != nil {
			t.Fatal("promtool is neither in $SPANLOOM_CACHE/bin nor on the PATH; it comes with Prometheus")
		}
	}
	run := func(stdin string, args ...string) {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Dir = "../../deploy/monitoring"
		rig.Run(t, cmd, strings.NewReader(stdin)).OK(t)
	}
	run("", "check", "rules", "alerts.yaml")
	run("", "test", "rules", "alerts_test.yaml")
	run(scrapeMetrics(t, startIncident(t)), "check", "metrics")

	rules := []byte("groups:\n- name: queries\n  rules:\n") // promtool parses queries only as rules.
	for i, query := range monitoringQueries(t) {
		rules = fmt.Appendf(rules, "  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(query, "$__rate_interval", "1m"))
	}
	run("", "check", "rules", rig.File(t, "queries.yaml", string(rules)))
}
