package assembler_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/internal/testkit/memlog"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
)

// Room for the heads of the turns below, and for few of their bodies.
const roomForHeads = 3 << 19

func wordyTurns() (turns []workload.Turn) {
	for i := range 60 {
		turns = append(turns, workload.Workload{Seed: 1, ErrorShare: 0.2, Content: 8 << 10}.Turn(i, memlog.Epoch))
	}
	return turns
}

func TestShortOfMemoryOnlyKeptTurnsAreReadAgain(t *testing.T) {
	p, turns := newPipeline(t, assembler.Config{Memory: roomForHeads, Sampler: atRate(t, 0)}), wordyTurns()
	interleave(p, turns, func() {})
	checkWhole(t, p, turns)
	kept := 0
	for _, r := range p.results {
		if r.Kept {
			kept++
		}
	}
	if p.log.Reads == 0 || p.log.Reads >= kept*workload.Sends {
		t.Errorf("%d frames were read again for %d kept turns", p.log.Reads, kept)
	}
}

func TestARepeatOfWhatHasLostItsBodyDoesNotHoldATurnOpen(t *testing.T) {
	p, turns := newPipeline(t, assembler.Config{Memory: roomForHeads, Sampler: atRate(t, 0)}), wordyTurns()
	event := func(second int, kind events.Kind) events.Event {
		at := events.At(memlog.Epoch.Add(time.Duration(second) * time.Second))
		return events.Event{Session: "s", Head: events.Head{Kind: kind, Time: at, Trace: events.ParseTraceID("t"), Name: "ls", Source: &events.Source{}}}
	}
	call := event(2, events.PreTool) // With no id, only its body tells it from another.
	call.Inputs = `{"path":"/"}`
	p.publish(event(1, events.OnStart), call)
	p.wait(time.Second)
	interleave(p, turns, func() {})
	p.publish(call, event(3, events.PostTool), event(4, events.OnStop))
	p.wait(10 * time.Second)
	if got := p.store[call.Trace]; got.SpanCount != 2 || got.Status != events.OK {
		t.Errorf("%d turns are open, and the store has %+v", p.asm.OpenCount(), got.Summary)
	}
}

func TestLettingGoOfBodiesChangesNoResult(t *testing.T) {
	for name, c := range map[string]struct {
		rules   []sampling.Rule
		between func(*pipeline, []workload.Turn) // Once the first frames have lost their bodies.
	}{
		"plain":             {},
		"rule on attribute": {rules: []sampling.Rule{{Name: "marked", When: `"yes" in attr("mark")`}}},
		"repeat and twin": {between: func(p *pipeline, turns []workload.Turn) {
			for i := range turns {
				twin := turns[i].Events[0]
				twin.Attrs = events.Attrs{events.String("differs", "in its body")}
				p.publish(turns[i].Events[0], twin)
			}
		}},
		"log trimmed": {between: func(p *pipeline, _ []workload.Turn) {
			end := uint64(len(p.log.Messages))
			p.asm.Pin(end + 1)
			p.log.Serve(p.asm)
			p.log.Trimmed = end
			p.restart()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			run := func(memory int) *pipeline {
				p, turns := newPipeline(t, assembler.Config{Memory: memory, Sampler: atRate(t, 0, c.rules...)}), wordyTurns()
				for i := range len(turns) / 2 {
					turns[i].Events[0].Attrs = append(turns[i].Events[0].Attrs, events.String("mark", "yes"))
				}
				sent := 0
				interleave(p, turns, func() {
					if sent++; sent == 3*len(turns) && c.between != nil {
						c.between(p, turns)
					}
				})
				return p
			}
			short, roomy := run(roomForHeads), run(0)
			if short.log.Reads == 0 {
				t.Error("nothing was let go")
			}
			if diff := cmp.Diff(roomy.store, short.store); diff != "" {
				t.Error(diff)
			}
		})
	}
}
