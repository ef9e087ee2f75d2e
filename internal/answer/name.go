package answer

import (
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
)

// MinPrefix is the fewest hex digits that are taken for the beginning of an id.
const MinPrefix = 4

// Name is an id as someone typed it: as hex, as its original text, or as the first digits of its hex.
type Name struct {
	Exact  string // In hex. It wins over the prefix.
	Prefix string // Empty if the text cannot be one.
}

// TraceName reads the id of a trace.
func TraceName(text string) Name { return newName(events.ParseTraceID(text).String(), text) }

// SpanName reads the id of a span.
func SpanName(text string) Name { return newName(events.ParseSpanID(text).String(), text) }

// OnlyATrace reports whether text is hex with too many digits for a span, which saves looking for one.
func OnlyATrace(text string) bool {
	return len(text) > 2*len(events.SpanID{}) && strings.Trim(text, "0123456789abcdefABCDEF") == ""
}

func newName(exact, text string) Name {
	if text = strings.ToLower(text); len(text) < MinPrefix || len(text) >= len(exact) || strings.Trim(text, "0123456789abcdef") != "" {
		text = ""
	}
	return Name{exact, text}
}

// Matches reports whether the name may stand for an id in hex.
func (n Name) Matches(id string) bool {
	return id == n.Exact || n.Prefix != "" && strings.HasPrefix(id, n.Prefix)
}
