package cli

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/internal/status"
)

type statusCmd struct{}

func (*statusCmd) Help() string {
	return `The first line answers "is it my agent or the pipeline?". Any instance tells of them all.

Examples:

  traces status
  traces status --json | jq -e '.problems == []'`
}

func (*statusCmd) Run(env *Env) error {
	var report status.Report
	if err := env.Get("/api/status", nil, &report); err != nil {
		return err
	}
	return env.Print(&report, func(p *render.Printer) { p.Status(&report) })
}

type asideCmd struct {
	Paging paging `embed:""`
}

func (*asideCmd) Help() string {
	return `The assembler sets aside a message that does not decode, and a sink a trace that its back end refuses for good. Everything else goes on.

Examples:

  traces aside
  traces aside --all --json`
}

func (c *asideCmd) Run(env *Env) (err error) {
	all, query := answer.Aside{Notes: []bus.AsideNote{}}, url.Values{}
	all.Listing, err = c.Paging.read(query, func() (int, answer.Listing, error) {
		var page answer.Aside
		err := env.Get("/api/aside", query, &page)
		all.Notes, all.Total = append(all.Notes, page.Notes...), page.Total
		return len(all.Notes), page.Listing, err
	})
	if err != nil {
		return err
	}
	return env.Print(&all, func(p *render.Printer) {
		p.Aside(all.Notes)
		footer(p, all.Listing)
	})
}

type consumersCmd struct {
	Ls consumersLsCmd `cmd:"" default:"1" help:"List stores, exporters and your own consumers."`
	Rm consumersRmCmd `cmd:"" help:"Remove a consumer that is no longer used."`
}

func (*consumersCmd) Help() string {
	return `PENDING counts messages, each of which may hold many turns. LAG is the age of the oldest.

Examples:

  traces consumers
  traces consumers rm billing`
}

type consumersLsCmd struct{}

func (*consumersLsCmd) Run(env *Env) error {
	var list answer.Consumers
	if err := env.Get("/api/consumers", nil, &list); err != nil {
		return err
	}
	return env.Print(&list, func(p *render.Printer) {
		if p.Consumers(list.Consumers); len(list.Consumers) == 0 {
			p.Paragraph(render.Plain.Of("No consumers."))
		}
	})
}

type consumersRmCmd struct {
	Name  string `arg:"" env:"-" help:"The consumer."`
	Force bool   `env:"-" help:"Even if it is in use, or died holding messages."`
}

func (*consumersRmCmd) Help() string {
	return `It loses its place in the stream. Stop its process first, or that will make it anew.

Example:

  traces consumers rm billing`
}

func (c *consumersRmCmd) Run(env *Env) error {
	var removed answer.Consumers
	target := "/api/consumers/" + segment(c.Name) + "?force=" + strconv.FormatBool(c.Force)
	if err := env.Do(env.Context, http.MethodDelete, target, nil, &removed); err != nil {
		return orTry(err, "`traces consumers` for their names")
	}
	return env.Print(&removed, func(p *render.Printer) {
		for _, c := range removed.Consumers {
			p.Paragraph(render.Plain.Textf("Removed %s, a consumer of %s, with %s pending.", c.Name, c.Of, render.Count(int(c.Pending), "message")))
		}
	})
}
