// Package replay is the replay program: it prints what the log holds, or sends it to a sink, without the service's help.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/config"
	"github.com/spanloom/spanloom/internal/history"
	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/sampling"
)

const about = `Print a session's events in log order, or the traces that they make, whether sampled out or not. With --to, send traces to a store, an OTLP back end or a file. It reads the bus at --nats (default ` + bus.DefaultURL + `).

Examples:

  replay support-7731
  replay support-7731 --tree
  replay support-7731 --json > incident.jsonl
  replay --trace 4bf92f35 --tree
  replay --since 10m --follow
  replay --all --config spanloom.yaml --to sqlite:traces.db
  replay --since 2d --sample-rate 0.1 --to http://127.0.0.1:4318
  replay --config spanloom.yaml --what-if proposed.yaml
  replay --from sqlite:traces.db --to postgres://db/spanloom`

type command struct {
	Session string `arg:"" optional:"" env:"-" help:"The session to replay."`

	Trace      string `placeholder:"ID" help:"Only this trace. Without a session, the whole log is searched for it."`
	All        bool   `help:"Every session."`
	when.Flags `embed:""`

	Tree    bool `help:"Print the assembled traces."`
	JSON    bool `name:"json" help:"Print JSON Lines: events as POST /v1/events takes them, or with --tree one trace a line."`
	Follow  bool `short:"f" help:"Go on with what arrives. With --tree, print each trace when it ends."`
	Signals bool `help:"Also print the pipeline's own events: keepalive, link, keep and end_of_input."`

	To      string `group:"Rebuilding" placeholder:"SINK" help:"Send the traces to a store's URL, an OTLP URL, a .jsonl file, or an exporter named in --config."`
	Content bool   `group:"Rebuilding" help:"Let prompts, arguments and results go to an OTLP URL or a file."`
	From    string `group:"Rebuilding" placeholder:"STORE" help:"Copy this store to the one in --to, in place of reading the log."`
	Resume  bool   `group:"Rebuilding" help:"Go on where the same command stopped."`
	WhatIf  string `group:"Rebuilding" placeholder:"FILE" help:"Print what the sampling rules of this config would keep, against today's."`

	Config      string           `group:"The assembler's settings" placeholder:"FILE" help:"Its config, for masking, timeouts, sampling rules, exporters and prices."`
	SampleRate  *float64         `group:"The assembler's settings" placeholder:"R" help:"Share of healthy traces whose spans are kept, 0 to 1 (default 1; with --tree, the assembler's)."`
	IdleTimeout *config.Duration `group:"The assembler's settings" placeholder:"D" help:"Silence after which a turn is abandoned (default 5m; with --tree, the assembler's)."`

	Output render.Flags     `embed:""`
	Bus    program.BusFlags `embed:""`
}

// Validate is called by kong.
func (c *command) Validate() error {
	selected, timed := c.Session != "" || c.Trace != "", c.Flags != when.Flags{}
	switch {
	case c.All && selected:
		return errors.New("--all cannot be given with a session or --trace")
	case c.From != "" && (c.To == "" || selected || timed):
		return errors.New("--from copies a whole store: give --to, and no session, trace or time")
	case c.WhatIf != "" && (c.To != "" || selected):
		return errors.New("--what-if cannot be given with --to, a session or --trace")
	case (c.To != "" || c.WhatIf != "") && (c.Tree || c.Follow || c.Signals):
		return errors.New("--tree, --follow and --signals cannot be given with --to or --what-if")
	case c.To == "" && (c.Resume || c.Content):
		return errors.New("--resume and --content need --to")
	case c.Resume && selected:
		return errors.New("--resume cannot be given with a session or --trace")
	case !selected && !timed && !c.All && c.From == "" && c.WhatIf == "":
		return errors.New("name a session, or give --trace, --since or --all")
	case c.Follow && (c.Until != "" || c.Around != ""):
		return errors.New("--follow cannot be given with --until or --around")
	case c.SampleRate != nil:
		return sampling.CheckRate(*c.SampleRate)
	}
	return nil
}

