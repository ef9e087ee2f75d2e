package sqlite

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
	"github.com/spanloom/spanloom/pkg/trace"
)

// canaries mark a session's turns. Each is random and stands once in a turn, so compression leaves it as it is.
type canaries struct{ session, user, inputs, attr string }

func (c canaries) mark(r *trace.Result) {
	r.Session, r.Key, r.User = c.session, "", c.user
	if r.Kept {
		r.Spans[3].Inputs, r.Spans[4].Attrs[0] = events.Quote(c.inputs), events.String("ticket", c.attr)
	}
}

// left counts the canaries that are in a store's files, and the hashes of them that are in its index.
func (c canaries) left(t *testing.T, s *Store, path string) (onDisk, indexed int) {
	var files []byte
	for _, suffix := range []string{"", "-wal", "-shm"} {
		data, err := os.ReadFile(path + suffix)
		testkit.Must(t, err)
		files = append(files, data...)
	}
	for _, canary := range []string{c.session, c.user, c.inputs, c.attr} {
		if bytes.Contains(files, []byte(canary[:12])) {
			onDisk++
		}
	}
	f, err := core.NewFilter(sinks.Query{Session: c.session, User: c.user, Attrs: map[string]string{"ticket": c.attr}})
	testkit.Must(t, err)
	testkit.Must(t, s.view(t.Context(), func(db *conn) {
		for _, k := range filterKeys(f)[:3] {
			if slices.ContainsFunc(db.segments(), func(s segment) bool { return len(db.lookUp(&s, k)) > 0 }) {
				indexed++
			}
		}
	}))
	return onDisk, indexed
}

// Revisions, retention and erasure all move rows between pages, which is where copies get left behind.
func TestErasureLeavesNoBytes(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "traces.db")
	store, err := Open(t.Context(), path)
	testkit.Must(t, err)
	defer store.Close()
	random := rand.New(rand.NewPCG(1, 1))
	word := func() string { return fmt.Sprintf("%016x", random.Uint64()) }
	sessions := make([]canaries, 12)
	for i := range sessions {
		sessions[i] = canaries{word(), word(), word(), word()}
	}
	results := (&sinktest.Generator{Rate: 0.1}).Batch(1500)
	for i := range results {
		sessions[random.IntN(len(sessions))].mark(&results[i])
		if results[i].Error = strings.Repeat("x", random.IntN(900)); i%100 == 0 {
			results[i].Name = strings.Repeat("n", 40_000) // Spills over into pages of its own.
		}
	}
	for batch := range slices.Chunk(results, 100) {
		testkit.Must(t, store.Write(t.Context(), batch))
	}
	for range 3 {
		var revisions []trace.Result
		for i := range results {
			if r := &results[i]; random.IntN(2) == 0 {
				r.Log.Last, r.Revision = r.Log.Last+1, r.Revision+1
				revisions = append(revisions, *r)
			}
		}
		testkit.Must(t, store.Write(t.Context(), revisions))
	}
	_, err = store.Expire(t.Context(), sinks.Cutoffs{Ordinary: results[200].Logged})
	testkit.Must(t, err)

	spared := sessions[0]
	for _, c := range sessions[1:] {
		if onDisk, indexed := c.left(t, store, path); onDisk != 4 || indexed != 3 {
			t.Fatalf("before erasure, %d canaries are on disk and %d indexed", onDisk, indexed)
		}
		_, err := store.Erase(t.Context(), events.Digest(c.session))
		testkit.Must(t, err)
		if onDisk, indexed := c.left(t, store, path); onDisk+indexed > 0 {
			t.Errorf("after erasure, %d canaries are on disk and %d indexed", onDisk, indexed)
		}
	}
	for _, r := range results[200:] {
		got, err := store.Trace(t.Context(), r.ID)
		if whole := err == nil && reflect.DeepEqual(got, r.Trace); whole != (r.Session == spared.session) {
			t.Fatalf("a turn of session %s is whole: %t, with error %v", r.Session, whole, err)
		}
	}
	testkit.Must(t, store.view(t.Context(), func(c *conn) {
		if c.number("SELECT integrity_check = 'ok' FROM pragma_integrity_check") != 1 {
			t.Error("the database is damaged")
		}
	}))
}
