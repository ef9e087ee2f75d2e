package postgres

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

const day = events.Time(24 * time.Hour)

// partitioned are the tables that have a partition for each class and day.
var partitioned = []string{"spanloom_turns", "spanloom_spans"}

// partition is the turns of one class that the log took on one day, in UTC. All held turns share one.
type partition struct {
	class core.Class
	day   int64 // Since the Unix epoch. Day 0 also has all before it.
}

func partitionOf(class core.Class, logged events.Time) partition {
	if class == core.Held {
		return partition{class: class}
	}
	return partition{class, int64(max(logged, 0) / day)}
}

func (p partition) suffix() string {
	if p.class == core.Held {
		return "_held"
	}
	return [...]string{"_ordinary_", "_notable_"}[p.class] + (events.Time(p.day) * day).Time().Format("20060102")
}

func (p partition) bounds() string {
	from, to := "MINVALUE", "MAXVALUE"
	if p.day > 0 {
		from = strconv.FormatInt(p.day*int64(day), 10)
	}
	if p.class != core.Held && p.day < math.MaxInt64/int64(day) {
		to = strconv.FormatInt((p.day+1)*int64(day), 10)
	}
	return fmt.Sprintf("FROM (%d, %s) TO (%[1]d, %[3]s)", p.class, from, to)
}

// addPartitions makes those that are missing for some turns. It attaches them, because that does not wait for readers.
func addPartitions(ctx context.Context, tx pgx.Tx, turns []*trace.Trace) error {
	needed := map[partition]bool{}
	for _, t := range turns {
		needed[partitionOf(core.ClassOf(&t.Summary), t.Logged)] = true
	}
	for p := range needed {
		if ok, err := p.exists(ctx, tx); err != nil {
			return err
		} else if ok {
			continue
		}
		if _, err := tx.Exec(ctx, lockPartitions); err != nil {
			return err
		}
		if ok, err := p.exists(ctx, tx); err != nil {
			return err
		} else if ok {
			continue
		}
		for _, table := range partitioned {
			const add = "CREATE TABLE %[1]s%[2]s (LIKE %[1]s INCLUDING STORAGE); ALTER TABLE %[1]s ATTACH PARTITION %[1]s%[2]s FOR VALUES %[3]s"
			if _, err := tx.Exec(ctx, fmt.Sprintf(add, table, p.suffix(), p.bounds())); err != nil {
				return fmt.Errorf("add partition: %w", err)
			}
		}
	}
	return nil
}

const partitionNames = "SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = 'spanloom_turns'::regclass"

func (p partition) exists(ctx context.Context, tx pgx.Tx) (ok bool, err error) {
	err = tx.QueryRow(ctx, "SELECT EXISTS ("+partitionNames+" AND relname = $1)", partitioned[0]+p.suffix()).Scan(&ok)
	return ok, err
}

// suffixesBefore lists the partitions of a class whose whole day lies before a time.
func (s *Store) suffixesBefore(ctx context.Context, class core.Class, before events.Time) ([]string, error) {
	rows, _ := s.pool.Query(ctx, "SELECT substr(relname, length($1) + 1) FROM ("+partitionNames+") p WHERE relname >= $1 || $2 AND relname < $1 || $3",
		partitioned[0], partition{class: class}.suffix(), partitionOf(class, before).suffix())
	return pgx.CollectRows(rows, pgx.RowTo[string])
}
