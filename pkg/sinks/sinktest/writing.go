package sinktest

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

func repeatsChangeNothing(f *fixture) {
	results := (&Generator{Seed: 4, Rate: 0.5}).Batch(30)
	f.write(slices.Concat(results[:20], results[:20])...)
	f.write(results...)
	f.must(f.open().Write(f.Context(), results))
	f.expect(30, sinks.Query{Where: func(s *trace.Summary) bool { return s.Revision == 1 }})
	f.checkAll()
}

func revisionReplacesTurnInEveryIndex(f *fixture) {
	results := kept(3)
	var first, second []trace.Result
	for _, r := range results {
		next := revised(r, func(s *trace.Span) { s.Name, s.Status = "late", events.Error })
		next.Start, next.User = r.Start-1e9, "known at last"
		first, second = append(first, sampledOut(r)), append(second, next)
	}
	f.write(first[0], first[1], second[1], second[2])
	f.write(second[0], first[2])
	f.write(first...)
	for _, want := range second {
		f.equal("trace", want.Trace, f.trace(want.ID))
	}
	f.expect(3, sinks.Query{})
	f.expect(3, sinks.Query{Status: events.Error, Tool: "late", User: "known at last"})
	f.expect(1, sinks.Query{SpanPrefix: second[0].Spans[SpansPerTurn].ID.String()})
	f.expect(0, sinks.Query{Kept: new(false)})
	f.expect(0, sinks.Query{User: results[0].User})
}

// piece returns what the assembler makes of some spans of a turn, sent again after the log has lost the rest.
func piece(r trace.Result, spans ...int) trace.Result {
	whole := r.Spans
	r.Spans, r.Log = nil, trace.Range{First: r.Log.Last + 1000, Last: r.Log.Last + 1001}
	for _, i := range spans {
		r.Spans = append(r.Spans, whole[i])
	}
	r.Spans[0].Status, r.Spans[0].Flags = events.Abandoned, trace.Abandoned|trace.Unfinished
	r.Status, r.Verdict = events.Abandoned, trace.Verdict{Kept: true, Reason: "abandoned", Weight: 1}
	r.Tally()
	return r
}

func pieceNeverReplacesWhole(f *fixture) {
	results := kept(2)
	whole := []trace.Result{results[0], sampledOut(results[1])}
	f.write(whole...)
	for i, r := range results {
		again := whole[i]
		again.Log = trace.Range{First: 5000, Last: 5005}
		for _, repeat := range []trace.Result{piece(r, 0, 1, 2), piece(r, 0, 1, 13, 16), again} {
			f.write(repeat)
			f.equal("trace", whole[i].Trace, f.trace(r.ID))
		}
	}
	f.expect(0, sinks.Query{Status: events.Abandoned})
}

// Each writer knows of a span that the others do not, so a lost update shows.
func concurrentWritersLoseNothing(f *fixture) {
	const writers = 4
	results := kept(40)
	var group errgroup.Group
	for w := range writers {
		var own []trace.Result
		for _, r := range results {
			r = revised(r, func(s *trace.Span) { s.ID[1] += byte(w) })
			r.Log = trace.Range{First: uint64(10*w + 1), Last: uint64(10*w + 2)}
			own = append(own, r)
		}
		for batch := range slices.Chunk(own, 10) {
			rand.New(rand.NewPCG(1, uint64(w))).Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
		}
		store := f.open()
		group.Go(func() error {
			for batch := range slices.Chunk(own, 10) {
				if err := store.Write(f.Context(), batch); err != nil {
					return err
				}
				if _, err := store.Trace(f.Context(), batch[0].ID); err != nil {
					return err
				}
			}
			return nil
		})
	}
	f.must(group.Wait())
	for _, r := range results {
		f.want[r.ID] = f.trace(r.ID)
		f.equal("spans", SpansPerTurn+writers, len(f.want[r.ID].Spans))
	}
	f.expect(len(results), sinks.Query{})
}

