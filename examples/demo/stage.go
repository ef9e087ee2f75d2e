package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/child"
)

const patience = time.Minute

// stage owns the demo's processes, and the temporary folder that has all their files.
type stage struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	bin, dir string
	server   string
	env      []string
	running  []chan struct{}
}

func newStage(ctx context.Context, bin string) (*stage, error) {
	bin, err := filepath.Abs(bin)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "spanloom-demo-")
	if err != nil {
		return nil, err
	}
	s := &stage{bin: bin, dir: dir, env: append(child.Environ(), "TMPDIR="+dir, "TMP="+dir)}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	return s, nil
}

func (s *stage) clear() {
	s.cancel(nil)
	for _, exited := range s.running {
		<-exited
	}
	os.RemoveAll(s.dir)
}

func (s *stage) command(path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, path, args...)
	cmd.Env = s.env
	return cmd
}

// start runs a process in the background. If it exits with an error, that ends the demo.
func (s *stage) start(cmd *exec.Cmd) error {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.running = append(s.running, exited)
	go func() {
		defer close(exited)
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() > 0 && output.Len() > 0 { // Not one that was killed.
			s.cancel(fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, &output))
		}
	}()
	return nil
}

func (s *stage) startService(args ...string) error {
	web, nats := child.FreeAddress(), child.FreeAddress()
	args = append(args, "--data", filepath.Join(s.dir, "data"), "--http", web, "--grpc", child.FreeAddress(), "--nats-listen", nats)
	if err := s.start(s.command(filepath.Join(s.bin, "assembler"), args...)); err != nil {
		return fmt.Errorf("%w\nTry: make build", err)
	}
	s.server = "http://" + web
	s.env = append(s.env, "SPANLOOM_SERVER="+s.server, "SPANLOOM_NATS=nats://"+nats)
	return s.await("the service", func() bool { return s.read("/readyz", nil) == nil })
}

func (s *stage) startAgent(name string, tasks ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := s.command(self, append([]string{"-agent", name}, tasks...)...)
	return cmd, s.start(cmd)
}

func (s *stage) await(what string, done func() bool) error {
	deadline := time.After(patience)
	for !done() {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-deadline:
			return errors.New("gave up waiting for " + what)
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
	return nil
}

// show runs a command as if it had been typed.
func (s *stage) show(program string, args ...string) error {
	fmt.Printf("\n$ %s %s\n", program, strings.Join(args, " "))
	cmd := s.command(filepath.Join(s.bin, program), args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
