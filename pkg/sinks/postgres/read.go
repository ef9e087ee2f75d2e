package postgres

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// byIndex makes a transaction find rows one by one. Each day's partitions are
// new and have no statistics yet, and a plan that reads them all would be ruinous.
const byIndex = "SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off; SET LOCAL jit = off"

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// load returns a row for each of the ids that spanloom_ids has. It is the zero Row if its partition was just dropped.
func load(ctx context.Context, db querier, ids []string) (map[events.TraceID]core.Row, error) {
	rows, _ := db.Query(ctx, `
		SELECT i.trace_id, t.summary, t.spans FROM spanloom_ids i LEFT JOIN LATERAL (
			SELECT summary, spans FROM spanloom_turns WHERE (trace_id, class, logged) = (i.trace_id, i.class, i.logged) LIMIT 1) t ON true
		WHERE i.trace_id = ANY ($1)`, ids)
	stored := map[events.TraceID]core.Row{}
	var id string
	var row core.Row
	_, err := pgx.ForEachRow(rows, []any{&id, &row.Summary, &row.Spans}, func() error {
		stored[events.ParseTraceID(id)] = row
		return nil
	})
	return stored, err
}

// eachRow visits rows of a summary and spans.
func eachRow(rows pgx.Rows, visit func(core.Row) error) error {
	var row core.Row
	_, err := pgx.ForEachRow(rows, []any{&row.Summary, &row.Spans}, func() error { return visit(row) })
	return err
}

// Trace implements sinks.Reader.
func (s *Store) Trace(ctx context.Context, id events.TraceID) (trace.Trace, error) {
	stored, err := load(ctx, s.pool, []string{id.String()})
	if err != nil {
		return trace.Trace{}, err
	}
	row := stored[id]
	return row.Decode()
}

// selection is a filter as SQL. Only numbers and hex digits go into it, never text from a query.
type selection struct {
	columns  string
	period   string
	narrowed string // By ids and terms; "true" if by neither.
	args     pgx.NamedArgs
}

func selectionOf(f *core.Filter) selection {
	s := selection{
		columns: "summary, NULL::bytea",
		// A turn is never logged before its time, which rules out the earlier partitions.
		period:   "at BETWEEN @from AND @to AND class IN (0, 1, 2) AND logged >= @from",
		narrowed: "true",
		args: pgx.NamedArgs{
			"from": int64(f.From), "to": int64(f.To), "low": hex.EncodeToString(f.Traces.Low), "high": hex.EncodeToString(f.Traces.High),
			"terms": bigints(f.Terms), "unlisted": []int64{int64(core.Unlisted)},
		},
	}
	if f.InSpans {
		s.columns = "summary, spans"
	}
	if f.Traces.Digits > 0 {
		s.narrowed += " AND trace_id BETWEEN @low AND @high"
	}
	if len(f.Terms) > 0 {
		// An unlisted turn has two terms, and counting them spares unpacking the others' again.
		s.narrowed += " AND (terms @> @terms OR cardinality(terms) = 2 AND terms @> @unlisted)"
	}
	return s
}

// Scan implements sinks.Reader.
func (s *Store) Scan(ctx context.Context, q sinks.Query, visit func(*trace.Summary) error) error {
	return core.Scan(ctx, q, func(ctx context.Context, f *core.Filter, offer func(core.Row) error) error {
		sel := selectionOf(f)
		rows, _ := s.pool.Query(ctx, fmt.Sprintf("SELECT %s FROM spanloom_turns WHERE %s AND %s", sel.columns, sel.period, sel.narrowed), sel.args)
		return eachRow(rows, offer)
	}, visit)
}

// The planner cannot tell a rare term from an absent one, and would walk all of
// time for it. So Find chooses: it looks among the newest rows, which is enough
// for a common term, and then has the index of terms list what is left.
const (
	amongNewest = `
		SELECT %[1]s FROM (SELECT * FROM spanloom_turns WHERE %[2]s ORDER BY at DESC, trace_id DESC LIMIT %[4]s) newest
		WHERE %[3]s ORDER BY at DESC, trace_id DESC`
	amongListed = `
		SELECT %[1]s FROM (SELECT * FROM spanloom_turns WHERE %[3]s OFFSET 0) listed
		WHERE %[2]s ORDER BY at DESC, trace_id DESC`
	// Without statistics the planner would rather sort a whole day than walk its index.
	inOrder = byIndex + "; SET LOCAL enable_sort = off"
)

// Find implements sinks.Reader.
func (s *Store) Find(ctx context.Context, q sinks.Query) (sinks.Page, error) {
	p, err := core.NewPager(q)
	if err != nil {
		return sinks.Page{}, err
	}
	sel := selectionOf(p.Filter)
	sel.period += " AND (at, trace_id) < (@at, @id)"
	sel.args["at"], sel.args["id"] = int64(p.Below.When), p.Below.ID.String()
	err = s.transact(ctx, inOrder, func(tx pgx.Tx) error {
		if sel.narrowed == "true" {
			return fill(ctx, tx, p, amongNewest, &sel, "ALL")
		}
		// It looks further back for as long as that fills the page at a good pace.
		rows, size := 1000, p.Missing()
		if p.Rare { // A glance is enough to notice a session that is most of the traffic.
			rows = min(rows, 2*size)
		}
		for ; p.Missing() > 0; rows *= 8 {
			before := p.Missing()
			if err := fill(ctx, tx, p, amongNewest, &sel, strconv.Itoa(rows)); err != nil {
				return err
			} else if before-p.Missing() <= size/16 {
				break
			}
		}
		return fill(ctx, tx, p, amongListed, &sel, "")
	})
	if err != nil {
		return sinks.Page{}, err
	}
	return p.Page(), nil
}

// fill offers the rows of a query until the page is full, and fetches hardly more.
func fill(ctx context.Context, tx pgx.Tx, p *core.Pager, query string, sel *selection, limit string) error {
	const maxFetch = 4096
	if p.Missing() == 0 {
		return nil
	}
	if _, err := tx.Exec(ctx, "CLOSE ALL"); err != nil {
		return err
	}
	declare := "DECLARE page NO SCROLL CURSOR FOR " + fmt.Sprintf(query, sel.columns, sel.period, sel.narrowed, limit)
	if _, err := tx.Exec(ctx, declare, sel.args); err != nil {
		return err
	}
	for size := p.Missing(); p.Missing() > 0; size = min(2*size, maxFetch) {
		rows, _ := tx.Query(ctx, fmt.Sprintf("FETCH %d FROM page", size), pgx.QueryExecModeDescribeExec)
		if err := eachRow(rows, p.Offer); err != nil || rows.CommandTag().RowsAffected() < int64(size) {
			return err
		}
	}
	return nil
}
