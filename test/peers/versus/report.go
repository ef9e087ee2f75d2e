package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/spanloom/spanloom/internal/bench"
)

const cpuUnit = "CPU-µs a span"

// pair is a figure of each side.
type pair struct{ ours, theirs float64 }

// runs are the outcomes of each side.
type runs[T any] struct{ ours, theirs []T }

// alternate runs each side in turn, so that a change in the machine's speed meets both.
func alternate[T any](ctx context.Context, n int, ours, theirs func(context.Context) (T, error)) (r runs[T], err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for range n {
		a, err := ours(ctx)
		if err != nil {
			return r, fmt.Errorf("our side: %w", err)
		}
		b, err := theirs(ctx)
		if err != nil {
			return r, fmt.Errorf("their side: %w", err)
		}
		r.ours, r.theirs = append(r.ours, a), append(r.theirs, b)
	}
	return r, nil
}

func (r runs[T]) median(of func(T) float64) pair {
	return pair{of(bench.Median(r.ours, of)), of(bench.Median(r.theirs, of))}
}

// line is a row of the table of targets. In every figure, less is better.
type line struct {
	row           int
	measure, unit string
	pair
	rates pair // Spans a second.
	// The target, if there is one, is either so many times less than theirs, or a most for ours.
	times float64
	most  *float64
}

// ratio returns how many times less ours is, or 0 if that cannot be said.
func (l line) ratio() float64 {
	if l.ours <= 0 {
		return 0
	}
	return l.theirs / l.ours
}

func (l line) met() bool {
	if l.most != nil {
		return l.ours <= *l.most
	}
	return l.ratio() >= l.times
}

func (l line) cells() []any {
	var theirs, ratio, target, verdict, rates string
	if l.theirs > 0 {
		theirs = figure(l.theirs)
	}
	if l.ratio() > 0 && l.most == nil {
		ratio = times(l.ratio())
	}
	if l.most != nil {
		target = "at most " + figure(*l.most)
	} else if l.times > 0 {
		target = fmt.Sprintf("%gx", l.times)
	}
	if target != "" {
		verdict = map[bool]string{true: "met", false: "**not met**"}[l.met()]
	}
	if l.rates.ours > 0 {
		rates = figure(l.rates.ours/1000) + "k / " + figure(l.rates.theirs/1000) + "k"
	}
	return []any{l.row, l.measure, l.unit, figure(l.ours), theirs, ratio, target, verdict, rates}
}

// times rounds down, so that a ratio never reads as a target that it missed.
func times(ratio float64) string { return fmt.Sprintf("%.2fx", math.Floor(100*ratio)/100) }

// figure keeps three digits, or all before the point.
func figure(v float64) string {
	if math.Abs(v) >= 100 {
		return count(int(math.Round(v)))
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}

func count(n int) string { return humanize.Comma(int64(n)) }

func pad(title string, width int) string { return fmt.Sprintf("%-*s", width, title) }

func printTargets(out io.Writer, lines []line) {
	slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.row, b.row) })
	table := bench.NewTable(out, "# ", pad("Measure", 52), pad("Unit", 13), "Spanloom", "Peer  ", "Ratio ", pad("Target", 13), pad("Result", 11), "Spans/s, ours / peer's")
	for _, l := range lines {
		table.Row(l.cells()...)
	}
	fmt.Fprint(out, `
- A ratio above 1 is in Spanloom's favour. Its figures include its NATS server, which puts every event on disk.
- Rows 1 and 2 count the agent, with the OpenTelemetry SDK, the Collector with redaction, and Jaeger on Badger. Rows 3, 4, 7, 8 and 10
  leave out the senders; in 3 and 4 that is where Spanloom's events are encoded and compressed. Both sides export tool arguments.
- CPU and memory are counted until a server has been idle for 2.5 s, on both sides; in row 9, on neither.
- Half load is half the rate of the slower side, for both. Two seconds in which the Collector only waits to decide are left out of its rates.
- The peers run with GOGC=400, but for row 7, where Go's default serves the Collector better.
- Row 7's 100,000 turns lack only their last event. The million have begun 7 of their 17 spans, and are not finished here.
- Row 9 charges Spanloom's store with what the service uses beyond a run without one, and Jaeger with its whole process. Jaeger's search
  returns whole traces in which that tool failed; Spanloom's, summaries of error traces that called it, and each trace takes another request.
- Row 11 has no peer, and is set against Spanloom's own live rate, by the clock.
`)
}
