package commit

import (
	"errors"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/memlog"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/assembler"
)

func TestSuccessorGetsMoreThanAMessageHoldsAndFencesTheOwner(t *testing.T) {
	const turns = 100
	store, ctx, backoff := NewStore(testkit.StartNATS(t).Bus(), 3), t.Context(), &retry.Backoff{Max: time.Second}
	var log memlog.Log
	a, load := assembler.New(assembler.Config{}), workload.Workload{Content: 20_000}
	for n := range 2 * turns {
		list := load.Turn(n, memlog.Epoch).Events
		for _, m := range log.Publish(list[:len(list)-n%2]...) { // Every other one stays open.
			a.Step(m)
		}
	}
	cursor := bus.Position{Seq: a.Cursor()}
	a.Pin(cursor.Seq + 1)

	owner, err := Claim(ctx, store, backoff)
	testkit.Must(t, err)
	testkit.Must(t, owner.Commit(ctx, cursor, a.Ready().Results))
	record, _, err := Head(ctx, store)
	testkit.Must(t, err)
	if results, err := record.Results(ctx, store); len(results) != turns || len(record.chunks) < 2 {
		t.Fatalf("%d results in %d chunks: %v", len(results), len(record.chunks), err)
	}
	_, err = owner.Save(ctx, cursor, a)
	testkit.Must(t, err)

	successor, err := Claim(ctx, store, backoff)
	testkit.Must(t, err)
	recovered, err := successor.Recover(ctx, assembler.Config{})
	testkit.Must(t, err)
	if chunks := successor.Head().Snapshot.Chunks; recovered.OpenCount() != turns || len(chunks) < 2 {
		t.Errorf("%d turns open from %d chunks", recovered.OpenCount(), len(chunks))
	}
	if _, err := owner.Save(ctx, cursor, a); !errors.Is(err, ErrFenced) {
		t.Errorf("the stale owner got %v", err)
	}
	if _, seq, _ := Head(ctx, store); seq != successor.Seq() {
		t.Errorf("the head is %d, and the successor's claim %d", seq, successor.Seq())
	}
}
