package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/natsd"
)

const partitions = 16

func (l *lab) takeover(ctx context.Context) error {
	shape, err := bench.Named("open", l.seed, cmp.Or(l.turns, 100_000))
	if err != nil {
		return err
	}
	load := shape.Prepare(bench.Native)
	fmt.Fprintf(l.out, "Two instances share %d open turns. Time from the signal to one until the other has closed a new turn on every partition.\n", load.Turns)
	table := bench.NewTable(l.out, "Signal ", "Median  ", fmt.Sprintf("%-30s", "Each run"))
	for _, signal := range []struct {
		name string
		send func(*bench.Process)
	}{{"kill -9", (*bench.Process).Kill}, {"SIGTERM", (*bench.Process).Stop}} {
		var times []time.Duration
		for range l.runs {
			took, err := l.takeOverOnce(ctx, load, signal.send)
			if err != nil {
				return fmt.Errorf("%s: %w", signal.name, err)
			}
			times = append(times, took.Round(10*time.Millisecond))
		}
		table.Row(signal.name, bench.Median(times, time.Duration.Seconds), times)
	}
	return nil
}

func (l *lab) takeOverOnce(ctx context.Context, load *bench.Load, end func(*bench.Process)) (time.Duration, error) {
	dir, err := os.MkdirTemp("", "spanloom-bench-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	server, err := natsd.Start(natsd.Config{Dir: dir, Listen: "127.0.0.1:0"})
	if err != nil {
		return 0, err
	}
	defer server.Stop()
	var pair [2]*bench.Service
	for i := range pair {
		if pair[i], err = bench.StartService(ctx, bench.Options{
			Bin: l.bin, SampleRate: load.SampleRate, Store: "none", NATS: server.ClientURL(), Config: fmt.Sprintf("bus: {partitions: %d}", partitions),
		}); err != nil {
			return 0, err
		}
		defer pair[i].Close()
	}
	leaver, heir := pair[0], pair[1]
	send := bench.Publisher(heir.Bus)
	if err := send.All(ctx, load.Batches, 0); err != nil {
		return 0, err
	}
	if err := awaitShared(ctx, leaver, heir, load.Shape); err != nil {
		return 0, err
	}

	probe, truths := probes(load.Shape)
	start := time.Now()
	end(leaver.Process)
	if err := send(ctx, probe); err != nil {
		return 0, err
	}
	if err := heir.AwaitClosed(ctx, partitions); err != nil {
		return 0, err
	}
	took := time.Since(start)

	if err := send.All(ctx, load.Rest, 0); err != nil {
		return 0, err
	}
	if err := heir.AwaitClosed(ctx, partitions+load.Turns); err != nil {
		return 0, err
	}
	return took, heir.Check(ctx, append(truths, load.Truths...))
}

// awaitShared returns once the two have read what a shape sends, and each holds some of its turns.
func awaitShared(ctx context.Context, a, b *bench.Service, shape bench.Shape) error {
	return a.Await(ctx, func() error {
		var allOpen, allRead int
		for _, s := range []*bench.Service{a, b} {
			open, openErr := s.Metric(ctx, "spanloom_open_traces")
			read, readErr := s.Metric(ctx, "spanloom_events_total")
			if err := cmp.Or(openErr, readErr); err != nil || open == 0 {
				return cmp.Or(err, errors.New("an instance holds no turn"))
			}
			allOpen, allRead = allOpen+open, allRead+read
		}
		if allOpen != shape.Turns || allRead < shape.Turns*shape.To {
			return fmt.Errorf("%d of %d turns are open, with %d events read", allOpen, shape.Turns, allRead)
		}
		return nil
	})
}

// probes returns one whole turn for each partition, from beyond the shape's own.
func probes(shape bench.Shape) (batch *bench.Batch, truths []bench.Truth) {
	batch = new(bench.Batch)
	covered := map[int]bool{}
	for n := shape.Turns; len(covered) < partitions; n++ {
		if p := bus.Partition(bus.Key(shape.Session(n)), partitions); !covered[p] {
			turn := shape.Turn(n, time.Now())
			bench.Native(batch, []bench.Step{{Turn: &turn, To: bench.TurnEvents}})
			covered[p], truths = true, append(truths, bench.Truth{ID: turn.ID, Failed: turn.Failed, Usage: turn.Usage})
		}
	}
	return batch, truths
}
