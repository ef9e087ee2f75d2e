// Package dialect knows how agent frameworks describe their work in
// OpenTelemetry attributes: which keys say what, and which hold content.
package dialect

import (
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
)

// field is something that an attribute can tell about its span.
type field uint8

const (
	_ field = iota
	spanType
	session
	user
	service
	environment
	instance
	agent
	model
	provider
	tool
	entity // The name of a tool or an agent, whichever the span is.
	callID
	dataSource
	risk
	errorType
	errorText
	outcome
	firstTokenSeconds
	firstTokenMillis
	input
	output

	inputTokens
	uncachedTokens // Input without cache reads and writes.
	outputTokens
	cacheReadTokens
	cacheWriteTokens
	reasoningTokens
	totalTokens
	usageBuckets // A JSON object of counts.

	fieldCount
)

type (
	keys  map[field][]string
	types map[string]events.SpanType
)

// dialect is one framework's vocabulary. Where several keys give a field, the
// earlier dialect in the table wins, and within it the earlier key.
type dialect struct {
	// scopes and spans are prefixes of the scope and span names that mark a span as this dialect's.
	scopes, spans []string
	// typeKeys give a span's type by their value, as sent or in lower case; "*" stands for any.
	typeKeys []typeKey
	// names give the type of its spans where no key does. A trailing number is ignored.
	names types
	keys  keys
	// bare keys are too common to mean the same on the spans of others.
	bare keys
	// content lists what holds prompts, arguments or results, beside the input
	// and output keys. An entry covers the keys beneath it too.
	content       []string
	contentEvents []string
	// usage lists what back ends add up, beside the token keys, in the manner of content.
	usage []string
	// empty is what it sends in place of a payload that it does not have.
	empty string
	// runningTotals says that an agent's usage includes its earlier turns.
	runningTotals bool
}

type typeKey struct {
	key    string
	values types
}

// meaning is a key's row in the index.
type meaning struct {
	field   field
	rank    int // From 1; lower wins.
	dialect *dialect
	bare    bool
	types   types
}

// The table, indexed.
var (
	meanings      = map[string]*meaning{}
	contentKeys   = keySet{}
	contentEvents = map[string]bool{}
	usageKeys     = keySet{}
	owners        []*dialect // Those that claim scopes or spans.
)

func init() {
	for i := range table {
		table[i].index()
	}
	for key := range meanings {
		outlines[outline(key)] = true
	}
}

// outlines marks those of the keys in meanings. Most attributes are a sender's own, and it spares them the map.
var outlines [1 << 12]bool

func outline(key string) uint {
	return (uint(len(key))*961 + uint(key[0])*31 + uint(key[len(key)-1])) % uint(len(outlines))
}

func (d *dialect) index() {
	for _, t := range d.typeKeys {
		meanings[t.key] = &meaning{field: spanType, rank: len(meanings) + 1, dialect: d, types: t.values}
	}
	for i, group := range []keys{d.keys, d.bare} {
		bare := i == 1
		for f, list := range group {
			for _, key := range list {
				meanings[key] = &meaning{field: f, rank: len(meanings) + 1, dialect: d, bare: bare}
			}
			if f == input || f == output {
				contentKeys.add(list)
			} else if f >= inputTokens && !bare {
				usageKeys.add(list)
			}
		}
	}
	if len(d.scopes)+len(d.spans) > 0 {
		owners = append(owners, d)
	}
	contentKeys.add(d.content)
	usageKeys.add(d.usage)
	for _, name := range d.contentEvents {
		contentEvents[name] = true
	}
}

// owner returns the dialect that a span belongs to, or nil.
func owner(scope, span string) *dialect {
	for _, d := range owners {
		if hasPrefix(scope, d.scopes) || hasPrefix(span, d.spans) {
			return d
		}
	}
	return nil
}

func hasPrefix(s string, prefixes []string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(s, prefix) {
			return true
		}
	}
	return false
}

// keySet holds dotted keys. Their proper prefixes map to false, so a search can stop early.
type keySet map[string]bool

func (s keySet) add(list []string) {
	for _, key := range list {
		s[key] = true
		for i, c := range key {
			if c == '.' && !s[key[:i]] {
				s[key[:i]] = false
			}
		}
	}
}

// covers reports whether the set has key or a key above it.
func (s keySet) covers(key string) bool {
	for i := range len(key) {
		if key[i] == '.' {
			if member, onPath := s[key[:i]]; member || !onPath {
				return member
			}
		}
	}
	return s[key]
}

// IsUsage reports whether a back end may add the attribute to a trace's tokens or cost.
func IsUsage(key string) bool { return usageKeys.covers(key) }
