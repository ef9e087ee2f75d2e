// Package rebuild assembles the log again, beside the live service, for a sink
// that lost its results or never had them.
//
// It runs the live assembler, one for each partition, on the log's own time, so
// it gives the same results and revisions in bounded memory. Reading,
// assembling and writing overlap. It writes nothing to the bus.
package rebuild

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

const (
	// After an interrupt, what has been assembled gets this long to be written, so that resuming repeats nothing.
	drainTime = 3 * time.Second
	// A checkpoint costs a snapshot of every partition.
	checkpointEvery = 3 * time.Second
)

// Job is a rebuild.
type Job struct {
	Bus *bus.Bus
	// Assembler has the timeouts, rules and masking. Its Memory is for all partitions together.
	Assembler assembler.Config
	// Write takes each batch, and returns nil once it is durable. An error ends the rebuild.
	Write func(context.Context, []trace.Result) error
	// Progress, if set, is called after each batch is written.
	Progress func(State)
	// Checkpoint, if set, gets a state to resume from: every few seconds, and on an interrupt.
	Checkpoint func(State) error
	Log        *slog.Logger
}

// State is what a rebuild covers and how far it has come. Begin gives the first.
type State struct {
	// Wanted is the stretch of the log whose traces are written. The rest of
	// Log counts too, since a trace may begin before that stretch, or end after it.
	Wanted, Log trace.Range
	Now         events.Time // The server's, when Log ended.

	Cursor bus.Position
	// Snapshots has one for each partition, in a checkpoint only.
	Snapshots [][]byte `json:",omitempty"`
	Counts
}

// Counts say what a rebuild has met.
type Counts struct {
	Turns, Kept, Spans int
	Running            int    // Turns that were still open at the end. They are left to the live service.
	Undecodable        int    // Messages.
	Trimmed            uint64 // Messages that retention took while the rebuild was on its way to them.
}

// Begin returns the state of a rebuild of the traces that have events in a window, by the log's time.
func Begin(ctx context.Context, b *bus.Bus, window when.Window) (State, error) {
	info, err := b.Events().Info(ctx)
	if err != nil {
		return State{}, err
	}
	s := State{Log: trace.Range{First: max(info.State.FirstSeq, 1), Last: info.State.LastSeq}, Now: events.At(info.TimeStamp)}
	firstAt := func(t events.Time, otherwise uint64) uint64 {
		if t == 0 || err != nil {
			return otherwise
		}
		var m bus.Message
		if m, err = b.Events().Since(ctx, t); errors.Is(err, bus.ErrNoMessage) {
			m.Seq, err = s.Log.Last+1, nil
		}
		return m.Seq
	}
	s.Wanted = trace.Range{First: firstAt(window.Since, 1), Last: firstAt(window.Until, s.Log.Last+1) - 1}
	s.Cursor.Seq = s.Log.First - 1
	return s, err
}

// Done returns the share of the work that is behind, from 0 to 1.
func (s *State) Done() float64 {
	if s.Cursor.Seq >= s.Log.Last {
		return 1
	}
	return float64(s.Cursor.Seq+1-s.Log.First) / float64(s.Log.Last+1-s.Log.First)
}

// output is results, and the state once they are written.
type output struct {
	results []trace.Result
	state   State
	batches int // Of the log, that they come from.
	spans   int
}

// full reports whether it must be written before more is assembled. Until
// then it grows while the sink is busy, so that a wait for the disk holds up nothing else.
func (o *output) full() bool {
	const mostBatches, mostHeld = 4, 1 << 14 // Results and spans, each of about a kilobyte.
	return o.batches >= mostBatches || len(o.results)+o.spans >= mostHeld || o.state.Snapshots != nil
}

// Run goes on from a state to the end of its log, and returns the state that it has written.
func (j Job) Run(ctx context.Context, from State) (State, error) {
	if from.Wanted.First > from.Wanted.Last {
		return from, nil
	}
	if _, err := j.Bus.Tombstones(ctx); err != nil {
		return from, err
	}
	m, err := j.restore(ctx, from)
	if err != nil {
		return from, err
	}
	draining, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	grace := time.Duration(0)
	if j.Checkpoint != nil {
		grace = drainTime
	}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()
	stages, work := errgroup.WithContext(draining)
	reading, stopReading := context.WithCancel(work)
	defer stopReading()
	defer context.AfterFunc(ctx, stopReading)()

	inputs, outputs, written, finished := make(chan input, readAhead), make(chan output), from, false
	stages.Go(func() error {
		defer close(inputs)
		return j.read(reading, from, inputs)
	})
	stages.Go(func() (err error) {
		defer close(outputs)
		finished, err = j.assemble(work, ctx.Done(), m, inputs, outputs)
		return err
	})
	stages.Go(func() error {
		for out := range outputs {
			if err := j.write(work, &out); err != nil {
				return err
			}
			written = out.state
		}
		return nil
	})
	if err = stages.Wait(); err == nil && !finished {
		err = ctx.Err()
	}
	return written, err
}

// assemble reports whether it reached the end of the log. After an interrupt it hands over only what it has.
func (j *Job) assemble(ctx context.Context, interrupt <-chan struct{}, m *machine, inputs <-chan input, outputs chan<- output) (finished bool, err error) {
	var out output
	for saved := time.Now(); inputs != nil || out.batches > 0; {
		more, ready := inputs, outputs
		if out.full() {
			more = nil
		} else if out.batches == 0 {
			ready = nil
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-interrupt:
			interrupt, inputs = nil, nil
		case ready <- out:
			out = output{results: make([]trace.Result, 0, len(out.results))}
		case in, open := <-more:
			if !open {
				inputs = nil
				break
			}
			if err := m.fold(ctx, in, &out); err != nil {
				return false, err
			}
			if finished = in.last; j.Checkpoint != nil && !finished && time.Since(saved) > checkpointEvery {
				out.state, saved = m.checkpoint(), time.Now()
			}
		}
	}
	if j.Checkpoint != nil && !finished {
		err = send(ctx, outputs, output{state: m.checkpoint()})
	}
	return finished, err
}

func (j *Job) write(ctx context.Context, out *output) error {
	var erased []events.SessionDigest
	err := j.backoff("reading the tombstones").Do(ctx, func() (err error) {
		erased, err = j.Bus.Tombstones(ctx)
		return err
	})
	if len(erased) > 0 { // The assemblers obey too, but a session may be erased after they have passed it.
		out.results = slices.DeleteFunc(out.results, func(r trace.Result) bool { return j.Bus.Erased(events.Digest(r.Session)) })
	}
	if err == nil && len(out.results) > 0 {
		err = j.Write(ctx, out.results)
	}
	if err == nil && out.state.Snapshots != nil {
		if err = j.Checkpoint(out.state); err != nil {
			err = fmt.Errorf("save the place to resume from: %w", err)
		}
	}
	if err == nil && j.Progress != nil {
		j.Progress(out.state)
	}
	return err
}

func (j *Job) backoff(what string) *retry.Backoff {
	return &retry.Backoff{Max: time.Second, Log: j.Log, What: what}
}

func send[T any](ctx context.Context, to chan<- T, v T) error {
	select {
	case to <- v:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
