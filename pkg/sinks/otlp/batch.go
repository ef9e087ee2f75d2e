package otlp

import (
	"bytes"
	"slices"

	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// The encoder keeps its memory for the next batch, unless a huge trace has made it larger than this.
const spareBytes, spareItems = 16 << 20, 1 << 17

// item is one span to be sent.
type item struct {
	result *trace.Result
	index  int // In result.Spans.
	// parent is the id under which the span's parent is exported.
	parent events.SpanID
	// counts says that the back end is to add this span's usage to its totals.
	counts  bool
	shrunk  bool
	retried bool
	settled bool // Accepted, or refused for good.

	resource, scope []byte // The fields that ResourceSpans and ScopeSpans have beside their lists.
	encoded         []byte // As a field of ScopeSpans.
}

type spanKey struct {
	trace    events.TraceID
	span     events.SpanID
	revision int
}

func (it *item) span() *trace.Span { return &it.result.Spans[it.index] }

func (it *item) isAmendment() bool { return it.result.Change(it.index) == trace.Amended }

func (it *item) key() spanKey { return spanKey{it.result.ID, it.span().ID, it.result.Revision} }

// size is the most that the item adds to a request.
func (it *item) size() int {
	const twoTagsAndLengths = 12
	return len(it.resource) + len(it.scope) + len(it.encoded) + twoTagsAndLengths
}

// plan appends the items that a kept result calls for.
func plan(items []item, r *trace.Result) []item {
	standIns := map[events.SpanID]events.SpanID{}
	for i := range r.Spans {
		if s := &r.Spans[i]; s.Flags.Has(trace.Placeholder) {
			standIns[s.ID] = exportedID(s)
		}
	}
	// What earlier revisions sent stays in the back end's totals, so this one may only add the difference.
	input, output := r.Usage.Input.N(), r.Usage.Output.N()
	isRevision := r.Changes != nil && r.Replaces != nil
	if isRevision {
		input, output = input-r.Replaces.Usage.Input.N(), output-r.Replaces.Usage.Output.N()
	}
	for _, change := range []trace.Change{trace.Added, trace.Amended} {
		for i := range r.Spans {
			s := &r.Spans[i]
			if r.Change(i) != change || change == trace.Amended && s.Flags.Has(trace.Placeholder) {
				continue
			}
			it := item{result: r, index: i, parent: s.Parent, counts: s.Counted}
			if id, ok := standIns[s.Parent]; ok {
				it.parent = id
			}
			if isRevision && s.Counted {
				if it.counts = s.Usage.Input.N() <= input && s.Usage.Output.N() <= output; it.counts {
					input, output = input-s.Usage.Input.N(), output-s.Usage.Output.N()
				}
			}
			items = append(items, it)
		}
	}
	return items
}

// request returns an ExportTraceServiceRequest in which neighbours share their resource and scope.
func request(items []item) []byte {
	size := 0
	for i := range items {
		size += items[i].size()
	}
	w := otlpwire.Writer{Buf: make([]byte, 0, size)}
	for len(items) > 0 {
		resource, resourceStart := items[0].resource, w.Begin(otlpwire.RequestResources)
		w.Buf = append(w.Buf, resource...)
		for len(items) > 0 && bytes.Equal(items[0].resource, resource) {
			scope, scopeStart := items[0].scope, w.Begin(otlpwire.GroupList)
			w.Buf = append(w.Buf, scope...)
			for len(items) > 0 && bytes.Equal(items[0].scope, scope) && bytes.Equal(items[0].resource, resource) {
				w.Buf, items = append(w.Buf, items[0].encoded...), items[1:]
			}
			w.End(scopeStart)
		}
		w.End(resourceStart)
	}
	return w.Buf
}

// pending lists the spans of results that are not settled. The list is valid until the next call.
func (e *encoder) pending(results []trace.Result, settled map[spanKey]bool) []item {
	if cap(e.items) > spareItems {
		e.items = nil
	}
	items := e.items[:0]
	type revision struct {
		trace  events.TraceID
		number int
	}
	seen := map[revision]bool{}
	for i := range results {
		if r := &results[i]; r.Kept && !seen[revision{r.ID, r.Revision}] {
			seen[revision{r.ID, r.Revision}] = true
			items = plan(items, r)
		}
	}
	if e.items = items; len(settled) > 0 {
		items = slices.DeleteFunc(items, func(it item) bool { return settled[it.key()] })
	}
	return items
}

// encode returns the first items, one at least, that go in a request of limit bytes. Their bytes are valid until the next call.
func (e *encoder) encode(items []item, limit int) []item {
	if e.Buf = e.Buf[:0]; cap(e.Buf) > spareBytes {
		e.Buf = nil
	}
	defer func() { e.commonOf = nil }() // The caller may use that memory for other results.
	for i := range items {
		it := &items[i]
		if i > 0 && sameOrigin(it, &items[i-1]) {
			it.resource, it.scope = items[i-1].resource, items[i-1].scope
		} else {
			it.resource, it.scope = e.capture(it, e.resource), e.capture(it, e.scope)
		}
		it.encoded = e.capture(it, e.span)
		if limit -= it.size(); limit < 0 {
			return items[:max(i, 1)]
		}
	}
	return items
}

// shrink encodes an item again with a size and a hash in place of each long value. It reports whether that helped.
func (e *encoder) shrink(it *item) bool {
	if it.shrunk {
		return false
	}
	before := it.size()
	it.shrunk, e.shrinking = true, true
	it.resource, it.scope, it.encoded = e.capture(it, e.resource), e.capture(it, e.scope), e.capture(it, e.span)
	e.shrinking = false
	return it.size() < before
}

func (e *encoder) capture(it *item, write func(*item)) []byte {
	start := len(e.Buf)
	write(it)
	return e.Buf[start:]
}
