package main

import (
	"context"
	"fmt"
	"iter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/retry"
)

const (
	// The Collector's default wait. Ours for a silent agent, 5 min, and the tuned Collector's, as long, are cut to it where an agent dies.
	defaultWait = 30 * time.Second
	lastWait    = defaultWait + 5*time.Second
)

// side is a column of the table of faults.
type side int

const (
	collectorDefaults side = iota
	collectorTuned
	spanloom
	sides
)

// victim is a pipeline that exports to out, and can be restarted.
type victim struct {
	server interface {
		Start(context.Context) error
		Kill()
		Stop()
		Close()
	}
	peak   func() (bench.Usage, error)
	out    *bench.Receiver
	agent  job
	encode bench.Encoding
	send   bench.Sender // Tries again until it is acknowledged, so no side loses what it was never given.
}

// fault does something to a victim, and returns a cell of the table.
type fault struct {
	name        string
	silenceEnds time.Duration // In place of each side's wait for a silent agent.
	run         func(context.Context, *victim) (string, error)
}

func (l *lab) inflict(ctx context.Context, f fault, on side) (string, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out, err := bench.StartReceiver()
	if err != nil {
		return "", err
	}
	defer out.Close()
	v := &victim{out: out}
	if on == spanloom {
		options := bench.Options{Bin: l.bin, SampleRate: 0.1, Store: "none", Export: out}
		if f.silenceEnds > 0 {
			options.Config = fmt.Sprintf("timeouts: {idle: %v}", f.silenceEnds)
		}
		s, err := bench.StartService(ctx, options)
		if err != nil {
			return "", err
		}
		v.server, v.agent, v.encode, v.send = s, job{Address: s.NATS}, bench.Native, bench.Publisher(s.Bus)
		v.peak = func() (bench.Usage, error) { return bench.Used(s.Process) }
	} else {
		p, err := l.startCollector(ctx, settings{Out: out.Address, SampleRate: 0.1, Defaults: on == collectorDefaults, Wait: f.silenceEnds, SmallHeap: true})
		if err != nil {
			return "", err
		}
		if v.send, err = bench.GRPC(ctx, p.In); err != nil {
			p.Close()
			return "", err
		}
		v.server, v.agent, v.encode = p, job{OTel: true, Address: p.In}, bench.OTLP
		v.peak = func() (bench.Usage, error) { return bench.Used(p.Process) }
	}
	defer v.server.Close()
	v.send = v.send.Insistent()
	return f.run(ctx, v)
}

// tally waits until every turn that matters is whole, or no wait can still be running, and counts them.
func (v *victim) tally(ctx context.Context, truths []bench.Truth, judge func(bench.Truth, bench.Arrival) (matters, whole bool)) string {
	for deadline := time.Now().Add(lastWait); ; retry.Sleep(ctx, 250*time.Millisecond) {
		var all, complete, partial int
		v.out.Each(truths, func(t bench.Truth, got bench.Arrival) {
			switch matters, whole := judge(t, got); {
			case !matters:
				return
			case whole:
				complete++
			case len(got.Spans) > 0:
				partial++
			}
			all++
		})
		if complete == all {
			return fmt.Sprintf("%d of %d", complete, all)
		}
		if time.Now().After(deadline) && time.Since(v.out.Latest()) > bench.Silence || ctx.Err() != nil {
			return fmt.Sprintf("%d of %d (%d in part)", complete, all, partial)
		}
	}
}

func errorTraces(t bench.Truth, got bench.Arrival) (matters, whole bool) {
	return t.Failed, got.Whole(t)
}

// slowTurns begins a shape's turns evenly over one time, and makes each last another.
// Halfway through, it restarts the server after stop, unless that is nil.
func slowTurns(shape bench.Shape, over, lasting time.Duration, stop func(*victim)) func(context.Context, *victim) (string, error) {
	tick := over / time.Duration(shape.Turns)
	shape.InFlight = int(lasting / tick)
	return func(ctx context.Context, v *victim) (string, error) {
		group, sending := errgroup.WithContext(ctx)
		group.Go(func() error { return v.send.All(sending, bench.Batches(onTime(sending, shape, tick), v.encode, 1), 0) })
		if stop != nil {
			group.Go(func() error {
				retry.Sleep(sending, (over+lasting)/2)
				stop(v)
				return v.server.Start(ctx)
			})
		}
		if err := group.Wait(); err != nil {
			return "", err
		}
		return v.tally(ctx, shape.Truths(), errorTraces), nil
	}
}

