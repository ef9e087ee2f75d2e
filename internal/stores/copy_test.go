package stores_test

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
	"github.com/spanloom/spanloom/pkg/trace"
)

func TestCopy(t *testing.T) { copyAlong(t, "memory:", sqliteURL(t), "memory:") }

// copyAlong copies from each store to the next, with an interruption, and checks every one.
func copyAlong(t *testing.T, urls ...string) {
	results := (&sinktest.Generator{Rate: 0.05}).Batch(sinks.MaxLimit + 205)
	erased, want := results[:5], slices.Concat(results[5:], sinktest.AwkwardTurns())
	held := &want[len(want)-1]
	held.Held = true
	from := open(t, urls[0])
	testkit.Must(t, from.Write(t.Context(), slices.Concat(erased, want)))
	_, err := from.Erase(t.Context(), events.Digest(erased[0].Session))
	testkit.Must(t, err)

	for _, url := range urls[1:] {
		to, interrupted := open(t, url), errors.New("interrupted")
		part, err := stores.Copy(t.Context(), from, to, stores.Progress{}, func(stores.Progress) error { return interrupted })
		if !errors.Is(err, interrupted) || part.Turns != sinks.MaxLimit || part.Total != len(want) {
			t.Fatalf("to %s: stopped at %+v with error %v", url, part, err)
		}
		reports := 0
		all, err := stores.Copy(t.Context(), from, to, part, func(stores.Progress) error { reports++; return nil })
		if err != nil || reports != 1 || all.Turns != len(want) || all.Tombstones != 1 {
			t.Fatalf("to %s: ended at %+v after %d more pages, with error %v", url, all, reports, err)
		}
		testkit.Must(t, to.Write(t.Context(), erased))
		expectOnly(t, to, want)

		never := sinktest.Epoch * 2
		_, err = from.Expire(t.Context(), sinks.Cutoffs{Ordinary: never, Notable: never})
		testkit.Must(t, err)
		expectOnly(t, from, []trace.Result{*held})
		from = to
	}
}

func expectOnly(t *testing.T, store sinks.Store, want []trace.Result) {
	t.Helper()
	turns := 0
	testkit.Must(t, store.Scan(t.Context(), sinks.Query{}, func(*trace.Summary) error { turns++; return nil }))
	if turns != len(want) {
		t.Fatalf("%T has %d turns, want %d", store, turns, len(want))
	}
	for _, r := range want {
		if got, err := store.Trace(t.Context(), r.ID); err != nil || !reflect.DeepEqual(got, r.Trace) {
			t.Fatalf("%T: trace %s differs, with error %v", store, r.ID, err)
		}
	}
}

func TestCopyCarriesAnErasureMadeMeanwhile(t *testing.T) {
	from, to := open(t, "memory:"), open(t, "memory:")
	results := new(sinktest.Generator).Batch(sinks.MaxLimit + 100)
	testkit.Must(t, from.Write(t.Context(), results))
	_, err := stores.Copy(t.Context(), from, to, stores.Progress{}, func(stores.Progress) error {
		_, err := from.Erase(t.Context(), events.Digest(results[len(results)-1].Session))
		return err
	})
	testkit.Must(t, err)
	expectOnly(t, to, results[:len(results)-5])
}

func TestCopyResumesOnlyBetweenTheSameStores(t *testing.T) {
	from, first, second := open(t, "memory:"), open(t, "memory:"), open(t, "memory:")
	results := new(sinktest.Generator).Batch(sinks.MaxLimit + 1)
	testkit.Must(t, from.Write(t.Context(), results))
	part, _ := stores.Copy(t.Context(), from, first, stores.Progress{}, func(stores.Progress) error { return errors.New("interrupted") })
	_, err := stores.Copy(t.Context(), from, second, part, nil)
	testkit.Must(t, err)
	expectOnly(t, second, results)
	if _, err := stores.Copy(t.Context(), from, from, stores.Progress{}, nil); !errors.Is(err, stores.ErrSameStore) {
		t.Errorf("onto itself: got error %v", err)
	}
}
