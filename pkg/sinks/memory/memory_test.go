package memory_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/memory"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
	"github.com/spanloom/spanloom/pkg/trace"
)

func TestContract(t *testing.T) {
	sinktest.Run(t, func(*testing.T) sinktest.Opener {
		store := memory.New(memory.Config{})
		return func() (sinks.Store, error) { return store, nil }
	})
}

// holds checks which of results a store has, whole and in its index.
func holds(t *testing.T, store sinks.Store, results []trace.Result, want string) {
	t.Helper()
	var got []byte
	for i, r := range results {
		stored, err := store.Trace(t.Context(), r.ID)
		page, findErr := store.Find(t.Context(), sinks.Query{SpanPrefix: r.Spans[1].ID.String()})
		testkit.Must(t, findErr)
		switch {
		case err == nil && len(stored.Spans) == len(r.Spans) && len(page.Summaries) == 1:
			got = fmt.Append(got, i)
		case !errors.Is(err, sinks.ErrNotFound) || len(page.Summaries) > 0:
			t.Errorf("turn %d: %d spans, %d found, error %v", i, len(stored.Spans), len(page.Summaries), err)
		}
	}
	if string(got) != want {
		t.Errorf("the store has turns %s, want %s", got, want)
	}
}

func TestForgetsOldestWholeTraces(t *testing.T) {
	for _, config := range []memory.Config{{MaxTraces: 2}, {MaxBytes: 22_000}} {
		store, results := memory.New(config), (&sinktest.Generator{Rate: 1}).Batch(5)
		testkit.Must(t, store.Write(t.Context(), results))
		holds(t, store, results, "34")
	}
}

func TestForgetsHeldTracesLast(t *testing.T) {
	store, results := memory.New(memory.Config{MaxTraces: 2}), (&sinktest.Generator{Rate: 1}).Batch(7)
	results[0].Held, results[5].Held = true, true
	testkit.Must(t, store.Write(t.Context(), results[:5]))
	holds(t, store, results, "04")
	testkit.Must(t, store.Write(t.Context(), results[5:]))
	holds(t, store, results, "56")
}

func Example() {
	ctx := context.Background()
	store := memory.New(memory.Config{MaxTraces: 3})
	if err := store.Write(ctx, new(sinktest.Generator).Batch(10)); err != nil {
		panic(err)
	}
	page, err := store.Find(ctx, sinks.Query{})
	fmt.Println(len(page.Summaries), err)
	// Output: 3 <nil>
}
