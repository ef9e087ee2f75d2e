package cli

import (
	"errors"
	"net/url"
	"strconv"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/pkg/trace"
)

type lsCmd struct {
	Filters filters `embed:""`
	Paging  paging  `embed:""`
}

func (*lsCmd) Help() string {
	return `A turn is listed once it has ended, whether its spans were kept or not. ✗2 marks two failed spans under a root that did not fail.

Examples:

  traces ls
  traces ls --status error --since 2h
  traces ls --session support-7731 --all --json`
}

func (c *lsCmd) Run(env *Env) error { return (&findCmd{Filters: c.Filters, Paging: c.Paging}).Run(env) }

type findCmd struct {
	Text    string   `group:"Spans" help:"With this text in some span's inputs, in any case."`
	Attr    []string `group:"Spans" sep:"none" placeholder:"KEY=VALUE" help:"With this attribute on some span. Repeatable."`
	Log     bool     `group:"Spans" help:"Also search the events of turns that were sampled out. Slower: narrow it by time."`
	Filters filters  `embed:""`
	Paging  paging   `embed:""`
}

func (*findCmd) Help() string {
	return `Every filter must match. Turns that were sampled out are found by their summaries; --text and --attr look inside spans, so they need --log to reach those.

Examples:

  traces find --tool delete_records --around 02:14
  traces find --text orders_2026 --since yesterday --log
  traces find --attr tenant=acme --min-duration 30s
  traces find --agent ops-bot --min-cost 0.50`
}

func (c *findCmd) Run(env *Env) error {
	sel, err := c.Filters.selection(env)
	if err != nil {
		return err
	}
	sel.set(map[string]string{"text": c.Text, "log": strconv.FormatBool(c.Log)})
	for _, pair := range c.Attr {
		sel.Add("attr", pair)
	}
	all := answer.Page{Traces: []answer.Found{}}
	all.Listing, err = c.Paging.read(sel.Values, func() (int, answer.Listing, error) {
		var page answer.Page
		err := env.Get("/api/traces", sel.Values, &page)
		all.Traces, all.SampledOut = append(all.Traces, page.Traces...), all.SampledOut || page.SampledOut
		return len(all.Traces), page.Listing, err
	})
	if err != nil {
		return err
	}
	return env.Print(&all, func(p *render.Printer) {
		sel.describe(p)
		if p.Turns(all.Traces); len(all.Traces) == 0 {
			p.Paragraph(render.Plain.Of("No turns. One that is still running is in `traces ps`."))
		}
		if all.SampledOut {
			p.Paragraph(render.Yellow.Of("Turns that were sampled out were not searched: add --log."))
		}
		footer(p, all.Listing)
	})
}

type touchedCmd struct {
	Session string `arg:"" optional:"" env:"-" help:"The session."`
	Target  string `placeholder:"TEXT" help:"Only calls with this text in their target or inputs, in any case."`
	Scope   scope  `embed:""`
	Paging  paging `embed:""`
}

func (*touchedCmd) Help() string {
	return `It covers subagents, turns that are running, and turns that were sampled out while the log has them. A call that started and has no result "may have happened".

Examples:

  traces touched support-7731
  traces touched --target orders_2026 --around 02:14
  traces touched --agent ops-bot --since 1h`
}

func (c *touchedCmd) Run(env *Env) error {
	sel, err := c.Scope.selection(env)
	if err != nil {
		return err
	}
	if sel.set(map[string]string{"session": c.Session, "target": c.Target}); len(sel.Values) == 0 {
		return errors.New("name a session, or give --target or --since\nTry: traces touched --help")
	}
	sel.verb = "ran"
	all := answer.Touched{Calls: []answer.Touch{}, Unrated: map[string]int{}}
	all.Listing, err = c.Paging.read(sel.Values, func() (int, answer.Listing, error) {
		var page answer.Touched
		err := env.Get("/api/touched", sel.Values, &page)
		all.Calls, all.StoreBehind = append(all.Calls, page.Calls...), all.StoreBehind || page.StoreBehind
		for tool, n := range page.Unrated {
			all.Unrated[tool] += n
		}
		return len(all.Calls), page.Listing, err
	})
	if err != nil {
		return orTry(err, "`traces ls` for the latest sessions")
	}
	return env.Print(&all, func(p *render.Printer) {
		if sel.describe(p); len(all.Calls) == 0 {
			p.Paragraph(render.Plain.Of("No writes or deletes are on record."))
		}
		if p.Touched(&all); len(all.Calls) == 0 && c.Session == "" && c.Target != "" {
			p.Notef("For calls that declare no risk: traces find --log --text TEXT")
		}
		footer(p, all.Listing)
	})
}

type psCmd struct {
	Paging paging `embed:""`
}

func (*psCmd) Help() string {
	return `HEARD is the time since the agent's last event or keepalive. IN is the innermost open span, and FOR how long that has run.

Examples:

  traces ps
  traces ps --json | jq '.turns[] | select(.state == "silent") | .trace_id'`
}

func (c *psCmd) Run(env *Env) (err error) {
	all, query := answer.Open{Spans: []trace.Span{}, Turns: []answer.Running{}}, url.Values{}
	all.Listing, err = c.Paging.read(query, func() (int, answer.Listing, error) {
		var page answer.Open
		err := env.Get("/api/open", query, &page)
		all.Spans, all.Turns, all.Total = append(all.Spans, page.Spans...), append(all.Turns, page.Turns...), page.Total
		return len(all.Turns), page.Listing, err
	})
	if err != nil {
		return err
	}
	return env.Print(&all, func(p *render.Printer) {
		if p.Running(all.Turns); len(all.Turns) == 0 {
			p.Paragraph(render.Plain.Of("Nothing is running."))
		}
		if all.Next != nil {
			p.Notef("These are the oldest of %s.", render.Count(all.Total, "open turn"))
		}
		footer(p, all.Listing)
	})
}
