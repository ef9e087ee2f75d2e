package sqlite_test

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
	"github.com/spanloom/spanloom/pkg/sinks/sqlite"
	"github.com/spanloom/spanloom/pkg/trace"
)

func TestContract(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Opener {
		path := filepath.Join(t.TempDir(), "traces.db")
		return func() (sinks.Store, error) { return sqlite.Open(t.Context(), path) }
	})
}

func open(t *testing.T, path string) *sqlite.Store {
	t.Helper()
	store, err := sqlite.Open(t.Context(), path)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, store.Close()) })
	return store
}

// plain opens the file as any other program would.
func plain(t *testing.T, path string) *sql.DB {
	t.Helper()
	db, err := sql.Open("sqlite", path)
	testkit.Must(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func number(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	testkit.Must(t, db.QueryRow(query).Scan(&n))
	return n
}

func TestFilesArePrivateAndNamedAsAsked(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new #folder")
	store := open(t, filepath.Join(dir, "100%25.db"))
	testkit.Must(t, store.Write(t.Context(), new(sinktest.Generator).Batch(1)))
	for _, name := range []string{".", "100%25.db", "100%25.db-wal", "100%25.db-shm"} {
		info, err := os.Stat(filepath.Join(dir, name))
		testkit.Must(t, err)
		if info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
}

func TestRefusesFilesItCannotRead(t *testing.T) {
	dir := t.TempDir()
	newer, foreign, text := filepath.Join(dir, "newer.db"), filepath.Join(dir, "shop.db"), filepath.Join(dir, "notes.txt")
	open(t, newer)
	_, err := plain(t, newer).Exec("PRAGMA user_version = 999")
	testkit.Must(t, err)
	_, err = plain(t, foreign).Exec("CREATE TABLE orders (id)")
	testkit.Must(t, err)
	testkit.Must(t, os.WriteFile(text, bytes.Repeat([]byte("notes "), 1000), 0o600))
	for path, want := range map[string]string{newer: "version 999", foreign: "another program", text: "not a database"} {
		if _, err := sqlite.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got error %v, want one that says %q of %s", err, want, path)
		}
	}
}

func TestFailedWriteLeavesNothingAndHidesNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.db")
	store, other, db := open(t, path), open(t, path), plain(t, path)
	results := new(sinktest.Generator).Batch(20)
	_, err := db.Exec("CREATE TRIGGER full BEFORE INSERT ON postings BEGIN SELECT raise(FAIL, 'disk full'); END")
	testkit.Must(t, err)
	if err := store.Write(t.Context(), results[:10]); err == nil || number(t, db, "SELECT count(*) FROM turns") != 0 {
		t.Fatalf("got error %v, want a write that fails whole", err)
	}
	_, err = db.Exec("DROP TRIGGER full")
	testkit.Must(t, err)
	testkit.Must(t, other.Write(t.Context(), results[10:]))
	testkit.Must(t, store.Write(t.Context(), results))
	if n := number(t, db, "SELECT count(*) FROM turns"); n != len(results) {
		t.Errorf("%d rows for %d turns", n, len(results))
	}
}

func TestFileStopsGrowingUnderRetention(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "traces.db")
	store, db, generator := open(t, path), plain(t, path), new(sinktest.Generator)
	var pages []int
	for range 24 {
		batch := generator.Batch(200)
		batch[0].Held = true
		testkit.Must(t, store.Write(t.Context(), batch))
		_, err := store.Expire(t.Context(), sinks.Cutoffs{Ordinary: batch[0].Logged, Notable: batch[0].Logged})
		testkit.Must(t, err)
		pages = append(pages, number(t, db, "PRAGMA page_count"))
	}
	if early, late := pages[3], pages[len(pages)-1]; late > early*3/2 {
		t.Errorf("the file grew from %d pages to %d", early, late)
	}
	if n := number(t, db, "SELECT count(*) FROM segments"); n > 3 {
		t.Errorf("%d segments are left", n)
	}
}

// Large segments have filters, which a reader keeps while another process merges and rewrites the segments.
func TestFindsEveryTurnWhileLargeSegmentsChange(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "traces.db")
	writer, reader, generator := open(t, path), open(t, path), &sinktest.Generator{Rate: 1}
	var written []trace.Result
	for round := range 10 {
		batch := generator.Batch(700)
		testkit.Must(t, writer.Write(t.Context(), batch))
		written = append(written, batch[100], batch[699])
		if round%4 == 0 {
			_, err := writer.Erase(t.Context(), events.Digest(batch[0].Session))
			testkit.Must(t, err)
		}
		for _, r := range written {
			_, err := reader.Trace(t.Context(), r.ID)
			testkit.Must(t, err)
			page, err := reader.Find(t.Context(), sinks.Query{Session: r.Session, SpanPrefix: r.Spans[5].ID.String()})
			if err != nil || len(page.Summaries) != 1 {
				t.Fatalf("round %d: found %d turns, with error %v", round, len(page.Summaries), err)
			}
		}
	}
	db := plain(t, path)
	if n := number(t, db, "SELECT count(*) FROM filters"); n == 0 || n >= 10 || n != number(t, db, "SELECT count(*) FROM segments") {
		t.Errorf("%d filters, want one for each segment, and some segments merged", n)
	}
}

func TestBackupOfAnOpenStoreOpensWhole(t *testing.T) {
	path, backup := filepath.Join(t.TempDir(), "traces.db"), filepath.Join(t.TempDir(), "backup.db")
	results := (&sinktest.Generator{Rate: 1}).Batch(20)
	testkit.Must(t, open(t, path).Write(t.Context(), results))
	_, err := plain(t, path).Exec("VACUUM INTO ?", backup)
	testkit.Must(t, err)
	restored := open(t, backup)
	for _, r := range results {
		got, err := restored.Trace(t.Context(), r.ID)
		if err != nil || !reflect.DeepEqual(got, r.Trace) {
			t.Fatalf("trace %s differs in the backup, with error %v", r.ID, err)
		}
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "spanloom")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	store, err := sqlite.Open(ctx, filepath.Join(dir, "traces.db"))
	if err != nil {
		panic(err)
	}
	defer store.Close()

	results := new(sinktest.Generator).Batch(10)
	if err := store.Write(ctx, results); err != nil {
		panic(err)
	}
	page, err := store.Find(ctx, sinks.Query{Session: results[0].Session})
	fmt.Println(len(page.Summaries), err)
	// Output: 5 <nil>
}
