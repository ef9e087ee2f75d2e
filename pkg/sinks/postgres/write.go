package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Write implements sinks.Sink, in one transaction.
func (s *Store) Write(ctx context.Context, results []trace.Result) error {
	if len(results) == 0 {
		return nil
	}
	return s.transact(ctx, lockShared, func(tx pgx.Tx) error {
		erased, err := tombstones(ctx, tx, results)
		if err != nil {
			return err
		}
		updates := core.Updates(results, erased)
		turns := make([]*trace.Trace, len(updates))
		for i := range updates {
			turns[i], _ = updates[i].Apply(core.Row{}) // As if all were new, which nearly all are.
		}
		stored, err := claim(ctx, tx, turns)
		if err != nil {
			return err
		}
		var revised []*trace.Trace
		for i, u := range updates {
			if row, ok := stored[u.ID]; ok {
				if turns[i], err = u.Apply(row); err != nil {
					return err
				} else if turns[i] != nil {
					revised = append(revised, turns[i])
				}
			}
		}
		if err := vacate(ctx, tx, revised); err != nil {
			return err
		}
		return insert(ctx, tx, slices.DeleteFunc(turns, func(t *trace.Trace) bool { return t == nil }))
	})
}

func tombstones(ctx context.Context, tx pgx.Tx, results []trace.Result) (core.Tombstones, error) {
	rows, _ := tx.Query(ctx, "SELECT session FROM spanloom_erased WHERE session = ANY ($1)", byteas(core.Sessions(results)))
	digests, err := pgx.CollectRows(rows, scanDigest)
	return core.NewTombstones(digests), err
}

// places returns the columns of spanloom_ids for some turns.
func places(turns []*trace.Trace) (ids []string, classes []int16, logged []int64) {
	for _, t := range turns {
		ids, classes, logged = append(ids, t.ID.String()), append(classes, int16(core.ClassOf(&t.Summary))), append(logged, int64(t.Logged))
	}
	return ids, classes, logged
}

// claim enters the ids that are new and locks the others, in one order for all
// writers so that none deadlock. It returns what is stored under the others.
func claim(ctx context.Context, tx pgx.Tx, turns []*trace.Trace) (map[events.TraceID]core.Row, error) {
	ids, classes, logged := places(turns)
	rows, _ := tx.Query(ctx, `
		WITH entered AS (
			INSERT INTO spanloom_ids SELECT * FROM unnest($1::text[], $2::smallint[], $3::bigint[]) ORDER BY 1
			ON CONFLICT (trace_id) DO UPDATE SET class = 0 WHERE false RETURNING trace_id)
		SELECT unnest($1::text[]) COLLATE "C" EXCEPT SELECT trace_id FROM entered`, ids, classes, logged)
	known, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(known) == 0 {
		return nil, err
	}
	return load(ctx, tx, known)
}

// deleteRows is the part of a statement that deletes the turns and spans that a table "gone" gives the places of.
const deleteRows = `
	gone_spans AS (DELETE FROM spanloom_spans s USING gone g WHERE (s.trace_id, s.class, s.logged) = (g.trace_id, g.class, g.logged)),
	gone_turns AS (DELETE FROM spanloom_turns t USING gone g WHERE (t.trace_id, t.class, t.logged) = (g.trace_id, g.class, g.logged))`

// vacate deletes the old rows of revised turns, and points their ids to where the new ones go.
func vacate(ctx context.Context, tx pgx.Tx, revised []*trace.Trace) error {
	if len(revised) == 0 {
		return nil
	}
	if _, err := tx.Exec(ctx, byIndex); err != nil {
		return err
	}
	ids, classes, logged := places(revised)
	_, err := tx.Exec(ctx, `
		WITH gone AS (SELECT * FROM spanloom_ids WHERE trace_id = ANY ($1)), `+deleteRows+`
		UPDATE spanloom_ids SET class = next.class, logged = next.logged
		FROM unnest($1::text[], $2::smallint[], $3::bigint[]) AS next (id, class, logged) WHERE trace_id = next.id`, ids, classes, logged)
	return err
}

func insert(ctx context.Context, tx pgx.Tx, turns []*trace.Trace) error {
	if len(turns) == 0 {
		return nil
	}
	if err := addPartitions(ctx, tx, turns); err != nil {
		return err
	}
	var row core.Row
	_, err := tx.CopyFrom(ctx, pgx.Identifier{"spanloom_turns"}, turnColumns, pgx.CopyFromSlice(len(turns), func(i int) ([]any, error) {
		row.Encode(turns[i])
		return turnValues(turns[i], &row)
	}))
	if err != nil {
		return err
	}
	next := 0
	_, err = tx.CopyFrom(ctx, pgx.Identifier{"spanloom_spans"}, spanColumns, pgx.CopyFromFunc(func() ([]any, error) {
		for ; len(turns) > 0; turns, next = turns[1:], 0 {
			if t := turns[0]; next < len(t.Spans) {
				next++
				return spanValues(&t.Summary, &t.Spans[next-1])
			}
		}
		return nil, nil
	}))
	return err
}
