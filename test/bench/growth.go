package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bench/growth"
	"github.com/spanloom/spanloom/internal/retry"
)

func (l *lab) growth(ctx context.Context) error {
	suite := growth.Suite{Bin: l.bin, Seed: l.seed, Turns: cmp.Or(l.turns, 2000), Only: l.only}
	fmt.Fprintf(l.out, "At %d and %d turns, or spans in one trace. CPU and memory are those of the service and the command together.\n", suite.Turns, 10*suite.Turns)
	table := bench.NewTable(l.out, fmt.Sprintf("%-76s", "What"), "Time    ", "At 10x  ", "CPU     ", "At 10x  ", "CPU growth", "Memory growth", "Limit", "Result  ")
	row := func(f growth.Figure) {
		limit := map[bool]int{false: growth.Most, true: growth.MostForLookUp}[f.LookUp]
		table.Row(f.Name, f.Small.Wall, f.Large.Wall, f.Small.CPU, f.Large.CPU, f.Time(), f.Memory(), limit, verdict(f.Within()))
	}
	err := errors.Join(suite.WaysIn(ctx, row), suite.Data(ctx, row))
	if dir := os.Getenv("SPANLOOM_RECORDINGS"); dir != "" && l.only == "" {
		table = bench.NewTable(l.out, fmt.Sprintf("%-50s", "Recording"), "Time    ", "CPU     ")
		err = errors.Join(err, suite.Recordings(ctx, dir, func(f growth.Figure) { table.Row(f.Name, f.Small.Wall, f.Small.CPU) }))
	}
	return err
}

func verdict(within bool) string {
	if within {
		return "within"
	}
	return "**over**"
}

func (l *lab) idle(ctx context.Context) error {
	const settle, watch = 2 * time.Second, 10 * time.Second
	table := bench.NewTable(l.out, "Ready after", "Idle CPU, % of a core", "Memory ")
	for range l.runs {
		start := time.Now()
		s, err := bench.StartService(ctx, bench.Options{Bin: l.bin, SampleRate: 1})
		if err != nil {
			return err
		}
		ready := time.Since(start)
		retry.Sleep(ctx, settle)
		cost, err := bench.Measure(0, func() error {
			retry.Sleep(ctx, watch)
			return ctx.Err()
		}, s.Process)
		if s.Close(); err != nil {
			return err
		}
		table.Row(ready, 100*cost.CPU.Seconds()/cost.Wall.Seconds(), bench.MiB(cost.Peak))
	}
	return nil
}
