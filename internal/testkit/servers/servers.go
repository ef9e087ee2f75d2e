// Package servers starts real database servers for tests and benchmarks, on
// loopback, with their files in a temporary folder. A server that is not
// installed is an error, never a reason to skip.
package servers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/testkit"
)

// Server is a database server that this process started.
type Server struct {
	Bin string // The folder of PostgreSQL's programs.

	dir, port string
	scheme    string
	command   func() *exec.Cmd
	quit      os.Signal
	// prepare makes a database ready for use, and fails while the server is not.
	prepare func(ctx context.Context, database string) error

	process   *exec.Cmd
	exited    chan struct{}
	databases atomic.Int64
}

// Start starts a server, Postgres or Mongo, for as long as a test runs.
func Start(t testing.TB, start func() (*Server, error)) *Server {
	t.Helper()
	s, err := start()
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, s.Close()) })
	return s
}

// launch lets configure set a server up in a new folder and on a free port, and starts it.
func launch(scheme string, configure func(*Server) error) (*Server, error) {
	_, port, err := net.SplitHostPort(child.FreeAddress())
	if err != nil {
		return nil, err
	}
	s := &Server{scheme: scheme, port: port}
	if s.dir, err = os.MkdirTemp("", "spanloom-server"); err == nil {
		err = configure(s)
	}
	if err == nil {
		err = s.Resume()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) url(database string) string {
	return s.scheme + "127.0.0.1:" + s.port + "/" + database
}

// NewDatabase returns the URL of an empty database.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name := "test" + strconv.FormatInt(s.databases.Add(1), 10)
	return s.url(name), s.prepare(ctx, name)
}

// Database is NewDatabase for a test.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	url, err := s.NewDatabase(t.Context())
	testkit.Must(t, err)
	return url
}

// CPU returns the processor time that the server and its children have used. It needs Linux.
func (s *Server) CPU() (total time.Duration, err error) {
	const tick = 10 * time.Millisecond
	all, err := procfs.AllProcs()
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && (stat.PID == s.process.Process.Pid || stat.PPID == s.process.Process.Pid) {
			total += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
		}
	}
	return total, err
}

// Resume starts a server after Stop, with its data and on its port, and waits until it answers.
func (s *Server) Resume() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	process, exited := s.command(), make(chan struct{})
	process.Stdout, process.Stderr = log, log
	if err := process.Start(); err != nil {
		return err
	}
	s.process, s.exited = process, exited
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	go func() {
		_ = process.Wait() // The log says more than the exit status.
		cancel()
		close(exited)
	}()
	for ; ; time.Sleep(20 * time.Millisecond) {
		if _, err = s.NewDatabase(ctx); err == nil {
			return nil
		} else if ctx.Err() != nil {
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("%s did not start: %w\n%s", process.Path, err, output[max(len(output)-4000, 0):])
		}
	}
}

// Stop ends the server and keeps its data.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Signal(s.quit) // It may have exited already.
		<-s.exited
		s.process = nil
	}
}

// Close ends the server and deletes its data.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}
