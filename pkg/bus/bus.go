// Package bus connects to a pipeline's NATS server. Package consumer reads
// through the connection. It also takes events that you make yourself, though
// an agent is better served by package tracer, which masks, queues and retries.
package bus

import (
	"context"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// What an empty Config means.
const (
	DefaultURL    = bus.DefaultURL
	DefaultPrefix = bus.DefaultPrefix
)

// Errors that callers may want to tell apart.
var (
	ErrFull      = bus.ErrFull      // The log takes no events until it is trimmed.
	ErrNoLog     = bus.ErrNoLog     // No assembler has made the log yet, or the bus has no leader.
	ErrNoMessage = bus.ErrNoMessage // The log does not hold what was asked for.
)

type (
	// Config says how to reach a pipeline: by URL and Prefix, with Credentials
	// (a .creds file) or a Token, and for TLS the PEM files CA, Cert and Key.
	Config = bus.Config
	// Frame is encoded events on their way to the log. Its Seq is set once they are there.
	Frame = bus.Frame
	// Message is a frame in the log: its Data, Subject, Seq and Time.
	Message = bus.Message
)

// Bus is a connection to a pipeline. It reconnects for ever, and is safe for
// concurrent use. Only Connect makes one.
type Bus interface {
	bus.Handle

	// Publish returns nil only if the log has every frame. To retry, call it
	// again with the same slice: a frame that is stored twice counts once.
	Publish(ctx context.Context, frames []Frame) error
	// Frame returns the log's message at seq, or ErrNoMessage.
	Frame(ctx context.Context, seq uint64) (Message, error)
	// ScanKey visits, in order, the messages under one key between two sequence numbers, both included.
	ScanKey(ctx context.Context, key string, from, to uint64, visit func(Message) error) error
	// Tombstones returns the sessions that have been erased.
	Tombstones(ctx context.Context) ([]events.SessionDigest, error)
	// Close ends the connection, and fails what is in flight.
	Close()
}

// Connect opens a connection.
func Connect(cfg Config) (Bus, error) {
	b, err := bus.Connect(cfg)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// Key returns the subject token of a session: the id itself if it is plain, and else ~ and its digest.
func Key(session string) string { return bus.Key(session) }

// Frames encodes events of one session, under that session's key.
func Frames(key string, list []events.Event) []Frame { return bus.Frames(key, list) }
