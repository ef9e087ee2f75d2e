package main

import (
	"context"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
)

// This file has the rows in which an agent runs an SDK.

// path is the cost from an agent to a stored trace, the agent's process included.
type path struct {
	bench.Cost
	agent agentReport
}

func (p path) agentMicros() float64 { return bench.Cost{Spans: p.Spans, CPU: p.agent.CPU}.Micros() }

// measurePath runs an agent, and then finish, which returns when the servers had done.
func measurePath(ctx context.Context, j job, finish func() (time.Time, error), servers ...*bench.Process) (p path, err error) {
	var done time.Time
	p.Cost, err = bench.Measure(j.Shape.Spans(), func() (err error) {
		if p.agent, err = j.spawn(ctx); err == nil {
			done, err = finish()
		}
		return err
	}, servers...)
	p.CPU, p.Wall = p.CPU+p.agent.CPU, done.Sub(p.agent.Began)
	return p, err
}

func (l *lab) pathOurs(ctx context.Context, shape bench.Shape) (path, error) {
	s, err := bench.StartService(ctx, bench.Options{Bin: l.bin, SampleRate: shape.SampleRate})
	if err != nil {
		return path{}, err
	}
	defer s.Close()
	p, err := measurePath(ctx, job{Address: s.NATS, Shape: shape}, func() (time.Time, error) {
		if err := s.AwaitClosed(ctx, shape.Turns); err != nil {
			return time.Time{}, err
		}
		done := time.Now()
		_, err := bench.AwaitIdle(ctx, s.Process) // As the peers are.
		return done, err
	}, s.Process)
	if err != nil {
		return p, err
	}
	return p, s.Check(ctx, p.agent.Truths)
}

func (l *lab) pathTheirs(ctx context.Context, shape bench.Shape) (path, error) {
	jaeger, err := l.startJaeger(ctx)
	if err != nil {
		return path{}, err
	}
	defer jaeger.Close()
	collector, err := l.startCollector(ctx, settings{Out: jaeger.In, SampleRate: shape.SampleRate, Redact: true})
	if err != nil {
		return path{}, err
	}
	defer collector.Close()
	p, err := measurePath(ctx, job{OTel: true, Address: collector.In, Shape: shape}, func() (time.Time, error) {
		sent := time.Now()
		busy, err := bench.AwaitIdle(ctx, collector.Process, jaeger.Process)
		return sent.Add(max(busy.Sub(sent)-2*rootWait, 0)), err
	}, collector.Process, jaeger.Process)
	if err != nil {
		return p, err
	}
	return p, jaeger.checkStored(ctx, p.agent.Truths, shape.SampleRate)
}

// wholePath is rows 1, 2 and 6.
func (l *lab) wholePath(ctx context.Context, row int, shape bench.Shape, target float64) error {
	got, err := alternate(ctx, l.runs,
		func(ctx context.Context) (path, error) { return l.pathOurs(ctx, shape) },
		func(ctx context.Context) (path, error) { return l.pathTheirs(ctx, shape) })
	if err != nil {
		return err
	}
	l.add(line{row: row, measure: "Agent to stored trace, " + shape.Name, unit: cpuUnit, pair: got.median(path.Micros), rates: got.median(path.Rate), times: target})
	if row == 1 {
		l.add(line{row: 6, measure: "SDK, all CPU in the agent, " + shape.Name, unit: cpuUnit, pair: got.median(path.agentMicros), times: 3})
	}
	return nil
}

// caller is row 5.
func (l *lab) caller(ctx context.Context) error {
	s, err := bench.StartService(ctx, bench.Options{Bin: l.bin, Store: "none"})
	if err != nil {
		return err
	}
	defer s.Close()
	out, err := bench.StartReceiver()
	if err != nil {
		return err
	}
	defer out.Close()
	shape := bench.Burst(l.seed, l.turns/4)
	got, err := alternate(ctx, l.runs,
		job{Caller: true, Shape: shape, Address: s.NATS}.spawn,
		job{Caller: true, Shape: shape, Address: out.Address, OTel: true}.spawn)
	if err != nil {
		return err
	}
	l.add(line{row: 5, measure: "SDK, on the caller, a span with 10 attributes", unit: "ns", pair: got.median(func(r agentReport) float64 { return r.CallerNanos }), times: 4})
	l.add(line{row: 5, measure: "SDK, allocations a span", pair: got.median(func(r agentReport) float64 { return r.Allocations }), most: new(2.0)})
	l.add(line{row: 5, measure: "SDK, allocations a span when off", pair: got.median(func(r agentReport) float64 { return r.AllocationsOff }), most: new(0.0)})
	return nil
}
