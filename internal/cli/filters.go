package cli

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/events"
)

// scope selects turns by when they began and whose they are.
type scope struct {
	when.Flags  `embed:""`
	Agent       string `group:"Turns" placeholder:"NAME" help:"Of this agent."`
	Service     string `group:"Turns" placeholder:"NAME" help:"Of this service."`
	Environment string `group:"Turns" placeholder:"NAME" help:"In this environment."`
	User        string `group:"Turns" placeholder:"NAME" help:"For this user."`
}

// filters add what else a summary can tell.
type filters struct {
	Scope       scope  `embed:""`
	Session     string `group:"Turns" placeholder:"ID" help:"Of this session."`
	Status      string `group:"Turns" enum:",ok,error,interrupted,abandoned,incomplete" default:"" placeholder:"STATUS" help:"ok, error (any error trace), interrupted, abandoned or incomplete."`
	Kept        *bool  `group:"Turns" negatable:"" help:"Whose spans were kept, or sampled out."`
	Tool        string `group:"Turns" placeholder:"NAME" help:"That called this tool."`
	Model       string `group:"Turns" placeholder:"NAME" help:"That called this model."`
	Risk        string `group:"Turns" enum:",read,write,destructive" default:"" placeholder:"RISK" help:"With a call of at least this risk: read, write or destructive."`
	MinDuration string `group:"Turns" placeholder:"D" help:"That took at least this long, such as 30s."`
	MinTokens   string `group:"Turns" placeholder:"N" help:"That used at least this many tokens."`
	MinCost     string `group:"Turns" placeholder:"USD" help:"That cost at least this much."`
}

// selection is filters as the API takes them.
type selection struct {
	url.Values
	window when.Window
	verb   string // What a turn did in the window.
}

// selection reads times here, because the service does not know the user's zone.
func (s *scope) selection(env *Env) (selection, error) {
	sel := selection{Values: url.Values{}, verb: "began"}
	now, err := env.Output.Now()
	if err == nil {
		sel.window, err = s.Window(now)
	}
	for name, bound := range map[string]events.Time{"since": sel.window.Since, "until": sel.window.Until} {
		if bound != 0 {
			sel.Set(name, bound.Time().Format(time.RFC3339Nano))
		}
	}
	sel.set(map[string]string{"agent": s.Agent, "service": s.Service, "environment": s.Environment, "user": s.User})
	return sel, err
}

func (f *filters) selection(env *Env) (selection, error) {
	sel, err := f.Scope.selection(env)
	sel.set(map[string]string{
		"session": f.Session, "status": f.Status, "tool": f.Tool, "model": f.Model, "risk": f.Risk,
		"min_duration": f.MinDuration, "min_tokens": f.MinTokens, "min_cost": f.MinCost,
	})
	if f.Kept != nil {
		sel.Set("kept", strconv.FormatBool(*f.Kept))
	}
	return sel, err
}

func (s selection) set(values map[string]string) {
	for name, value := range values {
		if value != "" {
			s.Set(name, value)
		}
	}
}

// describe prints the filters, since a SPANLOOM_ variable can set one unseen.
func (s selection) describe(p *render.Printer) {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(s.Values)) {
		if !slices.Contains([]string{"since", "until", "limit", "cursor", "log", "by", "compare"}, name) {
			parts = append(parts, strings.ReplaceAll(name, "_", "-")+" "+strings.Join(s.Values[name], " and "))
		}
	}
	switch text := strings.Join(parts, ", "); {
	case s.window != (when.Window{}):
		p.Notef("Turns that %s %s%s.", s.verb, p.Window(s.window), strings.TrimSuffix(", with "+text, ", with "))
	case text != "":
		p.Notef("Turns with %s.", text)
	}
}
