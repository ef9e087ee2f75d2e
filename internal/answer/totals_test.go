package answer

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

var noon = events.At(time.Date(2026, 11, 2, 12, 0, 0, 0, time.UTC))

// summaries returns turns over a day, each with two models and four tools.
func summaries(n int) []trace.Summary {
	r := rand.New(rand.NewPCG(1, 2))
	models := []string{"gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5", "unpriced"}
	tools := []string{"read_file", "search", "run_query", "http_get", "list_dir", "grep"}
	all := make([]trace.Summary, n)
	for i := range all {
		s := &all[i]
		s.ID, s.Session, s.Agent, s.Status = events.ParseTraceID(strconv.Itoa(i)), "s-"+strconv.Itoa(i/5), "agent-"+strconv.Itoa(i%4), events.OK
		s.Start = noon.Add(time.Duration(i) * (24 * time.Hour / time.Duration(n)))
		s.End = s.Start.Add(time.Duration(r.Int64N(6e10)))
		s.Logged, s.Iterations = s.End, r.IntN(12)
		for j, first := 0, r.IntN(4); j < 2; j++ {
			usage := events.Usage{Input: events.Counted(1000 + r.Int64N(9000)), Output: events.Counted(r.Int64N(900)), CacheRead: events.Counted(r.Int64N(1000))}
			s.Models = append(s.Models, trace.ModelCalls{ModelKey: trace.ModelKey{Model: models[(first+j)%4]}, Calls: trace.Calls{Calls: 2}, Usage: usage})
			s.Usage = s.Usage.Add(usage)
		}
		for j, first := 0, r.IntN(6); j < 4; j++ {
			s.Tools = append(s.Tools, trace.ToolCalls{Name: tools[(first+j)%6], Calls: trace.Calls{Calls: 2, Errors: r.IntN(20) / 19}})
		}
	}
	return all
}

func stats(t testing.TB, turns []trace.Summary) Stats {
	var census Census
	for i := range turns {
		if err := census.Add(&turns[i]); err != nil {
			t.Fatal(err)
		}
	}
	return census.Stats()
}

func ledger(t testing.TB, turns []trace.Summary, by ...string) *Ledger {
	l, err := NewLedger(pricing.Default(), by)
	testkit.Must(t, err)
	for i := range turns {
		l.Add(&turns[i], false)
	}
	return l
}

func TestPercentilesAreThoseOfASort(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, spread := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)), rapid.Int64Range(1, 1e6).Draw(t, "spread")
		values := make([]int64, 100*rapid.IntRange(1, 20).Draw(t, "hundreds"))
		for i := range values {
			values[i] = r.Int64N(spread)
		}
		sorted, n := slices.Sorted(slices.Values(values)), len(values)
		want := Percentiles[int64]{n, sorted[n/2-1], sorted[n*95/100-1], sorted[n*99/100-1], sorted[n-1]}
		if got := percentiles(values); got != want {
			t.Fatalf("%+v, want %+v", got, want)
		}
	})
	if got := percentiles([]int32{3, 1, 2}); got != (Percentiles[int32]{3, 2, 3, 3, 3}) {
		t.Errorf("of 1, 2 and 3: %+v", got)
	}
}

func TestTotalsDoNotDependOnOrder(t *testing.T) {
	turns := summaries(5000)
	shuffled := slices.Clone(turns)
	rand.New(rand.NewPCG(3, 4)).Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
	if diff := cmp.Diff(stats(t, turns), stats(t, shuffled)); diff != "" {
		t.Error(diff)
	}
	if diff := cmp.Diff(ledger(t, turns, "agent", "model").Cost(false, 0, 50), ledger(t, shuffled, "agent", "model").Cost(false, 0, 50)); diff != "" {
		t.Error(diff)
	}
}

func TestEveryPageHasTheWholeTotal(t *testing.T) {
	turns := summaries(100)
	want, bySession := ledger(t, turns, "model").Cost(false, 0, 50), ledger(t, turns, "session")
	var rows []CostRow
	for offset := 0; offset < 20; offset += 7 {
		page := bySession.Cost(false, offset, 7)
		if rows = append(rows, page.Rows...); !cmp.Equal(page.Total, want.Total) || page.RowCount != 20 {
			t.Errorf("from %d: %d rows with %+v, want 20 with %+v", offset, page.RowCount, page.Total, want.Total)
		}
	}
	calls := 0
	for i, row := range rows {
		if calls += row.Calls; i > 0 && *row.USD > *rows[i-1].USD {
			t.Errorf("row %d is dearer than the one before", i)
		}
	}
	if calls != 400 || !slices.Equal(want.UnpricedModels, []string{"unpriced"}) {
		t.Errorf("%d calls, and no price for %q", calls, want.UnpricedModels)
	}
}

func TestWhatTheErrorRateCounts(t *testing.T) {
	turns := summaries(6)
	turns[1].ErrorCount = 1
	turns[2].Status = events.Interrupted
	turns[3].Status, turns[3].Flags = events.Abandoned, trace.Abandoned
	turns[4].Status = events.Incomplete
	turns[5].Status, turns[5].ErrorCount = events.Incomplete, 1
	got := stats(t, turns)
	if got.Turns != 6 || got.Errors != 3 || *got.ErrorRate != 0.6 || got.Latency.Count != 3 {
		t.Errorf("%d errors in %d turns, a rate of %v, %d latencies", got.Errors, got.Turns, *got.ErrorRate, got.Latency.Count)
	}
	if empty := stats(t, nil); empty.ErrorRate != nil || len(empty.Series) != 0 {
		t.Errorf("of no turns: %+v", empty)
	}
}

func TestSeriesAndLoops(t *testing.T) {
	turns := summaries(1000)
	turns[700].Iterations = 90
	got, sum := stats(t, turns), 0
	for _, point := range got.Series {
		sum += point.Turns
	}
	if sum != 1000 || got.Step != time.Hour || len(got.Series) != 24 {
		t.Errorf("%d turns in %d steps of %v", sum, len(got.Series), got.Step)
	}
	if len(got.Loops) != worstLoops || got.Loops[0].Trace != turns[700].ID || got.Loops[1].Iterations != 11 {
		t.Errorf("the worst loops are %+v", got.Loops)
	}
}

// BenchmarkTotals measures what cost and stats add to a store's scan of a million turns.
func BenchmarkTotals(b *testing.B) {
	const n = 1_000_000
	turns := summaries(n)
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"stats", func() { stats(b, turns) }},
		{"cost", func() { ledger(b, turns, "model").Cost(false, 0, 50) }},
		{"cost-by-session", func() { ledger(b, turns, "session").Cost(false, 0, 50) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				c.run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/n, "ns/turn")
		})
	}
}
