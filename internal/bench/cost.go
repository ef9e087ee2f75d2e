package bench

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// Cost is what some work took.
type Cost struct {
	Spans     int
	CPU, Wall time.Duration
	Peak      float64 // Resident bytes.
}

// Micros returns the CPU time a span, in µs.
func (c Cost) Micros() float64 { return c.CPU.Seconds() * 1e6 / float64(c.Spans) }

// Rate returns spans a second.
func (c Cost) Rate() float64 { return float64(c.Spans) / c.Wall.Seconds() }

// Measure returns what the processes use while work runs.
func Measure(spans int, work func() error, processes ...*Process) (Cost, error) {
	before, err := Used(processes...)
	if err != nil {
		return Cost{}, err
	}
	start := time.Now()
	if err := work(); err != nil {
		return Cost{}, err
	}
	wall := time.Since(start)
	after, err := Used(processes...)
	return Cost{spans, after.CPU - before.CPU, wall, after.Peak}, err
}

// Take sends a load at a rate (see Sender.All), and returns its cost up to the moment that every sink has
// every turn. Turns that the load leaves open are then finished, and all are checked; neither is counted.
func (s *Service) Take(ctx context.Context, load *Load, send Sender, rate float64) (Cost, error) {
	start, wall := time.Now(), time.Duration(0)
	cost, err := Measure(load.Spans(), func() (err error) {
		if err := send.All(ctx, load.Batches, rate); err != nil {
			return err
		}
		if load.To > 0 {
			err = s.AwaitOpen(ctx, load.Shape)
		} else {
			err = s.AwaitClosed(ctx, load.Turns)
		}
		if wall = time.Since(start); err == nil && s.UntilIdle {
			_, err = AwaitIdle(ctx, s.Process)
		}
		return err
	}, s.Process)
	cost.Wall = wall
	if err == nil && load.To > 0 {
		if err = send.All(ctx, load.Rest, 0); err == nil {
			err = s.AwaitClosed(ctx, load.Turns)
		}
	}
	if err != nil {
		return cost, err
	}
	return cost, s.Check(ctx, load.Truths)
}

// Median returns the middle one of some runs by a measure, or the higher of two.
func Median[T any, M cmp.Ordered](runs []T, by func(T) M) T {
	return slices.SortedFunc(slices.Values(runs), func(a, b T) int { return cmp.Compare(by(a), by(b)) })[len(runs)/2]
}

// MedianCost returns the median of each figure.
func MedianCost(runs []Cost) Cost {
	return Cost{
		runs[0].Spans, Median(runs, Cost.Micros).CPU, Median(runs, func(c Cost) time.Duration { return c.Wall }).Wall,
		Median(runs, func(c Cost) float64 { return c.Peak }).Peak,
	}
}

// MiB formats a number of bytes.
func MiB(bytes float64) string { return fmt.Sprintf("%.0f MiB", bytes/(1<<20)) }

// Table prints Markdown a row at a time, so that a long run shows its progress.
type Table struct {
	out    io.Writer
	widths []int
}

// NewTable prints the head. Spaces after a title widen its column.
func NewTable(out io.Writer, titles ...string) *Table {
	t := &Table{out: out}
	var head, rule []any
	for _, title := range titles {
		width := len([]rune(title))
		t.widths, head, rule = append(t.widths, width), append(head, title), append(rule, strings.Repeat("-", width))
	}
	fmt.Fprintln(out)
	t.Row(head...)
	t.Row(rule...)
	return t
}

// Row prints a cell for each column.
func (t *Table) Row(cells ...any) {
	for i, cell := range cells {
		switch v := cell.(type) {
		case float64:
			cell = fmt.Sprintf("%.2f", v)
		case time.Duration:
			cell = v.Round(100 * time.Microsecond)
		}
		fmt.Fprintf(t.out, "| %-*s ", t.widths[i], fmt.Sprint(cell))
	}
	fmt.Fprintln(t.out, "|")
}
