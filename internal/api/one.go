package api

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/history"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

func (a *API) trace(r *request) (any, error) {
	useLog := r.flag("log")
	if err := r.check(); err != nil {
		return nil, err
	}
	return a.whole(r.Context(), r.PathValue("id"), useLog)
}

func (a *API) span(r *request) (any, error) {
	t, i, err := a.lookUpSpan(r)
	if err != nil {
		return nil, err
	}
	return &t.Spans[i], nil
}

// earlierTurns is how far back in its session a call's context source is looked for.
const earlierTurns = 50

func (a *API) why(r *request) (any, error) {
	t, i, err := a.lookUpSpan(r)
	if err != nil {
		return nil, err
	}
	why := answer.NewWhy(t, i)
	if why.Decision.ContextSource == "" || len(why.Sources) > 0 || t.Session == "" {
		return why, nil
	}
	page, err := a.cfg.Store.Find(r.Context(), sinks.Query{Session: t.Session, Until: t.When(), Limit: earlierTurns})
	if err == nil {
		err = a.eachWithSpans(r.Context(), page.Summaries, func(earlier *trace.Trace) {
			if len(why.Sources) == 0 {
				why.FindSources(earlier.Spans)
			}
		})
	}
	return why, err
}

// maxBriefs is how many spans are named as examples.
const maxBriefs = 3

func (a *API) explain(r *request) (any, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	t, err := a.lookUp(r.Context(), r.PathValue("id"), true)
	if err != nil {
		return nil, err
	}
	e := answer.Explanation{Summary: a.priced(&t).Summary, Explanation: explanation(&t.Summary), Evidence: []answer.Brief{}}
	for i := range t.Spans {
		if s := &t.Spans[i]; len(e.Evidence) < maxBriefs && decided(s, t.Reason) {
			e.Evidence = append(e.Evidence, answer.NewBrief(s))
		}
	}
	e.InLog, err = a.inLog(r.Context(), &t.Summary)
	return e, err
}

func explanation(s *trace.Summary) string {
	draw := math.Floor(sampling.Draw(s.ID)*1e4) / 1e4
	switch s.Reason {
	case "":
		return "It is still open, and gets its verdict when it closes."
	case sampling.Error:
		return "A span failed. Error traces are always kept."
	case sampling.Abandoned:
		return "Its agent went silent with spans still open. That makes it an error trace, and those are always kept."
	case sampling.Destructive:
		return "It made a destructive call."
	case sampling.Damaged:
		return "A part of it is missing or never finished, and may be the part that failed."
	case sampling.Held:
		return "Someone asked for it to be kept."
	case sampling.BeforeDestructive:
		return "A later turn of its session made a destructive call, which this turn may explain."
	case sampling.Sampled:
		return fmt.Sprintf("No rule matched, and its id draws %.4f, which is below the sample rate of %.4g. Its weight is %.4g.", draw, 1/s.Weight, s.Weight)
	case sampling.SampledOut:
		return fmt.Sprintf("Nothing failed and no rule matched. Its id draws %.4f, and the sample rate was no higher.", draw)
	}
	return fmt.Sprintf("It matched the keep rule %q.", strings.TrimPrefix(s.Reason, sampling.RulePrefix))
}

// decided reports whether a span is one that gave a verdict its reason.
func decided(s *trace.Span, reason string) bool {
	switch reason {
	case sampling.Error:
		return s.Status == events.Error
	case sampling.Abandoned:
		return s.Flags.Has(trace.Abandoned)
	case sampling.Destructive:
		return s.Risk == events.Destructive
	case sampling.Damaged:
		return s.Flags&^trace.Inferred != 0
	}
	return false
}

// inLog finds out how much of a turn the log still has.
func (a *API) inLog(ctx context.Context, s *trace.Summary) (answer.InLog, error) {
	t, err := a.log.Turn(ctx, s.ID, s.Key, s.Log, false)
	switch {
	case len(t.Spans) == 0:
		return answer.Gone, ignoring(err, history.ErrNoEvents)
	case t.Events < s.Events:
		return answer.Part, nil
	}
	return answer.Whole, nil
}

func ignoring(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}
