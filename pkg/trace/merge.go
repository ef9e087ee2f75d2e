package trace

import (
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
)

// Merge returns what a store should hold when next arrives for a trace that
// it holds as stored, and whether that differs from stored. It changes neither.
//
// A result that covers all that the stored one saw replaces it. Any other is a
// repeat, or was assembled after the log lost the beginning, and may only add
// spans, errors or the verdict to keep.
func Merge(stored, next *Trace) (merged Trace, changed bool) {
	switch {
	case supersedes(next, stored):
		merged, changed = *next, true
		if stored.Kept && !next.Kept {
			merged.Verdict, merged.Spans = stored.Verdict, stored.Spans
			if next.SpanCount > stored.SpanCount {
				merged.Flags |= Partial
			}
		}
	case stored.Kept:
		merged, changed = addSpans(stored, next)
	default:
		merged, changed = rescue(stored, next)
	}
	if next.Held && !stored.Held && merged.Kept {
		merged.Held, changed = true, true
	}
	if !changed {
		return *stored, false
	}
	merged.Held = merged.Held || stored.Held
	merged.Revision = max(next.Revision, stored.Revision+1)
	merged.Log, merged.Logged = stored.Log.Join(next.Log), max(stored.Logged, next.Logged)
	return merged, true
}

// supersedes reports whether a was assembled from all the events of b, and more of the
// log. Positions alone do not show that, since a log that is made anew uses them again.
func supersedes(a, b *Trace) bool {
	return a.Log != b.Log && a.Log.Covers(b.Log) && a.Events >= b.Events && (a.ErrorCount > 0 || b.ErrorCount == 0)
}

// noWorse reports whether a knows at least as much of the turn as b.
func noWorse(a, b *Trace) bool {
	return a.SpanCount >= b.SpanCount && a.ErrorCount >= b.ErrorCount && (finished(a.Status) || !finished(b.Status))
}

func finished(s events.Status) bool { return s <= events.Error }

// rescue merges next into a trace that was sampled out.
func rescue(stored, next *Trace) (Trace, bool) {
	switch {
	case !next.Kept:
		return Trace{}, false
	case noWorse(next, stored) && !next.Flags.Has(Placeholder|Unfinished):
		return *next, true
	case next.ErrorCount <= stored.ErrorCount && next.Risk <= stored.Risk && !next.Held:
		return Trace{}, false // A piece of a healthy turn, kept only because it looked abandoned.
	}
	merged := Trace{Summary: stored.Summary, Spans: slices.Clone(next.Spans)}
	merged.Verdict, merged.Error = next.Verdict, next.Error
	merged.Flags |= Partial | next.Flags&Placeholder
	merged.Totals = atLeast(&stored.Totals, &next.Totals)
	if root := rootOf(merged.Spans); root != nil && !finished(root.Status) {
		root.Status, root.Start, root.End = stored.Status, stored.Start, stored.End
		root.Flags &^= Abandoned | Unfinished
	}
	return merged, true
}

// addSpans merges next into a trace that was kept.
func addSpans(stored, next *Trace) (Trace, bool) {
	var have Tree
	have.Read(stored.Spans)
	merged := Trace{Summary: stored.Summary, Spans: slices.Clone(stored.Spans)}
	changed := false
	var standIns []Span
	for _, s := range next.Spans {
		i, known := have.Index(s.ID)
		switch {
		case !known && s.Flags.Has(Placeholder):
			standIns = append(standIns, s)
		case !known:
			merged.Spans, changed = append(merged.Spans, s), true
		default:
			changed = improve(&merged.Spans[i], &s) || changed
		}
	}
	if !changed {
		return *stored, false
	}
	merged.Spans = append(merged.Spans, standIns...)
	root := *oneRoot(merged.Spans)
	merged.Start, merged.End, merged.Status = root.Start, root.End, root.Status
	merged.Flags = merged.Flags&^(Placeholder|Abandoned|Unfinished) | Partial
	merged.Tally()
	merged.Totals = atLeast(&stored.Totals, &merged.Totals)
	if next.ErrorCount > 0 && stored.ErrorCount == 0 {
		merged.Verdict, merged.Error = next.Verdict, next.Error
	}
	return merged, true
}

// improve takes from s what old lacks: its existence, its finish, or its failure.
func improve(old, s *Span) bool {
	switch {
	case s.Flags.Has(Placeholder):
		return false
	case old.Flags.Has(Placeholder):
		*old = *s
	case old.Flags.Has(Unfinished) && !s.Flags.Has(Unfinished), s.Status == events.Error && old.Status != events.Error:
		old.Status, old.End, old.Error, old.ErrorType = s.Status, max(s.End, old.Start), s.Error, s.ErrorType
		old.Flags &^= Unfinished | Abandoned
		if s.Outputs != "" {
			old.Outputs, old.OutputSize = s.Outputs, s.OutputSize
		}
		if !old.Usage.Known() {
			old.Usage = s.Usage
		}
	default:
		return false
	}
	return true
}

// oneRoot returns the root, after putting under it every other span that has no parent.
func oneRoot(spans []Span) *Span {
	root := rootOf(spans)
	if root == nil { // Two results that each saw half of a cycle.
		root = &spans[0]
		root.Parent = events.SpanID{}
	}
	for i := range spans {
		if s := &spans[i]; s != root && s.Parent.IsZero() {
			s.Parent = root.ID
		}
	}
	return root
}

// rootOf returns the first span without a parent, a real one if there is any.
func rootOf(spans []Span) (root *Span) {
	for i := range spans {
		if s := &spans[i]; s.Parent.IsZero() && (root == nil || root.Flags.Has(Placeholder) && !s.Flags.Has(Placeholder)) {
			root = s
		}
	}
	return root
}

// atLeast returns stored, with each total of next that is no smaller. The two
// may count the same spans, so adding them could count twice.
func atLeast(stored, next *Totals) Totals {
	t := *stored
	t.SpanCount, t.ErrorCount = max(t.SpanCount, next.SpanCount), max(t.ErrorCount, next.ErrorCount)
	t.Iterations, t.Risk = max(t.Iterations, next.Iterations), max(t.Risk, next.Risk)
	if next.Usage.Input.N() >= t.Usage.Input.N() && next.Usage.Output.N() >= t.Usage.Output.N() {
		t.Usage, t.Models = next.Usage, next.Models
	}
	if toolCalls(next.Tools) >= toolCalls(t.Tools) {
		t.Tools = next.Tools
	}
	if next.Retrievals.Calls >= t.Retrievals.Calls {
		t.Retrievals = next.Retrievals
	}
	return t
}

func toolCalls(tools []ToolCalls) (n int) {
	for i := range tools {
		n += tools[i].Calls.Calls
	}
	return n
}
