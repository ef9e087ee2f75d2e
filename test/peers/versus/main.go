// Versus runs Spanloom and its peers (the OpenTelemetry Go SDK, the Collector and Jaeger) on the same
// seeded workloads, checks the output of both sides, and prints Markdown. Run it with make bench-peers.
// It needs Linux, about 10 GiB of memory, and TMPDIR on a real disk.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bench/growth"
)

const allRows = "1,2,3,4,5,6,7,8,9,10,11,12,faults"

// lab is the settings of one invocation, and what it has measured.
type lab struct {
	out         io.Writer
	bin, peers  string
	seed        uint64
	turns, runs int
	rows        []string
	lines       []line
	grown       growth.Report
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "versus:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	l := &lab{out: os.Stdout}
	flag.StringVar(&l.bin, "bin", "../../bin", "the `folder` of Spanloom's programs")
	flag.StringVar(&l.peers, "peers", filepath.Join(os.Getenv("SPANLOOM_CACHE"), "bin"), "the `folder` of collector and jaeger")
	flag.Uint64Var(&l.seed, "seed", 1, "of the workloads")
	flag.IntVar(&l.turns, "turns", 20_000, "in most runs; the others are sized from it")
	flag.IntVar(&l.runs, "runs", 3, "of each side, of which the median counts")
	rows := flag.String("rows", allRows, "what to measure")
	chartFile := flag.String("chart", "", "draw the ratios in this SVG `file`")
	quick := flag.Bool("quick", false, "one run of 1,500 turns, which shows only that everything works")
	agent := flag.String("agent", "", "for this program's own use: be the agent that this `JSON` describes")
	flag.Parse()
	if *agent != "" {
		return beAgent(ctx, *agent)
	}
	if *quick {
		l.turns, l.runs = 1500, 1
	}
	if l.runs < 1 || l.turns < 100 || flag.NArg() > 0 {
		return errors.New("-runs must be at least 1, -turns at least 100, and there are no arguments but flags")
	}
	l.rows = strings.Split(*rows, ",")
	for _, row := range l.rows {
		if !slices.Contains(strings.Split(allRows, ","), row) {
			return fmt.Errorf("there is no row %q: -rows takes some of %s", row, allRows)
		}
	}

	fmt.Fprintf(l.out, "Seed %d, %s turns, median of %d, on %d cores (%s, %s).\n", l.seed, count(l.turns), l.runs, runtime.NumCPU(), runtime.GOARCH, runtime.Version())
	err := l.targets(ctx)
	if len(l.lines) > 0 {
		printTargets(l.out, l.lines)
	}
	if len(l.grown.Figures) > 0 {
		fmt.Fprintln(l.out)
		l.grown.Print(l.out)
	}
	if *chartFile != "" {
		err = errors.Join(err, os.WriteFile(*chartFile, []byte(chart(l.lines)), 0o644))
	}
	if slices.Contains(l.rows, "faults") && ctx.Err() == nil {
		err = errors.Join(err, l.faults(ctx))
	}
	return err
}

// targets goes on after a row has failed its check, which then has no figure.
func (l *lab) targets(ctx context.Context) (failures error) {
	burst, fleet, keepAll := bench.Burst(l.seed, l.turns), bench.Fleet(l.seed, l.turns), bench.Fleet(l.seed, l.turns)
	keepAll.Name, keepAll.SampleRate = "keep-all", 1
	// Without a store both sides are so quick that fewer turns would mostly measure their warming up.
	longBurst, longFleet := bench.Burst(l.seed, 5*l.turns/2), bench.Fleet(l.seed, 5*l.turns/2)
	for _, trial := range []struct {
		rows []int // That it gives lines of.
		run  func() error
	}{
		{[]int{1, 6}, func() error { return l.wholePath(ctx, 1, burst, 3) }},
		{[]int{1, 6}, func() error { return l.wholePath(ctx, 1, fleet, 3) }},
		{[]int{2}, func() error { return l.wholePath(ctx, 2, keepAll, 5) }},
		{[]int{3, 8}, func() error { return l.relay(ctx, 3, longBurst, 2) }},
		{[]int{4, 8}, func() error { return l.relay(ctx, 4, longFleet, 1.25) }},
		{[]int{4}, func() error { return l.trickle(ctx) }},
		{[]int{5}, func() error { return l.caller(ctx) }},
		{[]int{7}, func() error { return l.memory(ctx) }},
		{[]int{9}, func() error { return l.store(ctx) }},
		{[]int{10}, func() error { return l.otlpToOTLP(ctx, longBurst, 1) }},
		{[]int{10}, func() error { return l.otlpToOTLP(ctx, longFleet, 0) }},
		{[]int{11}, func() error { return l.rebuild(ctx, longBurst) }},
		{[]int{11}, func() error { return l.rebuild(ctx, longFleet) }},
		{[]int{12}, func() error { return l.growth(ctx) }},
	} {
		if ctx.Err() != nil || !slices.ContainsFunc(trial.rows, func(row int) bool { return slices.Contains(l.rows, strconv.Itoa(row)) }) {
			continue
		}
		start := time.Now()
		if err := trial.run(); err != nil {
			failures = errors.Join(failures, fmt.Errorf("row %d: %w", trial.rows[0], err))
		}
		fmt.Fprintf(os.Stderr, "row %d took %v\n", trial.rows[0], time.Since(start).Round(time.Second))
		debug.FreeOSMemory() // Now, and not beside the next trial.
	}
	return failures
}

func (l *lab) add(measured line) { l.lines = append(l.lines, measured) }
