package api

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/history"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

const (
	maxOpen     = 100_000 // Open turns that can be paged through.
	maxSearched = 1000    // Turns whose spans one request reads.
	readers     = 8       // Reads of the log in flight; each is mostly waiting.
)

var errNoStore = failf(http.StatusNotImplemented, "this service runs with --store none, so it holds no turns: read the log with replay, or ask a service that has a store")

type noStore struct{}

func (noStore) Trace(context.Context, events.TraceID) (trace.Trace, error) {
	return trace.Trace{}, errNoStore
}
func (noStore) Find(context.Context, sinks.Query) (sinks.Page, error) {
	return sinks.Page{}, errNoStore
}
func (noStore) Scan(context.Context, sinks.Query, func(*trace.Summary) error) error {
	return errNoStore
}

// storePatience is how long a question waits for turns that have closed to reach the store.
const storePatience = 2 * time.Second

// awaitStore waits until the store has the turns that have closed, and reports whether it does.
// Between the open turns and the stored ones, a question would otherwise miss those on their way.
func (a *API) awaitStore(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, storePatience)
	defer cancel()
	log, err := a.cfg.Bus.Events().Info(ctx)
	if err != nil || log.State.LastSeq == 0 {
		return err == nil
	}
	partitions, err := a.cfg.Bus.Partitions(ctx)
	oneEach := map[int]bus.Frame{}
	for i := 0; len(oneEach) < partitions; i++ {
		key := strconv.Itoa(i)
		oneEach[bus.Partition(key, partitions)] = bus.Frame{Key: key}
	}
	return err == nil && a.cfg.Settle(ctx, slices.Collect(maps.Values(oneEach))) == nil
}

// lookUp returns the turn that text names. With useLog it also finds one that is running, or has only just closed.
func (a *API) lookUp(ctx context.Context, text string, useLog bool) (trace.Trace, error) {
	t, err := a.lookUpOnce(ctx, text, useLog)
	if !useLog || statusOf(err) != http.StatusNotFound {
		return t, err
	}
	caughtUp := a.awaitStore(ctx)
	if t, err = a.lookUpOnce(ctx, text, false); !caughtUp && statusOf(err) == http.StatusNotFound {
		return t, failf(http.StatusServiceUnavailable, "the store has no trace %.80q yet, but it is behind: see traces status", text)
	}
	return t, err
}

func (a *API) lookUpOnce(ctx context.Context, text string, useLog bool) (trace.Trace, error) {
	name := answer.TraceName(text)
	t, storeErr := a.cfg.Store.Trace(ctx, events.ParseTraceID(text))
	missing := errors.Is(storeErr, sinks.ErrNotFound)
	if !missing && (!useLog || !errors.Is(storeErr, errNoStore)) {
		return t, storeErr
	}
	var ids []events.TraceID
	if missing && name.Prefix != "" {
		page, err := a.cfg.Store.Find(ctx, sinks.Query{TracePrefix: name.Prefix, Limit: 2})
		if err != nil {
			return t, err
		}
		for i := range page.Summaries {
			ids = append(ids, page.Summaries[i].ID)
		}
	}
	if len(ids) == 1 {
		return a.cfg.Store.Trace(ctx, ids[0])
	}
	if len(ids) == 0 && useLog {
		running, _, err := a.running(ctx, assembler.Which{IDs: []string{name.Exact, cmp.Or(name.Prefix, name.Exact)}})
		if err != nil {
			return t, err
		}
		if len(running) == 1 {
			return running[0], nil
		}
		for i := range running {
			ids = append(ids, running[i].ID)
		}
	}
	switch {
	case len(ids) > 1:
		return t, failf(http.StatusConflict, "%s begins the ids of several traces, such as %s and %s: give more digits", name.Prefix, ids[0], ids[1])
	case !missing:
		return t, storeErr
	}
	return t, failf(http.StatusNotFound, "no trace has the id %.80q, or one that begins so (with %d digits or more)", text, answer.MinPrefix)
}

// whole is lookUp, with the spans of a sampled-out turn too if useLog is set.
func (a *API) whole(ctx context.Context, text string, useLog bool) (answer.Trace, error) {
	t, err := a.lookUp(ctx, text, useLog)
	if err == nil && useLog && len(t.Spans) == 0 {
		t, err = a.withSpans(ctx, &t.Summary)
	}
	return a.priced(&t), err
}

func (a *API) priced(t *trace.Trace) answer.Trace {
	priced := answer.NewTrace(t, a.cfg.Prices.Meter())
	priced.FromLog = !t.Kept && len(t.Spans) > 0
	return priced
}

// withSpans returns a stored turn with its spans: the store's if it was kept,
// and else those that the log can still give. It has none if they are gone.
func (a *API) withSpans(ctx context.Context, s *trace.Summary) (trace.Trace, error) {
	if s.Kept {
		t, err := a.cfg.Store.Trace(ctx, s.ID)
		if errors.Is(err, sinks.ErrNotFound) { // It has just expired.
			return trace.Trace{Summary: *s}, nil
		}
		return t, err
	}
	t, err := a.log.Turn(ctx, s.ID, s.Key, s.Log, false)
	if errors.Is(err, history.ErrNoEvents) {
		return trace.Trace{Summary: *s}, nil
	}
	whole := trace.Trace{Summary: *s, Spans: t.Spans}
	if t.Events < s.Events {
		whole.Flags |= trace.EventsLost | t.Flags&(trace.Placeholder|trace.NoStart)
	}
	return whole, err
}

// lacking reports whether withSpans could not give all of a turn.
func lacking(t *trace.Trace) bool {
	return len(t.Spans) == 0 || !t.Kept && t.Flags.Has(trace.EventsLost)
}

