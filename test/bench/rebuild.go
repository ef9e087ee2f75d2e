package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spanloom/spanloom/internal/bench"
)

func (l *lab) rebuild(ctx context.Context) error {
	table := bench.NewTable(l.out, "Workload", "Live, spans/s", "Rebuild, spans/s", "Ratio", "CPU-µs a span, without the server", "Peak memory")
	for name := range strings.SplitSeq(l.workloads, ",") {
		shape, err := bench.Named(name, l.seed, cmp.Or(l.turns, 50_000))
		if err != nil {
			return err
		}
		load, lives, rebuilds := shape.Prepare(bench.Native), make([]bench.Cost, l.runs), make([]bench.Cost, l.runs)
		for i := range l.runs {
			if lives[i], rebuilds[i], err = bench.Rebuild(ctx, l.bin, load); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		live, rebuilt := bench.MedianCost(lives), bench.MedianCost(rebuilds)
		table.Row(name, int(live.Rate()), int(rebuilt.Rate()), rebuilt.Rate()/live.Rate(), rebuilt.Micros(), bench.MiB(rebuilt.Peak))
	}
	return nil
}
