package rebuild

import (
	"context"
	"errors"
	"fmt"

	"github.com/spanloom/spanloom/internal/bus"
)

// Bounds of a batch.
const (
	batchMessages = 4096
	batchBytes    = 2 << 20
	// So many wait to be assembled, which lets the reader ask the server for more meanwhile.
	readAhead = 4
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
	plan
	log    bus.Stream
	batch  input
	inputs chan<- input
}

// read rides out outages of the bus. When ctx ends it returns nil, so that the later stages can drain.
func (j *Job) read(ctx context.Context, from State, inputs chan<- input) (failure error) {
	r, backoff := reader{log: j.Bus.Events(), batch: input{upTo: from.Cursor}, inputs: inputs}, j.backoff("reading the log")
	interrupted := backoff.Do(ctx, func() (err error) {
		r.plan, err = narrow(ctx, j.Bus, from)
		return err
	}) != nil || backoff.Do(ctx, func() error {
		err := r.scan(ctx)
		if _, rewound := errors.AsType[*bus.Break](err); rewound {
			failure, err = fmt.Errorf("the log is no longer the one that this rebuild began on: %w", err), nil
		}
		return err
	}) != nil
	if !interrupted && failure == nil {
		r.batch.upTo.Seq, r.batch.last = from.Log.Last, true
		_ = send(ctx, inputs, r.batch)
	}
	return failure
}

// scan goes on from where the batch ends.
func (r *reader) scan(ctx context.Context) error {
	at := &r.batch.upTo
	if err := r.check(ctx, at.Seq+1); err != nil {
		return err
	}
	if err := r.addAround(ctx, r.stretch.First); err != nil {
		return err
	}
	if at.Seq+1 < r.stretch.First {
		*at = bus.Position{Seq: r.stretch.First - 1}
	}
	err := r.log.Scan(ctx, ">", at.Seq+1, r.stretch.Last, func(m bus.Message) error {
		if m.Seq != at.Seq+1 {
			if err := r.check(ctx, m.Seq); err != nil {
				return err
			}
		}
		return r.add(ctx, m)
	})
	if err == nil && at.Seq <= r.stretch.Last {
		err = r.check(ctx, r.stretch.Last+1)
	}
	if err != nil {
		return err
	}
	return r.addAround(ctx, bus.End)
}

// addAround adds the messages outside the stretch that come before a sequence number.
func (r *reader) addAround(ctx context.Context, before uint64) error {
	for _, m := range r.around {
		if r.batch.upTo.Seq < m.Seq && m.Seq < before {
			if err := r.add(ctx, m); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *reader) add(ctx context.Context, m bus.Message) error {
	in := &r.batch
	in.messages, in.bytes, in.upTo = append(in.messages, m), in.bytes+len(m.Data), m.Position
	if len(in.messages) < batchMessages && in.bytes < batchBytes {
		return nil
	}
	err := send(ctx, r.inputs, *in)
	*in = input{upTo: in.upTo, messages: make([]bus.Message, 0, len(in.messages))}
	return err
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
