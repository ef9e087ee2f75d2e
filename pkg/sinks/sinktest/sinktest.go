// Package sinktest holds the tests that every store must pass, and a generator
// of realistic results for other tests and benchmarks.
package sinktest

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Opener returns a new handle on one database, as another process would get.
type Opener func() (sinks.Store, error)

// Run tests a kind of store against the contract. create makes an empty database for each test.
func Run(t *testing.T, create func(*testing.T) Opener) {
	for _, test := range []struct {
		name string
		run  func(*fixture)
	}{
		{"ReturnsWhatWasWritten", returnsWhatWasWritten},
		{"HoldsASpanThatTookNoTime", holdsASpanThatTookNoTime},
		{"SortsSpansByStart", sortsSpansByStart},
		{"AnswersEveryQuery", answersEveryQuery},
		{"PagesThroughEqualTimes", pagesThroughEqualTimes},
		{"RefusesMalformedQueries", refusesMalformedQueries},
		{"ScanStopsAtTheVisitorsError", scanStopsAtTheVisitorsError},
		{"FutureStartDoesNotTopTheList", futureStartDoesNotTopTheList},
		{"FindsTextAsPeopleReadIt", findsTextAsPeopleReadIt},
		{"TextStaysText", textStaysText},
		{"RepeatsChangeNothing", repeatsChangeNothing},
		{"RevisionReplacesTurnInEveryIndex", revisionReplacesTurnInEveryIndex},
		{"PieceNeverReplacesWhole", pieceNeverReplacesWhole},
		{"ConcurrentWritersLoseNothing", concurrentWritersLoseNothing},
		{"HoldsAGiantTrace", holdsAGiantTrace},
		{"ExpiresByClass", expiresByClass},
		{"ErasesOneSessionForGood", erasesOneSessionForGood},
		{"ErasesSeveralSessionsAtOnce", erasesSeveralSessionsAtOnce},
		{"ErasureWinsOverConcurrentWrites", erasureWinsOverConcurrentWrites},
		{"HeedsCancellation", heedsCancellation},
		{"SurvivesReopening", survivesReopening},
		{"MarkOnlyRises", markOnlyRises},
		{"SeveralCanCreateItAtOnce", severalCanCreateItAtOnce},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(&fixture{T: t, opener: create(t), want: oracle{}}) })
	}
}

// fixture is a database, and what it should hold.
type fixture struct {
	*testing.T
	opener Opener
	first  sinks.Store
	want   oracle
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) open() sinks.Store {
	f.Helper()
	s, err := f.opener()
	f.must(err)
	f.Cleanup(func() { f.must(s.Close()) })
	return s
}

func (f *fixture) store() sinks.Store {
	if f.first == nil {
		f.first = f.open()
	}
	return f.first
}

// write gives one batch to the store and to the oracle.
func (f *fixture) write(results ...trace.Result) {
	f.Helper()
	f.must(f.store().Write(f.Context(), results))
	f.want.write(results)
}

func (f *fixture) equal(what string, want, got any) {
	f.Helper()
	if reflect.DeepEqual(want, got) { // Far quicker, and nearly always the case.
		return
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		f.Fatalf("%s (-want +got):\n%.4000s", what, diff)
	}
}

func (f *fixture) trace(id events.TraceID) trace.Trace {
	f.Helper()
	t, err := f.store().Trace(f.Context(), id)
	f.must(err)
	return t
}

func (f *fixture) absent(id events.TraceID) {
	f.Helper()
	if _, err := f.store().Trace(f.Context(), id); !errors.Is(err, sinks.ErrNotFound) {
		f.Fatalf("trace %s: got error %v, want ErrNotFound", id, err)
	}
}

// check compares Find, through all its pages, and Scan with the oracle. It returns how many turns match.
func (f *fixture) check(q sinks.Query) int {
	f.Helper()
	want := f.want.find(q)
	var found, scanned []trace.Summary
	for paged := q; ; {
		page, err := f.store().Find(f.Context(), paged)
		f.must(err)
		size := min(q.Limit, sinks.MaxLimit)
		if size == 0 {
			size = sinks.DefaultLimit
		}
		left := len(want) - len(found)
		if len(page.Summaries) != min(left, size) || (page.Next != "") != (left > size) {
			f.Fatalf("%+v: a page of %d with next %q, when %d turns are left", q, len(page.Summaries), page.Next, left)
		}
		if found, paged.Cursor = append(found, page.Summaries...), page.Next; page.Next == "" {
			break
		}
	}
	f.equal("found", want, found)
	f.must(f.store().Scan(f.Context(), q, func(s *trace.Summary) error {
		own := *s
		own.Models, own.Tools = slices.Clone(s.Models), slices.Clone(s.Tools)
		scanned = append(scanned, own)
		return nil
	}))
	slices.SortFunc(scanned, newestFirst)
	f.equal("scanned", want, scanned)
	return len(want)
}

// expect checks a query that must match n turns.
func (f *fixture) expect(n int, q sinks.Query) {
	f.Helper()
	if got := f.check(q); got != n {
		f.Fatalf("%+v matches %d turns, want %d", q, got, n)
	}
}

// checkAll compares everything in the store with the oracle.
func (f *fixture) checkAll() {
	f.Helper()
	f.check(sinks.Query{Limit: 2 * sinks.MaxLimit})
	for id, want := range f.want {
		f.equal("trace", want, f.trace(id))
	}
}

// kept returns n turns with their spans.
func kept(n int) []trace.Result { return (&Generator{Seed: 1, Rate: 1}).Batch(n) }

// sampledOut returns a turn without its spans.
func sampledOut(r trace.Result) trace.Result {
	r.Verdict, r.Spans = trace.Verdict{Reason: "rate"}, nil
	return r
}

// revised returns the next revision of a kept turn, which has one more span.
func revised(r trace.Result, change func(*trace.Span)) trace.Result {
	late := r.Spans[len(r.Spans)-1]
	late.ID[0]++
	late.Start, late.End, late.Body = r.End+1, r.End+2, events.Body{}
	change(&late)
	r.Spans = append(slices.Clone(r.Spans), late)
	r.Revision, r.Log.Last = r.Revision+1, r.Log.Last+1
	r.Tally()
	return r
}
