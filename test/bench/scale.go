package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/workload"
)

// finish sends batches, and returns their cost until the service has stored so many turns.
func finish(ctx context.Context, s *bench.Service, turns int, send func(bench.Sender) error) (bench.Cost, error) {
	return bench.Measure(0, func() error {
		if err := send(bench.Publisher(s.Bus)); err != nil {
			return err
		}
		return s.AwaitClosed(ctx, turns)
	}, s.Process)
}

func (l *lab) million(ctx context.Context) error {
	load := bench.Begun(l.seed, cmp.Or(l.turns, 1_000_000)).Stream(bench.Native)
	fmt.Fprintf(l.out, "%d turns, each with %d spans begun, under a budget of %s. The sender makes them as it goes.\n", load.Turns, bench.MidTurnSpans, bench.MiB(bench.Budget))
	s, held, err := bench.HoldOpen(ctx, l.bin, load)
	if err != nil {
		return err
	}
	defer s.Close()
	finished, err := finish(ctx, s, load.Turns, func(send bench.Sender) error { return send.All(ctx, load.Rest, 0) })
	if err == nil {
		err = s.Check(ctx, load.Shape.Truths())
	}
	if err != nil {
		return err
	}
	table := bench.NewTable(l.out, "Until all are", "Time        ", "CPU         ", "Peak memory", "Budget  ")
	table.Row("open", held.Wall, held.CPU, bench.MiB(held.Peak), verdict(held.Peak <= bench.Budget))
	table.Row("stored", finished.Wall, finished.CPU, bench.MiB(finished.Peak), verdict(finished.Peak <= bench.Budget))
	return nil
}

func (l *lab) sessions(ctx context.Context) error {
	shape := bench.Burst(l.seed, cmp.Or(l.turns, 1_000_000))
	shape.SessionTurns = 1
	s, err := bench.StartService(ctx, bench.Options{Bin: l.bin, SampleRate: shape.SampleRate, Config: fmt.Sprintf("retention: {log_subjects: %d}", 2*shape.Turns)})
	if err != nil {
		return err
	}
	defer s.Close()
	written, err := finish(ctx, s, shape.Turns, func(send bench.Sender) error { return send.All(ctx, shape.Stream(bench.Native).Batches, 0) })
	if err == nil {
		err = s.Check(ctx, shape.Truths())
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(l.out, "%d sessions of one turn each. The bus has %s on disk, and the store %s. Peak memory while they came: %s.\n", shape.Turns,
		bench.MiB(bench.DiskUse(filepath.Join(s.Dir, "log"))), bench.MiB(bench.DiskUse(filepath.Join(s.Dir, "store"))), bench.MiB(written.Peak))
	table := bench.NewTable(l.out, "After  ", "Ready in  ", "Memory  ", "Replay of the oldest", "Of the newest")
	for _, signal := range []string{"SIGTERM", "kill -9"} {
		map[string]func(){"SIGTERM": s.Stop, "kill -9": s.Kill}[signal]()
		start := time.Now()
		if err := s.Start(ctx); err != nil {
			return err
		}
		ready := time.Since(start)
		oldest, oldErr := replayOne(ctx, s, shape.At(0, start))
		newest, newErr := replayOne(ctx, s, shape.At(shape.Turns-1, start))
		used, err := bench.Used(s.Process)
		if err = cmp.Or(oldErr, newErr, err); err != nil {
			return err
		}
		table.Row(signal, ready, bench.MiB(used.Memory), oldest, newest)
	}
	return nil
}

func replayOne(ctx context.Context, s *bench.Service, turn *workload.Turn) (time.Duration, error) {
	output, cost, err := bench.Run(s.Program(ctx, "replay", "--json", turn.Session), s.Dir)
	if n := strings.Count(output, `"kind"`); err == nil && n != bench.TurnEvents {
		err = fmt.Errorf("the replay of %s has %d events", turn.Session, n)
	}
	return cost.Wall, err
}

// soak runs twenty rounds, and keeps everything for the length of three.
func (l *lab) soak(ctx context.Context) error {
	const rounds, kept, rate = 20, 3, 20_000
	round := l.soakFor / rounds
	shape := bench.Fleet(l.seed, cmp.Or(l.turns, max(int(rate*round.Seconds())/workload.SpansPerTurn, 1)))
	shape.InFlight = 1000
	s, err := bench.StartService(ctx, bench.Options{
		Bin: l.bin, SampleRate: shape.SampleRate, Config: fmt.Sprintf("retention: {log: %[1]v, results: %[1]v, traces: %[1]v, notable: %[1]v}", kept*round),
	})
	if err != nil {
		return err
	}
	defer s.Close()
	fmt.Fprintf(l.out, "%d turns each %v, with a retention of %v for everything. Each round is checked.\n", shape.Turns, round, kept*round)
	table := bench.NewTable(l.out, "After ", "Turns   ", "CPU-µs a span", "Memory  ", "Bus on disk", "Store on disk")
	start := time.Now()
	for range rounds {
		load := shape.Stream(bench.Native)
		cost, err := finish(ctx, s, shape.First+shape.Turns, func(send bench.Sender) error {
			return send.All(ctx, load.Batches, float64(shape.Spans())/round.Seconds())
		})
		used, usedErr := bench.Used(s.Process)
		if err = cmp.Or(err, usedErr); err == nil {
			err = s.CheckSince(ctx, shape.Truths(), load.Start)
		}
		if err != nil {
			return err
		}
		cost.Spans, shape.First = shape.Spans(), shape.First+shape.Turns
		table.Row(time.Since(start).Round(time.Second), shape.First, cost.Micros(), bench.MiB(used.Memory),
			bench.MiB(bench.DiskUse(filepath.Join(s.Dir, "log"))), bench.MiB(bench.DiskUse(filepath.Join(s.Dir, "store"))))
	}
	return nil
}
