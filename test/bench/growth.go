package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bench/growth"
	"github.com/spanloom/spanloom/internal/retry"
)

func (l *lab) growth(ctx context.Context) error {
	report, err := growth.Suite{Bin: l.bin, Seed: l.seed, Turns: cmp.Or(l.turns, 1000), Only: l.only}.Run(ctx)
	report.Print(l.out)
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
