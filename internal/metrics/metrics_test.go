package metrics

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/trace"
)

func scrape(m *Metrics) string {
	w := httptest.NewRecorder()
	m.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

// result is a turn with a model call and a tool call, all under one name.
func result(name string, input int64) *trace.Result {
	r := &trace.Result{Trace: trace.Trace{Spans: []trace.Span{
		{ID: events.SpanID{1}, Type: events.Turn, Status: events.OK},
		{ID: events.SpanID{2}, Parent: events.SpanID{1}, Type: events.LLM, Model: name, Status: events.OK, Usage: events.Usage{Input: events.Counted(input)}},
		{ID: events.SpanID{3}, Parent: events.SpanID{1}, Type: events.Tool, Name: name, Status: events.OK},
	}}}
	r.Agent, r.Status, r.Revision = name, events.OK, 1
	r.Tally()
	return r
}

func TestLabelsAreBoundedAndMasked(t *testing.T) {
	m := New(redact.Default())
	for _, name := range []string{"run password=hunter2hunter2", "\xff\n\"\x1b[2J", strings.Repeat("long", 1000)} {
		m.Observe(result(name, 1))
	}
	observe := func(from, to int) string {
		for i := from; i < to; i++ {
			m.Observe(result("name-"+strconv.Itoa(i), 1))
		}
		return scrape(m)
	}
	full, later := observe(0, maxSeries), observe(maxSeries, 10*maxSeries)
	if a, b := strings.Count(full, "\ngen_ai_"), strings.Count(later, "\ngen_ai_"); a != b || a < maxSeries {
		t.Errorf("%d series grew to %d", a, b)
	}
	if strings.Contains(later, "hunter2") || strings.Contains(later, "longlong") || strings.Contains(later, "\x1b") {
		t.Error("a secret, an endless name or a terminal's escape became a label")
	}
	calls := 0
	for line := range strings.Lines(later) {
		if strings.HasPrefix(line, "gen_ai_execute_tool_duration_seconds_count") {
			n, _ := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):]))
			calls += n
		}
	}
	if calls != 10*maxSeries+3 {
		t.Errorf("%d calls were counted", calls)
	}
}

func TestARevisionCountsNothingTwice(t *testing.T) {
	m := New(redact.Default())
	first, second := result("m", 100), result("m", 130)
	second.Revision, second.Replaces, second.Changes = 2, &first.Summary, []trace.Change{trace.Unchanged, trace.Amended, trace.Added}
	m.Observe(first)
	m.Observe(second)
	text := scrape(m)
	for _, want := range []string{
		`gen_ai_client_inference_usage_input_tokens_total{gen_ai_provider_name="",gen_ai_request_model="m"} 130`,
		`gen_ai_client_inference_duration_seconds_count{gen_ai_provider_name="",gen_ai_request_model="m",status="ok"} 1`,
		`gen_ai_execute_tool_duration_seconds_count{gen_ai_tool_name="m",status="ok"} 2`,
		`gen_ai_invoke_agent_duration_seconds_count{gen_ai_agent_name="m",status="ok"} 1`,
	} {
		if !strings.Contains(text, want+"\n") {
			t.Errorf("no %s", want)
		}
	}
}
