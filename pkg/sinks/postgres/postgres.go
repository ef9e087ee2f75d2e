// Package postgres is the store for PostgreSQL, which several
// instances can share. Its tables are partitioned by retention class and day,
// and the views turns and spans show them to psql and Grafana.
package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
)

//go:embed migrations/*.sql
var migrations embed.FS

// Advisory locks, which last until the transaction ends.
const (
	// A write shares this lock. What it must not overlap with, a migration, an
	// erasure or the dropping of a partition, takes the lock alone.
	lockShared = "SELECT pg_advisory_xact_lock_shared(1936482157, 1)"
	lockAlone  = "SELECT pg_advisory_xact_lock(1936482157, 1)"
	// Writers add partitions one at a time.
	lockPartitions = "SELECT pg_advisory_xact_lock(1936482157, 2)"
)

// Store is a sinks.Store in a PostgreSQL database.
type Store struct {
	id   string
	pool *pgxpool.Pool
}

// Open connects to the database that a URL names, and brings its schema up to date. Its errors show no password.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil || !core.PasswordIsEscaped(url) { // The parser's error may quote the URL.
		return nil, fmt.Errorf("%w: want postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS, "+
			"with the password percent-encoded and any file that an option names readable", sinks.ErrBadURL)
	}
	if config.ConnConfig.ConnectTimeout == 0 {
		config.ConnConfig.ConnectTimeout = 10 * time.Second
	}
	// Plans are made for the values at hand, so that they leave out partitions and know a rare term from a common one.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("open PostgreSQL store: %w", err)
	}
	s := &Store{pool: pool}
	if err := s.transact(ctx, lockAlone, func(tx pgx.Tx) error { return s.migrate(ctx, tx) }); err != nil {
		pool.Close()
		return nil, fmt.Errorf("open PostgreSQL store: %w", err)
	}
	return s, nil
}

// transact runs work under a lock. Each statement sees what was committed
// before it, whatever the database's default, or waiting for locks would be in vain.
func (s *Store) transact(ctx context.Context, lock string, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{BeginQuery: "BEGIN ISOLATION LEVEL READ COMMITTED; " + lock}, work)
}

func (s *Store) migrate(ctx context.Context, tx pgx.Tx) error {
	if _, err := tx.Exec(ctx, "CREATE TABLE IF NOT EXISTS spanloom_store (id text NOT NULL, version integer NOT NULL, mark bigint NOT NULL)"); err != nil {
		return err
	}
	version := 0
	err := tx.QueryRow(ctx, "SELECT id, version FROM spanloom_store").Scan(&s.id, &version)
	if errors.Is(err, pgx.ErrNoRows) {
		s.id = core.NewID()
		_, err = tx.Exec(ctx, "INSERT INTO spanloom_store VALUES ($1, 0, 0)", s.id)
	}
	if err != nil {
		return err
	}
	files, _ := fs.Glob(migrations, "migrations/*.sql")
	if err := core.CheckVersion(version, len(files)); err != nil {
		return err
	}
	for ; version < len(files); version++ {
		script, _ := migrations.ReadFile(files[version])
		if _, err := tx.Exec(ctx, string(script)+"UPDATE spanloom_store SET version = version + 1"); err != nil {
			return fmt.Errorf("migrate to version %d: %w", version+1, err)
		}
	}
	return nil
}

// ID implements sinks.Store.
func (s *Store) ID() string { return s.id }

// RaiseMark implements sinks.Store.
func (s *Store) RaiseMark(ctx context.Context, mark int64) (int64, error) {
	err := s.transact(ctx, lockShared, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, "UPDATE spanloom_store SET mark = greatest(mark, $1) RETURNING mark", mark).Scan(&mark)
	})
	return mark, err
}

// Close waits for calls in progress.
func (s *Store) Close() error {
	s.pool.Close()
	return nil
}
