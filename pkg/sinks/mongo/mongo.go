// Package mongo is the store for MongoDB, which several instances can share.
//
// It needs no transactions, so a standalone server will do. A turn is one
// document, replaced only if its version is still the one that was read. A turn
// too large for a document is first written in chunks, under that version.
package mongo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
)

// DefaultDatabase is used if the URL names none.
const DefaultDatabase = "spanloom"

// Indexes of turns.
var (
	byID     = bson.D{{Key: "_id", Value: 1}}
	byTime   = bson.D{{Key: "at", Value: -1}, {Key: "_id", Value: -1}}
	byTerm   = append(bson.D{{Key: "terms", Value: 1}}, byTime...)
	byExpiry = bson.D{{Key: "class", Value: 1}, {Key: "logged", Value: 1}}
)

// migrations[n] takes the schema from version n to n+1. Several instances may run one at once, and again.
var migrations = []func(context.Context, *Store) error{
	func(ctx context.Context, s *Store) error {
		if _, err := s.turns.Indexes().CreateMany(ctx, []mongo.IndexModel{{Keys: byTime}, {Keys: byTerm}, {Keys: byExpiry}}); err != nil {
			return err
		}
		// This makes the collection. A dump must have it even if it is empty, or a restore
		// would leave later tombstones beside the turns that they were to delete.
		if _, err := s.erased.Indexes().CreateOne(ctx, mongo.IndexModel{Keys: byID}); err != nil {
			return err
		}
		_, err := s.chunks.Indexes().CreateMany(ctx, []mongo.IndexModel{
			{Keys: bson.D{{Key: "version", Value: 1}, {Key: "n", Value: 1}, {Key: "trace", Value: 1}}},
			{Keys: bson.D{{Key: "session", Value: 1}}},
		})
		return err
	},
}

// Store is a sinks.Store in a MongoDB database.
type Store struct {
	id                          string
	client                      *mongo.Client
	meta, turns, chunks, erased *mongo.Collection
}

// facts is the one document of meta.
type facts struct {
	ID      string `bson:"id"`
	Version int    `bson:"version"`
	Mark    int64  `bson:"mark"`
}

// raise lifts some of the facts to at least the values given, and returns them all.
func (s *Store) raise(ctx context.Context, least bson.M) (f facts, err error) {
	err = s.meta.FindOneAndUpdate(ctx, bson.M{"_id": "store"}, bson.M{"$max": least, "$setOnInsert": bson.M{"id": core.NewID()}},
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&f)
	return f, err
}

// Open connects to the database that a URL names, and brings its indexes up to date. Its errors show no password.
func Open(ctx context.Context, url string) (*Store, error) {
	errBadURL := fmt.Errorf("%w: want mongodb://USER:PASSWORD@HOST:PORT/DATABASE?OPTIONS, "+
		"with the password percent-encoded and any file that an option names readable", sinks.ErrBadURL)
	if !core.PasswordIsEscaped(url) {
		return nil, errBadURL
	}
	parsed, err := connstring.ParseAndValidate(url)
	if lookUp, ok := errors.AsType[*net.DNSError](err); ok {
		return nil, fmt.Errorf("open MongoDB store: %w", lookUp)
	} else if err != nil { // The parser's error may quote the URL.
		return nil, errBadURL
	}
	// Whatever the URL says, what a write merges with must be current.
	client, err := mongo.Connect(options.Client().SetServerSelectionTimeout(5 * time.Second).ApplyURI(url).SetReadPreference(readpref.Primary()))
	if err != nil {
		return nil, errBadURL
	}
	s := &Store{client: client}
	if err := s.use(ctx, cmp.Or(parsed.Database, DefaultDatabase)); err != nil {
		return nil, errors.Join(fmt.Errorf("open MongoDB store: %w", err), s.Close())
	}
	return s, nil
}

// use picks the database, in which every write is durable whatever the URL says.
func (s *Store) use(ctx context.Context, database string) error {
	var hello struct {
		ReplicaSet string `bson:"setName"`
		Router     string `bson:"msg"`
	}
	if err := s.client.Database(database).RunCommand(ctx, bson.M{"hello": 1}).Decode(&hello); err != nil {
		return err
	}
	durable := &writeconcern.WriteConcern{W: writeconcern.WCMajority, Journal: new(true)}
	if hello.ReplicaSet == "" && hello.Router == "" {
		durable.W = 1 // Asked for a majority, a standalone server answers before its journal is on disk.
	}
	db := s.client.Database(database, options.Database().SetWriteConcern(durable))
	s.meta, s.turns = db.Collection("spanloom_store"), db.Collection("spanloom_turns")
	s.chunks, s.erased = db.Collection("spanloom_chunks"), db.Collection("spanloom_erased")
	return s.migrate(ctx)
}

func (s *Store) migrate(ctx context.Context) error {
	store, err := s.raise(ctx, bson.M{"version": 0})
	if err := cmp.Or(err, core.CheckVersion(store.Version, len(migrations))); err != nil {
		return err
	}
	s.id = store.ID
	for version := store.Version; version < len(migrations); version++ {
		if err := migrations[version](ctx, s); err != nil {
			return fmt.Errorf("migrate to version %d: %w", version+1, err)
		}
		if _, err := s.raise(ctx, bson.M{"version": version + 1}); err != nil {
			return err
		}
	}
	return nil
}

// ID implements sinks.Store.
func (s *Store) ID() string { return s.id }

// RaiseMark implements sinks.Store.
func (s *Store) RaiseMark(ctx context.Context, mark int64) (int64, error) {
	store, err := s.raise(ctx, bson.M{"mark": mark})
	return store.Mark, err
}

// Close disconnects.
func (s *Store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return s.client.Disconnect(ctx)
}

// each decodes and visits the documents that a query finds.
func each[T any](ctx context.Context, c *mongo.Collection, filter any, opts *options.FindOptionsBuilder, visit func(*T) error) error {
	return eachRaw(ctx, c, filter, opts, func(raw bson.Raw) error {
		var document T
		if err := bson.Unmarshal(raw, &document); err != nil {
			return err
		}
		return visit(&document)
	})
}

// eachRaw visits the documents that a query finds. Each is valid only during its visit.
func eachRaw(ctx context.Context, c *mongo.Collection, filter any, opts *options.FindOptionsBuilder, visit func(bson.Raw) error) error {
	cursor, err := c.Find(ctx, filter, opts)
	if err != nil {
		return err
	}
	defer cursor.Close(ctx)
	for cursor.Next(ctx) {
		if err := visit(cursor.Current); err != nil {
			return err
		}
	}
	return cursor.Err()
}

func in[T any](values []T) bson.M { return bson.M{"$in": values} }
