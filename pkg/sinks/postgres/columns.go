package postgres

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

var turnColumns = strings.Fields(`
	trace_id class logged at terms summary spans
	time start_time end_time
	session name agent user_id service environment instance
	status is_error error risk flags
	span_count error_count iterations
	models tools kept reason weight revision
	` + usageColumns)

func turnValues(t *trace.Trace, row *core.Row) ([]any, error) {
	models, modelsErr := json.Marshal(t.Models)
	tools, toolsErr := json.Marshal(t.Tools)
	return appendUsage([]any{
		t.ID.String(), int16(core.ClassOf(&t.Summary)), int64(t.Logged), int64(t.When()), bigints(core.TermList(t)), row.Summary, row.Spans,
		t.When().Time(), t.Start.Time(), t.End.Time(),
		text(t.Session), text(t.Name), text(t.Agent), text(t.User), text(t.Service), text(t.Environment), text(t.Instance),
		text(t.Status.String()), t.IsError(), text(t.Error), text(t.Risk.String()), t.Flags.Names(),
		t.SpanCount, t.ErrorCount, t.Iterations,
		list(models), list(tools), t.Kept, text(t.Reason), t.Weight, t.Revision,
	}, t.Usage), cmp.Or(modelsErr, toolsErr)
}

var spanColumns = strings.Fields(`
	trace_id class logged
	start_time end_time span_id parent_span_id type name
	status error error_type risk flags
	agent service invoker iteration call_id
	model provider component feature counted first_token_ms
	inputs outputs attributes
	` + usageColumns)

func spanValues(t *trace.Summary, s *trace.Span) ([]any, error) {
	attributes, err := s.Attrs.MarshalJSON()
	source := cmp.Or(s.Source, &events.Source{})
	return appendUsage([]any{
		t.ID.String(), int16(core.ClassOf(t)), int64(t.Logged),
		s.Start.Time(), s.End.Time(), s.ID.String(), nullUnless(!s.Parent.IsZero(), s.Parent.String()), text(s.Type.String()), text(s.Name),
		text(s.Status.String()), text(s.Error), text(s.ErrorType), text(s.Risk.String()), s.Flags.Names(),
		text(source.Agent), text(source.Service), text(s.Invoker), nullUnless(s.Iteration > 0, s.Iteration), text(s.CallID),
		text(s.Model), text(s.Provider), text(s.Component), text(s.Feature), s.Counted,
		nullUnless(s.FirstToken > 0, float64(s.FirstToken)/float64(time.Millisecond)),
		jsonText(string(s.Inputs)), jsonText(string(s.Outputs)), jsonText(string(attributes)),
	}, s.Usage), err
}

const usageColumns = "input_tokens output_tokens cache_read_tokens cache_write_tokens reasoning_tokens"

func appendUsage(values []any, u events.Usage) []any {
	for _, tokens := range []events.Tokens{u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Reasoning} {
		values = append(values, nullUnless(tokens.Known(), tokens.N()))
	}
	return values
}

func nullUnless[T any](known bool, value T) any {
	if known {
		return value
	}
	return nil
}

// text repairs what PostgreSQL would refuse: NUL and invalid UTF-8.
func text(s string) any { return nullUnless(s != "", redact.Clean(s)) }

// escapedNUL passes over an escaped backslash, so that the text \u0000 stays what it is.
var escapedNUL = strings.NewReplacer(`\\`, `\\`, `\u0000`, redact.Clean("\x00"))

// jsonText is text for JSON, in which jsonb would refuse even an escaped NUL.
func jsonText(s string) any {
	if strings.Contains(s, `\u0000`) {
		s = escapedNUL.Replace(s)
	}
	return text(s)
}

// list is a JSON array even when it is empty, so that SQL can always expand it.
func list(array []byte) any {
	if string(array) == "null" {
		return "[]"
	}
	return jsonText(string(array))
}

func bigints(terms []core.Term) []int64 {
	numbers := make([]int64, len(terms))
	for i, term := range terms {
		numbers[i] = int64(term)
	}
	return numbers
}

func byteas(sessions []events.SessionDigest) [][]byte {
	digests := make([][]byte, len(sessions))
	for i := range sessions {
		digests[i] = sessions[i][:]
	}
	return digests
}
