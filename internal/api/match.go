package api

import (
	"strings"

	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

func mentions(json, text string) bool { return strings.Contains(strings.ToLower(json), text) }

func selects(q *sinks.Query, s *trace.Summary) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	return when.Window{Since: q.Since, Until: q.Until}.Contains(s.When()) && is(q.Session, s.Session) &&
		is(q.Agent, s.Agent) && is(q.User, s.User) && is(q.Service, s.Service) && is(q.Environment, s.Environment)
}
