package cluster

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/retry"
)

// Process is a server that keeps its addresses, data and log across restarts. It is not safe for concurrent use.
type Process struct {
	Name    string
	Command []string
	Env     []string // Beside this process's own, from which SPANLOOM_ and OTEL_ variables are left out.
	LogFile string
	Probe   string // A URL that answers 200 once it is ready.

	cmd    *exec.Cmd
	exited chan struct{}
}

// Start starts the process, without waiting for it to be ready.
func (p *Process) Start() error {
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	cmd, exited := exec.Command(p.Command[0], p.Command[1:]...), make(chan struct{})
	cmd.Env = append(child.Environ(), p.Env...)
	cmd.Stdout = struct{ io.Writer }{log} // Through a pipe, so that a limit on the process's files spares its log.
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		log.Close()
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	p.cmd, p.exited = cmd, exited
	go func() {
		defer close(exited)
		defer log.Close()
		_ = cmd.Wait() // The log says more than the exit status.
	}()
	return nil
}

// Running reports whether the process has been started and has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// Check returns nil if the process says that it is ready.
func (p *Process) Check() error {
	resp, err := (&http.Client{Timeout: 5 * time.Second}).Get(p.Probe)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s is not ready: %s", p.Name, body)
	}
	return nil
}

// Await returns once the process is ready, or has exited.
func (p *Process) Await(ctx context.Context) error {
	err := (&retry.Backoff{Max: 200 * time.Millisecond}).Do(ctx, func() error {
		if !p.Running() {
			return nil
		}
		return p.Check()
	})
	if err == nil && !p.Running() {
		log, _ := os.ReadFile(p.LogFile)
		err = fmt.Errorf("%s has exited:\n%s", p.Name, log[max(len(log)-2000, 0):])
	}
	return err
}

// PID returns the id of the running process.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(sig os.Signal) {
	if p.Running() {
		_ = p.cmd.Process.Signal(sig) // Fails only if it exits just now.
	}
}

// Kill is kill -9.
func (p *Process) Kill() { p.end(os.Kill) }

// Stop sends SIGTERM, and waits for the exit.
func (p *Process) Stop() { p.end(syscall.SIGTERM) }

func (p *Process) end(sig os.Signal) {
	if p.Signal(sig); p.cmd != nil {
		<-p.exited
	}
}
