package assembler_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

func Example() {
	id := events.ParseTraceID("t-1")
	frame := events.Encode([]events.Event{
		{Session: "s-1", Head: events.Head{Kind: events.OnStart, Trace: id, Time: 1}},
		{Session: "s-1", Head: events.Head{Kind: events.PreTool, Trace: id, Time: 2, CallID: "c-1", Name: "Read"}},
		{Session: "s-1", Head: events.Head{Kind: events.PostTool, Trace: id, Time: 3, CallID: "c-1", Status: events.Error}},
		{Session: "s-1", Head: events.Head{Kind: events.OnStop, Trace: id, Time: 4, Count: 2}},
	})[0]

	a := assembler.New(assembler.Config{})
	a.Step(bus.Message{Position: bus.Position{Seq: 1}, Subject: "spanloom.events.0.s-1", Data: frame})
	for _, result := range a.Ready().Results {
		fmt.Println(result.SpanCount, "spans, kept for:", result.Reason)
	}
	// Output: 2 spans, kept for: error
}

// Whatever an agent publishes, what the assembler makes of it can be committed, stored and shown.
func FuzzFrames(f *testing.F) {
	turn := makeTurns(1, 1)[0]
	for i := range turn.Events { // Frames too small to be compressed give the fuzzer more to work with.
		turn.Events[i].Attrs = nil
		f.Add(events.Encode(turn.Events[i : i+1])[0], events.Encode(turn.Events[len(turn.Events)-1:])[0])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		p := newPipeline(t, assembler.Config{})
		p.restless = true
		p.step(p.log.Append("s", first))
		p.finish()
		p.step(p.log.Append("s", second))
		p.finish()
		for _, r := range p.results {
			_, spansErr := trace.DecodeSpans(trace.AppendSpans(nil, r.Spans))
			_, summaryErr := trace.DecodeSummary(trace.AppendSummary(nil, &r.Summary))
			if _, err := json.Marshal(r.Trace); err != nil || spansErr != nil || summaryErr != nil {
				t.Fatal(err, spansErr, summaryErr)
			}
		}
	})
}
