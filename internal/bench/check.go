package bench

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"time"

	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

const checkerFeed = "bench-checker"

// Check fails unless every turn left one right summary, and the store and the exporter have every error trace whole.
func (s *Service) Check(ctx context.Context, truths []Truth) error {
	return s.CheckSince(ctx, truths, time.Now().AddDate(0, 0, -1))
}

// CheckSince is Check for a store that also holds turns which began before a time.
func (s *Service) CheckSince(ctx context.Context, truths []Truth, since time.Time) (err error) {
	var summaries []trace.Summary
	if s.Store == "none" {
		summaries, err = s.committedSummaries(ctx, len(truths))
	} else {
		summaries, err = s.Summaries(ctx, since)
	}
	if err == nil {
		err = CheckSummaries(truths, summaries, s.SampleRate)
	}
	if err == nil && s.Export != nil {
		err = s.Export.Check(truths, s.SampleRate)
	}
	if err != nil || s.Store == "none" {
		return err
	}
	return CheckErrorTraces(truths, func(id events.TraceID) (Arrival, error) { return s.Stored(ctx, id) })
}

// Stored returns what the store has of a trace.
func (s *Service) Stored(ctx context.Context, id events.TraceID) (Arrival, error) {
	var stored trace.Trace
	err := Get(ctx, s.URL+"/api/traces/"+id.String(), &stored)
	return ArrivalOf(&stored), err
}

// Summaries returns those in the store, of turns that began since a time.
func (s *Service) Summaries(ctx context.Context, since time.Time) (all []trace.Summary, err error) {
	for cursor := ""; ; {
		var page struct {
			Traces []trace.Summary
			Next   string
		}
		query := url.Values{"limit": {"1000"}, "since": {since.Format(time.RFC3339Nano)}, "cursor": {cursor}}
		if err := Get(ctx, s.URL+"/api/traces?"+query.Encode(), &page); err != nil {
			return nil, err
		}
		if all, cursor = append(all, page.Traces...), page.Next; cursor == "" {
			return all, nil
		}
	}
}

// committedSummaries reads TRACES until it has so many turns, each in its latest revision.
func (s *Service) committedSummaries(ctx context.Context, turns int) (all []trace.Summary, err error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	feed, err := consumer.Results(ctx, s.Bus, consumer.Config{
		Name: checkerFeed, From: consumer.Beginning, Expiry: time.Minute, Log: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, err
	}
	place := map[events.TraceID]int{}
	err = feed.Run(ctx, func(_ context.Context, results []trace.Result) error {
		for _, r := range results {
			if i, known := place[r.ID]; known {
				all[i] = r.Summary
			} else {
				place[r.ID], all = len(all), append(all, r.Summary)
			}
		}
		if len(all) >= turns {
			cancel()
		}
		return nil
	})
	return all, err
}

// CheckSummaries fails unless each turn has exactly one summary, and that is right.
func CheckSummaries(truths []Truth, summaries []trace.Summary, sampleRate float64) error {
	if len(summaries) != len(truths) {
		return fmt.Errorf("%d summaries for %d turns", len(summaries), len(truths))
	}
	byID := make(map[events.TraceID]*trace.Summary, len(summaries))
	for i := range summaries {
		byID[summaries[i].ID] = &summaries[i]
	}
	for _, want := range truths {
		got := byID[want.ID]
		switch {
		case got == nil:
			return fmt.Errorf("turn %s has no summary", want.ID)
		case got.SpanCount != workload.SpansPerTurn || got.Usage != want.Usage || got.IsError() != want.Failed:
			return fmt.Errorf("turn %s (failed: %v, usage: %v) has the summary %+v", want.ID, want.Failed, want.Usage, *got)
		case want.Failed && !got.Kept:
			return fmt.Errorf("error trace %s was dropped", want.ID)
		}
	}
	return CheckShare(truths, sampleRate, func(id events.TraceID) bool { return byID[id].Kept })
}

// CheckShare fails unless the share of healthy turns that were kept is within five standard deviations of the rate.
func CheckShare(truths []Truth, rate float64, isKept func(events.TraceID) bool) error {
	var healthy, kept float64
	for _, t := range truths {
		if t.Failed {
			continue
		}
		if healthy++; isKept(t.ID) {
			kept++
		}
	}
	if math.Abs(kept-rate*healthy) > 5*math.Sqrt(healthy*rate*(1-rate)) {
		return fmt.Errorf("%v of %v healthy turns were kept, at a rate of %v", kept, healthy, rate)
	}
	return nil
}

// Arrival is what a back end has of one trace.
type Arrival struct {
	Spans  map[string]Span // By id.
	Latest time.Time
}

// Span is what the checks look at in one.
type Span struct{ Failed, HasArguments bool }

// ArrivalOf returns the spans of t that are no placeholders.
func ArrivalOf(t *trace.Trace) (got Arrival) {
	for i := range t.Spans {
		if s := &t.Spans[i]; !s.Flags.Has(trace.Placeholder) {
			got.Add(s.ID.String(), Span{s.Status == events.Error, s.Type == events.Tool && s.Inputs != ""})
		}
	}
	return got
}

// Add notes a span. One that comes twice counts once.
func (a *Arrival) Add(id string, s Span) {
	if a.Spans == nil {
		a.Spans = map[string]Span{}
	}
	a.Spans[id] = s
}

// Failures counts the spans that failed.
func (a Arrival) Failures() int { return a.count(func(s Span) bool { return s.Failed }) }

func (a Arrival) arguments() int { return a.count(func(s Span) bool { return s.HasArguments }) }

func (a Arrival) count(is func(Span) bool) (n int) {
	for _, s := range a.Spans {
		if is(s) {
			n++
		}
	}
	return n
}

func (a Arrival) String() string {
	return fmt.Sprintf("%d spans, of which %d failed and %d have a tool's arguments", len(a.Spans), a.Failures(), a.arguments())
}

// Whole reports whether every span of a turn is there, with the arguments of each tool call, and its failure if it had one.
func (a Arrival) Whole(t Truth) bool {
	return len(a.Spans) == workload.SpansPerTurn && a.arguments() == toolCalls && (a.Failures() == 1) == t.Failed
}

// CheckErrorTraces fails unless fetch returns every error trace whole.
func CheckErrorTraces(truths []Truth, fetch func(events.TraceID) (Arrival, error)) error {
	for _, t := range truths {
		if !t.Failed {
			continue
		}
		if got, err := fetch(t.ID); err != nil || !got.Whole(t) {
			return errors.Join(fmt.Errorf("error trace %s has %v", t.ID, got), err)
		}
	}
	return nil
}
