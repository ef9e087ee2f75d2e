package metrics

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Agents choose the names in these labels, so each family takes only so many and counts the rest together.
const (
	maxSeries = 256
	maxLabel  = 256 // Bytes.
	overflow  = "_OTHER"
)

// agentMetrics follow OpenTelemetry's GenAI metrics, with their buckets, under Prometheus's spelling.
type agentMetrics struct {
	turns  *family[turnSeries]
	models *family[modelSeries]
	tools  *family[prometheus.Observer]
	tokens *family[*tokenCounters]
}

type turnSeries struct{ duration, iterations prometheus.Observer }

type modelSeries struct{ duration, firstToken prometheus.Observer }

func newAgentMetrics(with promauto.Factory, redactor *redact.Redactor) *agentMetrics {
	histogram := func(name, help string, start float64, buckets int, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(start, 2, buckets)}, labels)
	}
	const agent, model, provider, status = "gen_ai_agent_name", "gen_ai_request_model", "gen_ai_provider_name", "status"
	turnTime := histogram("gen_ai_invoke_agent_duration_seconds", "Duration of turns.", 0.1, 13, agent, status)
	iterations := histogram("spanloom_turn_iterations", "Iterations of the main agent in a turn.", 1, 8, agent)
	toolTime := histogram("gen_ai_execute_tool_duration_seconds", "Duration of tool calls.", 0.01, 14, "gen_ai_tool_name", status)
	modelTime := histogram("gen_ai_client_inference_duration_seconds", "Duration of model calls.", 0.01, 14, model, provider, status)
	firstToken := histogram("gen_ai_client_inference_time_to_first_chunk_seconds", "Time to the first token of streamed calls.", 0.01, 14, model, provider)
	var tokens [len(tokenKinds)]*prometheus.CounterVec
	for i, kind := range tokenKinds {
		tokens[i] = counter(with, "gen_ai_client_inference_usage_"+kind+"_tokens_total", "Tokens of model calls: "+strings.ReplaceAll(kind, "_", " ")+".", model, provider)
	}
	return &agentMetrics{
		turns: newFamily(redactor, func(l labels) turnSeries {
			return turnSeries{turnTime.WithLabelValues(l.name, l.status.String()), iterations.WithLabelValues(l.name)}
		}),
		tools: newFamily(redactor, func(l labels) prometheus.Observer { return toolTime.WithLabelValues(l.name, l.status.String()) }),
		models: newFamily(redactor, func(l labels) modelSeries {
			return modelSeries{modelTime.WithLabelValues(l.name, l.provider, l.status.String()), firstToken.WithLabelValues(l.name, l.provider)}
		}),
		tokens: newFamily(redactor, func(l labels) *tokenCounters {
			var counters tokenCounters
			for i, vec := range tokens {
				counters[i] = vec.WithLabelValues(l.name, l.provider)
			}
			return &counters
		}),
	}
}

// Observe counts a result's turn and spans, kept or not: each once, with the
// status that it had when it was first seen. Tokens follow every revision.
func (m *Metrics) Observe(r *trace.Result) {
	a := m.agents
	if r.Revision == 1 {
		s := a.turns.get(labels{name: r.Agent, status: r.Status})
		if s.duration.Observe(r.Duration().Seconds()); r.Iterations > 0 {
			s.iterations.Observe(float64(r.Iterations))
		}
	}
	for i := range r.Spans {
		span := &r.Spans[i]
		if r.Change(i) != trace.Added {
			continue
		}
		if span.Type == events.Tool {
			a.tools.get(labels{name: span.Name, status: span.Status}).Observe(span.Duration().Seconds())
		}
		if span.Counted {
			s := a.models.get(labels{span.Model, span.Provider, span.Status})
			if s.duration.Observe(span.Duration().Seconds()); span.FirstToken > 0 {
				s.firstToken.Observe(span.FirstToken.Seconds())
			}
		}
	}
	a.countTokens(r)
}

func (a *agentMetrics) countTokens(r *trace.Result) {
	var counted map[labels]tokenCounts // By the revision before, and not yet set against this one's.
	if r.Replaces != nil {
		counted = map[labels]tokenCounts{}
		for i := range r.Replaces.Models {
			l, counts := tokensOf(&r.Replaces.Models[i])
			for kind, n := range counted[l] {
				counts[kind] += n
			}
			counted[l] = counts
		}
	}
	for i := range r.Models {
		l, counts := tokensOf(&r.Models[i])
		before, counters := counted[l], a.tokens.get(l)
		for kind, n := range counts {
			old := min(n, before[kind])
			if before[kind] -= old; n > old {
				counters[kind].Add(float64(n - old))
			}
		}
		if counted != nil {
			counted[l] = before
		}
	}
}

var tokenKinds = [...]string{"input", "output", "cache_read_input", "cache_write_input", "reasoning_output"}

type (
	tokenCounts   [len(tokenKinds)]int64
	tokenCounters [len(tokenKinds)]prometheus.Counter
)

func tokensOf(m *trace.ModelCalls) (labels, tokenCounts) {
	u := &m.Usage
	return labels{name: m.Model, provider: m.Provider}, tokenCounts{u.Input.N(), u.Output.N(), u.CacheRead.N(), u.CacheWrite.N(), u.Reasoning.N()}
}

type labels struct {
	name, provider string
	status         events.Status
}

// family finds a series by its raw labels, so that masking and Prometheus's own look-up are paid once.
type family[S any] struct {
	mu       sync.RWMutex
	series   map[labels]S
	create   func(labels) S
	redactor *redact.Redactor
}

func newFamily[S any](redactor *redact.Redactor, create func(labels) S) *family[S] {
	return &family[S]{series: map[labels]S{}, create: create, redactor: redactor}
}

func (f *family[S]) get(l labels) S {
	f.mu.RLock()
	s, ok := f.series[l]
	if !ok && (len(f.series) >= maxSeries || len(l.name)+len(l.provider) > maxLabel) {
		l = labels{overflow, overflow, l.status}
		s, ok = f.series[l]
	}
	f.mu.RUnlock()
	if ok {
		return s
	}
	l.name, l.provider = strings.Clone(l.name), strings.Clone(l.provider) // They point into a frame.
	s = f.create(labels{f.shown(l.name), f.shown(l.provider), l.status})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.series[l] = s
	return s
}

// shown escapes control characters too: Prometheus's text format lets them stand, and people read it with curl.
func (f *family[S]) shown(name string) string { return render.Text(f.redactor.Name(name)) }