func onTime(ctx context.Context, shape bench.Shape, tick time.Duration) iter.Seq[bench.Step] {
	return func(yield func(bench.Step) bool) {
		start := time.Now()
		for step := range shape.Steps(start) {
			if retry.Sleep(ctx, time.Until(start.Add(time.Duration(step.Tick)*tick))); !yield(step) {
				return
			}
		}
	}
}

// agentDies kills a real agent in its turns, after its SDK has sent all that it had.
func (l *lab) agentDies(ctx context.Context, v *victim) (string, error) {
	v.agent.Shape = bench.Begun(l.seed, 100)
	v.agent.Shape.ErrorShare = 0
	report, err := v.agent.spawn(ctx)
	if err != nil {
		return "", err
	}
	return v.tally(ctx, report.Truths, func(_ bench.Truth, got bench.Arrival) (bool, bool) {
		return true, len(got.Spans) == bench.MidTurnSpans
	}), nil
}

func (l *lab) manyAtOnce(ctx context.Context, v *victim) (string, error) {
	load := l.openTurns().Prepare(v.encode)
	for _, batches := range []iter.Seq[*bench.Batch]{load.Batches, load.Rest} {
		if err := v.send.All(ctx, batches, 0); err != nil {
			return "", err
		}
	}
	cell := v.tally(ctx, load.Truths, errorTraces)
	used, err := v.peak()
	return cell + ", in " + bench.MiB(used.Peak), err
}

func (l *lab) faults(ctx context.Context) error {
	restarted, long := bench.Fleet(l.seed, 900), bench.Fleet(l.seed, 500)
	restarted.ErrorShare, long.ErrorShare, long.LateErrors = 0.2, 0.2, true
	slow := []fault{
		{name: "kill -9 in 40 s of 10 s turns", run: slowTurns(restarted, 40*time.Second, 10*time.Second, func(v *victim) { v.server.Kill() })},
		{name: "Graceful restart in the same", run: slowTurns(restarted, 40*time.Second, 10*time.Second, func(v *victim) { v.server.Stop() })},
		{name: "45 s turns, error near the end", run: slowTurns(long, 5*time.Second, 45*time.Second, nil)},
		{name: "Agent killed mid-turn: traces with the running span", silenceEnds: defaultWait, run: l.agentDies},
	}
	cells := make([][sides]string, len(slow)+1)
	group, waiting := errgroup.WithContext(ctx) // These mostly wait, so they can share the machine.
	for i, f := range slow {
		for on := range sides {
			group.Go(func() (err error) {
				cells[i][on], err = l.inflict(waiting, f, on)
				return err
			})
		}
	}
	err := group.Wait()
	burst := fault{name: count(l.openTurns().Turns) + " turns at once", run: l.manyAtOnce}
	for on := range sides {
		if err == nil {
			cells[len(slow)][on], err = l.inflict(ctx, burst, on)
		}
	}
	if err != nil {
		return err
	}
	table := bench.NewTable(l.out, pad("Error traces that arrive whole", 51), pad("Collector, defaults", 38), pad("Collector, tuned", 26), pad("Spanloom", 26))
	for i, f := range append(slow, burst) {
		table.Row(f.name, cells[i][collectorDefaults], cells[i][collectorTuned], cells[i][spanloom])
	}
	fmt.Fprint(l.out, `
Senders repeat each batch until it is acknowledged, and a stopped server is started again at once. What a restart costs the Collector
is the turns under way, so its share depends on the length of the run. Where the agent is killed, the five minutes that Spanloom and the
tuned Collector wait for a silent trace are cut to 30 s for both. No other time is scaled.
`)
	return ctx.Err()
}
