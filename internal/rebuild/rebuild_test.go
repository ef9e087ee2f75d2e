package rebuild_test

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/rebuild"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks/sqlite"
	"github.com/spanloom/spanloom/pkg/trace"
)

var load = workload.Workload{Seed: 5, ErrorShare: 0.02}

// publish logs turns in waves. Those of a wave are in flight together, each in several frames, unless a wave is one turn.
func publish(t testing.TB, b *bus.Bus, turns, wave int) {
	var frames []bus.Frame
	for first := 0; first < turns; first += wave {
		var sends [workload.Sends][]bus.Frame
		for n := first; n < min(first+wave, turns); n++ {
			turn := load.Turn(n, time.Now())
			parts := [][]events.Event{turn.Events}
			if wave > 1 {
				parts = turn.Parts()
			}
			for i, part := range parts {
				sends[i] = append(sends[i], bus.Frames(turn.Session, part)...)
			}
		}
		frames = append(frames, slices.Concat(sends[:]...)...)
	}
	testkit.Must(t, b.Publish(t.Context(), frames))
}

func sampled(t testing.TB, rate float64) assembler.Config {
	sampler, err := sampling.New(sampling.Config{Rate: rate}, nil)
	testkit.Must(t, err)
	return assembler.Config{Sampler: sampler}
}

func begin(t testing.TB, b *bus.Bus, window when.Window) rebuild.State {
	state, err := rebuild.Begin(t.Context(), b, window)
	testkit.Must(t, err)
	return state
}

func collect(into *[]trace.Result) func(context.Context, []trace.Result) error {
	return func(_ context.Context, results []trace.Result) error {
		*into = append(*into, results...)
		return nil
	}
}

func wantEachTurnOnce(t *testing.T, results []trace.Result, turns int) {
	t.Helper()
	byID := map[events.TraceID]*trace.Result{}
	for i := range results {
		byID[results[i].ID] = &results[i]
	}
	if len(results) != turns || len(byID) != turns {
		t.Fatalf("%d results of %d turns, want %d", len(results), len(byID), turns)
	}
	for n := range turns {
		want := load.Turn(n, time.Time{})
		got, kept := byID[want.ID], want.Failed || sampling.Draw(want.ID) < 0.1
		if got.Usage != want.Usage || got.Flags != 0 || got.Kept != kept || kept && len(got.Spans) != workload.SpansPerTurn {
			t.Fatalf("turn %d has %d spans and is %+v", n, len(got.Spans), got.Summary)
		}
	}
}

func TestALongLog(t *testing.T) {
	const turns = 5000
	b := testkit.StartNATS(t).Bus()
	publish(t, b, turns, 250)
	start := begin(t, b, when.Window{})

	t.Run("resumes with nothing lost or repeated", func(t *testing.T) {
		var results []trace.Result
		var saved []byte
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		job := rebuild.Job{
			Bus: b, Assembler: sampled(t, 0.1),
			Write: func(ctx context.Context, batch []trace.Result) error {
				interrupt()
				return collect(&results)(ctx, batch)
			},
			Checkpoint: func(s rebuild.State) (err error) {
				saved, err = json.Marshal(s)
				return err
			},
		}
		stopped, err := job.Run(ctx, start)
		if !errors.Is(err, context.Canceled) || stopped.Done() >= 1 || stopped.Running == 0 {
			t.Fatalf("the interrupt came at %v of the way with %d turns open, and gave %v", stopped.Done(), stopped.Running, err)
		}
		var from rebuild.State
		testkit.Must(t, json.Unmarshal(saved, &from))
		end, err := job.Run(t.Context(), from)
		if testkit.Must(t, err); end.Turns != turns || end.Running != 0 || end.Done() != 1 {
			t.Errorf("it ended at %v of the way with %+v", end.Done(), end.Counts)
		}
		wantEachTurnOnce(t, results, turns)
	})
	t.Run("ends with the sink's error", func(t *testing.T) {
		broken := errors.New("broken")
		end, err := rebuild.Job{Bus: b, Write: func(context.Context, []trace.Result) error { return broken }}.Run(t.Context(), start)
		if !errors.Is(err, broken) || end.Turns != 0 {
			t.Errorf("got %v with %+v", err, end.Counts)
		}
	})
	t.Run("tells of what retention took", func(t *testing.T) {
		from := start
		from.Cursor.Seq = 10
		testkit.Must(t, b.Events().Trim(t.Context(), start.Log.Last-1249))
		end, err := rebuild.Job{Bus: b, Write: collect(new([]trace.Result))}.Run(t.Context(), from)
		if err != nil || end.Turns != 250 || end.Trimmed != start.Log.Last-1260 {
			t.Errorf("got %v with %+v", err, end.Counts)
		}
	})
	t.Run("refuses a log that was made anew", func(t *testing.T) {
		from := start
		from.Cursor = bus.Position{Seq: start.Log.Last - 1, Time: 1}
		if _, err := (rebuild.Job{Bus: b}).Run(t.Context(), from); err == nil || !strings.Contains(err.Error(), "no longer the one") {
			t.Errorf("got %v", err)
		}
	})
}

