package commit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/trace"
)

// ErrFenced says that another owner has claimed the partition. The record
// that met it may or may not be in the chain; the new owner reads which.
var ErrFenced = errors.New("another assembler has claimed the partition")

// Bounds of one record, so that a consumer can hold several. A single trace may pass them.
const (
	recordResults = 1024
	recordSpans   = 8192
)

// Retrier calls try until it returns nil, or gives up with an error.
type Retrier interface {
	Do(ctx context.Context, try func() error) error
}

// Chain is an owner's hold on a partition. After any error it is of no further use.
type Chain struct {
	store   Store
	retrier Retrier
	head    Record
	seq     uint64
}

// Head reads a partition's latest record and its sequence number. A partition without any has the zero record.
func Head(ctx context.Context, store Store) (*Record, uint64, error) {
	m, err := store.Head(ctx)
	if errors.Is(err, bus.ErrNoMessage) {
		return &Record{}, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	record, err := Decode(m.Data)
	return record, m.Seq, err
}

// Claim takes a partition from whoever had it.
func Claim(ctx context.Context, store Store, retrier Retrier) (*Chain, error) {
	head, seq, err := Head(ctx, store)
	if err != nil {
		return nil, err
	}
	c := &Chain{store: store, retrier: retrier, seq: seq}
	c.head = Record{Writer: rand.Uint64(), Serial: head.Serial, Cursor: head.Cursor, Snapshot: head.Snapshot}
	return c, c.append(ctx, c.head)
}

// Seq returns the sequence number in TRACES of the latest record.
func (c *Chain) Seq() uint64 { return c.seq }

// Head returns the latest record, without its results.
func (c *Chain) Head() *Record { return &c.head }

// Recover returns the assembler as the chain leaves it: the snapshot, less what
// later records have closed. It goes on after the snapshot's Cursor.
// An error that is bus.ErrNoMessage says that someone has deleted a part of the chain.
func (c *Chain) Recover(ctx context.Context, cfg assembler.Config) (*assembler.Assembler, error) {
	snapshot := &c.head.Snapshot
	a, from := assembler.New(cfg), uint64(1)
	if len(snapshot.Chunks) > 0 {
		data, err := readChunks(ctx, c.store, snapshot.Chunks)
		if err != nil {
			return nil, err
		}
		if a, err = assembler.Restore(cfg, data); err != nil {
			return nil, err
		}
		from = snapshot.Chunks[0]
	}
	serial := snapshot.Serial
	err := c.store.Scan(ctx, from, c.seq, func(m bus.Message) error {
		record, err := Decode(m.Data)
		if err != nil || record.Serial != serial+1 {
			return err
		}
		serial++
		results, err := record.Results(ctx, c.store)
		for i := range results {
			a.Recover(&results[i].Summary)
		}
		return err
	})
	if err == nil && serial != c.head.Serial {
		err = fmt.Errorf("record %d of the chain: %w", serial+1, bus.ErrNoMessage)
	}
	return a, err
}

// Commit publishes results, and returns nil once they are all in the chain.
func (c *Chain) Commit(ctx context.Context, cursor bus.Position, results []trace.Result) error {
	for len(results) > 0 {
		n, spans := 0, 0
		for n < min(len(results), recordResults) && spans < recordSpans {
			spans += len(results[n].Spans)
			n++
		}
		record := c.head
		record.Cursor = furthest(record.Cursor, cursor)
		if err := c.attach(ctx, &record, results[:n]); err != nil {
			return err
		}
		if err := c.append(ctx, record); err != nil {
			return err
		}
		results = results[n:]
	}
	return nil
}

// attach puts results in a record, or if they are too large, in chunks that it points to.
func (c *Chain) attach(ctx context.Context, record *Record, results []trace.Result) (err error) {
	if record.inline = encodeResults(results); len(record.inline) > chunkBytes {
		record.chunks, err = c.putChunks(ctx, record.inline)
		record.inline = nil
	}
	return err
}

// furthest keeps the chain's cursor from going back while a successor reads up to it again.
func furthest(a, b bus.Position) bus.Position {
	if a.Seq > b.Seq {
		return a
	}
	return b
}

// Save commits a snapshot of a, all of whose results must have been committed,
// and returns its size. cursor is a's place in the log.
func (c *Chain) Save(ctx context.Context, cursor bus.Position, a *assembler.Assembler) (int, error) {
	data, floor := a.Snapshot()
	chunks, err := c.putChunks(ctx, data)
	if err != nil {
		return 0, err
	}
	record := c.head
	record.Cursor = furthest(record.Cursor, cursor)
	record.Snapshot = Snapshot{Chunks: chunks, Serial: record.Serial + 1, Cursor: cursor, Floor: floor}
	return len(data), c.append(ctx, record)
}

// Rewind moves the cursor back, after the log has been. Save must follow.
func (c *Chain) Rewind(to bus.Position) { c.head.Cursor = to }

func (c *Chain) putChunks(ctx context.Context, data []byte) (chunks []uint64, err error) {
	for chunk := range slices.Chunk(data, chunkBytes) {
		var seq uint64
		// A chunk that is stored twice is only garbage: nothing points to the first.
		if err := c.retrier.Do(ctx, func() (err error) { seq, err = c.store.PutChunk(ctx, chunk); return err }); err != nil {
			return nil, err
		}
		chunks = append(chunks, seq)
	}
	return chunks, nil
}

func (c *Chain) append(ctx context.Context, record Record) error {
	record.Serial++
	data, fenced := record.encode(), false
	var seq uint64
	err := c.retrier.Do(ctx, func() (failure error) {
		if seq, failure = c.store.Append(ctx, c.seq, data); failure == nil {
			return nil
		}
		// No error tells whether this attempt, or an earlier one, was stored. The head does.
		head, headSeq, err := Head(ctx, c.store)
		if err != nil || headSeq == c.seq {
			return failure
		}
		seq, fenced = headSeq, head.Writer != record.Writer || head.Serial != record.Serial
		return nil
	})
	if fenced {
		return ErrFenced
	}
	if err == nil {
		record.inline, record.chunks = nil, nil
		c.head, c.seq = record, seq
	}
	return err
}
