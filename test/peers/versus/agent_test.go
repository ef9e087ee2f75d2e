package main

import (
	"cmp"
	"os"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/testkit"
)

// BenchmarkAgent is row 6 with the agent in this process, where it can be profiled. Both SDKs send
// to Spanloom's service, and "off" is what the agent costs by itself. Run make build first.
func BenchmarkAgent(b *testing.B) {
	// Far from saturation, waking up is most of the cost. This is about 100 turns a second.
	calm := bench.Fleet(1, 600)
	calm.Name, calm.InFlight = "calm", 120
	for _, j := range []job{{Shape: bench.Burst(1, 20_000)}, {Shape: bench.Fleet(1, 20_000)}, {Shape: calm, Pause: 2 * time.Millisecond}} {
		b.Run(j.Shape.Name+"/off", func(b *testing.B) { runAgent(b, j, spanloomSDK{}) })
		b.Run(j.Shape.Name+"/otel", func(b *testing.B) {
			sdk, err := newOTelSDK(b.Context(), startService(b, j).GRPC)
			testkit.Must(b, err)
			runAgent(b, j, sdk)
		})
		b.Run(j.Shape.Name+"/spanloom", func(b *testing.B) {
			s, turns := startService(b, j), b.N*j.Shape.Turns
			sdk, err := newSpanloomSDK(s.NATS)
			testkit.Must(b, err)
			defer sdk.(spanloomSDK).Close(b.Context())
			service, err := bench.Measure(b.N*j.Shape.Spans(), func() error {
				runAgent(b, j, sdk)
				return s.AwaitClosed(b.Context(), turns)
			}, s.Process)
			testkit.Must(b, err)
			log, err := s.Bus.Events().Info(b.Context())
			testkit.Must(b, err)
			b.ReportMetric(service.Micros(), "service-µs/span")
			b.ReportMetric(float64(log.State.Msgs)/float64(turns), "msgs/turn")
			b.ReportMetric(float64(log.State.Bytes)/float64(turns), "B/turn")
		})
	}
}

func startService(b *testing.B, j job) *bench.Service {
	s, err := bench.StartService(b.Context(), bench.Options{Bin: cmp.Or(os.Getenv("SPANLOOM_BIN"), "../../../bin"), SampleRate: j.Shape.SampleRate})
	testkit.Must(b, err)
	b.Cleanup(s.Close)
	return s
}

func runAgent(b *testing.B, j job, sdk sdk) {
	cost := bench.Cost{Spans: b.N * j.Shape.Spans()}
	for range b.N {
		var r agentReport
		testkit.Must(b, r.runTurns(b.Context(), sdk, j.Shape, j.Pause))
		cost.CPU += r.CPU
	}
	b.ReportMetric(cost.Micros(), "agent-µs/span")
}
