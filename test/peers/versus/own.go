package main

import (
	"context"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bench/growth"
)

// This file has the rows that have no peer.

// rebuild is row 11.
func (l *lab) rebuild(ctx context.Context, shape bench.Shape) error {
	load := shape.Prepare(bench.Native)
	var got runs[bench.Cost]
	for range l.runs {
		live, rebuilt, err := bench.Rebuild(ctx, l.bin, load)
		if err != nil {
			return err
		}
		got.ours, got.theirs = append(got.ours, rebuilt), append(got.theirs, live)
	}
	rates := got.median(bench.Cost.Rate)
	l.add(line{row: 11, measure: "Rebuild from the log, against our live rate, " + shape.Name, unit: "µs a span", pair: pair{1e6 / rates.ours, 1e6 / rates.theirs}, rates: rates, times: 2})
	return nil
}

// growth is row 12: the worst of each kind, over every way in, sink and command.
func (l *lab) growth(ctx context.Context) (err error) {
	var work, memory, lookUp line
	worsen := func(worst *line, what string, g growth.Figure, ratio, most float64) {
		if ratio > worst.ours {
			*worst = line{row: 12, measure: what + ": " + g.Name, unit: "at 10x", pair: pair{ours: ratio}, most: &most}
		}
	}
	l.grown, err = growth.Suite{Bin: l.bin, Seed: l.seed, Turns: max(l.turns/20, 200)}.Run(ctx)
	if err != nil {
		return err
	}
	for _, g := range l.grown.Figures {
		if worsen(&memory, "Worst memory", g, g.Memory(), growth.Most); g.LookUp {
			worsen(&lookUp, "Worst look-up", g, g.Time(), growth.MostForLookUp)
		} else {
			worsen(&work, "Worst CPU", g, g.Time(), growth.Most)
		}
	}
	l.lines = append(l.lines, work, memory, lookUp)
	return nil
}
