package assembler_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/internal/testkit/memlog"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// interleave publishes the first part of every turn, then the second, and so on.
func interleave(p *pipeline, turns []workload.Turn, afterEach func()) {
	for part := range workload.Sends {
		for i := range turns {
			p.publish(turns[i].Parts()[part]...)
			afterEach()
		}
	}
}

func makeTurns(n int, errorShare float64) (turns []workload.Turn) {
	for i := range n {
		turns = append(turns, workload.Workload{Seed: 1, ErrorShare: errorShare}.Turn(i, memlog.Epoch))
	}
	return turns
}

func checkWhole(t *testing.T, p *pipeline, turns []workload.Turn) {
	t.Helper()
	for _, turn := range turns {
		got := p.store[turn.ID]
		if got.SpanCount != workload.SpansPerTurn || got.Usage != turn.Usage || got.IsError() != turn.Failed || got.Status != events.OK || got.Flags != 0 ||
			turn.Failed && len(got.Spans) != workload.SpansPerTurn {
			t.Fatalf("turn %v is stored with %d spans as %+v", turn.ID, len(got.Spans), got.Summary)
		}
	}
}

func TestOverTheBudgetFramesAreReadAgainFromTheLog(t *testing.T) {
	const budget = 100_000
	p, turns := newPipeline(t, assembler.Config{Memory: budget, Sampler: atRate(t, 0)}), makeTurns(60, 0.5)
	interleave(p, turns, func() {
		if used := p.asm.Memory(); used > budget {
			t.Fatalf("open traces hold %d bytes", used)
		}
	})
	if checkWhole(t, p, turns); len(p.results) != len(turns) || p.log.Reads == 0 {
		t.Errorf("%d results after %d reads, want one a turn and some reads", len(p.results), p.log.Reads)
	}
}

func TestWithRoomForTwoTracesManyStillEndWhole(t *testing.T) {
	p, turns := newPipeline(t, assembler.Config{Memory: 2000, Sampler: atRate(t, 0)}), makeTurns(20, 0.5)
	interleave(p, turns, func() {
		if open := p.asm.OpenCount(); open > 3 {
			t.Fatalf("%d traces are open", open)
		}
	})
	p.wait(2 * time.Second)
	checkWhole(t, p, turns)
	for _, r := range p.results {
		if r.Flags.Has(trace.Abandoned) {
			t.Fatalf("a turn that was only evicted shows as abandoned: %+v", r.Summary)
		}
	}
}

func TestAnHoursLongTurnIsOneTrace(t *testing.T) {
	p := newPipeline(t, assembler.Config{Sampler: atRate(t, 0)})
	p.publish(parseEvent(t, p, "0s on_start"))
	for minute := range 120 {
		call := " call_id=" + strconv.Itoa(minute)
		p.publish(parseEvent(t, p, "now pre_tool"+call), parseEvent(t, p, "now post_tool"+call))
		p.wait(time.Minute)
	}
	p.publish(parseEvent(t, p, "now execution_error count=121"))
	if got := p.only(); len(p.results) != 1 || len(got.Spans) != 121 || got.Status != events.Error {
		t.Errorf("%d results, the last %+v", len(p.results), got.Summary)
	}
}

// giant publishes a turn of so many spans, nested if deep, whose last fails, with a small turn after each frame.
func giant(p *pipeline, spans int, deep bool, neighbours []workload.Turn) events.TraceID {
	id, now := events.ParseTraceID("giant"), p.log.Now()
	event := func(h events.Head) events.Event {
		now++
		h.Trace, h.Time = id, now
		return events.Event{Session: "giant", Head: h}
	}
	frame := []events.Event{event(events.Head{Kind: events.OnStart})}
	var parent events.SpanID
	for i := 1; i < spans; i++ {
		span := events.SpanID{1, byte(i), byte(i >> 8), byte(i >> 16)}
		frame = append(frame, event(events.Head{Kind: events.PreTool, Span: span, Parent: parent, Name: "step"}), event(events.Head{Kind: events.PostTool, Span: span}))
		if deep {
			parent = span
		}
		if i == spans-1 {
			frame[len(frame)-1].Status = events.Error
		}
		if i%500 == 0 || i == spans-1 {
			p.publish(frame...)
			if frame = nil; len(neighbours) > 0 {
				p.publish(neighbours[0].Events...)
				neighbours = neighbours[1:]
			}
		}
	}
	p.publish(event(events.Head{Kind: events.OnStop, Count: spans}))
	return id
}

func TestAGiantTraceIsWholeAndHarmsNoNeighbour(t *testing.T) {
	const spans = 200_000
	p, turns := newPipeline(t, assembler.Config{Memory: 1 << 20, Sampler: atRate(t, 0)}), makeTurns(300, 0.1)
	got := p.store[giant(p, spans, true, turns)]
	if len(got.Spans) != spans || got.ErrorCount != 1 || got.Flags != 0 {
		t.Errorf("the giant has %d spans: %+v", len(got.Spans), got.Summary)
	}
	checkWhole(t, p, turns)
}

func TestALargeTraceWithoutACountClosesAfterAShortGrace(t *testing.T) {
	p := newPipeline(t, assembler.Config{})
	list := []events.Event{parseEvent(t, p, "0s on_start")}
	call := parseEvent(t, p, "1s post_tool")
	for i := range 30_000 {
		call.CallID = strconv.Itoa(i)
		list = append(list, call)
	}
	p.publish(append(list, parseEvent(t, p, "2s on_stop"))...)
	if p.wait(assembler.DefaultGrace); p.only().SpanCount != 30_001 {
		t.Errorf("%+v", p.only().Summary)
	}
}

