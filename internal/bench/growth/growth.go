// Package growth times what users do at one size and at ten times that.
// Anything that grows faster than its input is a bug.
package growth

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/spanloom/spanloom/internal/bench"
)

// Ten times the input may cost at most so many times as much.
const (
	Most          = 12
	MostForLookUp = 2
)

// Figure is the cost of one thing at both sizes: of the service, and of any command, agent or database that takes part.
type Figure struct {
	Name         string // In full.
	What, Input  string // Its row and column in a table. Several figures may share them.
	LookUp       bool   // What it has to read is no larger at the larger size.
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
	Turns int // The smaller size: of turns, or of spans in one trace.
	// Only is a regular expression for the names of experiments, which are
	// in/WAY/INPUT, out/SINK/INPUT and commands/INPUT.
	Only string
}

// experiment is run on a new service at each size.
type experiment struct {
	name  string
	input input
	run   func(*trial)
}

// Run times every way in, every sink and every command. It goes on after an experiment that fails, so that the rest of a long run is not lost.
func (s Suite) Run(ctx context.Context) (r Report, failures error) {
	r = Report{Turns: s.Turns, LeftOut: map[string]bool{}}
	only, err := regexp.Compile(s.Only)
	if err != nil {
		return r, err
	}
	experiments := slices.Concat(ways(), sinks(), commands(), s.recordings())
	experiments = slices.DeleteFunc(experiments, func(e experiment) bool { return !only.MatchString(e.name + "/" + e.input.name) })
	if len(experiments) == 0 {
		return r, fmt.Errorf("no experiment matches %q: try in/, out/, commands/, or a part of a name such as in/JSON/wide trace", s.Only)
	}
	for _, e := range experiments {
		if err := s.compare(ctx, e, &r); ctx.Err() != nil {
			return r, ctx.Err()
		} else if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s/%s: %w", e.name, e.input.name, err))
		}
	}
	return r, failures
}

func (s Suite) compare(ctx context.Context, e experiment, r *Report) error {
	var sizes [2][]Figure
	for i, size := range []int{s.Turns, 10 * s.Turns} {
		t := &trial{bin: s.Bin, input: e.input, shape: bench.Burst(s.Seed, size)}
		if err := t.run(ctx, e.run); t.leftOut {
			r.LeftOut[err.Error()] = true
			return nil
		} else if err != nil {
			return fmt.Errorf("at %d: %w", size, err)
		}
		sizes[i] = t.figures
	}
	for i, f := range sizes[0] {
		f.Name, f.Input, f.Large = e.input.name+", "+f.Name, e.input.name, sizes[1][i].Small
		r.Figures = append(r.Figures, f)
	}
	return nil
}
