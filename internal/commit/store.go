package commit

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
)

// Store is one partition's part of TRACES. A write that returns an error may
// have been stored all the same, or may be stored later.
type Store interface {
	Getter
	// Head returns the latest record, from the leader, or bus.ErrNoMessage.
	Head(ctx context.Context) (bus.Message, error)
	// Append stores a record if the latest is still the one at sequence number after, or none for 0.
	Append(ctx context.Context, after uint64, record []byte) (seq uint64, err error)
	PutChunk(ctx context.Context, chunk []byte) (seq uint64, err error)
	// Scan visits the records from one sequence number to another.
	Scan(ctx context.Context, from, to uint64, visit func(bus.Message) error) error
}

// A write that is lost with a dying leader should be tried again as soon as there is a new one.
const writeTimeout = 2 * time.Second

// Subject returns the subject of a partition's records.
func Subject(names bus.Names, partition int) string {
	return names.Subject("traces", strconv.Itoa(partition))
}

// NewStore returns a partition's Store on JetStream.
func NewStore(b *bus.Bus, partition int) Store {
	return &jetStore{b.Traces(), b.JS, Subject(b.Names, partition), b.Subject("chunks", strconv.Itoa(partition))}
}

type jetStore struct {
	bus.Stream
	js              jetstream.JetStream
	records, chunks string
}

func (s *jetStore) Head(ctx context.Context) (bus.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return s.Last(ctx, s.records)
}

func (s *jetStore) Append(ctx context.Context, after uint64, record []byte) (uint64, error) {
	return s.publish(ctx, s.records, record, jetstream.WithExpectLastSequencePerSubject(after))
}

func (s *jetStore) PutChunk(ctx context.Context, chunk []byte) (uint64, error) {
	return s.publish(ctx, s.chunks, chunk)
}

func (s *jetStore) publish(ctx context.Context, subject string, data []byte, opts ...jetstream.PublishOpt) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	ack, err := s.js.Publish(ctx, subject, data, opts...)
	if err != nil {
		return 0, err
	}
	return ack.Sequence, nil
}

func (s *jetStore) Scan(ctx context.Context, from, to uint64, visit func(bus.Message) error) error {
	return s.Stream.Scan(ctx, s.records, from, to, visit)
}
