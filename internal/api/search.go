package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

func (a *API) find(r *request) (any, error) {
	q := a.filters(r)
	q.Limit, q.Cursor, q.Text, q.Attrs = r.limit(sinks.DefaultLimit), r.text("cursor"), r.text("text"), map[string]string{}
	for _, pair := range r.texts("attr") {
		key, value, ok := strings.Cut(pair, "=")
		if _, repeated := q.Attrs[key]; !ok || repeated {
			r.fail(errors.New("attr must be KEY=VALUE, with each key once"))
		}
		q.Attrs[key] = value
	}
	useLog, inSpans := r.flag("log"), q.Text != "" || len(q.Attrs) > 0
	if err := r.check(); err != nil {
		return nil, err
	}
	ctx, meter, page := r.Context(), a.cfg.Prices.Meter(), answer.Page{Traces: []answer.Found{}}
	bySummary := q
	bySummary.Text, bySummary.Attrs = "", nil

	if !inSpans {
		stored, err := a.cfg.Store.Find(ctx, q)
		for i := range stored.Summaries {
			page.Traces = append(page.Traces, answer.Found{Summary: answer.Priced(&stored.Summaries[i], meter)})
		}
		page.Next = cursor(stored.Next)
		return page, err
	}
	walked := q
	if useLog {
		walked = bySummary
	} else if !or(q.Kept, false) {
		bySummary.Kept, bySummary.Limit, bySummary.Cursor = new(false), 1, ""
		dropped, err := a.cfg.Store.Find(ctx, bySummary)
		if err != nil {
			return nil, err
		}
		page.SampledOut = len(dropped.Summaries) > 0
	}
	err := a.walk(ctx, walked, &page.Listing, func() int { return q.Limit - len(page.Traces) }, func(t *trace.Trace) {
		if found := matches(t, &q); found.MatchCount > 0 {
			found.Summary = answer.Priced(&t.Summary, meter)
			page.Traces = append(page.Traces, found)
		}
	})
	return page, err
}

func cursor(next string) *string {
	if next == "" {
		return nil
	}
	return &next
}

// walk visits the stored turns that match, newest first and with their spans,
// until the answer has no more room or the request has read its share.
func (a *API) walk(ctx context.Context, q sinks.Query, listing *answer.Listing, room func() int, visit func(*trace.Trace)) error {
	for read := 0; read < maxSearched; read += q.Limit {
		q.Limit = max(room(), 1) // A cursor cannot point into the middle of a page.
		page, err := a.cfg.Store.Find(ctx, q)
		if err != nil {
			return err
		}
		err = a.eachWithSpans(ctx, page.Summaries, func(t *trace.Trace) {
			if visit(t); lacking(t) {
				listing.Unsearched++
			}
		})
		if q.Cursor, listing.Next = page.Next, cursor(page.Next); err != nil || page.Next == "" || room() <= 0 {
			return err
		}
	}
	return nil
}

// matches returns the spans that have the query's text or one of its attributes, if the turn has them all.
func matches(t *trace.Trace, q *sinks.Query) (found answer.Found) {
	text, hasText, hasAttrs := strings.ToLower(q.Text), q.Text == "", map[string]bool{}
	for i := range t.Spans {
		s := &t.Spans[i]
		match := text != "" && sinks.Mentions(s.Inputs, text)
		hasText = hasText || match
		for key, want := range q.Attrs {
			if value, ok := s.Attrs.Get(key); ok && value.String() == want {
				match, hasAttrs[key] = true, true
			}
		}
		if match {
			found.Matches = append(found.Matches, answer.NewBrief(s))
		}
	}
	if !hasText || len(hasAttrs) < len(q.Attrs) {
		return answer.Found{}
	}
	// Once a text is in the context, every later prompt has it too. The calls that acted on it come first.
	rank := map[events.SpanType]int{events.Tool: -1}
	slices.SortStableFunc(found.Matches, func(a, b answer.Brief) int { return rank[a.Type] - rank[b.Type] })
	return answer.Found{Matches: found.Matches[:min(len(found.Matches), maxBriefs)], MatchCount: len(found.Matches)}
}

// longestTurn is how long before a window a turn may have begun, and still be found running in it.
const longestTurn = 7 * 24 * time.Hour

// overlapping widens a query from the turns that began in its window to those that ran in it.
func overlapping(q sinks.Query) sinks.Query {
	if since, where := q.Since, q.Where; since != 0 {
		q.Since = max(since.Add(-longestTurn), 0)
		q.Where = func(s *trace.Summary) bool { return s.When().Add(s.Duration()) >= since && (where == nil || where(s)) }
	}
	return q
}

func (a *API) touched(r *request) (any, error) {
	q := overlapping(a.filters(r)) // People know when the damage was done, not when its turn began.
	limit, target := r.limit(sinks.DefaultLimit), strings.ToLower(r.text("target"))
	q.Cursor = r.text("cursor")
	if err := r.check(); err != nil {
		return nil, err
	}
	var holdsTarget func(*trace.Span) bool
	if target != "" {
		holdsTarget = func(s *trace.Span) bool {
			return strings.Contains(strings.ToLower(answer.Attr(s, events.AttrTarget)), target) || sinks.Mentions(s.Inputs, target)
		}
	}
	if q.Session == "" { // Only a session's turns are few enough to be read for calls of unknown risk.
		q.MinRisk = max(q.MinRisk, events.Write)
	}
	ctx, page := r.Context(), answer.Touched{Calls: []answer.Touch{}, Unrated: map[string]int{}}
	seen := map[events.TraceID]bool{}
	visit := func(t *trace.Trace) {
		if !seen[t.ID] {
			seen[t.ID] = true
			page.Add(t, holdsTarget)
		}
	}
	// The open turns are read first, so that one which closes meanwhile is not missed.
	if q.Cursor == "" {
		running, unread, err := a.runningLike(ctx, q)
		if err != nil {
			return nil, err
		}
		page.Unread, page.StoreBehind = unread, !a.awaitStore(ctx)
		for i := range slices.Backward(running) {
			visit(&running[i])
		}
	}
	err := a.walk(ctx, q, &page.Listing, func() int { return limit - len(page.Calls) }, visit)
	if err == nil && len(seen) == 0 && q.Session != "" && q.Cursor == "" && !page.StoreBehind {
		err = a.knowsSession(ctx, q.Session)
	}
	return page, err
}

// runningLike returns the open turns that match a query, as a store would judge it.
func (a *API) runningLike(ctx context.Context, q sinks.Query) (turns []trace.Trace, unread int, err error) {
	var which assembler.Which
	if q.Session != "" {
		which.Key = bus.Key(q.Session)
	}
	running, unread, err := a.running(ctx, which)
	return slices.DeleteFunc(running, func(t trace.Trace) bool { return !q.MatchesSummary(&t.Summary) }), unread, err
}

// knowsSession keeps a mistyped session from passing for one that did nothing.
func (a *API) knowsSession(ctx context.Context, session string) error {
	page, err := a.cfg.Store.Find(ctx, sinks.Query{Session: session, Limit: 1})
	if err == nil && len(page.Summaries) == 0 {
		return failf(http.StatusNotFound, "no turn of the session %.80q is on record", session)
	}
	return err
}
