package mongo

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Trace implements sinks.Reader.
func (s *Store) Trace(ctx context.Context, id events.TraceID) (trace.Trace, error) {
	d := turn{ID: id}
	if err := s.reread(ctx, &d); err != nil {
		return trace.Trace{}, err
	}
	row, err := s.row(ctx, &d, true)
	if err != nil {
		return trace.Trace{}, err
	}
	return row.Decode()
}

// selection returns a filter as a query, with the index to use. It holds only
// numbers and ids, so no text from a user can become an operator.
func selection(f *core.Filter) (query bson.M, index bson.D) {
	query, index = bson.M{"at": bson.M{"$gte": f.From, "$lte": f.To}}, byTime
	if len(f.Terms) > 0 { // The index gives the rarest term in order of time, and the server checks the others.
		query["terms"], index = in([]core.Term{f.Terms[0], core.Unlisted}), byTerm
	}
	if len(f.Terms) > 1 {
		query["$nor"] = bson.A{bson.M{"terms": bson.M{"$not": bson.M{"$all": f.Terms}, "$ne": core.Unlisted}}}
	}
	if f.Traces.Digits > 0 {
		query["_id"] = bson.M{"$gte": f.Traces.Low, "$lte": f.Traces.High}
	}
	if f.Traces.Digits >= core.TraceDigits {
		index = byID
	}
	return query, index
}

// offerAll offers the turns that a query finds.
func (s *Store) offerAll(ctx context.Context, query bson.M, opts *options.FindOptionsBuilder, spans bool, offer func(core.Row) error) error {
	return eachRaw(ctx, s.turns, query, opts.SetProjection(projection(spans)), func(raw bson.Raw) error {
		if row, ok := wholeRow(raw, spans); ok {
			return offer(row)
		}
		var d turn
		if err := bson.Unmarshal(raw, &d); err != nil {
			return err
		}
		row, err := s.row(ctx, &d, spans)
		if err != nil || len(row.Summary) == 0 {
			return err
		}
		return offer(row)
	})
}

// Scan implements sinks.Reader.
func (s *Store) Scan(ctx context.Context, q sinks.Query, visit func(*trace.Summary) error) error {
	return core.Scan(ctx, q, func(ctx context.Context, f *core.Filter, offer func(core.Row) error) error {
		query, index := selection(f)
		if q.Since == 0 && q.Until == 0 && len(query) == 1 {
			index = bson.D{{Key: "$natural", Value: 1}}
		}
		return s.offerAll(ctx, query, options.Find().SetHint(index), f.InSpans, offer)
	}, visit)
}

var errFull = errors.New("the page is full")

// Find implements sinks.Reader.
func (s *Store) Find(ctx context.Context, q sinks.Query) (sinks.Page, error) {
	p, err := core.NewPager(q)
	if err != nil {
		return sinks.Page{}, err
	}
	query, index := selection(p.Filter)
	query["$and"] = bson.A{bson.M{"$nor": bson.A{bson.M{"at": p.Below.When, "_id": bson.M{"$gte": p.Below.ID}}}}}
	opts := options.Find().SetHint(index).SetSort(byTime).SetBatchSize(int32(max(p.Missing(), sinks.DefaultLimit+1)))
	err = s.offerAll(ctx, query, opts, p.InSpans, func(row core.Row) error {
		if err := p.Offer(row); err != nil || p.Missing() > 0 {
			return err
		}
		return errFull
	})
	if err != nil && !errors.Is(err, errFull) {
		return sinks.Page{}, err
	}
	return p.Page(), nil
}
