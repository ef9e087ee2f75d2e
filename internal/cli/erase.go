package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spanloom/spanloom/internal/erase"
	"github.com/spanloom/spanloom/internal/render"
)

// eraseCmd reads no variable, so that nothing is erased but what the line says.
type eraseCmd struct {
	Session string `env:"-" placeholder:"ID" help:"The session to erase."`
	User    string `env:"-" placeholder:"ID" help:"Erase every session of this user."`
	DryRun  bool   `env:"-" help:"Only count what would go."`
	Yes     bool   `env:"-" short:"y" help:"Do not ask first."`
}

func (*eraseCmd) Help() string {
	return `It cannot be undone, and the sessions' later events are refused. It returns once nothing of them can be read, which for long sessions takes minutes. The receipt says where bytes linger, and what is out of reach.

Examples:

  traces erase --user u-204 --dry-run
  traces erase --session support-7731 --yes`
}

// Validate is called by kong.
func (c *eraseCmd) Validate() error {
	if (c.Session == "") == (c.User == "") {
		return errors.New("give either --session or --user")
	}
	return nil
}

func (c *eraseCmd) Run(env *Env) error {
	if !c.DryRun && !c.Yes {
		if err := c.confirm(env); err != nil {
			return err
		}
	}
	return c.erase(env, c.DryRun)
}

func (c *eraseCmd) erase(env *Env, dryRun bool) error {
	var receipt erase.Receipt
	if err := env.Post("/api/erase", erase.Request{Session: c.Session, User: c.User, DryRun: dryRun}, &receipt); err != nil {
		return err
	}
	return env.Print(&receipt, func(p *render.Printer) { p.Receipt(&receipt) })
}

// confirm shows a person the dry run, and asks.
func (c *eraseCmd) confirm(env *Env) error {
	if !isTerminal(env.Stdin) || env.JSON {
		return errors.New("nothing was erased, because this cannot be undone\nTry: --dry-run to see what would go, or --yes to erase it")
	}
	if err := c.erase(env, true); err != nil {
		return err
	}
	fmt.Fprint(env.Stderr, "\nErase it for good? Type yes: ")
	typed := make(chan string, 1)
	go func() { // A read does not end on Ctrl-C.
		line, _ := bufio.NewReader(env.Stdin).ReadString('\n')
		typed <- line
	}()
	select {
	case <-env.Context.Done():
		return env.Context.Err()
	case line := <-typed:
		if !strings.EqualFold(strings.TrimSpace(line), "yes") {
			return errors.New("nothing was erased")
		}
		return nil
	}
}
