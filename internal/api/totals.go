package api

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

func (a *API) cost(r *request) (any, error) {
	q := a.filters(r)
	compare, offset, limit := r.flag("compare"), r.offset(), r.number("limit", 1, answer.MaxCostRows, sinks.DefaultLimit)
	ledger, err := answer.NewLedger(a.cfg.Prices, strings.Split(cmp.Or(r.text("by"), "model"), ","))
	r.fail(err)
	window, before := when.Window{Since: q.Since, Until: q.Until}, (*when.Window)(nil)
	if compare {
		window.Until = cmp.Or(window.Until, events.At(time.Now()))
		window.Since = cmp.Or(window.Since, window.Until.Add(-24*time.Hour))
		if window.Since >= window.Until {
			r.fail(errors.New("since must be in the past to compare"))
		}
		before = &when.Window{Since: max(window.Since-(window.Until-window.Since), 1), Until: window.Since}
		q.Since, q.Until = before.Since, window.Until
	}
	if err := r.check(); err != nil {
		return nil, err
	}
	ledger.Model = q.Model
	err = a.cfg.Store.Scan(r.Context(), q, func(s *trace.Summary) error {
		ledger.Add(s, compare && s.When() < window.Since)
		return nil
	})
	cost := ledger.Cost(compare, offset, limit)
	cost.Window, cost.Before, cost.Next = window, before, nextOffset(offset+limit, cost.RowCount)
	return cost, err
}

func (a *API) stats(r *request) (any, error) {
	q := a.filters(r)
	if err := r.check(); err != nil {
		return nil, err
	}
	var census answer.Census
	if err := a.cfg.Store.Scan(r.Context(), q, census.Add); errors.Is(err, answer.ErrTooManyTurns) {
		return nil, &failure{err, http.StatusBadRequest}
	} else if err != nil {
		return nil, err
	}
	stats := census.Stats()
	stats.Window = when.Window{Since: q.Since, Until: q.Until}
	return stats, nil
}

// silentAfter is a quarter of the default idle timeout, or two and a half of the SDK's keepalives.
func (a *API) silentAfter() time.Duration {
	return cmp.Or(a.cfg.Assembler.IdleTimeout, assembler.DefaultIdleTimeout) / 4
}

func (a *API) open(r *request) (any, error) {
	offset, limit := r.offset(), r.limit(sinks.MaxLimit)
	if err := r.check(); err != nil {
		return nil, err
	}
	list, total, err := a.cfg.Open(r.Context(), assembler.Which{}, min(offset+limit, maxOpen))
	if err != nil {
		return nil, err
	}
	page := answer.Open{Spans: []trace.Span{}, Turns: []answer.Running{}, Total: total}
	if len(list) == offset+limit {
		page.Next = nextOffset(len(list), total)
	} else { // Owners list only so many.
		page.Unread = total - len(list)
	}
	list = list[min(offset, len(list)):]
	turns, err := inParallel(r.Context(), list, a.asItStands)
	for i := range turns {
		page.Add(new(a.priced(&turns[i])), list[i].Silent, a.silentAfter())
	}
	return page, err
}
