package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/hooks"
	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/risk"
)

// The agent waits for its hook. What does not fit in that wait is left to a process in the background.
const (
	hookWait, hookFiles   = 15 * time.Millisecond, 8
	drainWait, drainFiles = 30 * time.Second, 256
	lastChance            = 500 * time.Millisecond // For events that cannot be spooled.
)

// HookCmd is traces hook.
type HookCmd struct {
	Agent       string         `arg:"" optional:"" help:"claude-code or codex. By default the payload decides."`
	PrintConfig string         `env:"-" placeholder:"AGENT" help:"Print the settings that make claude-code or codex run this hook."`
	Capture     redact.Capture `placeholder:"summary|full" help:"With full, send prompts, answers and results too, masked and capped."`
	Spool       string         `placeholder:"DIR" help:"Where events wait while the service is down (default: in the user's cache directory)."`
	Drain       bool           `env:"-" help:"Read no payload: send what is in the spool."`
}

// Help gives examples.
func (*HookCmd) Help() string {
	return `Reads one payload from standard input. It prints nothing on standard output and always exits 0, so it cannot stop the agent.

    traces hook --print-config claude-code    # for ~/.claude/settings.json
    traces hook --print-config codex          # for ~/.codex/hooks.json`
}

// Run records one payload.
func (c *HookCmd) Run(env *Env) (err error) {
	defer func() {
		if recover() != nil { // A panic exits with 2, which tells the agent to block the call.
			err = errors.New("an internal error lost this event")
		}
	}()
	if c.PrintConfig != "" {
		return c.printConfig(env)
	}
	if c.Agent != "" && c.Agent != hooks.ClaudeCode && c.Agent != hooks.Codex {
		return fmt.Errorf("the agent must be %s or %s", hooks.ClaudeCode, hooks.Codex)
	}
	if c.Spool == "" {
		cache, _ := os.UserCacheDir()
		c.Spool = filepath.Join(cmp.Or(cache, os.DevNull), "spanloom", "hooks")
	}
	// A spool for each service, so that events never go to one they were not meant for.
	spool := hooks.Spool{Dir: filepath.Join(c.Spool, events.Digest(env.Server).String()), MaxFiles: hooks.SpoolFiles, Bytes: hooks.SpoolBytes}
	if c.Drain {
		return drainAll(env, spool)
	}
	if isTerminal(env.Stdin) {
		return errors.New("a coding agent runs this, with a payload on standard input\nTry: traces hook --print-config claude-code")
	}
	list, err := c.read(env.Stdin)
	if len(list) == 0 {
		return err
	}
	if spoolErr := spool.Add(list); spoolErr != nil {
		ctx, cancel := context.WithTimeout(env.Context, lastChance)
		defer cancel()
		return errors.Join(fmt.Errorf("%w\nTry: --spool with a directory that can be written", spoolErr), eventSender(ctx, env)(hooks.Lines(list)))
	}
	return errors.Join(err, c.deliver(env, spool))
}

// read returns masked events, and may do so beside an error.
func (c *HookCmd) read(stdin io.Reader) ([]events.Event, error) {
	now := events.At(time.Now())
	text, err := io.ReadAll(io.LimitReader(stdin, httpio.MaxBody))
	if err != nil {
		return nil, err
	}
	payload, err := hooks.Parse(bytes.TrimPrefix(text, []byte("\uFEFF")), c.Agent)
	if err != nil {
		return nil, err
	}
	list, err := payload.ModelCalls(filepath.Join(c.Spool, "transcripts"))
	list = payload.Append(list, now, c.Capture)
	for i := range list {
		if len(list[i].Inputs) > redact.DefaultMaxChars { // The service will see only a part.
			risk.Default().ApplyAndMask(&list[i], redact.Default().Event)
		} else {
			redact.Default().Event(&list[i])
		}
	}
	return list, err
}

func (c *HookCmd) deliver(env *Env, spool hooks.Spool) error {
	server := env.Server
	ctx, cancel := context.WithTimeout(env.Context, hookWait)
	defer cancel()
	more, err := spool.Drain(hookFiles, eventSender(ctx, env))
	if _, answered := errors.AsType[*StatusError](err); answered {
		return err
	}
	if !more || err != nil && ctx.Err() == nil || !spool.Claim() { // A service that is down is what the spool is for.
		return nil
	}
	self, err := os.Executable()
	if err == nil {
		drainer := exec.Command(self, "--ca="+env.CA, "hook", "--drain", "--spool="+c.Spool)
		drainer.Env = append(os.Environ(), "SPANLOOM_SERVER="+server, "SPANLOOM_TOKEN="+env.Token) // Others can read arguments.
		err = drainer.Start()
	}
	if err != nil {
		spool.Release()
	}
	return err
}

func drainAll(env *Env, spool hooks.Spool) error {
	ctx, cancel := context.WithTimeout(env.Context, drainWait)
	defer cancel()
	// The second round is for what hooks added while they still left it to this process.
	for range 2 {
		for more := true; more; {
			var err error
			if more, err = spool.Drain(drainFiles, eventSender(ctx, env)); err != nil {
				spool.Release()
				return err
			}
		}
		spool.Release()
	}
	return nil
}

func eventSender(ctx context.Context, env *Env) func([]byte) error {
	return func(lines []byte) error {
		err := env.Do(ctx, http.MethodPost, "/v1/events", bytes.NewReader(lines), nil)
		if status, ok := errors.AsType[*StatusError](err); ok && status.Code == http.StatusBadRequest && strings.HasPrefix(status.Message, "line ") {
			return fmt.Errorf("%w: %w", hooks.ErrRefused, err)
		}
		return err
	}
}

func (c *HookCmd) printConfig(env *Env) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	words := []string{self, "hook", c.PrintConfig, "--server", bus.SafeURL(env.Server)}
	for _, flag := range [][2]string{{"--ca", env.CA}, {"--spool", c.Spool}} {
		if path, err := filepath.Abs(flag[1]); err == nil && flag[1] != "" { // The agent runs it elsewhere.
			words = append(words, flag[0], path)
		}
	}
	if c.Capture == redact.Full {
		words = append(words, "--capture", "full")
	}
	for i, word := range words {
		if strings.ContainsAny(word, " \t'\"\\$`&|;<>()*?[]#~!{}") {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	settings, err := hooks.Settings(c.PrintConfig, strings.Join(words, " "))
	if err == nil {
		_, err = fmt.Fprintf(env.Stdout, "%s\n", settings)
	}
	return err
}
