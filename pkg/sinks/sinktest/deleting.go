package sinktest

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// remove deletes from the oracle, and checks that the store said so and did so.
func (f *fixture) remove(reported int, gone func(trace.Trace) bool) {
	f.Helper()
	before := len(f.want)
	maps.DeleteFunc(f.want, func(id events.TraceID, t trace.Trace) bool {
		if gone(t) {
			f.absent(id)
		}
		return gone(t)
	})
	f.equal("turns deleted", before-len(f.want), reported)
	f.check(sinks.Query{Limit: sinks.MaxLimit})
}

func (f *fixture) expire(want int, cutoffs sinks.Cutoffs) {
	f.Helper()
	n, err := f.store().Expire(f.Context(), cutoffs)
	f.must(err)
	f.equal("turns expired", want, n)
	f.remove(n, func(t trace.Trace) bool {
		if t.IsError() || t.Risk == events.Destructive {
			return !t.Held && t.Logged < cutoffs.Notable
		}
		return !t.Held && t.Logged < cutoffs.Ordinary
	})
}

func (f *fixture) erase(want int, sessions ...string) {
	f.Helper()
	var digests []events.SessionDigest
	for _, session := range sessions {
		digests = append(digests, events.Digest(session))
	}
	n, err := f.store().Erase(f.Context(), digests...)
	f.must(err)
	f.equal("turns erased", want, n)
	f.remove(n, func(t trace.Trace) bool { return slices.Contains(sessions, t.Session) })
}

func expiresByClass(f *fixture) {
	results := (&Generator{Seed: 5, Rate: 1, Gap: 15 * time.Minute}).Batch(300)
	for i := range results {
		switch r := &results[i]; i % 10 {
		case 0:
			r.ErrorCount = 1
		case 1:
			r.ErrorCount, r.Status, r.Flags = 0, events.Abandoned, trace.Abandoned
		case 2:
			r.Risk = events.Destructive
		case 3:
			r.Held = true
		default:
			*r = sampledOut(*r)
			r.ErrorCount = 0
		}
	}
	f.write(results[:150]...)
	f.write(results[150:]...)
	heldLater := results[0]
	heldLater.Held = true
	f.write(heldLater)

	f.expire(0, sinks.Cutoffs{})
	f.expire(60, sinks.Cutoffs{Ordinary: results[104].Logged})
	f.expire(0, sinks.Cutoffs{Ordinary: results[104].Logged})
	f.expire(60+29, sinks.Cutoffs{Ordinary: results[200].Logged, Notable: results[100].Logged})
	f.checkAll()
	f.check(sinks.Query{Status: events.Error})
	f.expire(60+60, sinks.Cutoffs{Ordinary: Epoch.Add(1000 * time.Hour), Notable: Epoch.Add(1000 * time.Hour)})
	f.expect(31, sinks.Query{Kept: new(true)})

	f.write(results[4], results[10]) // As a rebuild from the log would.
	f.checkAll()
	f.expire(1, sinks.Cutoffs{Notable: results[100].Logged})
}

func erasesOneSessionForGood(f *fixture) {
	results := kept(15)
	results[5].Held, results[6] = true, sampledOut(results[6])
	other := f.open()
	f.must(other.Write(f.Context(), results[:1]))
	f.write(results[:9]...)
	f.write(revised(results[7], func(*trace.Span) {}))
	session := results[5].Session

	f.erase(4, session)
	f.erase(0, session)
	f.erase(0, "unknown")
	f.must(f.store().Write(f.Context(), results[5:]))
	f.must(other.Write(f.Context(), results))
	f.want.write(results[10:])
	f.expect(0, sinks.Query{Session: session})
	f.expect(0, sinks.Query{SpanPrefix: results[5].Spans[1].ID.String()})
	f.checkAll()

	erased, err := other.Erased(f.Context())
	f.must(err)
	if len(erased) != 2 || !slices.Contains(erased, events.Digest(session)) || !slices.Contains(erased, events.Digest("unknown")) {
		f.Errorf("tombstones are %v", erased)
	}
}

func erasesSeveralSessionsAtOnce(f *fixture) {
	results := kept(20)
	f.write(results[:10]...)
	f.write(results[10:]...)
	f.erase(0)
	f.erase(10, results[0].Session, "unknown", results[15].Session, results[0].Session)
	f.must(f.store().Write(f.Context(), results))
	f.checkAll()
}

func erasureWinsOverConcurrentWrites(f *fixture) {
	writer, eraser := f.open(), f.open()
	for session := range slices.Chunk(kept(50), 5) {
		var group errgroup.Group
		group.Go(func() error { return writer.Write(f.Context(), session) })
		group.Go(func() error {
			_, err := eraser.Erase(f.Context(), events.Digest(session[0].Session))
			return err
		})
		f.must(group.Wait())
	}
	f.expect(0, sinks.Query{})
}
