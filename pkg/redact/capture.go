package redact

import (
	"errors"
	"strings"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

// Capture says how much content is recorded.
type Capture int

const (
	// Summary keeps the arguments of tools, and only the sizes of prompts, answers and results.
	Summary Capture = iota
	// Full keeps everything, masked and capped.
	Full
)

func (c Capture) String() string {
	if c == Full {
		return "full"
	}
	return "summary"
}

// MarshalText writes summary or full.
func (c Capture) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads summary or full, in any case.
func (c *Capture) UnmarshalText(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "summary":
		*c = Summary
	case "full":
		*c = Full
	default:
		return errors.New("capture must be summary or full")
	}
	return nil
}

// Apply replaces the payloads that the policy leaves out with their sizes.
func (c Capture) Apply(e *events.Event) {
	if c == Full {
		return
	}
	noteSize(e.Outputs, &e.OutputSize)
	e.Outputs = ""
	if e.Inputs != "" && e.Type != events.Tool && e.Kind.Rule().Type != events.Tool {
		noteSize(e.Inputs, &e.InputSize)
		e.Inputs = ""
	}
}

// noteSize records the characters of a string, or of any other payload's JSON,
// unless an earlier stage has, which saw more of it.
func noteSize(payload events.JSON, size *int) {
	if *size != 0 {
		return
	}
	s := string(payload)
	if len(s) < 2 || s[0] != '"' {
		*size = chars(s)
		return
	}
	*size = chars(s) - len(`""`)
	for i := strings.IndexByte(s, '\\'); i >= 0; i = strings.IndexByte(s, '\\') {
		saved := len(`\n`) - 1
		if c, ok := rawjson.CodeUnit(s[i:]); ok {
			if saved = len(`\u0000`) - 1; c >= 0xdc00 && c <= 0xdfff {
				saved++ // The first half of the pair was the character.
			}
		}
		*size, s = *size-saved, s[min(i+2, len(s)):]
	}
}
