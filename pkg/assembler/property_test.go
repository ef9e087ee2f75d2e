package assembler_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/spanloom/spanloom/internal/testkit/memlog"
	"github.com/spanloom/spanloom/internal/testkit/seeded"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

func TestMain(m *testing.M) { seeded.Main(m) }

// drawTurn returns a turn's events, with every sort of damage: lost starts and
// finishes, missing parents, cycles, conflicts, and times that tie or run backwards.
func drawTurn(t *rapid.T, name string) (list []events.Event) {
	id := events.ParseTraceID(name)
	source := &events.Source{Agent: "agent", Origin: rapid.SampledFrom([]events.Origin{events.Native, events.Native, events.OTLP}).Draw(t, "origin")}
	often := func(label string) bool { return rapid.IntRange(0, 9).Draw(t, label) < 8 }
	emit := func(h events.Head) {
		h.Trace, h.Source = id, source
		h.Time = events.At(memlog.Epoch.Add(time.Duration(rapid.IntRange(1, 20).Draw(t, "time")) * time.Second))
		e := events.Event{Session: "s", Head: h}
		e.Attrs = events.Attrs{events.Int("n", rapid.IntRange(0, 2).Draw(t, "attribute"))}
		if role := h.Kind.Rule().Role; role == events.Closes || role == events.Spans {
			e.Status = rapid.SampledFrom([]events.Status{0, 0, 0, events.Interrupted, events.Error}).Draw(t, "status")
			e.Usage.Input = events.Counted(int64(rapid.IntRange(-3, 3).Draw(t, "tokens")))
			e.Outputs = events.JSON(fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "output")))
		}
		list = append(list, e)
	}
	pair := func(h events.Head, opens, closes events.Kind) {
		if h.Kind = opens; often("start") && opens != "" {
			emit(h)
		}
		for h.Kind = closes; often("finish"); {
			if emit(h); often("only one") {
				break
			}
		}
	}
	spans := rapid.IntRange(0, 7).Draw(t, "spans")
	emit(events.Head{Kind: "note"})
	pair(events.Head{Count: rapid.IntRange(0, spans+1).Draw(t, "count")}, events.OnStart, events.OnStop)
	kinds := [][2]events.Kind{
		{events.IterationStarted, events.IterationCompleted}, {events.PreTool, events.PostTool}, {events.ToolUseStarted, events.PermissionDenied},
		{events.LLMStarted, events.LLMFinished}, {events.SubagentStart, events.SubagentStop}, {events.OnStart, events.OnStop},
		{events.PreCompact, events.CompactBoundary}, {events.PermissionRequest, "note"}, {"", events.Whole},
	}
	for i := range spans {
		h := events.Head{Iteration: rapid.IntRange(0, 2).Draw(t, "iteration"), Name: rapid.SampledFrom([]string{"a", "b"}).Draw(t, "name")}
		if parent := rapid.IntRange(-spans, spans).Draw(t, "parent"); parent >= 0 {
			h.Parent = events.ParseSpanID(fmt.Sprint(parent))
		}
		kind := rapid.SampledFrom(kinds).Draw(t, "kind")
		if named := rapid.IntRange(0, 3).Draw(t, "named"); named > 1 || kind[0] == events.LLMStarted || kind[0] == "" {
			h.Span = events.ParseSpanID(fmt.Sprint(i))
		} else if named == 1 {
			h.CallID = fmt.Sprint(rapid.IntRange(0, spans).Draw(t, "call"))
		}
		if rapid.IntRange(0, 9).Draw(t, "remote") == 9 {
			h.Marks = events.Remote
		}
		pair(h, kind[0], kind[1])
	}
	return list
}

// drawDelivery shuffles and repeats events, cuts them into frames, and puts pauses between those.
// Its settings make traces close, time out and be forgotten between their events.
func drawDelivery(t *rapid.T, list []events.Event) (assembler.Config, func(*pipeline)) {
	repeats := rapid.SliceOfN(rapid.SampledFrom(list), 0, 5).Draw(t, "repeats")
	list = rapid.Permutation(slices.Concat(list, repeats)).Draw(t, "order")
	config := assembler.Config{IdleTimeout: 3 * time.Second, QuietTimeout: 4 * time.Second, Window: rapid.IntRange(0, 3).Draw(t, "window")}
	seen := map[events.TraceID]bool{}
	var frames [][]events.Event
	var pauses []time.Duration
	for len(list) > 0 {
		n := rapid.IntRange(1, min(len(list), 6)).Draw(t, "frame")
		if slices.ContainsFunc(list[:n], func(e events.Event) bool { return e.Kind == events.OnStart && seen[e.Trace] }) {
			config.Window = 0 // A forgotten turn that then starts and ends passes for new, and is left to the store's merge.
		}
		for _, e := range list[:n] {
			seen[e.Trace] = true
		}
		frames, list = append(frames, list[:n]), list[n:]
		pauses = append(pauses, rapid.SampledFrom([]time.Duration{0, 0, time.Second, 5 * time.Second}).Draw(t, "pause"))
	}
	return config, func(p *pipeline) {
		for i, frame := range frames {
			p.publish(frame...)
			p.wait(pauses[i])
		}
		p.finish()
	}
}

