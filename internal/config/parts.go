package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/risk"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/jsonl"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Parts are what a Config describes, checked and compiled.
type Parts struct {
	// Assembler has the timeouts, the sampler and the redactor.
	Assembler assembler.Config
	Prices    *pricing.Table
	Risk      *risk.Table
	Filters   map[string]*sampling.Condition // By exporter.
}

// Parts checks every setting. It opens nothing but the files that settings name.
func (c *Config) Parts() (*Parts, error) {
	if err := c.checkNumbers(); err != nil {
		return nil, err
	}
	p := &Parts{Filters: map[string]*sampling.Condition{}, Assembler: assembler.Config{
		IdleTimeout: time.Duration(c.Timeouts.Idle), QuietTimeout: time.Duration(c.Timeouts.Quiet), Grace: time.Duration(c.Timeouts.Grace),
		TraceBytes: int(c.Limits.Trace),
	}}
	var err error
	if p.Prices, err = pricing.Load(c.beside(c.Prices)); err != nil {
		return nil, c.errorAt(err, "prices")
	}
	if p.Assembler.Redactor, err = redact.New(c.Masking); err != nil {
		return nil, c.errorAt(err, "masking")
	}
	if p.Risk, err = risk.New(c.Risk); err != nil {
		return nil, c.errorAt(err, "risk")
	}
	price := func(s *trace.Summary) float64 {
		bill := p.Prices.Meter().Turn(s)
		return bill.USD()
	}
	if p.Assembler.Sampler, err = c.sampler(price); err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for i, e := range c.Exporters {
		if err := e.check(names); err != nil {
			return nil, c.errorAt(err, "exporters", i)
		}
		if e.Filter != "" {
			if p.Filters[e.Name], err = sampling.Compile(e.Filter, price); err != nil {
				return nil, c.errorAt(err, "exporters", i, "filter")
			}
		}
	}
	return p, nil
}

// beside takes a relative path from the file's own folder.
func (c *Config) beside(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(c.path), path)
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

// StoreURL returns the store's URL with ${NAME} taken from the environment, which keeps a password out of the file.
func (c *Config) StoreURL() (url string, err error) {
	url = variable.ReplaceAllStringFunc(c.Store, func(ref string) string {
		name := ref[2 : len(ref)-1]
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" { // Or traces would go to the default store.
			err = fmt.Errorf("the environment variable %s is not set", name)
		}
		return value
	})
	return url, c.errorAt(err, "store")
}

func (c *Config) checkNumbers() error {
	within := func(what string, n, most int) error {
		if n < 0 || n > most {
			return fmt.Errorf("%s must be from 1 to %d", what, most)
		}
		return nil
	}
	positive := func(what string, n int64) error {
		if n <= 0 {
			return errors.New(what + " must be more than 0")
		}
		return nil
	}
	return cmp.Or(
		c.errorAt(positive("the idle timeout", int64(c.Timeouts.Idle)), "timeouts", "idle"),
		c.errorAt(positive("the quiet timeout", int64(c.Timeouts.Quiet)), "timeouts", "quiet"),
		c.errorAt(positive("the grace", int64(c.Timeouts.Grace)), "timeouts", "grace"),
		c.errorAt(cmp.Or(positive("the memory budget", int64(c.Limits.Memory)), c.Limits.Memory.atLeast("the memory budget", 64<<20)), "limits", "memory"),
		c.errorAt(c.Limits.Trace.atLeast("a trace", 64<<10), "limits", "trace"),
		c.errorAt(c.Retention.LogSize.atLeast("the log", 2<<20), "retention", "log_size"),
		c.errorAt(c.Retention.ResultsSize.atLeast("results", leastResults), "retention", "results_size"),
		c.errorAt(within("log_subjects", c.Retention.LogSubjects, 1<<30), "retention", "log_subjects"),
		c.errorAt(within("partitions", c.Bus.Partitions, 1024), "bus", "partitions"),
		c.errorAt(within("replicas", c.Bus.Replicas, 5), "bus", "replicas"),
	)
}

// sampler tries each setting alone first, to give an error its line.
func (c *Config) sampler(price sampling.Pricer) (*sampling.Sampler, error) {
	s := c.Sampling.Config
	err := c.errorAt(sampling.CheckRate(s.Rate), "sampling", "rate")
	for agent, rate := range s.Agents {
		err = cmp.Or(err, c.errorAt(sampling.CheckRate(rate), "sampling", "agents", agent))
	}
	for i, rule := range s.Keep {
		_, ruleErr := sampling.New(sampling.Config{Keep: []sampling.Rule{rule}}, price)
		if at := []any{"sampling", "keep", i}; rule.Name == "" || rule.When == "" {
			err = cmp.Or(err, c.errorAt(errors.New(`a keep rule needs "name" and "when"`), at...))
		} else {
			err = cmp.Or(err, c.errorAt(ruleErr, append(at, "when")...))
		}
	}
	if err != nil {
		return nil, err
	}
	return sampling.New(s, price)
}

func (e *Exporter) check(names map[string]bool) error {
	switch {
	case (e.OTLP == nil) == (e.JSONL == nil):
		return errors.New(`an exporter needs either "otlp" or "jsonl"`)
	case e.Name == "":
		return errors.New(`an exporter needs a "name"`)
	case names[e.Name]:
		return fmt.Errorf("two exporters are named %q", e.Name)
	}
	names[e.Name] = true
	if e.OTLP != nil { // It connects only when it is used.
		exporter, err := otlp.New(*e.OTLP)
		if err != nil {
			return err
		}
		defer exporter.Close()
	}
	return consumer.CheckName(e.Consumer())
}

// Consumer returns the name of the exporter's feed.
func (e *Exporter) Consumer() string { return "export-" + e.Name }

// Open returns the exporter's sink.
func (e *Exporter) Open(log *slog.Logger) (sinks.Sink, error) {
	if e.JSONL != nil {
		return jsonl.New(*e.JSONL)
	}
	cfg := *e.OTLP
	cfg.Log = log
	return otlp.New(cfg)
}
