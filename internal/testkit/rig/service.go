package rig

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/testkit"
)

// Service is an assembler process. It keeps its addresses and data across restarts.
type Service struct {
	URL  string // Of HTTP.
	GRPC string // host:port.
	NATS string // The URL of its embedded server, or the one given with --nats.
	Data string
	Args []string // Used at each Start.
	Env  []string

	t       testing.TB
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// New prepares a service with more arguments, without starting it.
func New(t testing.TB, args ...string) *Service {
	t.Helper()
	web, nats, dir := child.FreeAddress(), child.FreeAddress(), t.TempDir()
	s := &Service{
		URL: "http://" + web, GRPC: child.FreeAddress(), NATS: "nats://" + nats, Data: filepath.Join(dir, "data"),
		t: t, logPath: filepath.Join(dir, "service.log"),
	}
	if i := slices.Index(args, "--nats"); i >= 0 {
		s.NATS = args[i+1]
	}
	s.Args = append([]string{"--data", s.Data, "--http", web, "--grpc", s.GRPC, "--nats-listen", nats}, args...)
	t.Cleanup(func() {
		s.Kill()
		if log := s.Log(); t.Failed() || strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") {
			t.Errorf("the service's log:\n%s", log)
		}
	})
	return s
}

// Start runs a service with more arguments, and returns once it is ready. It is killed when the test ends.
func Start(t testing.TB, args ...string) *Service {
	t.Helper()
	s := New(t, args...)
	s.Start()
	return s
}

// File writes a file that lasts as long as the test, such as a config, and returns its path.
func File(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testkit.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Start starts the process, or starts it again, and returns once it is ready.
func (s *Service) Start() {
	s.t.Helper()
	s.Launch()
	testkit.Eventually(s.t, func() error {
		select {
		case <-s.exited:
			s.t.Fatal("the service exited")
		default:
		}
		code, body, err := s.Do(http.MethodGet, "/readyz", "")
		if err == nil && code != http.StatusOK {
			err = fmt.Errorf("%d %s", code, body)
		}
		return err
	})
}

// Launch starts the process without waiting for it.
func (s *Service) Launch() {
	s.t.Helper()
	log, err := os.OpenFile(s.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testkit.Must(s.t, err)
	defer log.Close()
	cmd, exited := Command(s.t, "cmd/assembler", s.Args...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(cmd.Env, s.Env...)
	testkit.Must(s.t, cmd.Start())
	s.cmd, s.exited = cmd, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
}

// Kill is kill -9.
func (s *Service) Kill() {
	if s.cmd != nil {
		_ = s.cmd.Process.Kill()
		<-s.exited
	}
}

// Stop sends SIGTERM, and fails the test unless the process exits with 0.
func (s *Service) Stop() {
	s.t.Helper()
	s.Signal(syscall.SIGTERM)
	if <-s.exited; !s.cmd.ProcessState.Success() {
		s.t.Fatalf("the service stopped with %v", s.cmd.ProcessState)
	}
}

// Signal sends a signal.
func (s *Service) Signal(sig os.Signal) {
	s.t.Helper()
	testkit.Must(s.t, s.cmd.Process.Signal(sig))
}

// Log returns all that the service has logged.
func (s *Service) Log() string {
	log, _ := os.ReadFile(s.logPath)
	return string(log)
}

// Bus connects to the service's NATS.
func (s *Service) Bus() *bus.Bus {
	s.t.Helper()
	b, err := bus.Connect(bus.Config{URL: s.NATS})
	testkit.Must(s.t, err)
	s.t.Cleanup(b.Close)
	return b
}

// Traces runs the traces program against the service.
func (s *Service) Traces(args ...string) Output {
	s.t.Helper()
	return Run(s.t, Command(s.t, "cmd/traces", append([]string{"--server", s.URL}, args...)...), nil)
}

// Replay runs the replay program against the service's log.
func (s *Service) Replay(args ...string) Output {
	s.t.Helper()
	return Run(s.t, Command(s.t, "cmd/replay", append([]string{"--nats", s.NATS}, args...)...), nil)
}
