package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/pkg/events"
)

// Errors that tell why the log did not take a frame. Both may pass.
var (
	ErrFull  = errors.New("the log is full: it takes events again once they are assembled and trimmed")
	ErrNoLog = errors.New("no log answers: the assembler has not made it yet, or the bus has no leader")
)

var errNoAck = fmt.Errorf("the log did not acknowledge a frame: %w", nats.ErrTimeout)

// Frames in flight from one Publish. The server sheds load past 128 MB queued.
const (
	windowFrames = 2048
	windowBytes  = 8 << 20
)

// Frame is an encoded frame on its way to the log.
type Frame struct {
	Key  string
	Data []byte
	// Seq is set once the log has acknowledged the frame.
	Seq uint64
}

// Frames encodes events of one session under key.
func Frames(key string, list []events.Event) []Frame {
	encoded := events.Encode(list)
	frames := make([]Frame, len(encoded))
	for i, data := range encoded {
		frames[i] = Frame{Key: key, Data: data}
	}
	return frames
}

// Publish sends, in order, the frames that have no Seq yet, and sets it on
// those that the log acknowledges. It returns nil only if the log has them
// all. To retry, call it again with the same slice: a frame that is stored twice counts once.
func (b *Bus) Publish(ctx context.Context, frames []Frame) error {
	for len(frames) > 0 {
		n, size := 0, 0
		for n < min(len(frames), windowFrames) && size < windowBytes {
			size += len(frames[n].Data)
			n++
		}
		if err := b.publishWindow(ctx, frames[:n]); err != nil {
			return explain(err)
		}
		frames = frames[n:]
	}
	return nil
}

// Put stores one message on any of the pipeline's subjects, and returns its sequence number.
func (b *Bus) Put(ctx context.Context, subject string, data []byte) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout) // The client's own applies only where ctx has no deadline.
	defer cancel()
	ack, err := b.JS.Publish(ctx, subject, data)
	if err != nil {
		return 0, explain(err)
	}
	return ack.Sequence, nil
}

func (b *Bus) publishWindow(ctx context.Context, frames []Frame) error {
	w, err := b.acks.open(b.Conn, frames)
	if w == nil {
		return err
	}
	for i := range frames {
		if f := &frames[i]; f.Seq == 0 {
			if err := b.Conn.PublishRequest(b.In(f.Key), w.replyTo(i), f.Data); err != nil {
				b.acks.fail(w, i, err)
				break
			}
		}
	}
	timeout := time.NewTimer(RequestTimeout)
	defer timeout.Stop()
	select {
	case <-w.done:
	case <-timeout.C:
		b.acks.fail(w, 0, errNoAck)
	case <-ctx.Done():
		b.acks.fail(w, 0, ctx.Err())
	}
	return b.acks.close(w)
}

// JetStream's error codes.
const (
	codeStoreFailed           = 10077 // Among other causes, the stream is at its limit.
	codeInsufficientResources = 10023
)

// IsFull reports whether err says that a stream, or the server's disk, has no room.
func IsFull(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (api.ErrorCode == codeStoreFailed || api.ErrorCode == codeInsufficientResources)
}

func explain(err error) error {
	switch {
	case IsFull(err):
		return fmt.Errorf("%w (%w)", ErrFull, err)
	case errors.Is(err, jetstream.ErrNoStreamResponse), errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrStreamNotFound):
		return ErrNoLog
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		return nats.ErrDisconnected
	}
	return err
}
