// Package cli is the traces program: commands that ask the service and print its answers.
package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spanloom/spanloom/internal/program"
)

const about = `Ask the Spanloom service what agents did.`

// commands is the grammar. A command has Run(*Env) error, and Help() string with its examples.
type commands struct {
	Env
}

// Run is the traces program.
func Run(ctx context.Context, args []string, streams program.Streams) error {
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
