package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bench/growth"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/testkit/servers"
)

func (l *lab) growth(ctx context.Context) error {
	leftOut := map[string]bool{}
	installed := func(start func() (*servers.Server, error)) func() (growth.Database, error) {
		return func() (growth.Database, error) {
			server, err := start()
			if err != nil {
				leftOut[err.Error()] = true
				return nil, errors.Join(growth.ErrLeftOut, err)
			}
			return server, nil
		}
	}
	suite := growth.Suite{
		Bin: l.bin, Seed: l.seed, Turns: cmp.Or(l.turns, 1000), Only: l.only, Recordings: os.Getenv("SPANLOOM_RECORDINGS"),
		Databases: map[string]func() (growth.Database, error){"PostgreSQL": installed(servers.Postgres), "MongoDB": installed(servers.Mongo)},
	}
	var figures []growth.Figure
	err := suite.All(ctx, func(f growth.Figure) { figures = append(figures, f) })
	if len(figures) > 0 {
		fmt.Fprintf(l.out, "CPU time at %d turns, or spans in one trace, and how many times that at %d it is. It counts the service, the command and the database.\n"+
			"The limit is %dx, and for a look-up, in italics, %dx. What is over is in bold.\n\n", 10*suite.Turns, suite.Turns, growth.Most, growth.MostForLookUp)
		l.growthTable(figures)
		l.growthNotes(figures)
	}
	for why := range leftOut {
		fmt.Fprintln(l.out, "- Left out:", why)
	}
	return err
}

// growthTable has a row for each thing done, and a column for each input. Of figures that share a cell, the one that grew most counts.
func (l *lab) growthTable(figures []growth.Figure) {
	var rows, columns []string
	cells := map[[2]string]growth.Figure{}
	for _, f := range figures {
		if !slices.Contains(rows, f.What) {
			rows = append(rows, f.What)
		}
		if !slices.Contains(columns, f.Input) {
			columns = append(columns, f.Input)
		}
		if other, shared := cells[[2]string{f.What, f.Input}]; !shared || f.Time() > other.Time() {
			cells[[2]string{f.What, f.Input}] = f
		}
	}
	fmt.Fprintf(l.out, "| | %s |\n|---|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
	for _, row := range rows {
		fmt.Fprintf(l.out, "| %s |", row)
		for _, column := range columns {
			if f, ok := cells[[2]string{row, column}]; ok {
				fmt.Fprint(l.out, " ", growthCell(f))
			}
			fmt.Fprint(l.out, " |")
		}
		fmt.Fprintln(l.out)
	}
}

func growthCell(f growth.Figure) string {
	cell := fmt.Sprintf("%d ms, %.1fx", f.Large.CPU.Milliseconds(), f.Time())
	if f.LookUp {
		cell = "_" + cell + "_"
	}
	if !f.Within() {
		cell = "**" + cell + "**"
	}
	return cell
}

func (l *lab) growthNotes(figures []growth.Figure) {
	worst := slices.MaxFunc(figures, func(a, b growth.Figure) int { return cmp.Compare(a.Memory(), b.Memory()) })
	fmt.Fprintf(l.out, "\n- Peak memory grew most for %s: %.1fx, to %s.\n", worst.Name, worst.Memory(), bench.MiB(worst.Large.Peak))
	for _, f := range figures {
		if !f.Within() {
			fmt.Fprintf(l.out, "- Over its limit: %s, at %s.\n", f.Name, growthCell(f))
		}
	}
}

func verdict(within bool) string {
	if within {
		return "within"
	}
	return "**over**"
}

func (l *lab) idle(ctx context.Context) error {
	const settle, watch = 2 * time.Second, 10 * time.Second
	table := bench.NewTable(l.out, "Ready after", "Idle CPU, % of a core", "Memory ")
	for range l.runs {
		start := time.Now()
		s, err := bench.StartService(ctx, bench.Options{Bin: l.bin, SampleRate: 1})
		if err != nil {
			return err
		}
		ready := time.Since(start)
		retry.Sleep(ctx, settle)
		cost, err := bench.Measure(0, func() error {
			retry.Sleep(ctx, watch)
			return ctx.Err()
		}, s.Process)
		if s.Close(); err != nil {
			return err
		}
		table.Row(ready, 100*cost.CPU.Seconds()/cost.Wall.Seconds(), bench.MiB(cost.Peak))
	}
	return nil
}
