// Package metrics is what the service tells Prometheus: how the pipeline is
// doing, and what the agents did, from every turn before sampling.
package metrics

import (
	"net/http"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/sampling"
)

// Metrics are one instance's. Its methods are safe for concurrent use.
type Metrics struct {
	registry *prometheus.Registry
	agents   *agentMetrics

	traces, revisions, breaks, sinkResults, sinkFailures *prometheus.CounterVec

	// These also go into heartbeats.
	events, untagged, lost, aside, turns, kept, errorTraces, broken atomic.Int64

	looping atomic.Int64
}

// New returns metrics whose labels are masked by redactor.
func New(redactor *redact.Redactor) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(m.registry)
	m.agents = newAgentMetrics(with, redactor)

	total := func(name, help string, n *atomic.Int64) {
		with.NewCounterFunc(prometheus.CounterOpts{Name: name, Help: help}, func() float64 { return float64(n.Load()) })
	}
	total("spanloom_events_total", "Events read from the log. After a takeover some are read again.", &m.events)
	total("spanloom_events_untagged_total", "Events in closed traces that came without a trace id.", &m.untagged)
	total("spanloom_events_lost_total", "Events that agents reported dropping.", &m.lost)
	total("spanloom_messages_set_aside_total", "Messages of the log that did not decode.", &m.aside)
	total("spanloom_error_traces_total", "Turns with a failed span, or whose agent died.", &m.errorTraces)
	total("spanloom_long_loop_iterations_total", "Iterations beyond an agent's 64th in a turn, counted as they begin.", &m.looping)
	m.traces = counter(with, "spanloom_traces_total", "Turns closed for the first time, by verdict.", "kept", "reason")
	m.revisions = counter(with, "spanloom_revisions_total", "Results for turns that had closed before, by verdict.", "kept", "reason")
	m.breaks = counter(with, "spanloom_log_breaks_total", "Times that a partition found the log rewound, or trimmed past it.", "kind")
	m.sinkResults = counter(with, "spanloom_sink_results_total", "Results that a sink has dealt with.", "sink", "outcome")
	m.sinkFailures = counter(with, "spanloom_sink_failures_total", "Writes to a sink that failed and will be tried again.", "sink")
	// These start at zero, so that a rate sees their first rise.
	for _, reason := range []string{sampling.Error, sampling.Abandoned, sampling.Destructive, sampling.Damaged, sampling.Sampled, sampling.SampledOut} {
		m.traces.WithLabelValues(strconv.FormatBool(reason != sampling.SampledOut), reason)
	}
	m.breaks.WithLabelValues("gap")
	m.breaks.WithLabelValues("rewind")
	return m
}

func counter(with promauto.Factory, name, help string, labels ...string) *prometheus.CounterVec {
	return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

// Handler serves /metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// Committed counts what a partition has committed.
func (m *Metrics) Committed(ready *assembler.Ready) {
	m.events.Add(int64(ready.Events))
	m.looping.Add(int64(ready.Looping))
	m.aside.Add(int64(len(ready.Aside)))
	for i := range ready.Results {
		r := &ready.Results[i]
		untagged, lost, counted := r.Untagged, r.Lost, m.traces
		if r.Revision > 1 {
			counted = m.revisions
		} else {
			m.turns.Add(1)
		}
		counted.WithLabelValues(strconv.FormatBool(r.Kept), r.Reason).Inc()
		if before := r.Replaces; before != nil {
			untagged, lost = untagged-before.Untagged, lost-before.Lost
		}
		if r.Kept && (r.Replaces == nil || !r.Replaces.Kept) {
			m.kept.Add(1)
		}
		if r.IsError() && (r.Replaces == nil || !r.Replaces.IsError()) {
			m.errorTraces.Add(1)
		}
		m.untagged.Add(int64(max(untagged, 0)))
		m.lost.Add(int64(max(lost, 0)))
	}
}

// Broke counts a break in the log.
func (m *Metrics) Broke(b *bus.Break) {
	kind := "gap"
	if b.Rewound {
		kind = "rewind"
	}
	m.breaks.WithLabelValues(kind).Inc()
	m.broken.Add(1)
}

// Sink counts the outcome of one write to a sink.
func (m *Metrics) Sink(name string, written, rejected int, failed bool) {
	m.sinkResults.WithLabelValues(name, "written").Add(float64(written))
	m.sinkResults.WithLabelValues(name, "rejected").Add(float64(rejected))
	if failures := m.sinkFailures.WithLabelValues(name); failed {
		failures.Inc()
	}
}

// Counts returns the totals since the process started.
func (m *Metrics) Counts() status.Counts {
	return status.Counts{
		Events: m.events.Load(), Untagged: m.untagged.Load(), Lost: m.lost.Load(), Aside: m.aside.Load(),
		Turns: m.turns.Load(), Kept: m.kept.Load(), Errors: m.errorTraces.Load(), Breaks: m.broken.Load(),
	}
}
