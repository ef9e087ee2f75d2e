// Package replay is the replay program: it prints what the log holds, without the service's help.
package replay

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/config"
	"github.com/spanloom/spanloom/internal/history"
	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
	"github.com/spanloom/spanloom/pkg/trace"
)

const about = `Print a session's events in log order, or the traces that they make, whether sampled out or not. It reads the bus at --nats (default ` + bus.DefaultURL + `).

Examples:

  replay support-7731
  replay support-7731 --tree
  replay support-7731 --json > incident.jsonl
  replay --trace 4bf92f35 --tree
  replay --since 10m --follow`

type command struct {
	Session string `arg:"" optional:"" env:"-" help:"The session to replay."`

	Trace      string `placeholder:"ID" help:"Only this trace. Without a session, the whole log is searched for it."`
	All        bool   `help:"Every session."`
	when.Flags `embed:""`

	Tree    bool   `help:"Print the assembled traces."`
	JSON    bool   `name:"json" help:"Print JSON Lines: events as POST /v1/events takes them, or with --tree one trace a line."`
	Follow  bool   `short:"f" help:"Go on with what arrives. With --tree, print each trace when it ends."`
	Signals bool   `help:"Also print the pipeline's own events: keepalive, link, keep and end_of_input."`
	Config  string `placeholder:"FILE" help:"The assembler's config, for its masking, timeouts, sampling rules and prices."`

	Output render.Flags     `embed:""`
	Bus    program.BusFlags `embed:""`
}

// Validate is called by kong.
func (c *command) Validate() error {
	switch selected := c.Session != "" || c.Trace != ""; {
	case c.All && selected:
		return errors.New("--all cannot be given with a session or --trace")
	case !selected && !c.All && c.Flags == when.Flags{}:
		return errors.New("name a session, or give --trace, --since or --all")
	case c.Follow && (c.Until != "" || c.Around != ""):
		return errors.New("--follow cannot be given with --until or --around")
	}
	return nil
}

// Run is the replay program.
func Run(ctx context.Context, args []string, streams program.Streams) error {
	var c command
	if _, err := program.Parse("replay", about, &c, args, streams); err != nil {
		return err
	}
	printer, err := c.Output.Printer(streams.Stdout)
	if err != nil {
		return err
	}
	window, err := c.Window(printer.Now)
	if err != nil {
		return &program.UsageError{Command: "replay", Err: err}
	}
	settings, err := config.Load(c.Config)
	if err != nil {
		return err
	}
	parts, err := settings.Parts()
	if err != nil {
		return err
	}
	b, err := bus.Connect(c.Bus.Config("replay"))
	if err != nil {
		return fmt.Errorf("%w\nTry: start `assembler`, or name its bus with --nats", err)
	}
	defer b.Close()
	log := &history.Log{
		Bus: b, Assembler: parts.Assembler,
		Warn: func(err error) { fmt.Fprintln(streams.Stderr, "replay:", render.Text(err.Error())) },
	}
	lines := bufio.NewWriterSize(streams.Stdout, 64<<10)
	out := &output{command: &c, printer: printer, meter: parts.Prices.Meter(), json: lines}
	flush := func() error { return errors.Join(printer.Flush(), lines.Flush()) }

	selection := history.Selection{Session: c.Session, Trace: c.Trace, Window: window, Follow: c.Follow, Idle: flush}
	if c.Tree {
		err = log.Traces(ctx, selection, out.trace)
	} else {
		err = log.Events(ctx, selection, out.event)
	}
	switch {
	case c.Follow && ctx.Err() != nil: // An interrupt is how following ends.
		err = nil
	case errors.Is(err, history.ErrNoEvents):
		err = fmt.Errorf("%w: it may have been trimmed or erased\nTry: `traces ls` for what the store knows, and --nats or --prefix for another pipeline", err)
	case errors.Is(err, bus.ErrNoLog):
		err = fmt.Errorf("%w\nTry: start `assembler`, or check --nats and --prefix", err)
	case err == nil && out.count == 0:
		log.Warn(fmt.Errorf("the log took no such events %s", printer.Window(window)))
	}
	return errors.Join(err, flush())
}

type output struct {
	*command
	printer *render.Printer
	meter   *pricing.Meter
	json    io.Writer
	count   int
	day     string
}

func (o *output) event(seq uint64, e *events.Event) error {
	switch e.Kind {
	case events.Keepalive, events.Link, events.Keep, events.EndOfInput:
		if !o.Signals {
			return nil
		}
	}
	if o.count++; o.JSON {
		return eventjson.Write(render.JSON(o.json), e)
	}
	if day := e.Time.Time().In(o.printer.Now.Location()).Format("2006-01-02 MST"); day != o.day {
		o.printer.Notef("%s", day)
		o.day = day
	}
	if o.printer.Event(seq, e, o.Session == "" && o.Trace == ""); o.Follow {
		return o.printer.Flush()
	}
	return nil
}

func (o *output) trace(t *trace.Trace) error {
	priced := answer.NewTrace(t, o.meter)
	if o.count++; o.JSON {
		return render.WriteJSON(o.json, &priced)
	}
	if o.count > 1 {
		o.printer.Line()
	}
	o.printer.Trace(&priced, render.TreeOptions{All: true, NoVerdict: true})
	return o.printer.Flush()
}
