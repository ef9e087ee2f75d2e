// Package risk works out from a tool's name and arguments how much harm a call
// can do, and to what. Most agents declare no risk, and a hijacked model
// understates it, so the higher of the declared and the derived risk wins.
//
// It reads the call as a reviewer would at a glance. It is an aid to finding
// calls afterwards, not a sandbox: a script that deletes files goes unrated.
package risk

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

// Attributes that Apply sets, beside events.AttrTarget.
const (
	AttrSource   = "agent.decision.risk_source"   // "declared" or "derived".
	AttrDeclared = "agent.decision.declared_risk" // What the agent said, where that was too low.
)

// Config adds to the built-in table.
type Config struct {
	// Rules are tried in order, before the built-in table. The first that matches decides.
	Rules []Rule `yaml:"rules"`
	// NoBuiltin leaves the calls that match no rule unrated.
	NoBuiltin bool `yaml:"no_builtin"`
}

// Rule rates the calls that meet all of its conditions.
type Rule struct {
	Tool     string      `yaml:"tool"`     // A name in any case, where * stands for any text. Default *.
	Argument string      `yaml:"argument"` // An argument that the call must have.
	Matches  string      `yaml:"matches"`  // A regular expression for that argument, or else for the JSON of them all.
	Risk     events.Risk `yaml:"risk"`
	Target   string      `yaml:"target"` // The argument that names what the call acts on. Default: the usual names.

	matches *regexp.Regexp
}

// Table rates calls. It is safe for concurrent use.
type Table struct{ config Config }

// Default returns the built-in table.
func Default() *Table { return &Table{} }

// New checks cfg.
func New(cfg Config) (*Table, error) {
	cfg.Rules = slices.Clone(cfg.Rules)
	for i := range cfg.Rules {
		if err := cfg.Rules[i].compile(); err != nil {
			return nil, fmt.Errorf("risk rule %d: %w", i+1, err)
		}
	}
	return &Table{cfg}, nil
}

func (r *Rule) compile() (err error) {
	if r.Risk < events.Read || r.Risk > events.Destructive {
		return errors.New("risk must be read, write or destructive")
	}
	r.Tool = strings.ToLower(r.Tool)
	if _, err := path.Match(r.Tool, ""); err != nil {
		return fmt.Errorf("tool: %w", err)
	}
	if r.Matches != "" {
		r.matches, err = regexp.Compile(r.Matches)
	}
	return err
}

// Derive returns the risk of a call and what it acts on. Either is zero if the table cannot tell.
func (t *Table) Derive(tool string, arguments events.JSON) (events.Risk, string) {
	args := string(arguments)
	if strings.HasPrefix(args, `"{`) { // As model APIs hand them over.
		args = rawjson.Text(args)
	}
	for i := range t.config.Rules {
		if r := &t.config.Rules[i]; r.applies(tool, args) {
			if target, ok := argument(args, r.Target); ok {
				return r.Risk, target
			}
			return r.Risk, readArguments(args).target()
		}
	}
	if t.config.NoBuiltin {
		return 0, ""
	}
	return builtin(tool, args)
}

func (r *Rule) applies(tool, args string) bool {
	// To path.Match, a slash is not "any text".
	if ok, _ := path.Match(strings.ReplaceAll(r.Tool, "/", " "), strings.ReplaceAll(strings.ToLower(tool), "/", " ")); !ok && r.Tool != "" {
		return false
	}
	found := true
	if r.Argument != "" {
		args, found = argument(args, r.Argument)
	}
	return found && (r.matches == nil || r.matches.MatchString(args))
}

func argument(args, name string) (string, bool) {
	for key, value := range rawjson.Members(args) {
		if name != "" && rawjson.Text(key) == name {
			return rawjson.Text(value), true
		}
	}
	return "", false
}

// ApplyAndMask is Apply and then mask. If that hid an argument,
// it takes a derived target again from what is left, so that the target gives no secret away.
func (t *Table) ApplyAndMask(e *events.Event, mask func(*events.Event)) {
	if !isRatable(e) {
		mask(e)
		return
	}
	arguments := e.Inputs
	declared := t.rate(e)
	if mask(e); e.Inputs == arguments || !strings.Contains(string(e.Inputs), "***") {
		return
	}
	if i := slices.IndexFunc(e.Attrs, func(a events.Attr) bool { return a.Key == events.AttrTarget && a.Value != declared }); i >= 0 {
		if _, target := t.Derive(e.Name, e.Inputs); target != "" {
			e.Attrs[i] = events.String(events.AttrTarget, target)
		}
	}
}

// Apply rates an event that starts a tool call or has its arguments, and leaves
// any other alone. It appends to e.Attrs. Call it before the arguments are masked and cut.
func (t *Table) Apply(e *events.Event) {
	if isRatable(e) {
		t.rate(e)
	}
}

// rate returns the target that the event came with.
func (t *Table) rate(e *events.Event) (declared events.Value) {
	derived, target := t.Derive(e.Name, e.Inputs)
	_, rated := e.Attrs.Get(AttrSource)
	declared, targeted := e.Attrs.Get(events.AttrTarget)
	switch {
	case derived > e.Risk:
		understated := e.Risk != 0 && !rated
		if rated || understated && targeted && target != "" {
			e.Attrs = slices.DeleteFunc(slices.Clone(e.Attrs), func(a events.Attr) bool {
				return a.Key == AttrSource || a.Key == events.AttrTarget && target != ""
			})
			targeted = false
		}
		if understated {
			e.Attrs = append(e.Attrs, events.String(AttrDeclared, e.Risk.String()))
		}
		e.Risk, e.Attrs = derived, append(e.Attrs, events.String(AttrSource, "derived"))
	case e.Risk != 0 && !rated:
		e.Attrs = append(e.Attrs, events.String(AttrSource, "declared"))
	}
	if !targeted && target != "" {
		e.Attrs = append(e.Attrs, events.String(events.AttrTarget, target))
	}
	return declared
}

func isRatable(e *events.Event) bool {
	rule := e.Kind.Rule()
	return (e.Type == events.Tool || rule.Type == events.Tool) && rule.Role != events.Annotates && (rule.Role != events.Closes || e.Inputs != "")
}
