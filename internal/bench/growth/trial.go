package growth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/testkit/servers"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// trial is one run of an experiment. After its first error it does nothing more.
type trial struct {
	*bench.Service
	ctx      context.Context // What the trial starts ends with it.
	bin      string
	input    input
	shape    bench.Shape     // Its Turns is the size.
	database *servers.Server // If the store has a server.
	figures  []Figure        // With only Small set.
	err      error
	leftOut  bool // What it needs is not on this machine, as err says.
}

func (t *trial) run(ctx context.Context, experiment func(*trial)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t.ctx = ctx
	if experiment(t); t.Service != nil {
		t.Close()
	}
	if t.database != nil {
		return errors.Join(t.err, t.database.Close())
	}
	return t.err
}

// start reports whether the service is ready.
func (t *trial) start(o bench.Options) bool {
	t.do(func() (err error) {
		o.Bin, o.SampleRate = t.bin, t.shape.SampleRate
		t.Service, err = bench.StartService(t.ctx, o)
		return err
	})
	return t.err == nil
}

// do runs a step that is not timed.
func (t *trial) do(step func() error) {
	if t.err == nil {
		t.err = step()
	}
}

// time notes the median cost of some runs of work, which returns what it used outside the service and its database.
func (t *trial) time(f Figure, runs int, work func() (bench.Cost, error)) {
	t.do(func() error {
		f.Name = cmp.Or(f.Name, f.What)
		var costs []bench.Cost
		for range runs {
			var outside bench.Cost
			before := t.databaseCPU()
			cost, err := bench.Measure(1, func() (err error) {
				outside, err = work()
				return err
			}, t.Process)
			if err != nil {
				return fmt.Errorf("%s: %w", f.Name, err)
			}
			cost.CPU, cost.Peak = cost.CPU+outside.CPU+t.databaseCPU()-before, cost.Peak+outside.Peak
			costs = append(costs, cost)
		}
		f.Small = bench.MedianCost(costs)
		t.figures = append(t.figures, f)
		return nil
	})
}

func (t *trial) databaseCPU() (used time.Duration) {
	if t.database != nil {
		used, _ = t.database.CPU() // It reads /proc, as Measure does, which reports the error.
	}
	return used
}

// take times the input until every sink has it.
func (t *trial) take(what string, encode bench.Encoding, send bench.Sender) *data {
	d := t.input.make(t.shape)
	batches := slices.Collect(bench.Batches(d.steps, encode, 1024))
	t.time(Figure{What: what}, 1, func() (bench.Cost, error) {
		for _, b := range batches { // One at a time, or the end of a large trace could overtake its middle.
			if err := send(t.ctx, b); err != nil {
				return bench.Cost{}, err
			}
		}
		return bench.Cost{}, t.AwaitClosed(t.ctx, len(d.truths))
	})
	return d
}

// command times a command line, whose output must hold want. Each capital word in it stands for the next value.
func (t *trial) command(f Figure, runs int, want, line string, values ...any) {
	words := strings.Fields(line)
	for i, word := range words {
		if word != strings.ToLower(word) {
			words[i], values = fmt.Sprint(values[0]), values[1:]
		}
	}
	f.What = cmp.Or(f.What, "`"+line+"`")
	t.time(f, runs, func() (bench.Cost, error) { return t.expect(want, t.Program(t.ctx, words[0], words[1:]...)) })
}

func (t *trial) expect(want string, cmd *exec.Cmd) (bench.Cost, error) {
	output, cost, err := bench.Run(cmd, t.Dir)
	if err == nil && !strings.Contains(output, want) {
		err = fmt.Errorf("the output lacks %q:\n%.1000s", want, output)
	}
	return cost, err
}

// sum adds up a figure of the stored summaries.
func (t *trial) sum(of func(*trace.Summary) int) (total int) {
	t.do(func() error {
		summaries, err := t.Summaries(t.ctx, time.Unix(1, 0))
		for i := range summaries {
			total += of(&summaries[i])
		}
		return err
	})
	return total
}

func (t *trial) expectSum(what string, want int, of func(*trace.Summary) int) {
	if got := t.sum(of); t.err == nil && got != want {
		t.err = fmt.Errorf("%d %s were stored, not %d", got, what, want)
	}
}

func spanCount(s *trace.Summary) int { return s.SpanCount }

// expectStored fails unless the summaries add up, and the store has every error trace whole.
func (t *trial) expectStored(d *data) {
	t.expectSum("spans", len(d.truths)*d.spans, spanCount)
	t.expectWhole(d, func(id events.TraceID) (bench.Arrival, error) { return t.Stored(t.ctx, id) })
}

func (t *trial) expectWhole(d *data, fetch func(events.TraceID) (bench.Arrival, error)) {
	t.do(func() error {
		for _, truth := range d.truths {
			if !truth.Failed {
				continue
			}
			if got, err := fetch(truth.ID); err != nil || len(got.Spans) != d.spans || got.Failures() != 1 {
				return errors.Join(fmt.Errorf("error trace %s has %v", truth.ID, got), err)
			}
		}
		return nil
	})
}
