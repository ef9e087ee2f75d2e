package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/workload"
)

const (
	// The agent repeats the content of this many turns under new ids. Making turns as it goes would
	// be counted against the SDK, and holding them all would give its collector a heap that no agent has.
	distinctTurns = 2000
	paceEvents    = 8192
	// The caller is timed on fewer spans at once than make either SDK start sending.
	callerBatch = 500
)

// job is what this program does as an agent, in a process of its own.
type job struct {
	OTel    bool // The OpenTelemetry SDK, in place of ours.
	Address string
	Shape   bench.Shape   // If it leaves turns open, the agent is killed in them.
	Caller  bool          // Time single spans, as many as the shape has, in place of running its turns.
	Pause   time.Duration // After each part of a turn. Without one, the agent runs as fast as its SDK sends.
}

// agentReport is what came of a job.
type agentReport struct {
	Began  time.Time
	CPU    time.Duration // Of the whole process, once it was ready.
	Truths []bench.Truth

	CallerNanos, Allocations, AllocationsOff float64 // Of a span.
}

// spawn runs the job in another process.
func (j job) spawn(ctx context.Context) (r agentReport, err error) {
	self, err := os.Executable()
	if err != nil {
		return r, err
	}
	text, err := json.Marshal(j)
	if err != nil {
		return r, err
	}
	cmd := bench.Command(ctx, self, "-agent", string(text))
	cmd.Stderr = os.Stderr
	out, runErr := cmd.Output()
	if err := json.Unmarshal(out, &r); err != nil { // An agent that was meant to die has reported first.
		return r, fmt.Errorf("the agent: %w", errors.Join(runErr, err))
	}
	return r, nil
}

func beAgent(ctx context.Context, text string) error {
	var j job
	if err := json.Unmarshal([]byte(text), &j); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bench.Patience)
	defer cancel()
	on, off, err := j.sdks(ctx)
	if err != nil {
		return err
	}
	var r agentReport
	if j.Caller {
		err = r.timeCaller(ctx, on, off, j.Shape)
	} else {
		err = r.runTurns(ctx, on, j.Shape, j.Pause)
	}
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(r)
	}
	if err == nil && j.Shape.To > 0 {
		err = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	return err
}

func (j job) sdks(ctx context.Context) (on, off sdk, err error) {
	if j.OTel {
		on, err = newOTelSDK(ctx, j.Address)
		return on, otelOff, err
	}
	on, err = newSpanloomSDK(j.Address)
	return on, spanloomSDK{}, err
}

func callsOf(turn *workload.Turn) (calls []call) {
	for i := range turn.Events {
		calls = append(calls, newCall(&turn.Events[i]))
	}
	return calls
}

func (r *agentReport) runTurns(ctx context.Context, sdk sdk, shape bench.Shape, pause time.Duration) error {
	turns := make([]*workload.Turn, min(shape.Turns, distinctTurns))
	calls := make([][]call, len(turns))
	for i := range turns {
		turns[i] = shape.At(i, time.Now())
		calls[i] = callsOf(turns[i])
	}
	sessions := make([]string, max(shape.Turns/workload.TurnsPerSession, 1))
	for i := range sessions {
		sessions[i] = shape.Session(i * workload.TurnsPerSession)
	}
	type stack struct {
		open  [3]context.Context // The turn, an iteration and a call.
		depth int
	}
	stacks := make([]stack, shape.Turns)
	r.Truths = make([]bench.Truth, shape.Turns)
	runtime.GC()

	r.Began, r.CPU = time.Now(), -ownCPU()
	sent := 0
	for step := range shape.Schedule(func(position int) *workload.Turn { return turns[position%len(turns)] }) {
		s, truth := &stacks[step.Position], &r.Truths[step.Position]
		for i := step.From; i < step.To; i++ {
			switch c := &calls[step.Position%len(turns)][i]; {
			case i == 0:
				s.open[0], truth.ID = sdk.startTurn(ctx, sessions[step.Position%len(sessions)], c)
				s.depth, truth.Failed, truth.Usage = 1, step.Failed, step.Usage
			case c.opens:
				s.open[s.depth] = sdk.start(s.open[s.depth-1], c)
				s.depth++
			default:
				s.depth--
				sdk.end(s.open[s.depth], c)
				s.open[s.depth] = nil
			}
			if sent++; sent%paceEvents == 0 && pause == 0 {
				if err := sdk.pace(ctx); err != nil {
					return err
				}
			}
		}
		time.Sleep(pause)
	}
	err := sdk.flush(ctx)
	r.CPU += ownCPU()
	return err
}

func ownCPU() time.Duration {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u) // It fails only on a bad argument.
	return time.Duration(u.Utime.Nano() + u.Stime.Nano())
}

// timeCaller takes the median batch. Each SDK's queue is emptied between batches, off the clock.
func (r *agentReport) timeCaller(ctx context.Context, on, off sdk, shape bench.Shape) error {
	calls := callsOf(shape.At(0, time.Now()))
	root, iteration, end := &calls[0], &calls[1], &calls[len(calls)-1] // An iteration has ten attributes and no more.
	type timing struct{ nanos, allocations float64 }
	batch := func(sdk sdk, session string) timing {
		turn, _ := sdk.startTurn(ctx, session, root)
		defer sdk.end(turn, end)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		start := time.Now()
		for range callerBatch {
			sdk.span(turn, iteration)
		}
		took := time.Since(start)
		runtime.ReadMemStats(&after)
		return timing{float64(took) / callerBatch, float64((after.Mallocs - before.Mallocs) / callerBatch)}
	}
	r.AllocationsOff = batch(off, "").allocations
	var timings []timing
	for i := range 1 + shape.Spans()/callerBatch {
		timings = append(timings, batch(on, fmt.Sprint("caller-", i)))
		if err := on.flush(ctx); err != nil {
			return err
		}
	}
	r.CallerNanos = bench.Median(timings, func(t timing) float64 { return t.nanos }).nanos
	r.Allocations = bench.Median(timings, func(t timing) float64 { return t.allocations }).allocations
	return nil
}
