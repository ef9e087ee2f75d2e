package sinks

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// MatchesSummary reports whether a turn meets every condition of the query that does not look inside spans.
func (q *Query) MatchesSummary(s *trace.Summary) bool {
	is := func(want, have string) bool { return want == "" || want == have }
	return (q.Since == 0 || q.Since <= s.When()) && (q.Until == 0 || s.When() < q.Until) &&
		(q.TracePrefix == "" || strings.HasPrefix(s.ID.String(), strings.ToLower(q.TracePrefix))) &&
		is(q.Session, s.Session) && is(q.Agent, s.Agent) && is(q.User, s.User) &&
		is(q.Service, s.Service) && is(q.Environment, s.Environment) &&
		(q.Status == 0 || q.Status == s.Status || q.Status == events.Error && s.IsError()) &&
		(q.Kept == nil || *q.Kept == s.Kept) && s.Risk >= q.MinRisk &&
		(q.Tool == "" || slices.ContainsFunc(s.Tools, func(t trace.ToolCalls) bool { return t.Name == q.Tool })) &&
		(q.Model == "" || slices.ContainsFunc(s.Models, func(m trace.ModelCalls) bool { return m.Model == q.Model })) &&
		(q.MinDuration == 0 || s.Duration() >= q.MinDuration) && s.Usage.Input.N()+s.Usage.Output.N() >= q.MinTokens &&
		(q.Where == nil || q.Where(s))
}

// Mentions is how Query.Text is matched. It looks for lower-case text in JSON, both as it is
// written and as its strings read: people look for C:\tmp and café, not for C:\\tmp and caf\u00e9.
func Mentions(json events.JSON, lower string) bool {
	rest := string(json)
	if strings.Contains(strings.ToLower(rest), lower) {
		return true
	}
	if !strings.Contains(rest, `\`) {
		return false
	}
	for {
		quote := strings.IndexByte(rest, '"')
		if quote < 0 {
			return false
		}
		s := gjson.Parse(rest[quote:])
		if strings.Contains(strings.ToLower(s.Str), lower) {
			return true
		}
		rest = rest[quote+len(s.Raw):]
	}
}
