package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/config"
	"github.com/spanloom/spanloom/internal/rebuild"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/pkg/sampling"
)

// whatIf runs today's rules and another file's over the same stretch of the log.
func (r *run) whatIf(ctx context.Context, b *bus.Bus) error {
	settings, err := config.Load(r.WhatIf)
	if err != nil {
		return err
	}
	settings.Exporters = nil // Their keys need not be at hand.
	other, err := settings.Parts()
	if err != nil {
		return err
	}
	state, err := rebuild.Begin(ctx, b, r.window)
	if err != nil {
		return err
	}
	var yields [2]*rebuild.Yield
	show, hide := r.progress("Weighing")
	for i, sampler := range []*sampling.Sampler{r.parts.Assembler.Sampler, other.Assembler.Sampler} {
		job := rebuild.Job{Bus: b, Assembler: r.parts.Assembler, Log: r.log, Progress: func(s rebuild.State) { show((float64(i) + s.Done()) / 2) }}
		job.Assembler.Sampler = sampler
		if yields[i], err = job.Weigh(ctx, state); err != nil {
			break
		}
	}
	if hide(); err != nil {
		return err
	}
	if r.JSON {
		return render.WriteJSON(r.streams.Stdout, map[string]*rebuild.Yield{"today": yields[0], "what_if": yields[1]})
	}
	r.compare(yields[0], yields[1], settings.Sampling.Rate)
	return r.printer.Flush()
}

func (r *run) compare(today, other *rebuild.Yield, otherRate float64) {
	row := func(style render.Style, name string, a, b rebuild.Share) render.Row {
		return render.NewRow(style.Of(name),
			style.Of(humanize.Comma(int64(a.Traces))), style.Of(humanize.Comma(int64(b.Traces))),
			style.Of(humanize.IBytes(uint64(max(a.Bytes, 0)))), style.Of(humanize.IBytes(uint64(max(b.Bytes, 0)))), style.Of(change(a.Bytes, b.Bytes)))
	}
	reasons := maps.Clone(today.Reasons)
	maps.Copy(reasons, other.Reasons)
	var rows []render.Row
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		rows = append(rows, row(render.Plain, reason, today.Reasons[reason], other.Reasons[reason]))
	}
	r.printer.Table([]render.Column{
		{Title: "KEPT BECAUSE", Min: 12}, {Title: "TRACES TODAY", Right: true}, {Title: "WHAT IF", Right: true},
		{Title: "BYTES TODAY", Right: true}, {Title: "WHAT IF", Right: true}, {Title: "CHANGE", Right: true, Drop: 1},
	}, append(rows, row(render.Bold, "all", today.Share, other.Share)))
	r.printer.Notef("Of %s %s. Today's sample rate is %v, and the other %v. Bytes are of spans, compressed.",
		render.Count(today.Turns, "turn"), r.printer.Window(r.window), r.settings.Sampling.Rate, otherRate)
}

func change(before, after int) string {
	switch {
	case before == after:
		return ""
	case before <= 0:
		return "new"
	}
	return fmt.Sprintf("%+.0f%%", 100*float64(after-before)/float64(before))
}
