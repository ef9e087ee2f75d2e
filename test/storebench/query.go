//go:build unix

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
	"github.com/spanloom/spanloom/pkg/trace"
)

// question asks the store something that a kept turn answers, and fails on a wrong answer.
type question func(ctx context.Context, t *trace.Trace) error

// query gives the median time of each kind of query, asked about turns from all over the store.
func (b *bench) query(ctx context.Context) (cells []cell, err error) {
	const often, seldom = 301, 3
	tool := func(t *trace.Trace) *trace.Span { return &t.Spans[3] }
	random := rand.New(rand.NewPCG(*seed, 0))
	for _, kind := range []struct {
		title string
		times int
		ask   question
	}{
		{"By id", often, func(ctx context.Context, t *trace.Trace) error { _, err := b.store.Trace(ctx, t.ID); return err }},
		{"By id prefix", often, b.find(func(t *trace.Trace) sinks.Query { return sinks.Query{TracePrefix: t.ID.String()[:8]} })},
		{"By span prefix", often, b.find(func(t *trace.Trace) sinks.Query { return sinks.Query{SpanPrefix: tool(t).ID.String()[:8]} })},
		{"Latest page", often, b.find(func(*trace.Trace) sinks.Query { return sinks.Query{} })},
		{"By session", often, b.find(func(t *trace.Trace) sinks.Query { return sinks.Query{Session: t.Session} })},
		{"By user", often, b.find(func(t *trace.Trace) sinks.Query { return sinks.Query{User: t.User} })},
		{"By error and tool", often, b.find(func(t *trace.Trace) sinks.Query { return sinks.Query{Status: events.Error, Tool: tool(t).Name} })},
		{"By attribute", often, b.find(func(t *trace.Trace) sinks.Query {
			request, _ := tool(t).Attrs.Get("app.request_id")
			return sinks.Query{Attrs: map[string]string{"app.request_id": request.String()}}
		})},
		// The text is in one turn only, so the search never ends early.
		{"By text", seldom, b.find(func(t *trace.Trace) sinks.Query { return sinks.Query{Text: string(tool(t).Inputs[9:50])} })},
		{"Scan of all", seldom, b.scan},
	} {
		times := make([]time.Duration, kind.times)
		for i := range times {
			var r trace.Result
			for !r.Kept {
				r = b.generator.Turn(random.Uint64N(uint64(b.turns)))
			}
			wall, used, err := measure(ctx, kind.title, func() error { return kind.ask(ctx, &r.Trace) })
			if err != nil {
				return nil, fmt.Errorf("%s: %w", kind.title, err)
			}
			if times[i] = wall; *byCPU {
				times[i] = used
			}
		}
		slices.Sort(times)
		cells = append(cells, cell{kind.title, fmt.Sprintf("%.2f ms", times[len(times)/2].Seconds()*1e3)})
	}
	return cells, nil
}

func (b *bench) find(query func(*trace.Trace) sinks.Query) question {
	return func(ctx context.Context, t *trace.Trace) error {
		q := query(t)
		page, err := b.store.Find(ctx, q)
		if err == nil && len(page.Summaries) == 0 {
			return fmt.Errorf("found nothing for %+v", q)
		}
		return err
	}
}

func (b *bench) scan(ctx context.Context, _ *trace.Trace) error {
	spans := 0
	err := b.store.Scan(ctx, sinks.Query{}, func(s *trace.Summary) error {
		spans += s.SpanCount
		return nil
	})
	if want := b.turns * sinktest.SpansPerTurn; err == nil && spans != want {
		return fmt.Errorf("the summaries count %d spans, want %d", spans, want)
	}
	return err
}
