package core

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Source calls offer with every row that may match a filter, once each, until it fails.
type Source func(ctx context.Context, f *Filter, offer func(Row) error) error

// Find is sinks.Reader.Find over a source that has no order. The source does
// well to begin with the newest rows, and to heed the filter's From as it rises.
func Find(ctx context.Context, q sinks.Query, source Source) (sinks.Page, error) {
	p, err := NewPager(q)
	if err != nil {
		return sinks.Page{}, err
	}
	if err := source(ctx, p.Filter, p.Offer); err != nil {
		return sinks.Page{}, err
	}
	return p.Page(), nil
}

// Scan is sinks.Reader.Scan over a source. The source reads ahead on a
// goroutine of its own, while the caller's decodes and visits.
func Scan(ctx context.Context, q sinks.Query, source Source, visit func(*trace.Summary) error) error {
	f, err := NewFilter(q)
	if err != nil {
		return err
	}
	reading, stop := context.WithCancel(ctx)
	chunks := make(chan []Row, 4)
	var reader errgroup.Group
	defer reader.Wait() //nolint:errcheck // On an early return, the reader's error is only that it was stopped.
	defer stop()
	reader.Go(func() error {
		defer close(chunks)
		return readAhead(reading, f, source, chunks)
	})
	var s trace.Summary
	for chunk := range chunks {
		for _, row := range chunk {
			ok, err := f.match(row, &s, nil)
			if ok {
				err = visit(&s)
			}
			if err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return reader.Wait()
}

func readAhead(ctx context.Context, f *Filter, source Source, chunks chan<- []Row) error {
	const chunkBytes = 256 << 10
	var chunk []Row
	size := 0
	send := func() error {
		select {
		case chunks <- chunk:
			chunk, size = make([]Row, 0, len(chunk)), 0
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := source(ctx, f, func(row Row) error {
		if chunk, size = append(chunk, row), size+len(row.Summary)+len(row.Spans); size < chunkBytes {
			return nil
		}
		return send()
	})
	if err != nil {
		return err
	}
	return send()
}
