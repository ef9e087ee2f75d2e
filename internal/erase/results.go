package erase

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// How long a request waits for sinks, before it leaves the rest to Run.
const sinkPatience = 3 * time.Second

// task is a note that TRACES has yet to be scrubbed. It says nothing of the sessions.
type task struct {
	Partitions []int `json:"partitions"`
	// After is the time that every feed must have passed first.
	After events.Time `json:"after,omitzero"`

	id  string
	seq uint64
}

func (e *Eraser) leave(ctx context.Context, t *task) (err error) {
	t.id = cmp.Or(t.id, rand.Text())
	data, _ := json.Marshal(t)
	if t.seq, err = e.Bus.Put(ctx, e.Bus.Subject("notes", "erasing", t.id), data); err != nil {
		return fmt.Errorf("note the erasure: %w", err)
	}
	return nil
}

// holdings is what TRACES has of some sessions.
type holdings struct {
	records   []bus.Position
	snapshots int
	chunks    []uint64 // Of those records and snapshots, and those that nothing points to.
}

func (h *holdings) count(r *Receipt) {
	r.count("results", len(h.records), "record")
	r.count("snapshots", h.snapshots, "snapshot")
}

// survey reads the chains of some partitions, and the reissued records.
func (e *Eraser) survey(ctx context.Context, partitions []int, erased func(events.SessionDigest) bool) (h holdings, err error) {
	traces := e.Bus.Traces()
	for _, p := range append(slices.Clone(partitions), commit.Reissued) {
		var latest commit.Snapshot
		var end uint64
		clean := map[uint64]bool{}
		spare := func(chunks []uint64) {
			for _, seq := range chunks {
				clean[seq] = true
			}
		}
		err := commit.NewStore(e.Bus, p).Scan(ctx, 1, bus.End, func(m bus.Message) error {
			record, rest, holds, err := e.sift(ctx, m, erased)
			if err != nil {
				return err
			}
			if end = m.Seq; holds {
				h.records = append(h.records, m.Position)
			} else if len(rest) > 0 {
				spare(record.Chunks())
			}
			if record.Snapshot.Serial == latest.Serial {
				return nil
			}
			latest = record.Snapshot
			if holds, err = e.snapshotHolds(ctx, &latest, erased); holds {
				h.snapshots++
			} else if err == nil {
				spare(latest.Chunks)
			}
			return ignoreTrimmed(err)
		})
		if err != nil {
			return h, err
		}
		if len(latest.Chunks) > 0 { // From here on, a successor needs everything.
			end = latest.Chunks[0] - 1
		}
		err = traces.Scan(ctx, e.Bus.Subject("chunks", strconv.Itoa(p)), 1, end, func(m bus.Message) error {
			if !clean[m.Seq] {
				h.chunks = append(h.chunks, m.Seq)
			}
			return nil
		})
		if err != nil {
			return h, err
		}
	}
	return h, nil
}

// sift returns a record, its results that are not erased, and whether it has any that are.
func (e *Eraser) sift(ctx context.Context, m bus.Message, erased func(events.SessionDigest) bool) (*commit.Record, []trace.Result, bool, error) {
	record, err := commit.Decode(m.Data)
	if err != nil {
		return nil, nil, false, err
	}
	results, err := record.Results(ctx, e.Bus.Traces())
	rest := slices.DeleteFunc(results, func(r trace.Result) bool { return erased(events.Digest(r.Session)) })
	return record, rest, len(rest) < len(results), ignoreTrimmed(err)
}

func ignoreTrimmed(err error) error {
	if errors.Is(err, bus.ErrNoMessage) {
		return nil
	}
	return err
}

func (e *Eraser) snapshotHolds(ctx context.Context, s *commit.Snapshot, erased func(events.SessionDigest) bool) (bool, error) {
	data, err := s.Read(ctx, e.Bus.Traces())
	if err != nil {
		return false, err
	}
	a, err := assembler.Restore(assembler.Config{Erased: erased}, data)
	if err != nil {
		return false, err
	}
	_, turns := a.Forget()
	return turns > 0, nil
}

// scrub overwrites the records and snapshots of erased sessions, or if some feed still needs them, leaves the task for later.
// Every owner must have forgotten those sessions and taken a snapshot, so that no chain needs them.
// A later tombstone does not count: its session's records may be the head of a chain.
func (e *Eraser) scrub(ctx context.Context, t *task, forgotten func(events.SessionDigest) bool, r *Receipt) error {
	e.scrubbing.Lock()
	defer e.scrubbing.Unlock()
	if _, err := e.Bus.Tombstones(ctx); err != nil {
		return err
	}
	held, err := e.survey(ctx, t.Partitions, forgotten)
	if err != nil {
		return err
	}
	for _, at := range held.records {
		t.After = max(t.After, at.Time)
	}
	behind, err := e.awaitFeeds(ctx, t.After)
	for _, at := range held.records {
		if err == nil && len(behind) == 0 {
			err = e.reissue(ctx, at)
		}
	}
	if err == nil && len(behind) == 0 { // A feed made meanwhile would take the reissued records for repeats.
		behind, err = e.awaitFeeds(ctx, t.After)
	}
	if err != nil {
		return err
	}
	if len(behind) > 0 {
		r.pend("%d records and %d snapshots stay in %s until these consumers have passed them, or are removed: %s",
			len(held.records), held.snapshots, e.Bus.Traces().Name, strings.Join(behind, ", "))
		return e.leave(ctx, t)
	}
	doomed := held.chunks
	for _, at := range held.records {
		doomed = append(doomed, at.Seq)
	}
	for _, seq := range doomed {
		if err := e.Bus.Traces().Overwrite(ctx, seq); err != nil {
			return err
		}
	}
	held.count(r)
	return e.Bus.Notes().Overwrite(ctx, t.seq)
}

// reissue publishes again what a record has of other sessions.
func (e *Eraser) reissue(ctx context.Context, at bus.Position) error {
	m, err := e.Bus.Traces().Get(ctx, at.Seq)
	if err != nil {
		return ignoreTrimmed(err)
	}
	record, rest, _, err := e.sift(ctx, m, e.Bus.Erased)
	if err != nil || len(rest) == 0 {
		return err
	}
	return commit.Reissue(ctx, e.Bus, cmp.Or(record.Reissues, at.Time), rest)
}

// awaitFeeds gives the feeds of results a moment to pass a time, and returns those that have not.
func (e *Eraser) awaitFeeds(ctx context.Context, after events.Time) (behind []string, err error) {
	backoff := retry.Backoff{Max: 100 * time.Millisecond}
	for deadline := time.Now().Add(sinkPatience); ; {
		if behind, err = e.feedsBefore(ctx, after); err != nil || len(behind) == 0 || time.Now().After(deadline) {
			return behind, err
		}
		if err := backoff.Wait(ctx, nil); err != nil {
			return nil, err
		}
	}
}

func (e *Eraser) feedsBefore(ctx context.Context, after events.Time) (behind []string, err error) {
	info, err := e.Bus.Traces().Info(ctx) // For the server's time, which is no later than when the lags are taken.
	if err != nil {
		return nil, err
	}
	feeds, err := consumer.List(ctx, e.Bus)
	for _, feed := range feeds {
		if feed.Of == "results" && feed.Pending > 0 && events.At(info.TimeStamp.Add(-feed.Lag)) <= after {
			behind = append(behind, feed.Name)
		}
	}
	return behind, err
}
