package metrics

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Agents choose the names in these labels, so each family takes only so many and counts the rest together.
const (
	maxSeries = 256
	overflow  = "_OTHER"
)

// agentMetrics follow OpenTelemetry's GenAI metrics, with their buckets, under Prometheus's spelling.
type agentMetrics struct {
	turns  *family[turnSeries]
	models *family[modelSeries]
	tools  *family[prometheus.Observer]
}

type turnSeries struct{ duration, iterations prometheus.Observer }

type modelSeries struct {
	duration, firstToken prometheus.Observer
	tokens               [5]prometheus.Counter
}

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
	var tokens [5]*prometheus.CounterVec
	for i, kind := range [...]string{"input", "output", "cache_read_input", "cache_write_input", "reasoning_output"} {
		tokens[i] = counter(with, "gen_ai_client_inference_usage_"+kind+"_tokens_total", "Tokens of model calls: "+strings.ReplaceAll(kind, "_", " ")+".", model, provider)
	}
	return &agentMetrics{
		turns: newFamily(redactor, func(l labels) turnSeries {
			return turnSeries{turnTime.WithLabelValues(l.name, l.status.String()), iterations.WithLabelValues(l.name)}
		}),
		tools: newFamily(redactor, func(l labels) prometheus.Observer { return toolTime.WithLabelValues(l.name, l.status.String()) }),
		models: newFamily(redactor, func(l labels) modelSeries {
			s := modelSeries{duration: modelTime.WithLabelValues(l.name, l.provider, l.status.String()), firstToken: firstToken.WithLabelValues(l.name, l.provider)}
			for i, vec := range tokens {
				s.tokens[i] = vec.WithLabelValues(l.name, l.provider)
			}
			return s
		}),
	}
}

// Observe counts a result's spans, kept or not. Of a revision it counts only what is new.
func (m *Metrics) Observe(r *trace.Result) {
	a := m.agents
	if r.Revision == 1 {
		s := a.turns.get(labels{name: r.Agent, status: r.Status})
		s.duration.Observe(r.Duration().Seconds())
		s.iterations.Observe(float64(r.Iterations))
	}
	for i := range r.Spans {
		span := &r.Spans[i]
		if r.Change(i) == trace.Unchanged {
			continue
		}
		if span.Type == events.Tool {
			a.tools.get(labels{name: span.Name, status: span.Status}).Observe(span.Duration().Seconds())
		}
		if !span.Counted {
			continue
		}
		s, u := a.models.get(labels{span.Model, span.Provider, span.Status}), &span.Usage
		s.duration.Observe(span.Duration().Seconds())
		if span.FirstToken > 0 {
			s.firstToken.Observe(span.FirstToken.Seconds())
		}
		for i, n := range [...]events.Tokens{u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Reasoning} {
			if n.N() > 0 {
				s.tokens[i].Add(float64(n.N()))
			}
		}
	}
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
	if !ok && (len(f.series) >= maxSeries || len(l.name)+len(l.provider) > maxSeries) {
		l = labels{overflow, overflow, l.status}
		s, ok = f.series[l]
	}
	f.mu.RUnlock()
	if ok {
		return s
	}
	l.name, l.provider = strings.Clone(l.name), strings.Clone(l.provider) // They point into a frame.
	s = f.create(labels{f.redactor.Name(l.name), f.redactor.Name(l.provider), l.status})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.series[l] = s
	return s
}