// A trace that was once an error, or abandoned, keeps that reason.
var anyReason = cmpopts.IgnoreFields(trace.Verdict{}, "Reason")

// latest returns the last result for each trace.
func (p *pipeline) latest() map[events.TraceID]trace.Trace {
	traces := map[events.TraceID]trace.Trace{}
	for _, r := range p.results {
		traces[r.ID] = r.Trace
	}
	return traces
}

func TestAnyOrderRepetitionAndFramingGiveTheSameTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := drawTurn(t, "t")
		config, deliver := drawDelivery(t, list)
		orderly, messy := newPipeline(t, config), newPipeline(t, config)
		orderly.publish(list...)
		orderly.finish()
		deliver(messy)
		if diff := cmp.Diff(orderly.only(), messy.only(), anyHistory, anyReason); diff != "" {
			t.Fatal(diff)
		}
	})
}

func drawTurns(t *rapid.T) []events.Event {
	return slices.Concat(drawTurn(t, "t"), drawTurn(t, "u"), drawTurn(t, "v"))
}

func TestLiveAssemblyEqualsReplay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config, deliver := drawDelivery(t, drawTurns(t))
		p := newPipeline(t, config)
		deliver(p)
		replay := p.replay()
		if diff := cmp.Diff(replay, p.latest(), anyHistory, anyReason); diff != "" {
			t.Fatal("the last results differ:", diff)
		}
		if diff := cmp.Diff(replay, p.store, anyHistory, anyReason); diff != "" {
			t.Fatal("the store differs:", diff)
		}
	})
}

func TestASnapshotAnywhereChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config, deliver := drawDelivery(t, drawTurns(t))
		steady, restless := newPipeline(t, config), newPipeline(t, config)
		restless.restless = true
		deliver(steady)
		deliver(restless)
		if diff := cmp.Diff(steady.store, restless.store, anyHistory, anyReason); diff != "" {
			t.Fatal(diff)
		}
		// Traces that wait for their frames may overtake each other, and so leave a small window in another order.
		if config.Window != 0 {
			return
		}
		if diff := cmp.Diff(steady.results, restless.results, cmpopts.SortSlices(byTraceAndPlace)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestShortMemoryChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list := drawTurns(t)
		for i := range list {
			list[i].Inputs = events.Quote(fmt.Sprintf("%x", sha256.Sum256([]byte{byte(i)}))) // Which does not compress.
			if rapid.IntRange(0, 3).Draw(t, "stamped") == 0 {
				list[i].Marks |= events.Stamped
			}
		}
		config, deliver := drawDelivery(t, list)
		config.Sampler, config.Window = atRate(t, 0), 0
		roomy := newPipeline(t, config)
		config.Memory = rapid.IntRange(12_000, 20_000).Draw(t, "memory") // Enough that no turn closes early.
		short := newPipeline(t, config)
		deliver(roomy)
		deliver(short)
		if diff := cmp.Diff(roomy.results, short.results, cmpopts.SortSlices(byTraceAndPlace)); diff != "" {
			t.Fatal(diff)
		}
	})
}

func byTraceAndPlace(a, b trace.Result) bool {
	return a.ID.String() < b.ID.String() || a.ID == b.ID && a.Log.Last < b.Log.Last
}

func TestEveryTraceIsOneTreeWithEveryFailure(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		list, p := drawTurn(t, "t"), newPipeline(t, assembler.Config{Sampler: atRate(t, 0), AllSpans: true})
		p.publish(list...)
		p.finish()
		got := p.only()
		var tree trace.Tree
		tree.Read(got.Spans)
		ids := map[events.SpanID]bool{}
		for i, s := range got.Spans {
			if ids[s.ID] || s.ID.IsZero() || s.End < s.Start || s.Status == 0 || s.Type == 0 || s.Parent.IsZero() != (tree.Parent[i] < 0) {
				t.Fatalf("malformed span %+v", s)
			}
			ids[s.ID] = true
		}
		roots := len(slices.DeleteFunc(tree.Parent, func(p int32) bool { return p >= 0 }))
		if roots != 1 || len(tree.Order) != len(got.Spans) {
			t.Fatalf("%d roots reach %d of %d spans", roots, len(tree.Order), len(got.Spans))
		}
		failed := slices.ContainsFunc(list, func(e events.Event) bool { return e.Status == events.Error })
		if failed && (got.ErrorCount == 0 || !got.Kept) {
			t.Fatalf("a failure was lost: %+v", got.Summary)
		}
	})
}
