//go:build services

package mongo

import (
	"context"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/servers"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
	"github.com/spanloom/spanloom/pkg/trace"
)

func TestServicesMongo(t *testing.T) {
	server := servers.Start(t, servers.Mongo)
	create := func(t *testing.T) sinktest.Opener {
		url := server.Database(t) + "?serverSelectionTimeoutMS=2000"
		return func() (sinks.Store, error) { return Open(t.Context(), url) }
	}
	t.Run("Contract", func(t *testing.T) { sinktest.Run(t, create) })
	for name, test := range map[string]func(*testing.T, *Store, string){
		"TurnsOverTheDocumentLimitSurviveRaces": turnsOverTheDocumentLimitSurviveRaces,
		"RetentionSweepsOnlyOrphanedChunks":     retentionSweepsOnlyOrphanedChunks,
		"ADumpOfANewStoreHasEveryCollection":    aDumpOfANewStoreHasEveryCollection,
		"AWriteWaitsForTheJournal":              aWriteWaitsForTheJournal,
		"NewerSchemaIsRefused":                  newerSchemaIsRefused,
	} {
		t.Run(name, func(t *testing.T) {
			url := server.Database(t)
			s, err := Open(t.Context(), url)
			testkit.Must(t, err)
			defer s.Close()
			test(t, s, url)
		})
	}
	t.Run("Outage", func(t *testing.T) { sinktest.RunOutage(t, create(t), server.Stop, server.Resume) })
}

func expectVersionsInChunks(t *testing.T, s *Store, want int) {
	t.Helper()
	var versions []bson.ObjectID
	testkit.Must(t, s.chunks.Distinct(t.Context(), "version", bson.M{}).Decode(&versions))
	if len(versions) != want {
		t.Errorf("chunks of %d versions are stored, want %d", len(versions), want)
	}
}

func aWriteWaitsForTheJournal(t *testing.T, s *Store, _ string) {
	holdJournal := func(mode string) {
		command := bson.D{{Key: "configureFailPoint", Value: "pauseJournalFlusherBeforeFlush"}, {Key: "mode", Value: mode}}
		testkit.Must(t, s.client.Database("admin").RunCommand(t.Context(), command).Err())
	}
	holdJournal("alwaysOn")
	defer holdJournal("off")
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := s.Write(ctx, []trace.Result{sinktest.Giant(3)}); err == nil {
		t.Error("a write was acknowledged while nothing could reach the disk")
	}
}

func turnsOverTheDocumentLimitSurviveRaces(t *testing.T, s *Store, _ string) {
	const writers = 3
	giant := sinktest.Giant(50_000)
	giant.Name = strings.Repeat("n", 17<<20)
	var group errgroup.Group
	for w := range writers {
		r := giant
		r.Log.Last += uint64(w)
		group.Go(func() error {
			if err := s.Write(t.Context(), []trace.Result{r}); err != nil {
				return err
			}
			_, err := s.Trace(t.Context(), r.ID)
			return err
		})
	}
	testkit.Must(t, group.Wait())
	got, err := s.Trace(t.Context(), giant.ID)
	if err != nil || got.Name != giant.Name || len(got.Spans) != len(giant.Spans) || got.Log.Last != giant.Log.Last+writers-1 {
		t.Errorf("got a name of %d bytes, %d spans, log %v and error %v", len(got.Name), len(got.Spans), got.Log, err)
	}
	expectVersionsInChunks(t, s, 1)
	_, err = s.Erase(t.Context(), events.Digest(giant.Session))
	testkit.Must(t, err)
	expectVersionsInChunks(t, s, 0)
}

func retentionSweepsOnlyOrphanedChunks(t *testing.T, s *Store, _ string) {
	yesterday := time.Now().Add(-24 * time.Hour)
	used, orphaned, onItsWay := bson.NewObjectIDFromTimestamp(yesterday), bson.NewObjectIDFromTimestamp(yesterday), bson.NewObjectID()
	_, err := s.chunks.InsertMany(t.Context(), []chunk{{Version: used}, {Version: orphaned}, {Version: onItsWay}})
	testkit.Must(t, err)
	_, err = s.turns.InsertOne(t.Context(), turn{Version: used, Logged: 5})
	testkit.Must(t, err)
	for cutoff, want := range []int{2, 1} {
		_, err = s.Expire(t.Context(), sinks.Cutoffs{Ordinary: events.Time(5 + cutoff)})
		testkit.Must(t, err)
		expectVersionsInChunks(t, s, want)
	}
}

func aDumpOfANewStoreHasEveryCollection(t *testing.T, s *Store, _ string) {
	names, err := s.turns.Database().ListCollectionNames(t.Context(), bson.M{})
	if err != nil || len(names) != 4 {
		t.Errorf("got %v and error %v", names, err)
	}
}

func newerSchemaIsRefused(t *testing.T, s *Store, url string) {
	_, err := s.turns.Database().Collection("spanloom_store").UpdateOne(t.Context(), bson.M{}, bson.M{"$set": bson.M{"version": 999}})
	testkit.Must(t, err)
	if _, err := Open(t.Context(), url); err == nil || !strings.Contains(err.Error(), "version 999") {
		t.Errorf("got error %v", err)
	}
}
