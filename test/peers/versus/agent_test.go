package main

import (
	"cmp"
	"os"
	"testing"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/testkit"
)

// BenchmarkAgent is row 6 with the agent in this process, where it can be profiled. Run make build first.
func BenchmarkAgent(b *testing.B) {
	const turns = 20_000
	for _, shape := range []bench.Shape{bench.Burst(1, turns), bench.Fleet(1, turns)} {
		b.Run(shape.Name, func(b *testing.B) {
			s, err := bench.StartService(b.Context(), bench.Options{Bin: cmp.Or(os.Getenv("SPANLOOM_BIN"), "../../../bin"), SampleRate: shape.SampleRate})
			testkit.Must(b, err)
			defer s.Close()
			service, err := bench.Measure(b.N*shape.Spans(), func() error {
				runAgent(b, job{Address: s.NATS, Shape: shape})
				return s.AwaitClosed(b.Context(), b.N*turns)
			}, s.Process)
			testkit.Must(b, err)
			log, err := s.Bus.Events().Info(b.Context())
			testkit.Must(b, err)
			b.ReportMetric(service.Micros(), "service-µs/span")
			b.ReportMetric(float64(log.State.Msgs)/float64(b.N*turns), "msgs/turn")
			b.ReportMetric(float64(log.State.Bytes)/float64(b.N*turns), "B/turn")
		})
	}
}

func runAgent(b *testing.B, j job) {
	sdk, _, err := j.sdks(b.Context())
	testkit.Must(b, err)
	cost := bench.Cost{Spans: b.N * j.Shape.Spans()}
	for range b.N {
		var r agentReport
		testkit.Must(b, r.runTurns(b.Context(), sdk, j.Shape))
		cost.CPU += r.CPU
	}
	b.ReportMetric(cost.Micros(), "agent-µs/span")
}
