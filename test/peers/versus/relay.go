package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
)

// This file has the rows in which spans go in and out again, with no store and no SDK.

// relayed is what it took to pass a load on to a receiver.
type relayed struct {
	bench.Cost
	p99 time.Duration // From sending a turn's end until the receiver has its last span.
}

func (r relayed) p99Millis() float64 { return 1000 * r.p99.Seconds() }

// stopwatch notes when each turn's end is sent.
type stopwatch struct{ ended sync.Map }

func (w *stopwatch) on(send bench.Sender) bench.Sender {
	return func(ctx context.Context, b *bench.Batch) error {
		now := time.Now()
		for _, id := range b.Ended {
			w.ended.Store(id, now)
		}
		return send(ctx, b)
	}
}

func (w *stopwatch) p99(out *bench.Receiver, truths []bench.Truth) time.Duration {
	delays := []time.Duration{0}
	out.Each(truths, func(t bench.Truth, got bench.Arrival) {
		if sent, ok := w.ended.Load(t.ID); ok && len(got.Spans) > 0 {
			delays = append(delays, got.Latest.Sub(sent.(time.Time)))
		}
	})
	slices.Sort(delays)
	return delays[len(delays)*99/100]
}

func (l *lab) relayOurs(ctx context.Context, load *bench.Load, byOTLP bool, rate float64) (r relayed, err error) {
	out, err := bench.StartReceiver()
	if err != nil {
		return r, err
	}
	defer out.Close()
	s, err := bench.StartService(ctx, bench.Options{Bin: l.bin, SampleRate: load.SampleRate, Store: "none", Export: out, UntilIdle: true})
	if err != nil {
		return r, err
	}
	defer s.Close()
	send := bench.Publisher(s.Bus)
	if byOTLP {
		if send, err = bench.GRPC(ctx, s.GRPC); err != nil {
			return r, err
		}
	}
	var watch stopwatch
	r.Cost, err = s.Take(ctx, load, watch.on(send), rate)
	r.p99 = watch.p99(out, load.Truths)
	return r, err
}

func (l *lab) relayTheirs(ctx context.Context, load *bench.Load, s settings, rate float64) (r relayed, err error) {
	out, err := bench.StartReceiver()
	if err != nil {
		return r, err
	}
	defer out.Close()
	s.Out, s.SampleRate = out.Address, load.SampleRate
	collector, err := l.startCollector(ctx, s)
	if err != nil {
		return r, err
	}
	defer collector.Close()
	send, err := bench.GRPC(ctx, collector.In)
	if err != nil {
		return r, err
	}
	var (
		watch stopwatch
		sent  time.Time
	)
	start := time.Now()
	r.Cost, err = bench.Measure(load.Spans(), func() error {
		if err := watch.on(send).All(ctx, load.Batches, rate); err != nil {
			return err
		}
		sent = time.Now()
		_, err := bench.AwaitIdle(ctx, collector.Process)
		return err
	}, collector.Process)
	// It is not charged for the time in which it only waits to decide.
	r.Wall = max(sent.Sub(start), out.Latest().Sub(start)-2*rootWait)
	if err == nil && load.To > 0 {
		if err = send.All(ctx, load.Rest, 0); err == nil {
			_, err = bench.AwaitIdle(ctx, collector.Process)
		}
	}
	r.p99 = watch.p99(out, load.Truths)
	return r, errors.Join(err, out.Check(load.Truths, load.SampleRate))
}

// fullAndHalf adds a line at saturation, and one with no target at half the slower side's rate, whose runs it returns.
func (l *lab) fullAndHalf(full line, at func(rate float64) (runs[relayed], error)) (runs[relayed], error) {
	got, err := at(0)
	if err != nil {
		return got, err
	}
	full.unit, full.pair, full.rates = cpuUnit, got.median(relayed.Micros), got.median(relayed.Rate)
	l.add(full)
	if got, err = at(min(full.rates.ours, full.rates.theirs) / 2); err == nil {
		l.add(line{row: full.row, measure: full.measure + ", half load", unit: cpuUnit, pair: got.median(relayed.Micros), rates: got.median(relayed.Rate)})
	}
	return got, err
}

