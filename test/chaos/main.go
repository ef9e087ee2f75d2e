//go:build linux

// Command chaos runs real processes under load, breaks them in an order drawn
// from a seed, and checks what was stored against what the log acknowledged.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/workload"
)

// patience bounds each fault with its recovery, and the wait for the last results.
const patience = 2 * time.Minute

type options struct {
	bin                 string
	seed                uint64
	faults, spans, rate int
	only                string
	embedded            bool
}

func main() { program.Main("chaos", run) }

func run(ctx context.Context, args []string, streams program.Streams) error {
	var o options
	flags := flag.NewFlagSet("chaos", flag.ExitOnError)
	flags.StringVar(&o.bin, "bin", "bin", "the folder of the built programs")
	flags.Uint64Var(&o.seed, "seed", 1, "decides the turns and the faults")
	flags.IntVar(&o.faults, "faults", 100, "how many faults")
	flags.IntVar(&o.spans, "spans", 1_000_000, "the load goes on until it has sent this many, and the faults are over")
	flags.IntVar(&o.rate, "rate", 2000, "spans a second")
	flags.StringVar(&o.only, "only", "", "names of faults, with commas between (default: all)")
	flags.BoolVar(&o.embedded, "embedded", false, "one assembler with its own server and SQLite, in place of a cluster and PostgreSQL")
	_ = flags.Parse(args) // It exits on an error.

	dir, err := os.MkdirTemp("", "spanloom-chaos-")
	if err != nil {
		return err
	}
	if err := o.run(ctx, dir, streams.Stdout); err != nil {
		return fmt.Errorf("%w\nlogs and data are kept in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func (o *options) run(ctx context.Context, dir string, out io.Writer) error {
	w := &world{rand: rand.New(rand.NewPCG(o.seed, 0)), chain: newChain(), takeovers: map[string][]time.Duration{}}
	defer w.close()
	faults, start := clusterFaults, w.startCluster
	if o.embedded {
		faults, start = embeddedFaults, w.startEmbedded
	}
	if o.only != "" {
		names := strings.Split(o.only, ",")
		for _, name := range names {
			if !slices.ContainsFunc(faults, func(f fault) bool { return f.name == name }) {
				return fmt.Errorf("-only: this setup has no fault named %q", name)
			}
		}
		faults = slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !slices.Contains(names, f.name) })
	}
	if o.rate <= 0 {
		return errors.New("-rate must be more than 0")
	}
	if err := within(ctx, func(ctx context.Context) error { return start(ctx, o.bin, dir) }); err != nil {
		return err
	}
	agent, err := bus.Connect(w.agent)
	if err != nil {
		return err
	}
	defer agent.Close()
	stopWatching, err := w.chain.watch(ctx, w.admin)
	if err != nil {
		return err
	}
	defer stopWatching()

	l, began := &load{Workload: workload.Workload{Seed: o.seed, ErrorShare: 0.05}, bus: agent}, time.Now()
	over := make(chan struct{})
	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return l.run(running, o.rate, o.spans, over) })
	group.Go(func() error {
		defer close(over)
		for i := range o.faults {
			if i%len(faults) == 0 { // Every kind has its turn before any has another.
				w.rand.Shuffle(len(faults), func(a, b int) { faults[a], faults[b] = faults[b], faults[a] })
			}
			f := faults[i%len(faults)]
			fmt.Fprintf(out, "%s  fault %3d  %-16s %d spans acknowledged\n", time.Now().Format(time.TimeOnly), i+1, f.name, l.spans.Load())
			if err := within(running, func(ctx context.Context) error { return w.inflict(ctx, f) }); err != nil {
				return fmt.Errorf("fault %d, %s: %w", i+1, f.name, err)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}

	var found *findings
	err = until(ctx, func(ctx context.Context) (err error) {
		if found, err = check(ctx, l, w.chain, w.services[0].URL); err == nil && !found.final {
			err = found.err()
		}
		return err
	})
	if err == nil {
		err = found.err()
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nseed %d: %d faults in %v\n%s", o.seed, o.faults, time.Since(began).Round(time.Second), found)
	w.printTakeovers(out)
	return nil
}

func within(ctx context.Context, do func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return do(ctx)
}

// until tries until there is no error, or patience runs out.
func until(ctx context.Context, try func(context.Context) error) error {
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return (&retry.Backoff{Max: 250 * time.Millisecond}).Do(patient, func() error { return try(ctx) })
}