func TestFramesThatDoNotFitInMemoryAreReadAgain(t *testing.T) {
	const turns = 300
	b := testkit.StartNATS(t).Bus()
	publish(t, b, turns, turns)
	var results []trace.Result
	job := rebuild.Job{Bus: b, Assembler: sampled(t, 0.1), Write: collect(&results)}
	job.Assembler.Memory = turns * 3000 // Their positions, and less than half of their frames.
	_, err := job.Run(t.Context(), begin(t, b, when.Window{}))
	testkit.Must(t, err)
	wantEachTurnOnce(t, results, turns)
}

func TestAWindowTakesWholeTracesAndTimePasses(t *testing.T) {
	t.Run("in a short log", func(t *testing.T) { testAWindow(t, 0) })
	t.Run("without reading the other sessions of a long one", func(t *testing.T) { testAWindow(t, 500) })
}

func testAWindow(t *testing.T, otherTurns int) {
	b := testkit.StartNATS(t).Bus()
	publish(t, b, otherTurns, 1)
	send := func(name string, kind events.Kind, count int) {
		head := events.Head{Kind: kind, Trace: events.ParseTraceID(name), Time: events.At(time.Now()), Count: count}
		testkit.Must(t, b.Publish(t.Context(), bus.Frames(name, []events.Event{{Session: name, Head: head}})))
	}
	for _, name := range []string{"before", "revised", "across", "dead", "erased"} {
		send(name, events.OnStart, 0)
	}
	send("before", events.OnStop, 1)
	send("revised", events.OnStop, 1)
	window := when.Window{Since: events.At(time.Now())}
	send("across", events.AssistantMessageReceived, 0)
	send("revised", events.ExecutionError, 0)
	send("dead", events.AssistantMessageReceived, 0)
	send("erased", events.OnStop, 1)
	window.Until = events.At(time.Now())
	send("across", events.OnStop, 1)
	send("after", events.OnStart, 0)
	testkit.Must(t, b.AddTombstone(t.Context(), events.Digest("erased")))

	state := begin(t, b, window)
	state.Now = state.Now.Add(time.Hour)
	var results []trace.Result
	var assembled atomic.Int64
	job := rebuild.Job{Bus: b, Write: collect(&results), Assembler: assembler.Config{Observe: func(*trace.Result) { assembled.Add(1) }}}
	end, err := job.Run(t.Context(), state)
	if testkit.Must(t, err); assembled.Load() > 10 || end.Trimmed != 0 || end.Done() != 1 {
		t.Errorf("it assembled %d turns, and ended at %v of the way with %+v", assembled.Load(), end.Done(), end.Counts)
	}
	var got []string
	for _, r := range results {
		if got = append(got, r.Session+" "+r.Status.String()); r.Changes != nil || r.Flags.Has(trace.Placeholder) {
			t.Errorf("%s is not whole: %v, %v", r.Session, r.Changes, r.Flags)
		}
	}
	if slices.Sort(got); !slices.Equal(got, []string{"across ok", "dead abandoned", "revised error"}) {
		t.Errorf("got %q", got)
	}
}

// BenchmarkRebuild fills a SQLite store, and includes the NATS server's share. With -cpu 1, its time is CPU time.
func BenchmarkRebuild(b *testing.B) {
	const turns = 20_000
	for name, wave := range map[string]int{"burst": 1, "fleet": 10_000} {
		b.Run(name, func(b *testing.B) {
			log := testkit.StartNATS(b).Bus()
			publish(b, log, turns, wave)
			for b.Loop() {
				store, err := sqlite.Open(b.Context(), filepath.Join(b.TempDir(), "traces.db"))
				testkit.Must(b, err)
				b.Cleanup(func() { _ = store.Close() })
				job := rebuild.Job{Bus: log, Assembler: sampled(b, 0.1), Write: store.Write}
				if end, err := job.Run(b.Context(), begin(b, log, when.Window{})); err != nil || end.Turns != turns {
					b.Fatal(end.Counts, err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*turns*workload.SpansPerTurn), "ns/span")
		})
	}
}
