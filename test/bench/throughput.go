package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/bench"
)

func (l *lab) throughput(ctx context.Context) error {
	fmt.Fprintf(l.out, "One process: bus, assembler and sinks (store: %s; OTLP export: %v). Senders are not counted. Seed %d, median of %d.\n",
		cmp.Or(strings.Split(l.store, ":")[0], "sqlite"), l.export, l.seed, l.runs)
	table := bench.NewTable(l.out, "Workload", "Load", "Spans  ", "CPU-µs a span", "Range      ", "Spans/s", "Peak memory")
	for name := range strings.SplitSeq(l.workloads, ",") {
		shape, err := bench.Named(name, l.seed, cmp.Or(l.turns, map[string]int{"open": 100_000, "content": 20_000}[name], 50_000))
		if err != nil {
			return err
		}
		encode := bench.Native
		if l.otlp {
			encode = bench.OTLP
		}
		load := shape.Prepare(encode)
		full, err := l.row(ctx, table, load, "full", 0)
		if err == nil && l.half {
			_, err = l.row(ctx, table, load, "half", full.Rate()/2)
		}
		if err == nil && l.profile != "" {
			_, err = l.once(ctx, load, 0, full.Wall)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (l *lab) row(ctx context.Context, table *bench.Table, load *bench.Load, label string, rate float64) (bench.Cost, error) {
	var runs []bench.Cost
	var low, high float64
	for range l.runs {
		cost, err := l.once(ctx, load, rate, 0)
		if err != nil {
			return cost, err
		}
		runs, low, high = append(runs, cost), min(cmp.Or(low, cost.Micros()), cost.Micros()), max(high, cost.Micros())
	}
	cost := bench.MedianCost(runs)
	table.Row(load.Name, label, cost.Spans, cost.Micros(), fmt.Sprintf("%.2f-%.2f", low, high), int(cost.Rate()), bench.MiB(cost.Peak))
	return cost, nil
}

// once runs a load through a new service, and profiles it if told how long it will take.
func (l *lab) once(ctx context.Context, load *bench.Load, rate float64, profileFor time.Duration) (cost bench.Cost, err error) {
	options := bench.Options{Bin: l.bin, SampleRate: load.SampleRate, Store: l.store}
	if l.export {
		if options.Export, err = bench.StartReceiver(); err != nil {
			return cost, err
		}
		defer options.Export.Close()
	}
	s, err := bench.StartService(ctx, options)
	if err != nil {
		return cost, err
	}
	defer s.Close()
	send := bench.Publisher(s.Bus)
	if l.otlp {
		if send, err = bench.GRPC(ctx, s.GRPC); err != nil {
			return cost, err
		}
	}
	if profileFor == 0 {
		return s.Take(ctx, load, send, rate)
	}
	// No check follows, since its queries would be in the profile.
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return send.All(ctx, load.Batches, rate) })
	group.Go(func() error {
		profile, err := bench.Call(ctx, http.MethodGet, fmt.Sprintf("%s/debug/pprof/profile?seconds=%.0f", s.URL, 1.2*profileFor.Seconds()+1), "", nil)
		if err != nil {
			return err
		}
		return os.WriteFile(l.profile, profile, 0o644)
	})
	return cost, group.Wait()
}
