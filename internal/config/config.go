// Package config reads the service's YAML file, and turns it into the parts that it describes.
package config

import (
	"fmt"
	"os"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/spanloom/spanloom/internal/yamlfile"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/risk"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks/jsonl"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
)

// Config is the file's content.
type Config struct {
	Sampling  Sampling       `yaml:"sampling"`
	Timeouts  Timeouts       `yaml:"timeouts"`
	Store     string         `yaml:"store"`
	Exporters []Exporter     `yaml:"exporters"`
	Retention Retention      `yaml:"retention"`
	Limits    Limits         `yaml:"limits"`
	Bus       Bus            `yaml:"bus"`
	Masking   redact.Config  `yaml:"masking"`
	Capture   redact.Capture `yaml:"capture"` // For hooks.
	Risk      risk.Config    `yaml:"risk"`
	Prices    string         `yaml:"prices"` // A file that replaces the table that ships.

	path string
	root yaml.Node // For the lines of errors.
}

// Sampling adds to the sampler's settings what needs a store.
type Sampling struct {
	sampling.Config `yaml:",inline"`
	// RescueSession keeps a session's earlier turns when one makes a destructive call.
	RescueSession bool `yaml:"rescue_session"`
}

// Timeouts are those of assembler.Config.
type Timeouts struct {
	Idle  Duration `yaml:"idle"`
	Quiet Duration `yaml:"quiet"`
	Grace Duration `yaml:"grace"`
}

// Exporter is a sink beside the store. It has either OTLP or JSONL.
type Exporter struct {
	Name   string        `yaml:"name"`   // Its place in TRACES is kept under this.
	Filter string        `yaml:"filter"` // A sampling.Condition.
	OTLP   *otlp.Config  `yaml:"otlp"`
	JSONL  *jsonl.Config `yaml:"jsonl"`
}

// Retention says how long things are kept. Zero is for ever.
type Retention struct {
	Log         Duration `yaml:"log"`
	LogSize     Size     `yaml:"log_size"` // Fixed when the log is made; zero takes what it has.
	LogSubjects int      `yaml:"log_subjects"`
	Results     Duration `yaml:"results"`
	ResultsSize Size     `yaml:"results_size"`
	Traces      Duration `yaml:"traces"`
	Notable     Duration `yaml:"notable"` // Error traces and those with a destructive call.
}

// Limits bound memory.
type Limits struct {
	Memory Size `yaml:"memory"`
	Trace  Size `yaml:"trace"`
}

// Shares of Limits.Memory, in the service and in a replay.
const (
	OpenTraceShare = 0.4
	// The collector's limit is soft and leaves out what Go does not manage, so it stands below the budget.
	HeapShare = 0.75
)

// Bus holds what is fixed when the streams are made, where zero takes what they have.
type Bus struct {
	Partitions int  `yaml:"partitions"`
	Replicas   int  `yaml:"replicas"`
	SyncAlways bool `yaml:"sync_always"` // Of the embedded server.
}

const (
	day               = Duration(24 * time.Hour)
	leastResults Size = 1 << 20
)

// Default returns the settings without a file.
func Default() *Config {
	return &Config{
		Sampling: Sampling{Config: sampling.Config{Rate: 1}, RescueSession: true},
		Timeouts: Timeouts{Duration(assembler.DefaultIdleTimeout), Duration(assembler.DefaultQuietTimeout), Duration(assembler.DefaultGrace)},
		Retention: Retention{
			Log: 7 * day, LogSubjects: 1_000_000, Results: 3 * day, ResultsSize: 2 << 30, Traces: 30 * day, Notable: 180 * day,
		},
		Limits: Limits{Memory: 1 << 30, Trace: assembler.DefaultTraceBytes},
	}
}

// FitResults lowers the cap on results to a quarter of the log's, unless the file sets it.
func (c *Config) FitResults(logBytes int64) {
	if c.find("retention", "results_size") == nil && logBytes > 0 {
		c.Retention.ResultsSize = min(c.Retention.ResultsSize, max(Size(logBytes/4), leastResults))
	}
}

// Load reads a file over the defaults. Without a path it returns the defaults.
func Load(path string) (*Config, error) {
	c := Default()
	if path == "" {
		return c, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c.path = path
	if err := yamlfile.Decode(text, c); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, yaml.Unmarshal(text, &c.root)
}

// errorAt adds to err the file and line of the value under a path of keys and indexes.
func (c *Config) errorAt(err error, path ...any) error {
	if node := c.find(path...); err != nil && node != nil {
		return fmt.Errorf("%s: line %d: %w", c.path, node.Line, err)
	}
	return err // It may have come from a flag.
}

// find returns the value under a path of keys and indexes, or nil if the file has none.
func (c *Config) find(path ...any) *yaml.Node {
	if len(c.root.Content) == 0 {
		return nil
	}
	node := c.root.Content[0]
	for _, step := range path {
		if node = child(node, step); node == nil {
			break
		}
	}
	return node
}

func child(node *yaml.Node, step any) *yaml.Node {
	for i, item := range node.Content {
		if node.Kind == yaml.SequenceNode && step == i {
			return item
		}
		if node.Kind == yaml.MappingNode && i%2 == 0 && step == item.Value {
			return node.Content[i+1]
		}
	}
	return nil
}
