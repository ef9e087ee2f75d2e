package render

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/pkg/events"
)

// Cost prints tokens and money by group, or a comparison.
func (p *Printer) Cost(c *answer.Cost) {
	figures, cells := []Column{
		{Title: "CALLS", Right: true}, {Title: "INPUT", Right: true}, {Title: "CACHE READ", Right: true, Drop: 1},
		{Title: "CACHE WRITE", Right: true, Drop: 3}, {Title: "OUTPUT", Right: true}, {Title: "REASONING", Right: true, Drop: 4},
		{Title: "COST", Right: true}, {Title: "UNPRICED", Right: true, Drop: 2},
	}, spending
	if c.Before != nil {
		p.Notef("Against those %s.", p.Window(*c.Before))
		figures, cells = []Column{
			{Title: "BEFORE", Right: true, Drop: 1}, {Title: "NOW", Right: true, Drop: 2}, {Title: "CHANGE", Right: true}, {Title: "CALLS", Right: true},
			{Title: "TOKENS/CALL", Right: true}, {Title: "CACHE", Right: true}, {Title: "PRICES", Right: true},
		}, comparison
	}
	if c.RowCount == 0 {
		p.Paragraph(Plain.Of("No model calls."))
		return
	}
	var columns []Column
	for _, by := range c.By {
		columns = append(columns, Column{Title: strings.ToUpper(by), Min: max(16/len(c.By), 8)})
	}
	var rows []Row
	for i := range c.Rows {
		var key []Cell
		for _, value := range c.Rows[i].Key {
			key = append(key, Plain.Of(cmp.Or(answer.Beginning(value), "(none)")))
		}
		rows = append(rows, NewRow(append(key, cells(&c.Rows[i])...)...))
	}
	total := append(make([]Cell, len(c.By)), cells(&c.Total)...)
	total[0] = Plain.Of("total")
	for i := range total {
		total[i].style = Bold
	}
	p.Table(append(columns, figures...), append(rows, NewRow(total...)))
	if c.Before != nil {
		p.usageChange(c.Total.Before, &c.Total.Spending)
	}
	if c.PricesDate != "" {
		p.Notef("The price table is of %s.", c.PricesDate)
	}
	if len(c.UnpricedModels) > 0 {
		unpriced, models := c.Total.Unpriced, slices.Clone(c.UnpricedModels)
		if c.Before != nil {
			unpriced += c.Total.Before.Unpriced
		}
		models[0] = cmp.Or(models[0], "a model without a name")
		p.Paragraph(Yellow.Textf("%s unpriced, for want of usage or of a price: %s.", Count(unpriced, "call"), answer.Beginning(strings.Join(models, ", "))))
		p.Notef("To price other models, name a price table under `prices` in the assembler's config.")
	}
}

func spending(r *answer.CostRow) []Cell {
	optional := func(n int64) Cell {
		if n == 0 {
			return Cell{}
		}
		return Plain.Of(humanize.Comma(n))
	}
	u := r.Usage
	return []Cell{
		Plain.Of(number(r.Calls)), Plain.Of(tokens(u.Input, humanize.Comma)), optional(u.CacheRead.N()), optional(u.CacheWrite.N()),
		Plain.Of(tokens(u.Output, humanize.Comma)), optional(u.Reasoning.N()), Plain.Of(money(r.Money)), optional(int64(r.Unpriced)),
	}
}

func comparison(r *answer.CostRow) []Cell {
	cells := []Cell{Plain.Of(cmp.Or(money(r.Before.Money), "-")), Plain.Of(cmp.Or(money(r.Money), "-"))}
	if r.USD == nil && r.Unpriced > 0 || r.Before.USD == nil && r.Before.Unpriced > 0 {
		return append(cells, Plain.Of("?"))
	}
	for _, usd := range []float64{r.Change.Total, r.Change.Calls, r.Change.Tokens, r.Change.Cache, r.Change.Prices} {
		switch {
		case math.Abs(usd) < 0.00005:
			cells = append(cells, Cell{})
		case usd > 0:
			cells = append(cells, Red.Of("+"+dollars(usd)))
		default:
			cells = append(cells, Green.Of("-"+dollars(-usd)))
		}
	}
	return cells
}

func (p *Printer) usageChange(before, now *answer.Spending) {
	perCall := func(s *answer.Spending) string {
		return humanize.Comma((s.Usage.Input.N() + s.Usage.Output.N()) / int64(max(s.Calls, 1)))
	}
	hits := func(s *answer.Spending) string {
		return percent(new(float64(s.Usage.CacheRead.N()) / float64(max(s.Usage.Input.N(), 1))))
	}
	p.Paragraph(Plain.Textf("Calls %s → %s, tokens a call %s → %s, cache hits %s → %s.",
		number(before.Calls), number(now.Calls), perCall(before), perCall(now), hits(before), hits(now)))
}

