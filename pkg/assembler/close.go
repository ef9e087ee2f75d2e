package assembler

import (
	"container/heap"
	"slices"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

// headless reports whether t lacks a start that should have come first. OTLP sends its root last.
func (t *turn) headless() bool { return !t.started && (t.native || !events.IsTraceKey(t.session.key)) }

// schedule acts on a turn that has had events: at once, or by its timer.
func (a *Assembler) schedule(t *turn) {
	switch {
	case t.waiting:
	case t.forced || t.counted:
		if t.timer >= 0 {
			heap.Remove(&a.timers, int(t.timer))
		}
		a.review(t)
	default:
		a.arm(t)
	}
}

// arm sets t's timer, but never moves it later: review finds out when it was early.
func (a *Assembler) arm(t *turn) {
	due := t.heard + a.timeout(t)
	if t.forced || t.counted { // It was waiting for a Recall when the snapshot was taken.
		due = a.now
	} else if t.changed && (t.watched || t.headless()) {
		// A look costs as much as the trace is large, so large traces get fewer.
		// A revision also reads the log and is stored again, so it waits longer still.
		graces := 1 + max(t.size>>24, int(t.prior.events)*eventWeight>>20)
		due = min(due, a.now+a.config.Grace*time.Duration(graces))
	}
	if t.timer < 0 {
		t.due = due
		heap.Push(&a.timers, t)
	} else if due < t.due {
		t.due = due
		heap.Fix(&a.timers, int(t.timer))
	}
}

// review looks at a turn that is off the timers, and closes it, sends for its frames, or waits on.
func (a *Assembler) review(t *turn) {
	silent := a.silent(t)
	if !silent && (!t.changed || !t.watched && !t.headless()) {
		t.counted = false
		a.arm(t)
		return
	}
	// An unknown trace that looks cut off may be the tail, or a repeat, of one that has left the window.
	if (t.prior.revision > 0 || t.headless() || silent && !t.watched) && a.recall(t, true) || a.recall(t, false) {
		return
	}
	b := &a.builder
	defer b.reset()
	b.gather(&a.router, t, t.log.Last)
	// Only their bodies tell whether events that look alike are repeats, and so whether the trace is done.
	if t.bare > 0 && slices.ContainsFunc(b.items, func(it item) bool { return it.print != nil }) && a.recallBodies(t) {
		return
	}
	done := b.build(false)
	short := b.trace.Flags.Has(trace.CountMismatch)
	early := t.counted && !silent && (short || t.prior.revision == 0 && !t.started)
	switch {
	case early || !done && !silent:
		t.changed, t.counted = early, false
		a.arm(t)
	case (short || !done) && a.recall(t, true):
	case t.bare > 0 && a.needsBodies(t) && a.recallBodies(t):
	default:
		a.close(t)
	}
}

// needsBodies reports whether the result of the trace that has been built depends on its events' bodies.
func (a *Assembler) needsBodies(t *turn) bool {
	b := &a.builder
	needed := t.prior.revision > 0 || b.keep != "" || a.config.AllSpans
	kept := a.config.Sampler.Judge(&b.trace, func() { needed = true }).Kept
	return kept || needed
}

// recallBodies makes t wait for the bodies that it has let go of, and reports whether there are any.
func (a *Assembler) recallBodies(t *turn) bool {
	a.shedBare(t)
	return a.recall(t, false)
}

// close turns what the builder holds into a result, unless that would say nothing new.
func (a *Assembler) close(t *turn) {
	b := &a.builder
	if a.erased(b.trace.Session) { // Its key did not tell.
		a.erase(t)
		return
	}
	var before *trace.Trace
	news := len(b.trace.Spans) > 0
	if t.prior.revision > 0 {
		earlier := builder{masker: b.masker}
		before = earlier.rebuild(&a.router, t)
		news = news && (t.prior.evicted || before == nil || b.differsFrom(&earlier))
	}
	if news {
		a.ready.Results = append(a.ready.Results, trace.Result{Trace: b.trace})
		result := &a.ready.Results[len(a.ready.Results)-1]
		if result.Revision = int(t.prior.revision) + 1; before != nil {
			result.Replaces, result.Changes = &before.Summary, changes(before.Spans, result.Spans)
		}
		if a.config.Observe != nil {
			a.config.Observe(result)
		}
		a.judge(t, result)
		t.prior = outcomeOf(&result.Summary)
	} else {
		t.prior.log = t.prior.log.Join(t.log)
	}
	a.release(t)
	a.closed.add(t)
}

// drop lets go of an open turn without a result.
func (a *Assembler) drop(t *turn) {
	if t.timer >= 0 {
		heap.Remove(&a.timers, int(t.timer))
	}
	delete(a.recalls.waiting, t)
	a.release(t)
}

// judge gives the result its verdict and, if it is to carry them, its spans.
func (a *Assembler) judge(t *turn, result *trace.Result) {
	b := &a.builder
	b.judge(a.config.Sampler)
	// Once kept, always kept; and only a reason better than chance changes the weight.
	if was, now := t.prior.verdict, &b.trace.Verdict; was.Kept && (!now.Kept || now.Reason == sampling.Sampled) {
		*now = was
	}
	b.trace.Held = b.trace.Held || t.prior.verdict.Held
	result.Spans = nil
	if b.trace.Kept || a.config.AllSpans {
		b.loadPayloads()
		result.Spans = slices.Clone(b.trace.Spans)
	}
	if !t.prior.verdict.Kept {
		result.Changes = nil // No earlier result carried spans.
	}
	b.trace.Revision = result.Revision
	result.Summary = b.trace.Summary
}

// judge sets the verdict on the trace that b has built.
func (b *builder) judge(sampler *sampling.Sampler) {
	v := sampler.Judge(&b.trace, b.loadPayloads)
	if b.keep != "" && (!v.Kept || v.Reason == sampling.Sampled) {
		v = sampling.Keep(b.keep)
	}
	v.Held = b.keep == sampling.Held
	b.trace.Verdict = v
}

// rebuild returns the trace as t's last result had it, or nil if the log has lost all of it.
func (b *builder) rebuild(r *router, t *turn) *trace.Trace {
	b.gather(r, t, t.prior.log.Last)
	if b.trace.Flags &^= trace.Evicted; t.prior.evicted {
		b.trace.Flags |= trace.Evicted
	}
	if b.build(false); len(b.trace.Spans) == 0 {
		return nil
	}
	if t.prior.verdict.Reason == "" {
		// The window has forgotten the verdict. Only one that no setting can
		// change is certain; for any other, sending spans twice beats leaving them out.
		b.judge(dropAll)
		t.prior.verdict = b.trace.Verdict
	}
	b.trace.Verdict, b.trace.Revision = t.prior.verdict, int(t.prior.revision)
	return &b.trace
}

var dropAll, _ = sampling.New(sampling.Config{SampleDestructive: true}, nil)

// differsFrom reports whether b has seen anything that the earlier build had not.
func (b *builder) differsFrom(earlier *builder) bool {
	return b.trace.Events != earlier.trace.Events || b.keep != earlier.keep ||
		b.trace.Status != earlier.trace.Status || b.trace.Flags != earlier.trace.Flags
}

func changes(before, now []trace.Span) []trace.Change {
	var sent trace.Tree
	sent.Read(before)
	list := make([]trace.Change, len(now))
	for i := range now {
		j, ok := sent.Index(now[i].ID)
		switch {
		case !ok || before[j].Flags.Has(trace.Placeholder) && !now[i].Flags.Has(trace.Placeholder):
			list[i] = trace.Added
		case before[j].Status != now[i].Status || before[j].Flags.Has(trace.Unfinished) != now[i].Flags.Has(trace.Unfinished):
			list[i] = trace.Amended
		default:
			list[i] = trace.Unchanged
		}
	}
	return list
}