// eachWithSpans visits stored turns in order, with their spans.
func (a *API) eachWithSpans(ctx context.Context, summaries []trace.Summary, visit func(*trace.Trace)) error {
	for batch := range slices.Chunk(summaries, readers) {
		turns, err := inParallel(ctx, batch, a.withSpans)
		if err != nil {
			return err
		}
		for i := range turns {
			visit(&turns[i])
		}
	}
	return nil
}

func inParallel[T any](ctx context.Context, items []T, load func(context.Context, *T) (trace.Trace, error)) ([]trace.Trace, error) {
	turns := make([]trace.Trace, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readers)
	for i := range items {
		group.Go(func() (err error) {
			turns[i], err = load(ctx, &items[i])
			return err
		})
	}
	return turns, group.Wait()
}

// running assembles the oldest maxSearched of some open turns, and counts those that it could not get to.
func (a *API) running(ctx context.Context, which assembler.Which) (turns []trace.Trace, unread int, err error) {
	open, total, err := a.cfg.Open(ctx, which, maxSearched)
	if err != nil {
		return nil, 0, err
	}
	turns, err = inParallel(ctx, open, a.asItStands)
	return slices.DeleteFunc(turns, func(t trace.Trace) bool { return len(t.Spans) == 0 }), total - len(open), err
}

// asItStands assembles an open turn, which has no verdict yet, and carries what is running up to the present.
func (a *API) asItStands(ctx context.Context, o *assembler.OpenTrace) (trace.Trace, error) {
	t, err := a.log.Turn(ctx, o.ID, o.Key, o.Log, true)
	if errors.Is(err, history.ErrNoEvents) {
		return t, nil
	}
	t.Verdict, t.Revision = trace.Verdict{}, 0
	since := max(time.Since(t.Logged.Time()), 0) // Added to the agent's last time, so that its clock need not agree with ours.
	for i := range t.Spans {
		if s := &t.Spans[i]; s.Status == events.Running {
			s.End = s.End.Add(since)
			t.Status, t.End = events.Running, max(t.End, s.End)
		}
	}
	return t, err
}

// lookUpSpan returns the turn that has the span which a request names, and the span's place in it.
func (a *API) lookUpSpan(r *request) (*answer.Trace, int, error) {
	ctx, text, within, useLog := r.Context(), r.PathValue("id"), r.text("trace"), r.flag("log")
	if err := r.check(); err != nil {
		return nil, 0, err
	}
	search := spanSearch{Name: answer.SpanName(text)}
	if within != "" {
		t, err := a.whole(ctx, within, useLog)
		if err != nil {
			return nil, 0, err
		}
		search.offer(&trace.Trace{Summary: t.Summary.Summary, Spans: t.Spans})
	} else if err := a.searchSpan(ctx, &search, useLog); err != nil {
		return nil, 0, err
	}
	found := search.exact
	if len(found) == 0 {
		found = search.byPrefix
	}
	switch {
	case len(found) == 1:
		return new(a.priced(found[0].Trace)), found[0].index, nil
	case len(found) > 1:
		return nil, 0, failf(http.StatusConflict, "%.80q names several spans, such as %s in trace %s and %s in trace %s: give more digits, or the trace",
			text, found[0].span(), found[0].ID, found[1].span(), found[1].ID)
	case within != "":
		return nil, 0, failf(http.StatusNotFound, "that trace has no span %.80q on record", text)
	}
	return nil, 0, failf(http.StatusNotFound, "no span has the id %.80q; one of a turn that was sampled out may need its trace named too", text)
}

// searchSpan looks in kept turns, and with useLog then in running ones and the latest that were sampled out.
func (a *API) searchSpan(ctx context.Context, search *spanSearch, useLog bool) error {
	inStore := func(q sinks.Query) error {
		page, err := a.cfg.Store.Find(ctx, q)
		if err != nil {
			return err
		}
		return a.eachWithSpans(ctx, page.Summaries, search.offer)
	}
	inKept := func() error {
		err := inStore(sinks.Query{SpanPrefix: search.Exact, Limit: 2})
		if err == nil && search.empty() && search.Prefix != "" {
			err = inStore(sinks.Query{SpanPrefix: search.Prefix, Limit: 2})
		}
		return err
	}
	if err := inKept(); err != nil || !search.empty() || !useLog {
		return err
	}
	running, _, err := a.running(ctx, assembler.Which{})
	for i := range running {
		search.offer(&running[i])
	}
	if err == nil && search.empty() && a.awaitStore(ctx) {
		err = inKept()
	}
	if err != nil || !search.empty() {
		return err
	}
	return inStore(sinks.Query{Kept: new(false), Limit: maxSearched})
}

type spanSearch struct {
	answer.Name
	exact, byPrefix []place
}

type place struct {
	*trace.Trace
	index int
}

func (p place) span() events.SpanID { return p.Spans[p.index].ID }

func (s *spanSearch) empty() bool { return len(s.exact)+len(s.byPrefix) == 0 }

// offer notes a turn's matches. Two of a kind are enough to tell that the name is ambiguous.
func (s *spanSearch) offer(t *trace.Trace) {
	for i := range t.Spans {
		// A tool span may have an id of its own, and still be known by its call's.
		id, call := t.Spans[i].ID.String(), t.Spans[i].CallID
		isCall := t.Spans[i].Type == events.Tool && call != "" && events.ParseSpanID(call).String() == s.Exact
		switch {
		case id == s.Exact && len(s.exact) < 2:
			s.exact = append(s.exact, place{t, i})
		case (isCall || s.Matches(id)) && len(s.byPrefix) < 2:
			s.byPrefix = append(s.byPrefix, place{t, i})
		}
	}
}
