package assembler_test

import (
	"maps"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit/memlog"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

type fataler interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
}

// pipeline is a log, an assembler and a store.
type pipeline struct {
	t       fataler
	config  assembler.Config
	log     memlog.Log
	asm     *assembler.Assembler
	results []trace.Result
	aside   []assembler.Aside
	store   map[events.TraceID]trace.Trace
	// restless replaces the assembler with its snapshot after every step.
	restless bool
}

func newPipeline(t fataler, config assembler.Config) *pipeline {
	return &pipeline{t: t, config: config, asm: assembler.New(config), store: map[events.TraceID]trace.Trace{}}
}

func atRate(t fataler, rate float64, rules ...sampling.Rule) *sampling.Sampler {
	s, err := sampling.New(sampling.Config{Rate: rate, Keep: rules}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (p *pipeline) publish(list ...events.Event) { p.step(p.log.Publish(list...)...) }

func (p *pipeline) step(messages ...bus.Message) {
	for _, m := range messages {
		p.asm.Step(m)
		if p.collect(); p.restless {
			p.restart()
		}
		p.log.Serve(p.asm)
		p.collect()
	}
}

func (p *pipeline) wait(d time.Duration) {
	const tick = 250 * time.Millisecond
	for end := p.log.Elapsed + d; p.log.Elapsed < end; {
		p.log.Elapsed = min(p.log.Elapsed+tick, end)
		p.asm.Advance(p.log.Now())
		p.log.Serve(p.asm)
		p.collect()
	}
}

// finish closes whatever is still open.
func (p *pipeline) finish() {
	p.asm.Flush()
	p.log.Serve(p.asm)
	p.collect()
}

func (p *pipeline) restart() {
	snapshot, _ := p.asm.Snapshot()
	var err error
	if p.asm, err = assembler.Restore(p.config, snapshot); err != nil {
		p.t.Fatal(err)
	}
	p.asm.Advance(p.log.Now())
}

func (p *pipeline) collect() {
	ready := p.asm.Ready()
	p.results, p.aside = append(p.results, ready.Results...), append(p.aside, ready.Aside...)
	for _, r := range ready.Results {
		if stored, ok := p.store[r.ID]; ok {
			p.store[r.ID], _ = trace.Merge(&stored, &r.Trace)
		} else {
			p.store[r.ID] = r.Trace
		}
	}
}

func (p *pipeline) replay() map[events.TraceID]trace.Trace {
	replay := assembler.NewReplay(p.config)
	for _, m := range p.log.Messages {
		_ = replay.Add(m) // Some scripts publish garbage on purpose.
	}
	traces := map[events.TraceID]trace.Trace{}
	for t := range replay.Traces(0) {
		if !t.Kept {
			t.Spans = nil
		}
		traces[t.ID] = t
	}
	return traces
}

// only returns the one stored trace.
func (p *pipeline) only() trace.Trace {
	p.t.Helper()
	if len(p.store) != 1 {
		p.t.Fatalf("%d traces are stored, want 1", len(p.store))
	}
	return slices.Collect(maps.Values(p.store))[0]
}

// anyHistory compares traces apart from where in the log their events happened to lie.
var anyHistory = cmp.Options{
	cmpopts.IgnoreTypes(trace.Range{}), cmpopts.IgnoreFields(trace.Summary{}, "Revision", "Logged"), cmpopts.EquateEmpty(),
}
