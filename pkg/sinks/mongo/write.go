package mongo

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// maxBatch bounds a list of ids, which must fit in a document too.
const maxBatch = 10_000

// Write implements sinks.Sink.
func (s *Store) Write(ctx context.Context, results []trace.Result) error {
	for batch := range slices.Chunk(results, maxBatch) {
		if err := s.write(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) write(ctx context.Context, results []trace.Result) error {
	sessions := bson.M{"_id": in(core.Sessions(results))}
	erased, err := s.tombstones(ctx, sessions)
	if err != nil {
		return err
	}
	// Only a writer that won makes another try again, so this ends.
	for updates := core.Updates(results, core.NewTombstones(erased)); len(updates) > 0; {
		if updates, err = s.attempt(ctx, updates); err != nil {
			return err
		}
	}
	// An erasure that began meanwhile may have missed these turns, or those of an earlier try at this batch.
	if erased, err = s.tombstones(ctx, sessions); err != nil {
		return err
	}
	for _, session := range erased {
		if _, err := s.purge(ctx, session); err != nil {
			return err
		}
	}
	return nil
}

// swap is an update on its way into the store.
type swap struct {
	core.Update
	old, next *turn
}

// attempt reads, merges and writes, and returns the updates that another writer got in the way of.
func (s *Store) attempt(ctx context.Context, updates []core.Update) ([]core.Update, error) {
	swaps, err := s.plan(ctx, updates)
	if err != nil || len(swaps) == 0 {
		return nil, err
	}
	writes := make([]mongo.WriteModel, len(swaps))
	for i, w := range swaps {
		if w.old.Version.IsZero() {
			writes[i] = mongo.NewInsertOneModel().SetDocument(w.next)
		} else { // If the version has changed, the upsert meets the id, which tells this write from those that won.
			writes[i] = mongo.NewReplaceOneModel().SetFilter(bson.M{"_id": w.ID, "version": w.old.Version}).SetReplacement(w.next).SetUpsert(true)
		}
	}
	_, err = s.turns.BulkWrite(ctx, writes, options.BulkWrite().SetOrdered(false))
	lost, err := duplicates(err)
	if err != nil {
		return nil, err
	}
	var again []core.Update
	var unused []bson.ObjectID
	for i, w := range swaps {
		gone := w.old
		if lost[i] {
			again, gone = append(again, w.Update), w.next
		}
		if gone.chunked() {
			unused = append(unused, gone.Version)
		}
	}
	return again, s.dropChunks(ctx, unused)
}

// plan returns the swaps that updates call for.
func (s *Store) plan(ctx context.Context, updates []core.Update) (swaps []swap, err error) {
	ids := make([]events.TraceID, len(updates))
	for i, u := range updates {
		ids[i] = u.ID
	}
	stored := map[events.TraceID]turn{}
	err = each(ctx, s.turns, bson.M{"_id": in(ids)}, options.Find().SetProjection(projection(true)), func(d *turn) error {
		stored[d.ID] = *d
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, u := range updates {
		old := stored[u.ID]
		row, err := s.row(ctx, &old, true)
		if err != nil {
			return nil, err
		}
		t, err := u.Apply(row)
		if err != nil {
			return nil, err
		} else if t == nil {
			continue
		}
		next, err := s.prepare(ctx, t)
		if err != nil {
			return nil, err
		}
		swaps = append(swaps, swap{u, &old, next})
	}
	return swaps, nil
}

// duplicates returns which writes of a bulk met an existing id, or the error if anything else went wrong.
func duplicates(err error) (map[int]bool, error) {
	bulk, ok := errors.AsType[mongo.BulkWriteException](err)
	if !ok || bulk.WriteConcernError != nil {
		return nil, err
	}
	lost := map[int]bool{}
	for _, e := range bulk.WriteErrors {
		if !mongo.IsDuplicateKeyError(e.WriteError) {
			return nil, err
		}
		lost[e.Index] = true
	}
	return lost, nil
}