// Stats prints figures, with the limit busiest tools and models.
func (p *Printer) Stats(s *answer.Stats, limit int) {
	if s.Turns == 0 {
		p.Paragraph(Plain.Of("No turns."))
		return
	}
	var statuses []string
	for _, state := range slices.Sorted(maps.Keys(s.Statuses)) {
		statuses = append(statuses, number(s.Statuses[state])+" "+state.String())
	}
	p.Field("turns", Plain.Of(number(s.Turns)+bracket(strings.Join(statuses, ", "))))
	p.Field("error rate", Plain.Textf("%s (%s)", percent(s.ErrorRate), Count(s.Errors, "error trace")))
	if l := s.Latency; l.Count > 0 {
		p.Field("latency", Plain.Textf("p50 %s, p95 %s, p99 %s, max %s", Duration(l.P50), Duration(l.P95), Duration(l.P99), Duration(l.Max)))
	}
	if i := s.Iterations; i.Count > 0 {
		p.Field("iterations", Plain.Textf("p50 %d, p95 %d, max %d", i.P50, i.P95, i.Max))
	}
	p.Field("tokens", Plain.Of(usage(s.Usage)))
	if r := s.Retrievals; r.Calls.Calls > 0 {
		p.Field("retrieval", Plain.Textf("%s, %s ok, mean %s, max %s",
			Count(r.Calls.Calls, "call"), percent(r.SuccessRate), mean(r.Latency, r.Calls.Calls), Duration(r.Slowest)))
	}
	p.Field("events", Plain.Textf("%s, %s without a trace id, %s dropped by agents",
		number(s.Events), percent(new(float64(s.Untagged)/float64(max(s.Events, 1)))), number(s.Lost)))
	p.series(s)
	p.outcomes("tool", s.Tools, limit)
	p.outcomes("model", s.Models, limit)

	id := prefixes(traceDigits, s.Loops, func(l *answer.Loop) events.TraceID { return l.Trace })
	var rows []Row
	for _, l := range s.Loops {
		rows = append(rows, NewRow(id(l.Trace), Plain.Of(number(l.Iterations)), statusCell(l.Status), Plain.Of(l.Agent)))
	}
	if len(rows) > 0 {
		p.Line()
		p.Table([]Column{{Title: "WORST LOOPS"}, {Title: "ITERATIONS", Right: true}, {Title: "STATUS"}, {Title: "AGENT", Min: 10}}, rows)
	}
}

func (p *Printer) series(s *answer.Stats) {
	if len(s.Series) < 2 {
		return
	}
	p.Line()
	p.Notef("Every %s from %s:", roundDuration(s.Step), p.Time(s.Series[0].Start))
	for _, line := range []struct {
		label string
		of    func(*answer.Point) (value float64, text string)
	}{
		{"turns", func(x *answer.Point) (float64, string) { return float64(x.Turns), number(x.Turns) }},
		{"error rate", func(x *answer.Point) (float64, string) { return *cmp.Or(x.ErrorRate, new(0.0)), percent(x.ErrorRate) }},
		{"latency p95", func(x *answer.Point) (float64, string) { return float64(x.Latency.P95), Duration(x.Latency.P95) }},
		{"iter. p95", func(x *answer.Point) (float64, string) {
			return float64(x.Iterations.P95), number(int(x.Iterations.P95))
		}},
		{"tokens", func(x *answer.Point) (float64, string) { return float64(x.Tokens), short(x.Tokens) }},
	} {
		peak, peakText := 0.0, ""
		for i := range s.Series {
			if value, text := line.of(&s.Series[i]); value > peak {
				peak, peakText = value, text
			}
		}
		if peak == 0 {
			continue
		}
		levels := []rune("▁▂▃▄▅▆▇█") // The lowest is for zero alone, and a step without turns is blank.
		spark := slices.Repeat([]rune{' '}, len(s.Series))
		for i := range s.Series {
			if value, _ := line.of(&s.Series[i]); s.Series[i].Turns > 0 {
				spark[i] = levels[int(math.Ceil(value/peak*float64(len(levels)-1)))]
			}
		}
		p.Line(Faint.Textf("%-*s", labelWidth, line.label), Cyan.Of(string(spark)), Faint.Of("  peak "+peakText))
	}
}

func (p *Printer) outcomes(what string, all []answer.Outcomes, limit int) {
	if len(all) == 0 {
		return
	}
	var rows []Row
	for _, o := range all[:min(len(all), max(limit, 1))] {
		style := Plain
		if o.Errors > 0 {
			style = Red
		}
		rows = append(rows, NewRow(Plain.Of(cmp.Or(o.Name, "(none)")), Plain.Of(number(o.Calls.Calls)), style.Of(percent(o.SuccessRate)),
			Plain.Of(mean(o.Latency, o.Calls.Calls)), Plain.Of(Duration(o.Slowest)), Plain.Of(mean(o.FirstToken, o.Streamed))))
	}
	p.Line()
	p.Table([]Column{
		{Title: strings.ToUpper(what), Min: 12}, {Title: "CALLS", Right: true}, {Title: "SUCCESS", Right: true},
		{Title: "MEAN", Right: true}, {Title: "MAX", Right: true}, {Title: "FIRST TOKEN", Right: true},
	}, rows)
	if more := len(all) - len(rows); more > 0 {
		p.Notef("And %s: raise --limit.", Count(more, "more "+what))
	}
}
