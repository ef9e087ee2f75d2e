package rebuild

import (
	"context"
	"errors"
	"fmt"

	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// Bounds of a batch. Three are in flight, and their results are several times their size.
const (
	batchMessages = 4096
	batchBytes    = 2 << 20
)

// input is a batch of the log.
type input struct {
	messages []bus.Message
	bytes    int
	upTo     bus.Position
	trimmed  uint64
	last     bool
}

var errEnd = errors.New("the end of the rebuild's log")

// read rides out outages of the bus. When ctx ends it returns nil, so that the later stages can drain.
func (j *Job) read(ctx context.Context, from State, inputs chan<- input) error {
	in, end := input{upTo: from.Cursor}, from.Log.Last
	reader := bus.Reader{
		Message: func(m bus.Message) error {
			if m.Seq <= end {
				in.messages, in.bytes, in.upTo = append(in.messages, m), in.bytes+len(m.Data), m.Position
			}
			if m.Seq >= end {
				return errEnd
			}
			if len(in.messages) < batchMessages && in.bytes < batchBytes {
				return nil
			}
			err := send(ctx, inputs, in)
			in = input{upTo: in.upTo, messages: make([]bus.Message, 0, len(in.messages))}
			return err
		},
		CaughtUp: func(bus.Position, events.Time) error { return errEnd }, // The last messages were erased.
	}
	for backoff := j.backoff("reading the log"); in.upTo.Seq < end; {
		before := in.upTo
		err := j.Bus.Events().Follow(ctx, in.upTo, reader)
		broke, isBreak := errors.AsType[*bus.Break](err)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, errEnd):
			in.upTo.Seq = end
		case isBreak && broke.Rewound:
			return fmt.Errorf("the log is no longer the one that this rebuild began on: %w", broke)
		case isBreak:
			in.trimmed, in.upTo = in.trimmed+min(broke.Resume.Seq, end)-in.upTo.Seq, broke.Resume
		case in.upTo == before: // One that got somewhere may only have waited long for a slow sink.
			_ = backoff.Wait(ctx, err)
		}
	}
	in.last = true
	_ = send(ctx, inputs, in)
	return nil
}