// Giant returns a kept turn of n spans that do not compress well. The last one failed.
func Giant(n int) trace.Result {
	r := (&Generator{Seed: 99, Rate: 1}).Turn(0)
	random := rand.New(rand.NewPCG(1, 1))
	r.Spans = slices.Grow(r.Spans[:1], n)
	for i := 1; i < n; i++ {
		s := r.Spans[0]
		binary.BigEndian.PutUint64(s.ID[:], uint64(i))
		s.Parent, s.Type, s.Name, s.Start, s.Usage = r.Spans[0].ID, events.Tool, "step", s.Start+events.Time(i), events.Usage{}
		var noise []byte
		for range 6 {
			noise = strconv.AppendUint(noise, random.Uint64(), 36)
		}
		s.Body = events.Body{Inputs: events.JSON(`"` + string(noise) + `"`)}
		r.Spans = append(r.Spans, s)
	}
	last := &r.Spans[n-1]
	last.Status, last.Attrs = events.Error, events.Attrs{events.String("place", "last")}
	r.Tally()
	return r
}

func holdsAGiantTrace(f *fixture) {
	giant, small := Giant(200_000), kept(2)
	f.write(small[0], giant, small[1])
	got := f.trace(giant.ID)
	f.equal("summary", giant.Summary, got.Summary)
	f.equal("spans", len(giant.Spans), len(got.Spans))
	for _, i := range []int{0, 1, 123_456, len(giant.Spans) - 1} {
		f.equal("span", giant.Spans[i], got.Spans[i])
	}
	page, err := f.store().Find(f.Context(), sinks.Query{SpanPrefix: got.Spans[150_000].ID.String(), Attrs: map[string]string{"place": "last"}})
	f.must(err)
	f.equal("found", []trace.Summary{giant.Summary}, page.Summaries)
	f.expect(1, sinks.Query{Tool: "step", Status: events.Error})
	f.erase(1, giant.Session)
	f.checkAll()
}

func heedsCancellation(f *fixture) {
	results := kept(4)
	f.write(results[:2]...)
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	s := f.store()
	second := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"Write":  s.Write(ctx, results[2:]),
		"Trace":  second(s.Trace(ctx, results[0].ID)),
		"Find":   second(s.Find(ctx, sinks.Query{})),
		"Scan":   s.Scan(ctx, sinks.Query{}, func(*trace.Summary) error { return nil }),
		"Expire": second(s.Expire(ctx, sinks.Cutoffs{Ordinary: 1})),
		"Erase":  second(s.Erase(ctx, events.Digest("someone"))),
		"Erased": second(s.Erased(ctx)),
	} {
		if !errors.Is(err, context.Canceled) {
			f.Errorf("%s: got error %v, want context.Canceled", name, err)
		}
	}
	f.write(results[2:]...)
	f.checkAll()
}

func survivesReopening(f *fixture) {
	before, err := f.opener()
	f.must(err)
	results := kept(10)
	f.must(before.Write(f.Context(), results[:5]))
	_, err = before.Erase(f.Context(), events.Digest(results[5].Session))
	f.must(errors.Join(err, before.Close()))

	f.must(f.store().Write(f.Context(), results))
	f.want.write(results[:5])
	f.checkAll()
	if id := f.store().ID(); id == "" || id != before.ID() {
		f.Errorf("the id was %q, and is now %q", before.ID(), id)
	}
}

func markOnlyRises(f *fixture) {
	for _, step := range []struct{ to, want int64 }{{0, 0}, {1 << 40, 1 << 40}, {7, 1 << 40}} {
		got, err := f.open().RaiseMark(f.Context(), step.to)
		f.must(err)
		f.equal("mark", step.want, got)
	}
}

func severalCanCreateItAtOnce(f *fixture) {
	ids := make([]string, 4)
	var group errgroup.Group
	for i := range ids {
		group.Go(func() error {
			s, err := f.opener()
			if err != nil {
				return err
			}
			ids[i] = s.ID()
			return s.Close()
		})
	}
	f.must(group.Wait())
	f.equal("ids", []string{f.store().ID()}, slices.Compact(ids))
}
