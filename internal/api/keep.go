package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// keep asks through the log, so that the hold survives a rebuild and reaches every store.
func (a *API) keep(r *request) (any, error) {
	var what answer.KeepRequest
	if r.body(&what); (what.Trace == "") == (what.Session == "") {
		r.fail(errors.New(`give either "trace" or "session"`))
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	ctx := r.Context()
	caughtUp := what.Trace == "" || a.awaitStore(ctx) // For a session, toKeep insists on it.
	turns, err := a.toKeep(ctx, what)
	if err != nil {
		return nil, err
	}
	result := answer.Keeping{Turns: make([]answer.Kept, len(turns))}
	var frames []bus.Frame
	for i := range turns {
		s := &turns[i]
		outcome, err := a.prospect(ctx, s)
		if err != nil {
			return nil, err
		}
		if result.Turns[i] = (answer.Kept{Trace: s.ID, Outcome: outcome, Spans: s.SpanCount}); outcome != answer.NotInLog && !s.Held {
			request := events.Event{Session: s.Session, Head: events.Head{
				Kind: events.Keep, Time: events.At(time.Now()), Trace: s.ID, Name: sampling.Held, Source: &events.Source{Origin: s.Origin},
			}}
			if caughtUp && s.Revision > 0 { // Then the summary knows where all the turn's events are, which spares a search.
				request.Attrs = s.Log.Attrs()
			}
			frames = append(frames, bus.Frames(s.Key, []events.Event{request})...)
		}
	}
	if !slices.ContainsFunc(result.Turns, func(k answer.Kept) bool { return k.Outcome != answer.NotInLog }) {
		return nil, failf(http.StatusGone, "nothing was kept, because the log no longer has the events; what the store has stays until it expires")
	}
	if len(frames) > 0 {
		if err := a.cfg.Bus.Publish(ctx, frames); err != nil {
			return nil, err
		}
		if err := a.cfg.Settle(ctx, frames); err != nil {
			return nil, fmt.Errorf("the request is in the log, but has not taken effect yet: %w", err)
		}
	}
	return result, a.confirm(ctx, what.Session, result.Turns)
}

func (a *API) toKeep(ctx context.Context, what answer.KeepRequest) (turns []trace.Summary, err error) {
	if what.Trace != "" {
		t, err := a.lookUp(ctx, what.Trace, true)
		return []trace.Summary{t.Summary}, err
	}
	q := sinks.Query{Session: what.Session}
	running, _, err := a.runningLike(ctx, q)
	if err != nil {
		return nil, err
	}
	if !a.awaitStore(ctx) {
		return nil, errors.New("nothing was kept, because the store is behind and may lack some of the session's turns: see traces status")
	}
	open := map[events.TraceID]bool{}
	for i := range slices.Backward(running) {
		turns, open[running[i].ID] = append(turns, running[i].Summary), true
	}
	stored, err := a.allPages(ctx, q)
	if err != nil {
		return nil, err
	}
	if turns = append(turns, slices.DeleteFunc(stored, func(s trace.Summary) bool { return open[s.ID] })...); len(turns) == 0 {
		return nil, a.knowsSession(ctx, what.Session)
	}
	return turns, nil
}

func (a *API) allPages(ctx context.Context, q sinks.Query) (all []trace.Summary, err error) {
	for q.Limit = sinks.MaxLimit; ; {
		page, err := a.cfg.Store.Find(ctx, q)
		if all, q.Cursor = append(all, page.Summaries...), page.Next; err != nil || q.Cursor == "" {
			return all, err
		}
	}
}

// prospect returns what keeping a turn should come to.
func (a *API) prospect(ctx context.Context, s *trace.Summary) (answer.KeepOutcome, error) {
	switch {
	case s.Revision == 0:
		return answer.HeldAtEnd, nil
	case s.Kept:
		return answer.Held, nil
	}
	inLog, err := a.inLog(ctx, s)
	switch inLog {
	case answer.Gone:
		return answer.NotInLog, err
	case answer.Part:
		return answer.RescuedPart, nil
	}
	return answer.Rescued, nil
}

// confirm corrects the outcomes by what the store now says.
func (a *API) confirm(ctx context.Context, session string, turns []answer.Kept) error {
	q := sinks.Query{Session: session}
	if session == "" {
		q.TracePrefix = turns[0].Trace.String()
	}
	stored, err := a.allPages(ctx, q)
	if ignoring(err, errNoStore) != nil {
		return err
	}
	isHeld := map[events.TraceID]bool{}
	for i := range stored {
		isHeld[stored[i].ID] = stored[i].Held
	}
	for i := range turns {
		k := &turns[i]
		held := isHeld[k.Trace]
		if held && k.Outcome == answer.HeldAtEnd {
			k.Outcome = answer.Held
		} else if !held && k.Outcome != answer.HeldAtEnd {
			k.Outcome = answer.NotInLog
		}
	}
	return nil
}
