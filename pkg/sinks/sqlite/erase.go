package sqlite

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
)

// Erase implements sinks.Store. Once it returns nil, the bytes of the
// sessions' turns are overwritten, in the database and in its write-ahead log.
func (s *Store) Erase(ctx context.Context, sessions ...events.SessionDigest) (int, error) {
	n, erased := 0, core.NewTombstones(sessions)
	err := s.update(ctx, func(c *conn) {
		for _, session := range sessions {
			c.exec("INSERT OR IGNORE INTO erased (session) VALUES (?)", session[:])
		}
		for _, s := range c.segments() {
			n += c.eraseFrom(s, erased)
		}
	})
	if err != nil {
		return 0, err
	}
	if err := s.scrub(ctx); err != nil {
		return n, fmt.Errorf("the turns are deleted, but their bytes are not yet overwritten: %w", err)
	}
	return n, nil
}

// eraseFrom deletes the turns in one segment. A hash gives away what can be guessed, so their terms go too.
func (c *conn) eraseFrom(s segment, erased core.Tombstones) (n int) {
	var entries []entry
	for session := range erased {
		entries = append(entries, c.lookUp(&s, termKey(core.SessionTerm(session)))...)
	}
	for _, e := range entries {
		seq := s.first + e.offset()
		if _, summary := c.turn(seq); summary != nil && erased[events.Digest(summary.Session)] {
			n += c.exec("DELETE FROM turns WHERE seq = ?", seq)
		}
	}
	if s.deleted += int64(n); len(entries) > 0 {
		c.rewrite([]segment{s})
	}
	return n
}

// scrub overwrites what secure_delete misses. When SQLite evens out pages, a
// row that it moves can stay behind in the unused middle of its old page, and
// nothing records where. So this reads the whole file, a chunk at a time.
func (s *Store) scrub(ctx context.Context) error {
	const pagesAtOnce = 2048
	for next, last := int64(2), int64(2); next <= last; {
		err := s.update(ctx, func(c *conn) {
			if next == 2 {
				last = c.number("PRAGMA page_count")
			}
			for end := min(next+pagesAtOnce-1, last); next <= end; next++ {
				c.scrubPage(next)
			}
		})
		if err != nil {
			return err
		}
	}
	return s.exclusively(ctx, func(c *conn) error {
		return c.patiently(ctx, func() {
			if c.number("PRAGMA wal_checkpoint(TRUNCATE)") != 0 {
				c.fail(errBusy)
			}
		})
	})
}

// scrubPage zeroes the space between a table leaf's cell pointers and its
// cells, as https://www.sqlite.org/fileformat.html#b_tree_pages lays them out.
func (c *conn) scrubPage(number int64) {
	const (
		tableLeaf  = 13
		headerSize = 8
		// Pages of other kinds begin with a page number, which below this cannot be taken for a leaf's mark.
		maxPages = tableLeaf << 24
	)
	var page []byte
	for row := range c.rows("SELECT data FROM sqlite_dbpage WHERE pgno = ?", number) {
		page = row.bytes(0)
	}
	if len(page) < headerSize || page[0] != tableLeaf {
		return
	}
	from, to := headerSize+2*int(binary.BigEndian.Uint16(page[3:])), int(binary.BigEndian.Uint16(page[5:]))
	if from < to && to <= len(page) && bytes.Count(page[from:to], []byte{0}) < to-from && c.number("PRAGMA page_count") < maxPages {
		clear(page[from:to])
		c.exec("UPDATE sqlite_dbpage SET data = ? WHERE pgno = ?", page, number)
	}
}

// Erased implements sinks.Store.
func (s *Store) Erased(ctx context.Context) (sessions []events.SessionDigest, err error) {
	err = s.view(ctx, func(c *conn) {
		for row := range c.rows("SELECT session FROM erased ORDER BY id") {
			sessions = append(sessions, events.SessionDigest(row.bytes(0)))
		}
	})
	return sessions, err
}
