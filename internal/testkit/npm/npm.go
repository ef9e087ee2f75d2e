// Package npm prepares the Node programs that tests run.
package npm

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Build installs a package's dependencies if they are missing, and then lints, type-checks and compiles it.
func Build(t testing.TB, dir string) {
	t.Helper()
	run := func(args ...string) {
		cmd := exec.CommandContext(t.Context(), "npm", args...)
		cmd.Dir = dir
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("npm %v in %s: %v\n%s", args, dir, err, output)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		run("ci", "--no-audit", "--no-fund")
	}
	run("run", "check")
}
