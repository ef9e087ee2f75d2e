package config

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/spanloom/spanloom/internal/when"
)

// Duration is written as 90s, 5m or 7d.
type Duration time.Duration

// Size is written as 512MiB or 8GB.
type Size int64

// UnmarshalText reads a duration.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := when.Duration(string(text))
	*d = Duration(parsed)
	return err
}

// UnmarshalText reads a size.
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	// The library drops commas, which would make 1,5GB ten times too large.
	if err != nil || n > math.MaxInt64 || bytes.ContainsRune(text, ',') {
		return fmt.Errorf("%q is not a size, such as 512MiB or 1.5GB", text)
	}
	*s = Size(n)
	return nil
}

// UnmarshalYAML reads a duration, and gives an error its line.
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	return atLine(node, d.UnmarshalText([]byte(node.Value)))
}

// UnmarshalYAML reads a size, and gives an error its line.
func (s *Size) UnmarshalYAML(node *yaml.Node) error {
	return atLine(node, s.UnmarshalText([]byte(node.Value)))
}

func atLine(node *yaml.Node, err error) error {
	if err != nil {
		return fmt.Errorf("line %d: %w", node.Line, err)
	}
	return nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }

// atLeast refuses a size that is set, and too small to work with.
func (s Size) atLeast(what string, least Size) error {
	if s != 0 && s < least {
		return fmt.Errorf("%s is too small for %s: the least is %s", s, what, least)
	}
	return nil
}