func TestATraceOverItsLimitIsCutAndKeepsItsError(t *testing.T) {
	p := newPipeline(t, assembler.Config{TraceBytes: 2 << 20, Sampler: atRate(t, 0)})
	id := giant(p, 20_000, false, nil)
	p.wait(10 * time.Second)
	got := p.store[id]
	if !got.Flags.Has(trace.Truncated) || got.ErrorCount != 1 || got.Status != events.OK || len(got.Spans) == 0 || len(got.Spans) > 10_000 {
		t.Errorf("the giant has %d spans: %+v", len(got.Spans), got.Summary)
	}
}

func TestCallsWithNoIDAndOneTimeCostLinearWork(t *testing.T) {
	allocations := func(calls int) float64 {
		list := make([]events.Event, calls)
		for i := range list {
			list[i] = events.Event{Session: "s", Head: events.Head{Kind: events.PreTool, Trace: events.TraceID{1}, Time: 1, Name: "twin"}}
			list[i].Inputs = events.JSON(strconv.Itoa(i))
		}
		return testing.AllocsPerRun(1, func() {
			p := newPipeline(t, assembler.Config{})
			p.publish(list...)
			if p.finish(); p.only().SpanCount != calls {
				t.Fatalf("%d spans for %d calls", p.only().SpanCount, calls)
			}
		})
	}
	if few, many := allocations(200), allocations(2000); many > 20*few {
		t.Errorf("ten times the calls take %v allocations, up from %v", many, few)
	}
}

func TestALongLoopIsCountedWhileItRuns(t *testing.T) {
	p := newPipeline(t, assembler.Config{})
	for n := range 3 {
		number := " iteration=" + strconv.Itoa(assembler.LongLoop+n)
		p.asm.Step(p.log.Publish(parseEvent(t, p, "now iteration_started"+number), parseEvent(t, p, "now iteration_completed"+number))[0])
	}
	if ready := p.asm.Ready(); ready.Looping != 2 || len(ready.Results) > 0 {
		t.Errorf("%+v", ready)
	}
}

func TestAMessageThatDoesNotDecodeIsSetAside(t *testing.T) {
	p, turns := newPipeline(t, assembler.Config{}), makeTurns(2, 0)
	p.publish(turns[0].Events...)
	p.step(p.log.Append("s", []byte("{")))
	p.publish(turns[1].Events...)
	if checkWhole(t, p, turns); len(p.aside) != 1 || p.aside[0].Seq != 2 || !strings.Contains(p.aside[0].Reason, "decode frame") {
		t.Errorf("set aside: %+v", p.aside)
	}
}

func TestAPinnedTraceOutlivesTheLog(t *testing.T) {
	p, turns := newPipeline(t, assembler.Config{}), makeTurns(1, 1)
	parts := turns[0].Parts()
	p.publish(parts[0]...)
	p.publish(parts[1]...)
	p.restart() // Its frames are now only in the log.
	if _, floor := p.asm.Snapshot(); floor != 1 {
		t.Fatalf("the floor is %d, want the open trace's first frame", floor)
	}
	p.asm.Pin(3)
	p.log.Serve(p.asm)
	if _, floor := p.asm.Snapshot(); floor != 3 {
		t.Fatalf("the floor is %d after pinning, want 3", floor)
	}
	p.log.Trimmed = 2
	p.restart()
	for _, part := range parts[2:] {
		p.publish(part...)
	}
	checkWhole(t, p, turns)
}

func TestAfterARewindOpenTracesGoOnAndNumbersAreReused(t *testing.T) {
	p, turns := newPipeline(t, assembler.Config{}), makeTurns(3, 1)
	parts := turns[1].Parts()
	p.publish(turns[0].Events...)
	p.publish(parts[0]...)
	p.log.Messages = nil
	p.asm.Rewind(0)
	p.restart()
	p.publish(turns[2].Events...)
	for _, part := range parts[1:] {
		p.publish(part...)
	}
	checkWhole(t, p, turns)
}

func TestASuccessorWithOtherRulesNeitherRepeatsNorSwallows(t *testing.T) {
	p, turns := newPipeline(t, assembler.Config{Sampler: atRate(t, 0)}), makeTurns(2, 0)
	snapshot, _ := p.asm.Snapshot()
	p.publish(turns[0].Events...)
	p.publish(turns[1].Events...)
	late := events.Event{Session: turns[0].Session, Head: events.Head{Kind: events.PostTool, Trace: turns[0].ID, CallID: "late", Status: events.Error, Time: 1}}
	p.publish(late)

	// Only the first result was committed before the crash.
	var err error
	if p.asm, err = assembler.Restore(assembler.Config{Sampler: atRate(t, 1), Window: 1}, snapshot); err != nil {
		t.Fatal(err)
	}
	p.asm.Recover(&p.results[0].Summary)
	p.results = nil
	p.step(p.log.Messages...)
	p.wait(2 * time.Second)
	type outcome struct {
		ID              events.TraceID
		Revision, Spans int
	}
	var got []outcome
	for _, r := range p.results {
		got = append(got, outcome{r.ID, r.Revision, len(r.Spans)})
	}
	want := []outcome{{turns[1].ID, 1, workload.SpansPerTurn}, {turns[0].ID, 2, workload.SpansPerTurn + 1}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkAssemble(b *testing.B) {
	turns := makeTurns(2000, 0.02)
	for _, name := range []string{"burst", "fleet"} {
		var log memlog.Log
		for part := range workload.Sends {
			for i := range turns {
				if name == "fleet" {
					log.Publish(turns[i].Parts()[part]...)
				} else if part == 0 {
					log.Publish(turns[i].Events...)
				}
			}
		}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				a := assembler.New(assembler.Config{Sampler: atRate(b, 0.1)})
				for _, m := range log.Messages {
					a.Step(m)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(turns)*workload.SpansPerTurn), "ns/span")
		})
	}
}
