package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// conn is a connection that keeps its prepared statements, and its first error
// until its transaction ends: after that error, statements do nothing and
// queries have no rows. It uses the driver directly, because database/sql
// doubles the cost of a small statement.
type conn struct {
	db         driver.Conn
	statements map[string]statement
	args       []driver.NamedValue
	ctx        context.Context // Of the transaction. It is heeded between statements, which are all short.
	err        error
}

type statement interface {
	io.Closer
	driver.StmtExecContext
	driver.StmtQueryContext
}

// columns is one row of an answer.
type columns []driver.Value

func (c columns) int(i int) int64 { n, _ := c[i].(int64); return n }

func (c columns) bytes(i int) []byte { b, _ := c[i].([]byte); return b }

func dial(dsn string) (*conn, error) {
	db, err := new(sqlite.Driver).Open(dsn)
	if err != nil {
		return nil, err
	}
	return &conn{db: db, statements: map[string]statement{}}, nil
}

func (c *conn) close() error {
	var errs []error
	for _, s := range c.statements {
		errs = append(errs, s.Close())
	}
	return errors.Join(append(errs, c.db.Close())...)
}

// fail records err unless an earlier one stands, and reports whether any does.
func (c *conn) fail(err error) bool {
	if c.err == nil {
		c.err = err
	}
	return c.err != nil
}

func (c *conn) prepare(query string, args []any) statement {
	if c.fail(c.ctx.Err()) {
		return nil
	}
	c.args = c.args[:0]
	for i, arg := range args {
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	if c.statements[query] == nil {
		s, err := c.db.Prepare(query)
		if c.fail(err) {
			return nil
		}
		c.statements[query] = s.(statement)
	}
	return c.statements[query]
}

// exec runs a statement, and returns how many rows it changed.
func (c *conn) exec(query string, args ...any) int {
	s := c.prepare(query, args)
	if s == nil {
		return 0
	}
	result, err := s.ExecContext(context.Background(), c.args)
	if c.fail(err) {
		return 0
	}
	n, err := result.RowsAffected()
	c.fail(err)
	return int(n)
}

// rows ranges over an answer. The loop must not run the same query.
func (c *conn) rows(query string, args ...any) func(func(columns) bool) {
	return func(yield func(columns) bool) {
		s := c.prepare(query, args)
		if s == nil {
			return
		}
		rows, err := s.QueryContext(context.Background(), c.args)
		if c.fail(err) {
			return
		}
		defer func() { c.fail(rows.Close()) }()
		row := make(columns, len(rows.Columns()))
		for {
			if err := rows.Next(row); errors.Is(err, io.EOF) || c.fail(err) || !yield(row) {
				return
			}
		}
	}
}

// number returns the first column of the first row, or 0.
func (c *conn) number(query string, args ...any) int64 {
	for row := range c.rows(query, args...) {
		return row.int(0)
	}
	return 0
}

var errBusy = errors.New("the database is locked by another reader or writer")

// patiently runs step, outside any transaction, until others let go of the locks that it needs.
// SQLite's own wait cannot be cancelled, so it is kept short and repeated.
func (c *conn) patiently(ctx context.Context, step func()) error {
	const patience = time.Minute
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		c.ctx, c.err = ctx, nil
		step()
		e, ok := errors.AsType[*sqlite.Error](c.err)
		if busy := ok && e.Code()&0xff == sqlite3.SQLITE_BUSY || errors.Is(c.err, errBusy); !busy || time.Now().After(deadline) {
			return c.err
		}
	}
}

// transact runs work in a transaction, and commits unless something failed.
func (c *conn) transact(ctx context.Context, begin string, work func(*conn)) error {
	if err := c.patiently(ctx, func() { c.exec(begin) }); err != nil {
		return err
	}
	work(c)
	c.exec("COMMIT")
	err := c.err
	if err != nil {
		c.ctx, c.err = context.Background(), nil
		c.exec("ROLLBACK") // This fails only if SQLite has rolled back already.
	}
	return err
}
