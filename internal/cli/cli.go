// Package cli is the traces program: commands that ask the service and print its answers.
package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spanloom/spanloom/internal/program"
)

const about = `Ask the Spanloom service what agents did.

Examples:

  traces ls --status error --since 2h
  traces show 4bf92f35
  traces touched --target orders_2026 --around 02:14
  traces why 00f067aa`

// commands is the grammar. A command has Run(*Env) error, and Help() string with its examples.
type commands struct {
	Env `group:"Every command"`

	Ls        lsCmd        `cmd:"" help:"List the latest turns."`
	Find      findCmd      `cmd:"" help:"Search turns by who, when, what they called, or text."`
	Show      showCmd      `cmd:"" help:"Draw a turn's tree, or print one span in full."`
	Why       whyCmd       `cmd:"" help:"Show what led to a call."`
	Touched   touchedCmd   `cmd:"" help:"List writes and deletes, of a session or to a target."`
	Ps        psCmd        `cmd:"" help:"List what is running now, oldest first."`
	Cost      costCmd      `cmd:"" help:"Sum tokens and money."`
	Stats     statsCmd     `cmd:"" help:"Show error rates, latencies and loops over time."`
	Explain   explainCmd   `cmd:"" help:"Say which rule kept or dropped a trace."`
	Keep      keepCmd      `cmd:"" help:"Rescue a trace or session from the log, and hold it."`
	Erase     eraseCmd     `cmd:"" help:"Erase a session or a user from every place, for good."`
	Status    statusCmd    `cmd:"" help:"Say whether the pipeline is healthy."`
	Aside     asideCmd     `cmd:"" help:"List messages that were set aside, with the reasons."`
	Consumers consumersCmd `cmd:"" help:"List or remove the pipeline's consumers."`
	Import    ImportCmd    `cmd:"" help:"Import files of events, hook logs or OTLP."`
	Hook      HookCmd      `cmd:"" help:"Record one hook of Claude Code or Codex."`
}

// Run is the traces program.
func Run(ctx context.Context, args []string, streams program.Streams) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	grammar := commands{Env: Env{Context: ctx, Streams: streams}}
	chosen, err := program.Parse("traces", about, &grammar, args, streams)
	isHook := slices.Contains(args, "hook")
	if err == nil {
		isHook = chosen.Selected().Name == "hook"
		err = chosen.Run(&grammar.Env)
	}
	if isHook && err != nil && !errors.Is(err, program.ErrAnswered) {
		// To a coding agent, a hook that fails may mean that the call must be blocked.
		fmt.Fprintln(streams.Stderr, "traces hook:", err)
		return nil
	}
	return err
}
