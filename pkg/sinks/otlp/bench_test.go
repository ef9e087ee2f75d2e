package otlp_test

import (
	"io"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/wire"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
	"github.com/spanloom/spanloom/pkg/trace"
)

// BenchmarkExport goes from results as they are stored to a receiver that discards them.
// It divides by all spans, of which about 12% are kept.
func BenchmarkExport(b *testing.B) {
	const turns = 500
	sampler, err := sampling.New(sampling.Config{Rate: 0.1}, nil)
	testkit.Must(b, err)
	a := assembler.New(assembler.Config{Sampler: sampler})
	for n := range turns {
		turn := workload.Workload{Seed: 1, ErrorShare: 0.02}.Turn(n, time.Now())
		a.Step(bus.Message{Position: bus.Position{Seq: uint64(n + 1)}, Subject: turn.Session, Data: bus.Frames(turn.Session, turn.Events)[0].Data})
	}
	move := func(c *wire.Codec, results []trace.Result) []trace.Result {
		c.Packed(math.MaxInt32, func(c *wire.Codec) { wire.List(c, &results, turns, (*trace.Result).Fields) })
		return results
	}
	stored, kept := wire.Writer(nil), 0
	for _, r := range move(stored, a.Ready().Results) {
		kept += len(r.Spans)
	}
	e := open(b, otlp.Config{URL: serveHTTP(b, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))})
	b.ReportAllocs()
	for b.Loop() {
		testkit.Must(b, e.Write(b.Context(), move(wire.Reader(stored.Bytes()), nil)))
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*turns*workload.SpansPerTurn), "ns/span")
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*kept), "ns/kept-span")
}
