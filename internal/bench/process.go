package bench

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/spanloom/spanloom/internal/child"
)

const (
	// Patience bounds every wait.
	Patience = 5 * time.Minute
	// A poll costs the process that answers it, so polls are no more frequent than this.
	pollEvery = 50 * time.Millisecond
	// Silence is how long a process must do nothing to have nothing left to do. The Collector pauses for up to two seconds.
	Silence = 2500 * time.Millisecond
)

// Command returns a program that inherits no SPANLOOM_ or OTEL_ setting, and is killed when ctx ends.
func Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = child.Environ()
	return cmd
}

// Process is a running program.
type Process struct {
	pid    int
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Start runs cmd with its output in a file in dir.
func Start(cmd *exec.Cmd, dir string) (*Process, error) {
	log, err := os.CreateTemp(dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd.Process.Pid, cmd, log.Name(), make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait()
	}()
	return p, nil
}

// Self stands for this process in Used and Measure.
func Self() *Process { return &Process{pid: os.Getpid()} }

// Run runs cmd to its end, and returns what it printed and what it cost. It fails unless the program succeeds.
func Run(cmd *exec.Cmd, dir string) (output string, cost Cost, err error) {
	start := time.Now()
	p, err := Start(cmd, dir)
	if err != nil {
		return "", cost, err
	}
	for cost.Wall == 0 {
		select {
		case <-p.exited:
			cost.Wall = time.Since(start)
		case <-time.After(10 * time.Millisecond):
			used, _ := Used(p) // The peak that wait reports would be this process's own, from before the exec.
			cost.Peak = max(cost.Peak, used.Peak)
		}
	}
	cost.CPU = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	text, err := os.ReadFile(p.log)
	if !cmd.ProcessState.Success() {
		err = fmt.Errorf("%s: %v: %s", cmd, cmd.ProcessState, text[max(len(text)-500, 0):])
	}
	return string(text), cost, errors.Join(err, os.Remove(p.log))
}

// Kill is kill -9, and returns once the process is gone.
func (p *Process) Kill() { p.end(os.Kill) }

// Stop sends SIGTERM, and returns once the process is gone.
func (p *Process) Stop() { p.end(syscall.SIGTERM) }

func (p *Process) end(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal) // It may have exited.
	<-p.exited
}

// Await polls check until it returns nil. It gives up if the process exits.
func (p *Process) Await(ctx context.Context, check func() error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pollEvery):
			continue
		case <-ctx.Done():
			err = errors.Join(err, ctx.Err())
		case <-p.exited:
			err = errors.New(p.cmd.ProcessState.String())
		}
		log, _ := os.ReadFile(p.log)
		return fmt.Errorf("%s: %w\n%s", filepath.Base(p.cmd.Path), err, log[max(len(log)-2000, 0):])
	}
}

// Usage is what processes have used since they started.
type Usage struct {
	CPU          time.Duration // User and system.
	Memory, Peak float64       // Resident bytes.
}

// Used returns the sum for some processes.
func Used(processes ...*Process) (u Usage, err error) {
	for _, p := range processes {
		proc, err := procfs.NewProc(p.pid)
		if err != nil {
			return u, err
		}
		stat, statErr := proc.Stat()
		status, err := proc.NewStatus()
		if err = errors.Join(statErr, err); err != nil {
			return u, err
		}
		// The total comes in ticks of 10 ms. The threads' own times are exact, but leave out any that has ended.
		var exact time.Duration
		threads, _ := procfs.AllThreads(p.pid)
		for _, thread := range threads {
			schedule, _ := thread.Schedstat()
			exact += time.Duration(schedule.RunningNanoseconds)
		}
		u.CPU += max(exact, time.Duration(stat.CPUTime()*float64(time.Second)))
		u.Memory, u.Peak = u.Memory+float64(status.VmRSS), u.Peak+float64(status.VmHWM)
	}
	return u, nil
}

// AwaitIdle returns when processes last worked, once they have been idle for a while.
func AwaitIdle(ctx context.Context, processes ...*Process) (time.Time, error) {
	const idleShare = 0.05 // Of a core.
	var before Usage
	busy, looked := time.Now(), time.Now()
	err := processes[0].Await(ctx, func() error {
		if time.Since(looked) > 200*time.Millisecond {
			now, err := Used(processes...)
			if err != nil {
				return err
			}
			if (now.CPU - before.CPU).Seconds() > idleShare*time.Since(looked).Seconds() {
				busy = time.Now()
			}
			before, looked = now, time.Now()
		}
		if looked.Sub(busy) < Silence {
			return errors.New("it is still working")
		}
		return nil
	})
	return busy, err
}

// DiskUse returns the size of the files under dir.
func DiskUse(dir string) (bytes float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil { // Retention may have just removed it.
				bytes += float64(info.Size())
			}
		}
		return nil
	})
	return bytes
}
