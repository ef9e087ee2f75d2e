// Package commit is the chain of records that a partition's owner publishes to
// TRACES. Each record expects the one before, so one compare-and-set is output,
// checkpoint and fence together: a stale owner can commit nothing.
package commit

import (
	"context"
	"fmt"
	"math"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/wire"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

const (
	recordVersion = 1
	unlimited     = math.MaxInt32
)

// chunkBytes leaves room for the rest of a record. The simulation makes it small.
var chunkBytes = events.MaxFrameBytes - 64<<10

// Record is one link of a partition's chain.
type Record struct {
	Writer   uint64       // Random for each claim.
	Serial   uint64       // Counts the partition's records, across writers.
	Cursor   bus.Position // How far in the log the owner had read.
	Snapshot Snapshot     // The latest.
	// Reissues is when the record that this one stands in for was stored; see Reissue.
	Reissues events.Time

	// The encoded results stand in the record, or if they are too large, in chunks before it.
	inline []byte
	chunks []uint64
}

// Snapshot points to a stored state of the assembler.
type Snapshot struct {
	Chunks []uint64
	Serial uint64       // Of the record that brought it. Later records hold results that it lacks.
	Cursor bus.Position // Where a successor starts reading.
	Floor  uint64       // The oldest message of the log that a successor needs.
}

// Decode reads a record. Its results are decoded only on request.
func Decode(data []byte) (*Record, error) {
	r, c := new(Record), wire.Reader(data)
	if r.fields(c); c.Err() != nil {
		return nil, fmt.Errorf("decode commit record: %w", c.Err())
	}
	return r, nil
}

func (r *Record) encode() []byte {
	c := wire.Writer(make([]byte, 0, len(r.inline)+128))
	r.fields(c)
	return c.Bytes()
}

func (r *Record) fields(c *wire.Codec) {
	at := c.Begin()
	c.Version("commit record", recordVersion)
	c.Binary(&r.inline)
	seqs(c, &r.chunks)
	wire.Int(c, &r.Writer)
	wire.Int(c, &r.Serial)
	position(c, &r.Cursor)
	seqs(c, &r.Snapshot.Chunks)
	wire.Int(c, &r.Snapshot.Serial)
	position(c, &r.Snapshot.Cursor)
	wire.Int(c, &r.Snapshot.Floor)
	wire.Int(c, &r.Reissues)
	c.End(at)
}

func seqs(c *wire.Codec, list *[]uint64) {
	wire.List(c, list, unlimited, func(seq *uint64, c *wire.Codec) { wire.Int(c, seq) })
}

func position(c *wire.Codec, p *bus.Position) {
	wire.Int(c, &p.Seq)
	wire.Int(c, &p.Time)
}

// Getter reads one message of TRACES, or gives bus.ErrNoMessage.
type Getter interface {
	Get(ctx context.Context, seq uint64) (bus.Message, error)
}

// Results returns the record's results. It gives bus.ErrNoMessage if their chunks have been trimmed.
func (r *Record) Results(ctx context.Context, from Getter) (results []trace.Result, err error) {
	data := r.inline
	if len(r.chunks) > 0 {
		if data, err = readChunks(ctx, from, r.chunks); err != nil {
			return nil, err
		}
	}
	if len(data) == 0 {
		return nil, nil
	}
	c := wire.Reader(data)
	if resultFields(c, &results); c.Err() != nil {
		return nil, fmt.Errorf("decode results: %w", c.Err())
	}
	return results, nil
}

func encodeResults(results []trace.Result) []byte {
	if len(results) == 0 {
		return nil
	}
	c := wire.Writer(nil)
	resultFields(c, &results)
	return c.Bytes()
}

func resultFields(c *wire.Codec, results *[]trace.Result) {
	c.Packed(unlimited, func(c *wire.Codec) { wire.List(c, results, unlimited, (*trace.Result).Fields) })
}

func readChunks(ctx context.Context, from Getter, chunks []uint64) (data []byte, err error) {
	for _, seq := range chunks {
		m, err := from.Get(ctx, seq)
		if err != nil {
			return nil, fmt.Errorf("read chunk %d: %w", seq, err)
		}
		data = append(data, m.Data...)
	}
	return data, nil
}
