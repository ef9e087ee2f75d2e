package rebuild

import (
	"context"
	"errors"
	"fmt"

	"github.com/spanloom/spanloom/internal/bus"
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

// reader cuts the log into batches. It makes no consumer, so the right to read is enough.
type reader struct {
	log    bus.Stream
	end    uint64
	batch  input
	inputs chan<- input
}

// read rides out outages of the bus. When ctx ends it returns nil, so that the later stages can drain.
func (j *Job) read(ctx context.Context, from State, inputs chan<- input) (failure error) {
	r := reader{j.Bus.Events(), from.Log.Last, input{upTo: from.Cursor}, inputs}
	interrupted := j.backoff("reading the log").Do(ctx, func() error {
		err := r.scan(ctx)
		if _, rewound := errors.AsType[*bus.Break](err); rewound {
			failure, err = fmt.Errorf("the log is no longer the one that this rebuild began on: %w", err), nil
		}
		return err
	})
	if interrupted == nil && failure == nil {
		r.batch.upTo.Seq, r.batch.last = r.end, true
		_ = send(ctx, inputs, r.batch)
	}
	return failure
}

func (r *reader) scan(ctx context.Context) error {
	if err := r.check(ctx, r.batch.upTo.Seq+1); err != nil {
		return err
	}
	err := r.log.Scan(ctx, ">", r.batch.upTo.Seq+1, r.end, func(m bus.Message) error {
		in := &r.batch
		if m.Seq != in.upTo.Seq+1 {
			if err := r.check(ctx, m.Seq); err != nil {
				return err
			}
		}
		in.messages, in.bytes, in.upTo = append(in.messages, m), in.bytes+len(m.Data), m.Position
		if len(in.messages) < batchMessages && in.bytes < batchBytes {
			return nil
		}
		err := send(ctx, r.inputs, *in)
		*in = input{upTo: in.upTo, messages: make([]bus.Message, 0, len(in.messages))}
		return err
	})
	if err != nil {
		return err
	}
	return r.check(ctx, r.end+1)
}

// check finds out why the messages before next are missing: erasure leaves holes that
// are no loss, and those of retention are counted. It returns a *bus.Break only for a log that was rewound.
func (r *reader) check(ctx context.Context, next uint64) error {
	at := r.batch.upTo
	err := r.log.Check(ctx, at)
	if broke, ok := errors.AsType[*bus.Break](err); ok && !broke.Rewound {
		r.batch.trimmed, err = r.batch.trimmed+min(broke.Resume.Seq, next-1)-at.Seq, nil
	}
	return err
}