// run is a command with what its flags describe.
type run struct {
	command
	streams  program.Streams
	printer  *render.Printer
	log      *slog.Logger
	window   when.Window
	settings *config.Config
	parts    *config.Parts
}

// Run is the replay program.
func Run(ctx context.Context, args []string, streams program.Streams) error {
	r := &run{streams: streams, log: slog.New(slog.NewTextHandler(streams.Stderr, nil))}
	if _, err := program.Parse("replay", about, &r.command, args, streams); err != nil {
		return err
	}
	if err := r.prepare(); err != nil {
		return err
	}
	if r.From != "" {
		return r.copyStore(ctx)
	}
	b, err := bus.Connect(r.Bus.Config("replay"))
	if errors.Is(err, nats.ErrAuthorization) {
		return fmt.Errorf("%w\nTry: --nats-token or SPANLOOM_NATS_TOKEN, with the read token; or the user of a NATS server of your own", err)
	} else if err != nil {
		return fmt.Errorf("%w\nTry: start `assembler`, or name its bus with --nats", err)
	}
	defer b.Close()
	switch err = r.withLog(ctx, b); {
	case errors.Is(err, history.ErrNoEvents):
		return fmt.Errorf("%w: it may have been trimmed or erased\nTry: `traces ls` for what the store knows, and --nats or --prefix for another pipeline", err)
	case errors.Is(err, bus.ErrNoLog):
		return fmt.Errorf("%w\nTry: start `assembler`, or check --nats and --prefix", err)
	}
	return err
}

func (r *run) prepare() (err error) {
	if r.printer, err = r.Output.Printer(r.streams.Stdout); err != nil {
		return err
	}
	if r.window, err = r.Window(r.printer.Now); err != nil {
		return usage(err)
	}
	if r.settings, err = config.Load(r.Config); err != nil {
		return err
	}
	return r.applySettings()
}

// applySettings lays the flags over the settings, and makes their parts.
func (r *run) applySettings() (err error) {
	s := r.settings
	s.Sampling.Rate, s.Timeouts.Idle = *cmp.Or(r.SampleRate, &s.Sampling.Rate), *cmp.Or(r.IdleTimeout, &s.Timeouts.Idle)
	// The keys of other exporters need not be at hand.
	s.Exporters = slices.DeleteFunc(s.Exporters, func(e config.Exporter) bool { return r.To == "" || e.Name != r.To })
	if r.parts, err = s.Parts(); err != nil {
		return err
	}
	r.parts.Assembler.Memory = int(config.OpenTraceShare * float64(s.Limits.Memory))
	// A replay makes much garbage and keeps little, so the collector is paced by the budget.
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetMemoryLimit(int64(config.HeapShare * float64(s.Limits.Memory)))
		debug.SetGCPercent(300)
	}
	return nil
}

func (r *run) withLog(ctx context.Context, b *bus.Bus) error {
	if _, err := b.Tombstones(ctx); err != nil {
		return err
	}
	if r.Tree && r.Config == "" {
		if err := cmp.Or(r.settings.Adopt(ctx, b), r.applySettings()); err != nil {
			return err
		}
	}
	switch r.parts.Assembler.Erased = b.Erased; {
	case r.To != "":
		return r.send(ctx, b)
	case r.WhatIf != "":
		return r.whatIf(ctx, b)
	}
	return r.print(ctx, b)
}

func (r *run) history(b *bus.Bus) *history.Log {
	return &history.Log{
		Bus: b, Assembler: r.parts.Assembler,
		Warn: func(err error) { fmt.Fprintln(r.streams.Stderr, "replay:", render.Text(err.Error())) },
	}
}

func usage(err error) error { return &program.UsageError{Command: "replay", Err: err} }
