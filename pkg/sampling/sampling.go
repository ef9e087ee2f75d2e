// Package sampling decides, once a trace has closed, whether its spans are kept.
// Every turn leaves a summary either way, and no setting can drop an error trace.
package sampling

import (
	"fmt"
	"math"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// The reasons that verdicts give, in the order they are tried.
const (
	Error             = "error"              // A span failed.
	Abandoned         = "abandoned"          // The agent died.
	Damaged           = "damaged"            // A part is missing or never finished, and may be what failed.
	Destructive       = "destructive"        // The delete that succeeded is the one people look for.
	RulePrefix        = "rule:"              // Followed by the name of a keep rule.
	Held              = "held"               // Someone asked for it.
	BeforeDestructive = "before-destructive" // A later turn of its session made a destructive call.
	Sampled           = "sampled"
	SampledOut        = "sampled-out"
)

// Config says which healthy traces are kept.
type Config struct {
	// Rate is the share, from 0 to 1, of the traces that no rule keeps.
	Rate float64 `yaml:"rate"`
	// Agents gives some agents, by name, a rate of their own.
	Agents map[string]float64 `yaml:"agents"`
	// Keep lists rules. The first that matches keeps the trace.
	Keep []Rule `yaml:"keep"`
	// SampleDestructive leaves traces with a destructive call to the rules and the rate.
	SampleDestructive bool `yaml:"sample_destructive"`
}

// Rule keeps the traces for which an expression is true. See Condition.
type Rule struct {
	Name string `yaml:"name"`
	When string `yaml:"when"`
}

// Sampler gives verdicts. It is safe for concurrent use.
type Sampler struct {
	config Config
	rules  []*Condition
}

// New checks cfg and compiles its rules. price may be nil, and then no cost is known.
func New(cfg Config, price Pricer) (*Sampler, error) {
	if err := CheckRate(cfg.Rate); err != nil {
		return nil, err
	}
	for agent, rate := range cfg.Agents {
		if err := CheckRate(rate); err != nil {
			return nil, fmt.Errorf("agent %q: %w", agent, err)
		}
	}
	s := &Sampler{config: cfg}
	for i, rule := range cfg.Keep {
		if strings.TrimSpace(rule.Name) == "" {
			return nil, fmt.Errorf("keep rule %d has no name", i+1)
		}
		condition, err := Compile(rule.When, price)
		if err != nil {
			return nil, fmt.Errorf("keep rule %q: %w", rule.Name, err)
		}
		s.rules = append(s.rules, condition)
	}
	return s, nil
}

// CheckRate refuses a rate outside 0 to 1.
func CheckRate(rate float64) error {
	if rate >= 0 && rate <= 1 {
		return nil
	}
	return fmt.Errorf("sample rate %v must be from 0 to 1, as in 0.1 for 10%%", rate)
}

const damage = trace.Placeholder | trace.Cycle | trace.Truncated | trace.ErrorNoted | trace.Evicted

// Judge returns the verdict on t. If a rule reads attributes it first calls
// loadPayloads, unless that is nil, so that other traces never pay for decoding them.
func (s *Sampler) Judge(t *trace.Trace, loadPayloads func()) trace.Verdict {
	switch {
	case t.ErrorCount > 0:
		return Keep(Error)
	case t.IsError():
		return Keep(Abandoned)
	case t.Risk == events.Destructive && !s.config.SampleDestructive:
		return Keep(Destructive)
	case t.Flags.Has(damage) || t.Status == events.Incomplete:
		return Keep(Damaged)
	}
	for i, rule := range s.rules {
		if rule.Match(t, loadPayloads) {
			return Keep(RulePrefix + s.config.Keep[i].Name)
		}
	}
	rate, ok := s.config.Agents[t.Agent]
	if !ok {
		rate = s.config.Rate
	}
	if Draw(t.ID) < rate {
		return trace.Verdict{Kept: true, Reason: Sampled, Weight: 1 / rate}
	}
	return trace.Verdict{Reason: SampledOut}
}

// Keep returns the verdict that keeps a trace for a reason other than chance.
func Keep(reason string) trace.Verdict { return trace.Verdict{Kept: true, Reason: reason, Weight: 1} }

// Draw returns the trace's number in [0, 1). It is kept at any rate above that,
// so every instance agrees, and raising the rate only adds traces.
func Draw(id events.TraceID) float64 { return math.Ldexp(float64(xxhash.Sum64(id[:])>>11), -53) }
