package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
)

// Expire implements sinks.Store. It drops the days that have expired whole,
// and deletes the rest in chunks by an index. So its work follows what expires
// and not what stays, and dead rows lie only in a partition that is about to go.
func (s *Store) Expire(ctx context.Context, cutoffs sinks.Cutoffs) (total int, err error) {
	const chunk = 2000
	for class, before := range core.Expiry(cutoffs) {
		if err := s.dropDays(ctx, class, before); err != nil {
			return total, err
		}
		for n := chunk; n == chunk; total += n {
			err := s.transact(ctx, lockShared+"; "+byIndex, func(tx pgx.Tx) error {
				return tx.QueryRow(ctx, `
					WITH gone AS (
						DELETE FROM spanloom_ids WHERE trace_id = ANY (ARRAY(
							SELECT trace_id FROM spanloom_ids WHERE class = $1 AND logged < $2 ORDER BY logged LIMIT $3 FOR UPDATE SKIP LOCKED))
						RETURNING *), `+deleteRows+`
					SELECT count(*) FROM gone`, int16(class), int64(before), chunk).Scan(&n)
			})
			if err != nil {
				return total, err
			}
		}
	}
	return total, nil
}

// dropDays does not keep writers waiting behind someone's long query: it leaves the partition for the next time.
func (s *Store) dropDays(ctx context.Context, class core.Class, before events.Time) error {
	const lockNotAvailable, deadlock = "55P03", "40P01"
	suffixes, err := s.suffixesBefore(ctx, class, before)
	if err != nil {
		return err
	}
	for _, suffix := range suffixes {
		err := s.transact(ctx, "SET LOCAL lock_timeout = '500ms'; "+lockAlone, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, fmt.Sprintf("DROP TABLE IF EXISTS %s, %s",
				pgx.Identifier{partitioned[0] + suffix}.Sanitize(), pgx.Identifier{partitioned[1] + suffix}.Sanitize()))
			return err
		})
		if e, ok := errors.AsType[*pgconn.PgError](err); ok && (e.Code == lockNotAvailable || e.Code == deadlock) {
			return nil
		} else if err != nil {
			return fmt.Errorf("drop partition: %w", err)
		}
	}
	return nil
}

// Erase implements sinks.Store. The bytes of deleted rows linger until PostgreSQL reuses their space.
func (s *Store) Erase(ctx context.Context, sessions ...events.SessionDigest) (n int, err error) {
	erased, terms := core.NewTombstones(sessions), make([]int64, len(sessions))
	for i, session := range sessions {
		terms[i] = int64(core.SessionTerm(session))
	}
	err = s.transact(ctx, lockAlone+"; "+byIndex, func(tx pgx.Tx) error {
		var ids []string
		rows, _ := tx.Query(ctx, "SELECT summary, NULL::bytea FROM unnest($1::bigint[]) term JOIN spanloom_turns ON terms @> ARRAY[term]", terms)
		err := eachRow(rows, func(row core.Row) error {
			t, err := row.Decode()
			if erased[events.Digest(t.Session)] {
				ids = append(ids, t.ID.String())
			}
			return err
		})
		if err != nil {
			return err
		}
		return tx.QueryRow(ctx, `
			WITH tombstones AS (INSERT INTO spanloom_erased SELECT unnest($1::bytea[]) ON CONFLICT DO NOTHING),
			gone AS (DELETE FROM spanloom_ids WHERE trace_id = ANY ($2) RETURNING *), `+deleteRows+`
			SELECT count(*) FROM gone`, byteas(sessions), ids).Scan(&n)
	})
	return n, err
}

// Erased implements sinks.Store.
func (s *Store) Erased(ctx context.Context) ([]events.SessionDigest, error) {
	rows, _ := s.pool.Query(ctx, "SELECT session FROM spanloom_erased")
	return pgx.CollectRows(rows, scanDigest)
}

func scanDigest(row pgx.CollectableRow) (digest events.SessionDigest, err error) {
	var b []byte
	err = row.Scan(&b)
	copy(digest[:], b)
	return digest, err
}
