package core

import (
	"context"
	"runtime"
	"slices"
	"sync"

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

// Scan is sinks.Reader.Scan over a source. One goroutine reads chunks of rows, a
// few decode them, and the caller's runs the caller's code: Where and visit.
func Scan(ctx context.Context, q sinks.Query, source Source, visit func(*trace.Summary) error) error {
	where := q.Where
	q.Where = nil
	f, err := NewFilter(q)
	if err != nil {
		return err
	}
	decoders := min(runtime.GOMAXPROCS(0), 3) // More would wait for the source.
	s := newScan(f, 4*decoders)
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop(nil)
	running.Go(func() {
		defer close(s.decoded)
		var decoding sync.WaitGroup
		defer decoding.Wait()
		defer close(s.read)
		for range decoders {
			decoding.Go(func() { s.decode(stop) })
		}
		if err := s.fill(ctx, source); err != nil {
			stop(err)
		}
	})
	for c := range s.decoded {
		if ctx.Err() != nil {
			break
		}
		for i := range c.matches {
			if where == nil || where(&c.matches[i]) {
				if err := visit(&c.matches[i]); err != nil {
					return err
				}
			}
		}
		s.free <- c
	}
	return context.Cause(ctx)
}

// scan passes a few chunks round. Each channel has room for all of them, so no send waits.
type scan struct {
	*Filter
	free, read, decoded chan *chunk
}

type chunk struct {
	rows    []Row
	matches []trace.Summary
}

func newScan(f *Filter, chunks int) *scan {
	s := &scan{f, make(chan *chunk, chunks), make(chan *chunk, chunks), make(chan *chunk, chunks)}
	for range chunks {
		s.free <- new(chunk)
	}
	return s
}

func (s *scan) fill(ctx context.Context, source Source) error {
	const chunkBytes = 96 << 10 // Its summaries stay in the processor's cache.
	c, size := <-s.free, 0
	err := source(ctx, s.Filter, func(row Row) error {
		if c.rows, size = append(c.rows, row), size+len(row.Summary)+len(row.Spans); size < chunkBytes {
			return nil
		}
		s.read <- c
		select {
		case c = <-s.free:
			c.rows, size = c.rows[:0], 0
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err == nil {
		s.read <- c
	}
	return err
}

func (s *scan) decode(fail func(error)) {
	for c := range s.read {
		summaries, n := slices.Grow(c.matches[:0], len(c.rows))[:len(c.rows)], 0
		for _, row := range c.rows {
			if ok, err := s.match(row, &summaries[n], nil); err != nil {
				fail(err)
			} else if ok {
				n++
			}
		}
		c.matches = summaries[:n]
		s.decoded <- c
	}
}
