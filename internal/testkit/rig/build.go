// Package rig runs the built programs for end-to-end tests, on free loopback ports.
package rig

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/spanloom/spanloom/internal/child"
)

const module = "github.com/spanloom/spanloom/"

var (
	binDir   string
	building sync.Map // Of func() error, by package.
)

// Main is the TestMain of a package that uses Binary.
func Main(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "spanloom-bin-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// Binary returns the path of a program of this module, such as cmd/traces, which it builds on first use.
// With SPANLOOM_TEST_RACE set, it builds with the race detector.
func Binary(t testing.TB, pkg string) string {
	t.Helper()
	out := filepath.Join(binDir, path.Base(pkg))
	build, _ := building.LoadOrStore(pkg, sync.OnceValue(func() error {
		if binDir == "" {
			return errors.New("TestMain must call rig.Main")
		}
		// From this module's own folder, since a test's module may lack the programs' dependencies.
		root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", strings.TrimSuffix(module, "/")).Output()
		if err != nil {
			return err
		}
		cmd := exec.Command("go", "build", fmt.Sprint("-race=", os.Getenv("SPANLOOM_TEST_RACE") != ""), "-ldflags=-s", "-o", out, module+pkg)
		cmd.Dir = strings.TrimSpace(string(root))
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", pkg, err, output)
		}
		return nil
	}))
	if err := build.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return out
}

// Command returns a program of this module, ready to run, which is killed when the test ends.
// It inherits no SPANLOOM_ or OTEL_ variable.
func Command(t testing.TB, pkg string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), Binary(t, pkg), args...)
	cmd.Env = append([]string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}, child.Environ()...)
	return cmd
}

// Output is what a program printed, and how it ended.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end, with stdin if that is not nil.
func Run(t testing.TB, cmd *exec.Cmd, stdin io.Reader) Output {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = cmp.Or(stdin, cmd.Stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil && cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// OK returns the standard output of a program that must have succeeded.
func (o Output) OK(t testing.TB) string {
	t.Helper()
	if o.Code != 0 {
		t.Fatalf("exit code %d\n%s%s", o.Code, o.Stdout, o.Stderr)
	}
	return o.Stdout
}