// relay is rows 3, 4 and 8.
func (l *lab) relay(ctx context.Context, row int, shape bench.Shape, target float64) error {
	native, otlp := shape.Prepare(bench.Native), shape.Prepare(bench.OTLP)
	half, err := l.fullAndHalf(line{row: row, measure: "Bus, assembler and OTLP export, " + shape.Name, times: target}, func(rate float64) (runs[relayed], error) {
		return alternate(ctx, l.runs,
			func(ctx context.Context) (relayed, error) { return l.relayOurs(ctx, native, false, rate) },
			func(ctx context.Context) (relayed, error) { return l.relayTheirs(ctx, otlp, settings{}, rate) })
	})
	if err != nil {
		return err
	}
	l.add(line{row: 8, measure: "End of turn to exporter, p99, " + shape.Name + ", half load", unit: "ms", pair: half.median(relayed.p99Millis), times: 8})
	return nil
}

// trickle is row 4 for many small agents, which share no requests.
func (l *lab) trickle(ctx context.Context) error {
	const rate = 10_000
	shape := bench.Fleet(l.seed, l.turns/4)
	shape.Alone, shape.InFlight = true, shape.Turns/4
	native, otlp := shape.Prepare(bench.Native), shape.Prepare(bench.OTLP)
	got, err := alternate(ctx, l.runs,
		func(ctx context.Context) (relayed, error) { return l.relayOurs(ctx, native, false, rate) },
		func(ctx context.Context) (relayed, error) { return l.relayTheirs(ctx, otlp, settings{}, rate) })
	if err != nil {
		return err
	}
	l.add(line{row: 4, measure: "Bus, assembler and OTLP export, fleet, each send alone", unit: cpuUnit, pair: got.median(relayed.Micros), rates: got.median(relayed.Rate)})
	return nil
}

// otlpToOTLP is row 10.
func (l *lab) otlpToOTLP(ctx context.Context, shape bench.Shape, target float64) error {
	load := shape.Prepare(bench.OTLP)
	_, err := l.fullAndHalf(line{row: 10, measure: "OTLP in and out, masked, " + shape.Name, times: target}, func(rate float64) (runs[relayed], error) {
		return alternate(ctx, l.runs,
			func(ctx context.Context) (relayed, error) { return l.relayOurs(ctx, load, true, rate) },
			func(ctx context.Context) (relayed, error) {
				return l.relayTheirs(ctx, load, settings{Redact: true}, rate)
			})
	})
	return err
}

// memory is row 7.
func (l *lab) memory(ctx context.Context) error {
	shape := l.openTurns()
	native, otlp := shape.Prepare(bench.Native), shape.Prepare(bench.OTLP)
	got, err := alternate(ctx, l.runs,
		func(ctx context.Context) (relayed, error) { return l.relayOurs(ctx, native, false, 0) },
		func(ctx context.Context) (relayed, error) {
			return l.relayTheirs(ctx, otlp, settings{SmallHeap: true}, 0)
		})
	if err != nil {
		return err
	}
	l.add(line{
		row: 7, measure: "Peak memory, " + count(shape.Turns) + " turns open", unit: "MiB",
		pair: got.median(func(r relayed) float64 { return r.Peak / (1 << 20) }), times: 5,
	})
	s, held, err := bench.HoldOpen(ctx, l.bin, bench.Begun(l.seed, 10*shape.Turns).Stream(bench.Native))
	if err != nil {
		return err
	}
	s.Close()
	l.add(line{row: 7, measure: "Peak memory, " + count(10*shape.Turns) + " turns open, --memory 2GiB", unit: "MiB", pair: pair{ours: held.Peak / (1 << 20)}, most: new(float64(bench.Budget >> 20))})
	return nil
}

func (l *lab) openTurns() bench.Shape {
	shape := bench.Fleet(l.seed, 5*l.turns)
	shape.To = bench.TurnEvents - 1
	return shape
}
