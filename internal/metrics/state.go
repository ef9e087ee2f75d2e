package metrics

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/pkg/consumer"
)

const scrapeTimeout = 3 * time.Second

var (
	ready          = prometheus.NewDesc("spanloom_ready", "1 if events are accepted and assembled.", nil, nil)
	openTraces     = prometheus.NewDesc("spanloom_open_traces", "Turns that have not closed, on this instance's partitions.", []string{"partition"}, nil)
	openBytes      = prometheus.NewDesc("spanloom_open_bytes", "Memory that open turns hold.", []string{"partition"}, nil)
	partitionLag   = prometheus.NewDesc("spanloom_partition_lag_seconds", "Age of the oldest event not yet assembled.", []string{"partition"}, nil)
	consumerLag    = prometheus.NewDesc("spanloom_consumer_lag_seconds", "Age of the oldest message that a sink or consumer has not handled.", []string{"consumer", "of"}, nil)
	consumerGap    = prometheus.NewDesc("spanloom_consumer_gap", "1 if retention has taken messages that a sink or consumer has not made up for.", []string{"consumer", "of"}, nil)
	streamBytes    = prometheus.NewDesc("spanloom_stream_bytes", "Size of a stream.", []string{"stream"}, nil)
	streamLimit    = prometheus.NewDesc("spanloom_stream_limit_bytes", "Size that a stream is kept under.", []string{"stream"}, nil)
	streamSubjects = prometheus.NewDesc("spanloom_stream_subjects", "Subjects in a stream: for the log, about one for each session.", []string{"stream"}, nil)
	streamWindow   = prometheus.NewDesc("spanloom_stream_window_seconds", "Age of a stream's oldest message.", []string{"stream"}, nil)
)

// Watch adds the gauges that are read from a status report at each scrape.
func (m *Metrics) Watch(report func(context.Context) *status.Report) {
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
		defer cancel()
		collect(report(ctx), out)
	}))
}

func collect(r *status.Report, out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, v float64, labels ...string) {
		if metric, err := prometheus.NewConstMetric(desc, prometheus.GaugeValue, v, labels...); err == nil {
			out <- metric
		}
	}
	truth := map[bool]float64{true: 1}
	gauge(ready, truth[r.Ready])
	for _, p := range r.Instances[0].Partitions { // Each instance reports its own, so sums are right.
		id := strconv.Itoa(p.Partition)
		gauge(openTraces, float64(p.Open), id)
		gauge(openBytes, float64(p.Memory), id)
		gauge(partitionLag, p.Lag.Seconds(), id)
	}
	for _, c := range r.Consumers {
		gauge(consumerLag, c.Lag.Seconds(), c.Name, c.Of)
		gauge(consumerGap, truth[c.Gap != consumer.Gap{}], c.Name, c.Of)
	}
	for name, s := range map[string]*status.Stream{"events": r.Log, "traces": r.Results} {
		if s != nil {
			gauge(streamBytes, float64(s.Bytes), name)
			gauge(streamLimit, float64(s.Limit), name)
			gauge(streamSubjects, float64(s.Subjects), name)
			gauge(streamWindow, s.Window.Seconds(), name)
		}
	}
}
