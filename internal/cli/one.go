package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/pkg/trace"
)

const tryListing = "`traces ls` for turns that have ended, or `traces ps` for those that are running"

// segment escapes an id for a path, in which . and .. would mean something else.
func segment(id string) string { return strings.ReplaceAll(url.PathEscape(id), ".", "%2E") }

// getSpan asks about a span, within a trace if one is named, wherever it is on record.
func (e *Env) getSpan(span, within, question string, answer any) error {
	return e.Get("/api/spans/"+segment(span)+question, url.Values{"trace": {within}, "log": {"true"}}, answer)
}

type showCmd struct {
	ID    string `arg:"" name:"trace" env:"-" help:"A trace, or a span: its id, the first digits of that, or its original text."`
	Span  string `arg:"" optional:"" env:"-" help:"A span of that trace, to print in full."`
	All   bool   `help:"Fold nothing, however many spans there are."`
	Under string `placeholder:"SPAN" help:"Draw only this span and what is beneath it."`
}

func (*showCmd) Help() string {
	return `A turn that was sampled out, or is still running, is assembled from the log.

Examples:

  traces show 4bf92f35
  traces show 4bf92f35 00f067aa
  traces show 4bf92f35 --under 53995c3f --all`
}

func (c *showCmd) Run(env *Env) error {
	if c.Span != "" {
		return orTry(showSpan(env, c.Span, c.ID), "`traces show TRACE` for its spans")
	}
	var t answer.Trace
	err := env.Get("/api/traces/"+segment(c.ID), url.Values{"log": {"true"}}, &t)
	if (isNotFound(err) || hasStatus(err, http.StatusServiceUnavailable)) && !answer.OnlyATrace(c.ID) { // A store that is behind may still have the span.
		if err := showSpan(env, c.ID, ""); !isNotFound(err) {
			return err
		}
	}
	if isNotFound(err) {
		return fmt.Errorf("no trace or span has the id %.80q, or one that begins so (with %d digits or more)\nTry: %s", c.ID, answer.MinPrefix, tryListing)
	}
	var under trace.Span
	if err == nil && c.Under != "" {
		err = env.getSpan(c.Under, t.ID.String(), "", &under)
	}
	if err != nil {
		return err
	}
	return env.Print(&t, func(p *render.Printer) { p.Trace(&t, render.TreeOptions{All: c.All, Under: under.ID}) })
}

func showSpan(env *Env, id, within string) error {
	var span trace.Span
	if err := env.getSpan(id, within, "", &span); err != nil {
		return err
	}
	return env.Print(&span, func(p *render.Printer) { p.Span(&span) })
}

type whyCmd struct {
	Span  string `arg:"" env:"-" help:"A span: its id, the first digits of that, or its call id."`
	Trace string `placeholder:"ID" help:"The span's trace. Needed if that was sampled out long ago, or if several traces have such a span."`
}

func (*whyCmd) Help() string {
	return `It gives the model call that asked for it, its declared reason, risk and context source, what had just entered the context, any compaction or approval, and the chain of delegation. It shows recorded evidence only, and says what each link rests on.

Examples:

  traces why 00f067aa
  traces why call_8Yq2 --trace 4bf92f35`
}

func (c *whyCmd) Run(env *Env) error {
	var why answer.Why
	if err := env.getSpan(c.Span, c.Trace, "/why", &why); err != nil {
		return orTry(err, "--trace ID, or `traces touched` or `traces show TRACE` for the ids of spans")
	}
	return env.Print(&why, func(p *render.Printer) { p.Why(&why) })
}

type explainCmd struct {
	Trace string `arg:"" env:"-" help:"A trace: its id, the first digits of that, or its original text."`
}

func (*explainCmd) Help() string {
	return `Example:

  traces explain 4bf92f35`
}

func (c *explainCmd) Run(env *Env) error {
	var e answer.Explanation
	if err := env.Get("/api/traces/"+segment(c.Trace)+"/verdict", nil, &e); err != nil {
		return orTry(err, tryListing)
	}
	return env.Print(&e, func(p *render.Printer) { p.Explanation(&e) })
}

type keepCmd struct {
	Trace   string `arg:"" optional:"" env:"-" help:"A trace: its id, the first digits of that, or its original text."`
	Session string `placeholder:"ID" help:"Every turn that this session has had so far."`
}

func (*keepCmd) Help() string {
	return `It returns once the store has the spans. It fails if the log no longer has the events of some turn, after keeping the rest.

Examples:

  traces keep 4bf92f35
  traces keep --session support-7731`
}

// Validate is called by kong.
func (c *keepCmd) Validate() error {
	if (c.Trace == "") == (c.Session == "") {
		return errors.New("name either a trace or a --session")
	}
	return nil
}

func (c *keepCmd) Run(env *Env) error {
	var result answer.Keeping
	if err := env.Post("/api/keep", answer.KeepRequest{Trace: c.Trace, Session: c.Session}, &result); err != nil {
		return orTry(err, "--session ID for a session, or "+tryListing)
	}
	err := env.Print(&result, func(p *render.Printer) { p.Keeping(&result) })
	if slices.ContainsFunc(result.Turns, func(k answer.Kept) bool { return k.Outcome == answer.NotInLog }) {
		return errors.Join(err, errors.New("not every turn could be held: the log no longer has the events"))
	}
	return err
}
