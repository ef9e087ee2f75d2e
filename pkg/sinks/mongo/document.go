package mongo

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// chunkBytes keeps every document well under MongoDB's limit of 16 MB.
const chunkBytes = 4 << 20

// turn is a document of spanloom_turns.
type turn struct {
	ID      events.TraceID `bson:"_id"`
	Version bson.ObjectID  `bson:"version"` // New at each write.
	At      events.Time    `bson:"at"`
	Class   core.Class     `bson:"class"`
	Logged  events.Time    `bson:"logged"`
	Terms   []core.Term    `bson:"terms"`
	Summary []byte         `bson:"summary,omitempty"`
	Spans   []byte         `bson:"spans,omitempty"`
	// What is too large to stand above is in chunks, and has its size here.
	SummaryBytes int `bson:"summary_bytes,omitempty"`
	SpansBytes   int `bson:"spans_bytes,omitempty"`
}

// chunk is a document of spanloom_chunks. In order, a version's chunks hold its large summary, then its large spans.
type chunk struct {
	Version bson.ObjectID        `bson:"version"`
	N       int                  `bson:"n"`
	Trace   events.TraceID       `bson:"trace"`
	Session events.SessionDigest `bson:"session"`
	Data    []byte               `bson:"data"`
}

func (d *turn) chunked() bool { return d.SummaryBytes+d.SpansBytes > 0 }

// prepare returns a turn's document, once any chunks that it needs are stored.
func (s *Store) prepare(ctx context.Context, t *trace.Trace) (*turn, error) {
	var row core.Row
	row.Encode(t)
	d := &turn{
		ID: t.ID, Version: bson.NewObjectID(), At: t.When(), Class: core.ClassOf(&t.Summary), Logged: t.Logged,
		Terms: core.TermList(t), Summary: row.Summary, Spans: row.Spans,
	}
	var large []byte
	if len(d.Summary) > chunkBytes {
		large, d.SummaryBytes, d.Summary = d.Summary, len(d.Summary), nil
	}
	if len(d.Spans) > chunkBytes {
		large, d.SpansBytes, d.Spans = append(large, d.Spans...), len(d.Spans), nil
	}
	if !d.chunked() {
		return d, nil
	}
	var chunks []chunk
	for data := range slices.Chunk(large, chunkBytes) {
		chunks = append(chunks, chunk{d.Version, len(chunks), t.ID, events.Digest(t.Session), data})
	}
	_, err := s.chunks.InsertMany(ctx, chunks)
	return d, err
}

// projection leaves out what a reader does not need.
func projection(spans bool) bson.M {
	fields := bson.M{"version": 1, "summary": 1, "summary_bytes": 1, "spans_bytes": 1}
	if spans {
		fields["spans"] = 1
	}
	return fields
}

// wholeRow returns the stored form of a document that needs no chunks. It spares scans the cost of reflection.
func wholeRow(raw bson.Raw, spans bool) (row core.Row, ok bool) {
	_, row.Summary, ok = raw.Lookup("summary").BinaryOK()
	if ok && spans {
		_, row.Spans, ok = raw.Lookup("spans").BinaryOK()
	}
	return core.Row{Summary: slices.Clone(row.Summary), Spans: slices.Clone(row.Spans)}, ok
}

// row returns a document's stored form. Its chunks may have gone since it was
// read; then d becomes the version that replaced it, or the row is the zero Row.
func (s *Store) row(ctx context.Context, d *turn, spans bool) (core.Row, error) {
	for d.SummaryBytes > 0 || spans && d.SpansBytes > 0 {
		var large []byte
		err := each(ctx, s.chunks, bson.M{"version": d.Version}, options.Find().SetSort(bson.M{"n": 1}), func(c *chunk) error {
			large = append(large, c.Data...)
			return nil
		})
		if err != nil {
			return core.Row{}, err
		}
		if len(large) == d.SummaryBytes+d.SpansBytes { // Of each pair, one is empty.
			return core.Row{Summary: slices.Concat(d.Summary, large[:d.SummaryBytes]), Spans: slices.Concat(d.Spans, large[d.SummaryBytes:])}, nil
		}
		read := d.Version
		if err := s.reread(ctx, d); err != nil {
			return core.Row{}, err
		} else if d.Version == read {
			return core.Row{}, fmt.Errorf("trace %s: some of its chunks are missing", d.ID)
		}
	}
	return core.Row{Summary: d.Summary, Spans: d.Spans}, nil
}

// reread makes d what is stored under its id, or leaves it only the id.
func (s *Store) reread(ctx context.Context, d *turn) error {
	*d = turn{ID: d.ID}
	err := s.turns.FindOne(ctx, bson.M{"_id": d.ID}, options.FindOne().SetProjection(projection(true))).Decode(d)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	}
	return err
}
