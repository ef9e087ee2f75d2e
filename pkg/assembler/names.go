package assembler

import (
	"strconv"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/trace"
)

// name gives a span without a name the one that people would expect.
func name(s *trace.Span, agent string) {
	switch {
	case s.Name != "":
	case s.Type == events.Iteration && s.Iteration > 0:
		s.Name = iterationName(s.Iteration)
	case s.IsModel() && s.Model != "":
		s.Name = s.Model
	case s.Type == events.Turn && agent != "":
		s.Name = agent
	default:
		s.Name = s.Type.String()
	}
}

func iterationName(n int) string {
	if n < len(firstIterations) {
		return firstIterations[n]
	}
	return iterationPrefix + strconv.Itoa(n)
}

const iterationPrefix = "iteration "

var firstIterations = func() (names [LongLoop]string) {
	for n := range names {
		names[n] = iterationPrefix + strconv.Itoa(n)
	}
	return names
}()

// masker masks what publishers did not. It remembers names, since a fleet has few tools and models.
type masker struct {
	redactor *redact.Redactor
	names    map[string]string
}

func newMasker(r *redact.Redactor) *masker { return &masker{r, map[string]string{}} }

// maskName returns a name that is masked, and that shares no memory with its frame.
func (m *masker) maskName(raw string) string {
	const maxNames, maxLen = 1024, 256
	name, known := m.names[raw]
	if known || raw == "" {
		return name
	}
	if name = strings.Clone(m.redactor.Name(raw)); name != raw || len(raw) > maxLen {
		return name // A secret is not held on to.
	}
	if len(m.names) == maxNames {
		clear(m.names)
	}
	m.names[name] = name
	return name
}

// maskSummary also frees the summary from the heads of its frames, whose memory is used again.
func (m *masker) maskSummary(s *trace.Summary, who *events.Source) {
	who = m.redactor.Source(who)
	s.Origin, s.Agent, s.User, s.Service, s.Environment, s.Instance = who.Origin, who.Agent, who.User, who.Service, who.Environment, who.Instance
	s.Session, s.Name = redact.Clean(s.Session), m.maskName(s.Name)
	for i := range s.Tools {
		s.Tools[i].Name = m.maskName(s.Tools[i].Name)
	}
	for i := range s.Models {
		k := &s.Models[i].ModelKey
		k.Model, k.Provider, k.Component, k.Feature = m.maskName(k.Model), m.maskName(k.Provider), m.maskName(k.Component), m.maskName(k.Feature)
	}
}
