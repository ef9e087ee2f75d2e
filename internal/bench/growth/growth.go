// Package growth times what users do at one size and at ten times that.
// Anything that grows faster than its input is a bug.
package growth

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	"github.com/spanloom/spanloom/internal/bench"
)

// Ten times the input may cost at most so many times as much.
const (
	Most          = 12
	MostForLookUp = 2
)

// Figure is the cost of one thing at both sizes: of the service, and of the command if there is one.
type Figure struct {
	Name         string
	LookUp       bool // Its answer is no larger at the larger size.
	Small, Large bench.Cost
}

// Time returns the growth in CPU time.
func (f Figure) Time() float64 { return float64(f.Large.CPU) / float64(f.Small.CPU) }

// Memory returns the growth in peak memory.
func (f Figure) Memory() float64 { return f.Large.Peak / f.Small.Peak }

// Within reports whether it grew no more than it may.
func (f Figure) Within() bool {
	return f.Time() <= Most && f.Memory() <= Most && (!f.LookUp || f.Time() <= MostForLookUp)
}

// Suite is the settings of the experiments.
type Suite struct {
	Bin   string
	Seed  uint64
	Turns int    // The smaller size: of turns, or of spans in one trace.
	Only  string // Leaves out the experiments that lack this in their name.
}

// experiment is run on a new service at each size.
type experiment struct {
	name string
	run  func(*trial)
}

// trial is one run of an experiment. After its first error it does nothing more.
type trial struct {
	*bench.Service
	ctx     context.Context
	shape   bench.Shape
	figures []Figure // With only Small set.
	err     error
}

func (s Suite) run(ctx context.Context, report func(Figure), experiments ...experiment) error {
	for _, e := range experiments {
		if !strings.Contains(e.name, s.Only) {
			continue
		}
		var sizes [2][]Figure
		for i, turns := range []int{s.Turns, 10 * s.Turns} {
			var err error
			if sizes[i], err = s.try(ctx, e, turns); err != nil {
				return fmt.Errorf("%s, at %d: %w", e.name, turns, err)
			}
		}
		for i, f := range sizes[0] {
			f.Name, f.Large = e.name+", "+f.Name, sizes[1][i].Small
			report(f)
		}
	}
	return nil
}

func (s Suite) try(ctx context.Context, e experiment, turns int) ([]Figure, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	shape := bench.Burst(s.Seed, turns)
	service, err := bench.StartService(ctx, bench.Options{Bin: s.Bin, SampleRate: shape.SampleRate})
	if err != nil {
		return nil, err
	}
	defer service.Close()
	t := &trial{Service: service, ctx: ctx, shape: shape}
	e.run(t)
	return t.figures, t.err
}

// do runs a step that is not timed.
func (t *trial) do(step func() error) {
	if t.err == nil {
		t.err = step()
	}
}

// time notes the median cost of some runs of work, which returns what it used outside the service.
func (t *trial) time(f Figure, runs int, work func() (bench.Cost, error)) {
	t.do(func() error {
		var costs []bench.Cost
		for range runs {
			var outside bench.Cost
			cost, err := bench.Measure(1, func() (err error) {
				outside, err = work()
				return err
			}, t.Process)
			if err != nil {
				return fmt.Errorf("%s: %w", f.Name, err)
			}
			cost.CPU, cost.Peak = cost.CPU+outside.CPU, cost.Peak+outside.Peak
			costs = append(costs, cost)
		}
		f.Small = bench.MedianCost(costs)
		t.figures = append(t.figures, f)
		return nil
	})
}

// take times a load until it is stored, and checks it.
func (t *trial) take(encode bench.Encoding, send bench.Sender) {
	t.do(func() error {
		cost, err := t.Take(t.ctx, t.shape.Prepare(encode), send, 0)
		t.figures = append(t.figures, Figure{Name: "take in", Small: cost})
		return err
	})
}

// kind says how a command is timed.
type kind struct {
	lookUp bool
	runs   int
}

var (
	lookUp = kind{true, 5}
	scan   = kind{false, 1}
	change = kind{true, 1} // A second run would find nothing to do.
)

// command times a command line, whose output must hold want. Each capital word in it stands for the next value.
func (t *trial) command(k kind, want, line string, values ...any) {
	words := strings.Fields(line)
	for i, word := range words {
		if word != strings.ToLower(word) {
			words[i], values = fmt.Sprint(values[0]), values[1:]
		}
	}
	t.time(Figure{Name: "`" + line + "`", LookUp: k.lookUp}, k.runs, func() (bench.Cost, error) {
		return t.expect(want, t.Program(t.ctx, words[0], words[1:]...))
	})
}

func (t *trial) expect(want string, cmd *exec.Cmd) (bench.Cost, error) {
	output, cost, err := bench.Run(cmd, t.Dir)
	if err == nil && !strings.Contains(output, want) {
		err = fmt.Errorf("the output lacks %q:\n%.1000s", want, output)
	}
	return cost, err
}
