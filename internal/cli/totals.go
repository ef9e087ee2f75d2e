package cli

import (
	"strconv"
	"strings"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/render"
)

type costCmd struct {
	By      []string `default:"model" enum:"model,provider,agent,component,feature,service,environment,user,session" placeholder:"WHAT" help:"Group by some of: ${enum} (default ${default})."`
	Compare bool     `help:"Compare with as long a time just before, and split the change by cause. Without --since, it takes the last 24 hours."`
	Filters filters  `embed:""`
	Paging  paging   `embed:""`
}

func (*costCmd) Help() string {
	return `Every turn counts, kept or not, at the prices of its own date. ? is an unknown cost, and ≥ a sum that leaves unpriced calls out.

Examples:

  traces cost --since 7d
  traces cost --by agent,model --since yesterday --until today
  traces cost --by user --limit 10
  traces cost --compare --since 1d --by feature`
}

func (c *costCmd) Run(env *Env) error {
	sel, err := c.Filters.selection(env)
	if err != nil {
		return err
	}
	sel.set(map[string]string{"by": strings.Join(c.By, ","), "compare": strconv.FormatBool(c.Compare)})
	var cost answer.Cost
	rows := []answer.CostRow{}
	c.Paging.pageSize = answer.MaxCostRows
	_, err = c.Paging.read(sel.Values, func() (int, answer.Listing, error) {
		cost = answer.Cost{}
		err := env.Get("/api/cost", sel.Values, &cost)
		rows = append(rows, cost.Rows...)
		return len(rows), cost.Listing, err
	})
	if err != nil {
		return err
	}
	cost.Rows, sel.window = rows, cost.Window
	return env.Print(&cost, func(p *render.Printer) {
		sel.describe(p)
		if p.Cost(&cost); len(rows) < cost.RowCount {
			p.Notef("The total is of all %s.", render.Count(cost.RowCount, "row"))
		}
		footer(p, cost.Listing)
	})
}

type statsCmd struct {
	Limit   int     `short:"n" default:"15" placeholder:"N" help:"How many tools and models to list (default ${default})."`
	Filters filters `embed:""`
}

func (*statsCmd) Help() string {
	return `Every turn counts, kept or not. The error rate is the share of turns with a failed span or a dead agent.

Examples:

  traces stats --since 2h
  traces stats --agent ops-bot --since monday`
}

func (c *statsCmd) Run(env *Env) error {
	sel, err := c.Filters.selection(env)
	if err != nil {
		return err
	}
	var stats answer.Stats
	if err := env.Get("/api/stats", sel.Values, &stats); err != nil {
		return err
	}
	return env.Print(&stats, func(p *render.Printer) {
		sel.describe(p)
		p.Stats(&stats, c.Limit)
	})
}
