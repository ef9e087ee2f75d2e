//go:build unix

package tracer_test

import (
	"context"
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

func tenAttributes(i int) [10]events.Attr {
	return [...]events.Attr{
		events.String("region", "eu-west-1"), events.String("tenant", "acme"), events.String("route", "/v1/answer"),
		events.String("tier", "standard"), events.String("version", "2.4.1"), events.Int("step", i), events.Int("max_tokens", 1024),
		events.Float("temperature", 0.2), events.Bool("cached", true), events.Int("retries", 0),
	}
}

func spanWithTenAttributes(ctx context.Context, op tracer.Op, i int) {
	attrs := tenAttributes(i)
	_, s := tracer.Start(ctx, op, attrs[:]...)
	s.End(nil)
}

// BenchmarkCaller times only the agent's goroutine. The queue is emptied off the clock, so nothing is shed.
func BenchmarkCaller(b *testing.B) {
	r := tt.Start(b, tracer.Config{Linger: time.Hour})
	ctx, _ := r.StartTurn(b.Context(), tracer.Turn{Session: "s"})
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		spanWithTenAttributes(ctx, tracer.Op{Name: "step"}, i)
		if i%1000 == 999 {
			b.StopTimer()
			testkit.Must(b, r.Flush(ctx))
			b.StartTimer()
		}
	}
}

func BenchmarkOff(b *testing.B) {
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		spanWithTenAttributes(context.Background(), tracer.Op{Name: "step"}, i)
	}
}

// BenchmarkTurn reports all the process's CPU for turns of 17 spans, with the broker's, which runs within it.
func BenchmarkTurn(b *testing.B) {
	r := tt.Start(b, tracer.Config{})
	args := make([]any, 997)
	for i := range args {
		args[i] = events.JSON(fmt.Sprintf(`{"path":"/srv/app/module%d/handler.go","query":"where is the retry budget of request %d spent, and which caller raised it","offset":%d,"options":{"follow_links":true,"include":["*.go","*.md"],"note":"look in the vendored packages too"}}`, i, i*7919, i))
	}
	cpu := func() time.Duration {
		var u syscall.Rusage
		testkit.Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &u))
		return time.Duration(u.Utime.Nano() + u.Stime.Nano())
	}
	b.ReportAllocs()
	before := cpu()
	for i := 0; b.Loop(); i++ {
		attrs := tenAttributes(i)
		ctx, root := r.StartTurn(b.Context(), tracer.Turn{Session: fmt.Sprint("s-", i/5)}, attrs[:]...)
		for n := range 4 {
			ctx, round := tracer.Start(ctx, tracer.Op{Type: events.Iteration, Iteration: n + 1}, attrs[:]...)
			spanWithTenAttributes(ctx, tracer.Op{Type: events.LLM, Model: "model-1"}, i)
			for call := range 2 {
				spanWithTenAttributes(ctx, tracer.Op{Type: events.Tool, Name: "search", Input: args[(8*i+2*n+call)%len(args)]}, i)
			}
			round.End(nil)
		}
		root.End(nil)
		if i%200 == 199 {
			testkit.Must(b, r.Flush(ctx))
		}
	}
	testkit.Must(b, r.Flush(b.Context()))
	b.ReportMetric(float64(cpu()-before)/float64(17*b.N), "cpu-ns/span")
}
