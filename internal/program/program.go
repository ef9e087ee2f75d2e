// Package program is what the three programs share: flags that are also
// SPANLOOM_ variables, --version, shell completion, signals and exit codes.
package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/spanloom/spanloom/internal/bus"
)

// Streams are a program's standard input and outputs.
type Streams struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Func is the body of a program. Its context ends on the first SIGINT or SIGTERM.
type Func func(ctx context.Context, args []string, streams Streams) error

// Main runs a program and exits: with 2 after a *UsageError, and 1 after any other error.
func Main(name string, run Func) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	err := run(ctx, os.Args[1:], Streams{os.Stdin, os.Stdout, os.Stderr})
	if err == nil || errors.Is(err, ErrAnswered) {
		os.Exit(0)
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		os.Exit(130)
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
	if _, ok := errors.AsType[*UsageError](err); ok {
		os.Exit(2)
	}
	os.Exit(1)
}

// ErrAnswered says that the arguments asked for help, the version or
// completions, and that these were printed. It is no failure.
var ErrAnswered = errors.New("nothing is left to do")

// UsageError is a mistake in the arguments.
type UsageError struct {
	Command string // Whose help explains them, such as "traces find".
	Err     error
}

func (e *UsageError) Error() string { return fmt.Sprintf("%v\nTry: %s --help", e.Err, e.Command) }
func (e *UsageError) Unwrap() error { return e.Err }

// Parse reads args and the environment into grammar, a struct with kong's
// tags. It returns ErrAnswered, a *UsageError, or the command that was chosen.
// In about, and in a command's Help method, indented lines are examples and stay as they are.
func Parse(name, about string, grammar any, args []string, streams Streams, options ...kong.Option) (chosen *kong.Context, err error) {
	var common struct {
		Version    kong.VersionFlag `env:"-" help:"Print the version."`
		Completion completionFlag   `env:"-" placeholder:"SHELL" help:"Print the line that sets up completion in bash, zsh or fish."`
	}
	parser, err := kong.New(grammar, append([]kong.Option{
		kong.Name(name), kong.Description(about), kong.Embed(&common),
		kong.DefaultEnvars("SPANLOOM"),
		kong.Vars{"version": name + " " + Version()},
		kong.Writers(streams.Stdout, streams.Stderr),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, WrapUpperBound: 120}),
		kong.Exit(func(int) { panic(ErrAnswered) }), // Kong expects no return from here.
	}, options...)...)
	if err != nil {
		return nil, err
	}
	if len(args) > 0 && args[0] == completeArg {
		complete(streams.Stdout, parser.Model.Node, beforeCursor(os.Getenv("COMP_LINE"), os.Getenv("COMP_POINT")))
		return nil, ErrAnswered
	}
	defer func() {
		if p := recover(); p == any(ErrAnswered) {
			err = ErrAnswered
		} else if p != nil {
			panic(p)
		}
	}()
	if chosen, err = parser.Parse(args); err == nil {
		return chosen, nil
	}
	if failed, ok := errors.AsType[*kong.ParseError](err); ok && failed.Context != nil && failed.Context.Selected() != nil {
		name = failed.Context.Selected().FullPath()
	}
	return nil, &UsageError{name, withoutSecrets(err)}
}

var anyURL = regexp.MustCompile(`\w+://\S+`)

// withoutSecrets is for the parser's errors, which quote an argument that is out of place.
func withoutSecrets(err error) error {
	return errors.New(anyURL.ReplaceAllStringFunc(err.Error(), bus.SafeURL))
}
