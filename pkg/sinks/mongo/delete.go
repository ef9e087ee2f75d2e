package mongo

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Expire implements sinks.Store. MongoDB deletes by index, and lets writers in as it goes.
func (s *Store) Expire(ctx context.Context, cutoffs sinks.Cutoffs) (total int, err error) {
	for class, before := range core.Expiry(cutoffs) {
		deleted, err := s.turns.DeleteMany(ctx, bson.M{"class": class, "logged": bson.M{"$lt": before}}, options.DeleteMany().SetHint(byExpiry))
		if err != nil {
			return total, err
		}
		total += int(deleted.DeletedCount)
	}
	return total, s.sweep(ctx)
}

// sweep deletes the chunks that no turn refers to: the turn expired, or its
// writer died. It spares the last hour's, whose turn may be on its way.
func (s *Store) sweep(ctx context.Context) error {
	old := bson.M{"version": bson.M{"$lt": bson.NewObjectIDFromTimestamp(time.Now().Add(-time.Hour))}}
	checked := map[bson.ObjectID]bool{}
	return each(ctx, s.chunks, old, options.Find().SetProjection(bson.M{"_id": 0, "version": 1, "trace": 1}), func(c *chunk) error {
		if checked[c.Version] {
			return nil
		}
		checked[c.Version] = true
		if n, err := s.turns.CountDocuments(ctx, bson.M{"_id": c.Trace, "version": c.Version}); err != nil || n > 0 {
			return err
		}
		return s.dropChunks(ctx, []bson.ObjectID{c.Version})
	})
}

func (s *Store) dropChunks(ctx context.Context, versions []bson.ObjectID) error {
	if len(versions) == 0 {
		return nil
	}
	_, err := s.chunks.DeleteMany(ctx, bson.M{"version": in(versions)})
	return err
}

// Erase implements sinks.Store. The bytes of deleted documents linger until MongoDB reuses their space.
func (s *Store) Erase(ctx context.Context, sessions ...events.SessionDigest) (total int, err error) {
	for _, session := range sessions {
		if _, err := s.erased.ReplaceOne(ctx, bson.M{"_id": session}, bson.M{}, options.Replace().SetUpsert(true)); err != nil {
			return total, err
		}
		n, err := s.purge(ctx, session)
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// purge deletes what there is of a session.
func (s *Store) purge(ctx context.Context, session events.SessionDigest) (int, error) {
	var ids []events.TraceID
	err := s.offerAll(ctx, bson.M{"terms": core.SessionTerm(session)}, options.Find(), false, func(row core.Row) error {
		summary, err := trace.DecodeSummary(row.Summary)
		if events.Digest(summary.Session) == session {
			ids = append(ids, summary.ID)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	n := 0
	for some := range slices.Chunk(ids, maxBatch) {
		deleted, err := s.turns.DeleteMany(ctx, bson.M{"_id": in(some)})
		if err != nil {
			return n, err
		}
		n += int(deleted.DeletedCount)
	}
	_, err = s.chunks.DeleteMany(ctx, bson.M{"session": session})
	return n, err
}

// Erased implements sinks.Store.
func (s *Store) Erased(ctx context.Context) ([]events.SessionDigest, error) {
	return s.tombstones(ctx, bson.M{})
}

func (s *Store) tombstones(ctx context.Context, filter bson.M) (sessions []events.SessionDigest, err error) {
	type tombstone struct {
		Session events.SessionDigest `bson:"_id"`
	}
	err = each(ctx, s.erased, filter, options.Find(), func(t *tombstone) error {
		sessions = append(sessions, t.Session)
		return nil
	})
	return sessions, err
}
