// Package sqlite is the embedded store: one file, no server and no cgo.
// Several processes on one machine may share the file.
//
// Trace ids, sessions and attributes are random, and a B-tree over them would
// rewrite a page for every turn. So every table here is only appended to. A
// turn is a row under a sequence number that is never used again, and a
// revision is a new row. Rows are found by term through sorted segments
// (segment.go) and their filters (bloom.go), and by time through the bounds of
// each zone of rows (search.go).
package sqlite

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
)

// applicationID marks the file as ours. It spells "Span".
const applicationID = 0x5370616e

// migrations[n] takes the schema from version n to n+1.
var migrations = []string{`
CREATE TABLE store (id BLOB NOT NULL, next_seq INTEGER NOT NULL, mark INTEGER NOT NULL) STRICT;
CREATE TABLE turns (
	seq INTEGER PRIMARY KEY, at INTEGER NOT NULL, logged INTEGER NOT NULL, class INTEGER NOT NULL, summary BLOB NOT NULL
) STRICT;
CREATE TABLE spans (seq INTEGER PRIMARY KEY, data BLOB NOT NULL) STRICT;
CREATE TABLE zones (
	id INTEGER PRIMARY KEY, earliest INTEGER NOT NULL, latest INTEGER NOT NULL,
	ordinary INTEGER NOT NULL, notable INTEGER NOT NULL -- The least logged of each class.
) STRICT;
CREATE TABLE segments (
	id INTEGER PRIMARY KEY, first INTEGER NOT NULL UNIQUE, last INTEGER NOT NULL,
	earliest INTEGER NOT NULL, latest INTEGER NOT NULL,
	entries INTEGER NOT NULL, turns INTEGER NOT NULL, deleted INTEGER NOT NULL
) STRICT;
CREATE TABLE postings (id INTEGER PRIMARY KEY, entries BLOB NOT NULL) STRICT;
CREATE TABLE filters (id INTEGER PRIMARY KEY, bits BLOB NOT NULL) STRICT;
CREATE TABLE erased (id INTEGER PRIMARY KEY, session BLOB NOT NULL UNIQUE) STRICT;
CREATE TRIGGER turn_deleted AFTER DELETE ON turns BEGIN
	DELETE FROM spans WHERE seq = old.seq;
	UPDATE segments SET deleted = deleted + 1 WHERE first = (SELECT max(first) FROM segments WHERE first <= old.seq);
END;`,
}

var pragmas = url.Values{"_pragma": {
	"busy_timeout(100)",
	"page_size(16384)",  // Holds several traces, so little of a page is wasted.
	"synchronous(FULL)", // The consumer acknowledges after a write, so it must outlast a power cut.
	"secure_delete(ON)", // Always, or an old revision would outlive its session's erasure.
	"temp_store(MEMORY)",
	"cache_size(-4096)",
	"wal_autocheckpoint(1024)",
	"journal_size_limit(33554432)",
}}

// Store is a sinks.Store in a SQLite file.
type Store struct {
	id, dsn string

	writing chan struct{} // Held by whoever uses writer.
	writer  writer
	filters filters

	mu     sync.Mutex
	idle   []*conn // For reading.
	closed bool
}

var errClosed = errors.New("the store is closed")

// Open opens the database at path. It makes the file and its folder, private to the user, if they are missing.
func Open(ctx context.Context, path string) (_ *Store, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("open SQLite store %s: %w", path, err)
		}
	}()
	uri, err := create(path)
	if err != nil {
		return nil, err
	}
	s := &Store{dsn: uri + "?" + pragmas.Encode(), writing: make(chan struct{}, 1)}
	if s.writer.conn, err = s.dial(ctx); err != nil {
		return nil, err
	}
	if err := s.migrate(ctx, s.writer.conn); err != nil {
		return nil, errors.Join(err, s.writer.close())
	}
	return s, nil
}

// creating keeps this process from locking a new file before create has closed it, which would drop the locks.
var creating sync.Mutex

// create makes sure that the file exists, and returns its URI. SQLite gives its other files the same mode.
func create(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	creating.Lock()
	defer creating.Unlock()
	f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return uri.String(), nil
	} else if err != nil {
		return "", err
	}
	return uri.String(), f.Close()
}

func (s *Store) dial(ctx context.Context) (*conn, error) {
	var c *conn
	var waiting conn
	err := waiting.patiently(ctx, func() { c, waiting.err = dial(s.dsn) })
	return c, err
}

func (s *Store) migrate(ctx context.Context, c *conn) error {
	err := c.patiently(ctx, func() {
		if c.number("SELECT application_id != ? AND EXISTS (SELECT 1 FROM sqlite_schema) FROM pragma_application_id", int64(applicationID)) != 0 {
			c.fail(errors.New("it is the database of another program"))
		}
		c.exec("PRAGMA journal_mode = WAL")
	})
	if err != nil {
		return err
	}
	return c.transact(ctx, "BEGIN IMMEDIATE", func(c *conn) {
		version := int(c.number("PRAGMA user_version"))
		if c.fail(core.CheckVersion(version, len(migrations))) {
			return
		}
		for ; version < len(migrations); version++ {
			c.exec(fmt.Sprintf("%s PRAGMA application_id = %d; PRAGMA user_version = %d", migrations[version], applicationID, version+1))
		}
		c.exec("INSERT INTO store SELECT ?, 1, 0 WHERE NOT EXISTS (SELECT 1 FROM store)", []byte(core.NewID()))
		for row := range c.rows("SELECT id FROM store") {
			s.id = string(row.bytes(0))
		}
	})
}

// ID implements sinks.Store.
func (s *Store) ID() string { return s.id }

// RaiseMark implements sinks.Store.
func (s *Store) RaiseMark(ctx context.Context, mark int64) (int64, error) {
	err := s.update(ctx, func(c *conn) {
		c.exec("UPDATE store SET mark = ? WHERE mark < ?", mark, mark)
		mark = c.number("SELECT mark FROM store")
	})
	return mark, err
}

// Close waits for a write in progress. Reads in progress finish on their own.
func (s *Store) Close() error {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	var errs []error
	for _, c := range append(s.idle, s.writer.conn) {
		errs = append(errs, c.close())
	}
	s.idle = nil
	return errors.Join(errs...)
}

// exclusively lends the writing connection.
func (s *Store) exclusively(ctx context.Context, use func(*conn) error) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.closed {
		return errClosed
	}
	return use(s.writer.conn)
}

// update runs work in a writing transaction.
func (s *Store) update(ctx context.Context, work func(*conn)) error {
	return s.exclusively(ctx, func(c *conn) error { return c.transact(ctx, "BEGIN IMMEDIATE", work) })
}

// view runs work on one state of the database, while writes go on.
func (s *Store) view(ctx context.Context, work func(*conn)) error {
	c, err := s.borrow(ctx)
	if err != nil {
		return err
	}
	err = c.transact(ctx, "BEGIN", work)
	const maxIdle = 4
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.idle) == maxIdle {
		return errors.Join(err, c.close())
	}
	s.idle = append(s.idle, c)
	return err
}

func (s *Store) borrow(ctx context.Context) (c *conn, err error) {
	s.mu.Lock()
	if s.closed {
		err = errClosed
	} else if last := len(s.idle) - 1; last >= 0 {
		c, s.idle = s.idle[last], s.idle[:last]
	}
	s.mu.Unlock()
	if c == nil && err == nil {
		return s.dial(ctx)
	}
	return c, err
}
