package bus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	probeEvery   = 200 * time.Millisecond
	probeTimeout = time.Second
	// Probes are most of what an idle assembler does, so they slow down once the
	// stream has been still for so many. Its time moves in steps of at most 500 ms.
	stillProbes, stillEvery = 15, 500 * time.Millisecond
	stallProbes             = 6 // A consumer that owes a message for this many probes is taken for dead.
	// A replica may be ahead of the leader for a moment, and one that has just woken may think it leads.
	replicaDoubt = 2 * time.Second
	// A filtered reader passes over others' messages all the time. It checks for a gap only after so many.
	longJump = 1024
)

// Break says that a stream does not go on from where a reader stopped.
// JetStream would move the reader on without a word.
type Break struct {
	// Rewound says that the stream was cut back or made anew, and reuses
	// sequence numbers. Otherwise, messages were deleted before they were read.
	Rewound bool
	From    Position // Where the reader was.
	Resume  Position // Reading goes on after this.
}

func (b *Break) Error() string {
	if b.Rewound {
		return fmt.Sprintf("the stream was rewound from sequence %d to %d", b.From.Seq, b.Resume.Seq)
	}
	return fmt.Sprintf("sequences %d to %d were deleted unread", b.From.Seq+1, b.Resume.Seq)
}

// Check returns a *Break if the stream does not go on from at. A reader at the zero position has missed nothing.
func (s Stream) Check(ctx context.Context, at Position) error {
	if at.Seq == 0 {
		return nil
	}
	info, err := s.Info(ctx)
	if err == nil && info.State.LastSeq < at.Seq && info.Config.Replicas > 1 {
		retry.Sleep(ctx, replicaDoubt)
		info, err = s.Info(ctx)
	}
	if err != nil {
		return err
	}
	state := &info.State
	rewound := state.LastSeq < at.Seq
	if !rewound && at.Time != 0 {
		m, err := s.Get(ctx, at.Seq)
		if err != nil && !errors.Is(err, ErrNoMessage) {
			return err
		}
		rewound = err == nil && m.Time != at.Time
	}
	if !rewound {
		return gap(at, state)
	}
	resume := state.LastSeq
	if m, err := s.Since(ctx, at.Time+1); err == nil {
		resume = m.Seq - 1
	} else if !errors.Is(err, ErrNoMessage) {
		return err
	}
	return &Break{Rewound: true, From: at, Resume: Position{Seq: min(resume, at.Seq-1)}}
}

func gap(at Position, state *jetstream.StreamState) error {
	if at.Seq > 0 && state.FirstSeq > at.Seq+1 {
		return &Break{From: at, Resume: Position{Seq: state.FirstSeq - 1}}
	}
	return nil
}

// Reader is what Follow calls. Calls never overlap, and an error ends Follow.
type Reader struct {
	Subjects []string // None means the whole stream.
	Message  func(Message) error
	// CaughtUp, if set, is called a few times a second while nothing is left to
	// read and the stream's leader answers. It gets the stream's end and the server's time.
	CaughtUp func(end Position, now events.Time) error
	// Patience, if set, says from 0 to 1 how much longer Follow should leave messages to gather.
	Patience func() float64
}

// Follow delivers the messages that come after a position, in order and with
// none left out, until ctx ends or it can no longer promise that. It does not
// recover by itself: call it again from the last position, or from the Resume of a *Break.
func (s Stream) Follow(ctx context.Context, after Position, r Reader) error {
	reconnects := s.bus.Conn.Stats().Reconnects
	if err := s.Check(ctx, after); err != nil {
		return err
	}
	createCtx, cancelCreate := context.WithTimeout(ctx, 2*probeTimeout) // It may have been placed on a node that just died.
	defer cancelCreate()
	consumer, err := s.bus.JS.CreateConsumer(createCtx, s.Name, jetstream.ConsumerConfig{
		FilterSubjects: r.Subjects, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after.Seq + 1,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	})
	if err != nil {
		return fmt.Errorf("follow %s: %w", s.Name, explain(err))
	}
	// Not waited for: the server also removes it once it is idle.
	defer s.bus.Conn.Publish(s.api("CONSUMER.DELETE")+"."+consumer.CachedInfo().Name, nil) //nolint:errcheck

	ctx, stop := context.WithCancelCause(ctx)
	f := &follower{Stream: s, Reader: r, at: after, reconnects: reconnects}
	defer func() {
		stop(nil)
		f.mu.Lock() // Waits for a delivery that is under way; later ones see that the context is over.
		defer f.mu.Unlock()
	}()
	sub, err := s.pull(consumer.CachedInfo().Name, r.Patience, func(m *nats.Msg) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.deliver(ctx, m)
	}, stop)
	if err != nil {
		return fmt.Errorf("follow %s: %w", s.Name, err)
	}
	defer sub.Unsubscribe() //nolint:errcheck // Fails only once the connection is closed.

	probes := time.NewTimer(probeEvery)
	defer probes.Stop()
	for {
		if probes.Reset(probeEvery); f.still >= stillProbes {
			probes.Reset(retry.UntilNext(stillEvery))
		}
		if err := f.probe(ctx); err != nil {
			stop(err)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-probes.C:
		}
	}
}

// Poll is Follow for a client that may not make consumers, and for at most one
// subject. A message comes a moment later, and costs the server more.
func (s Stream) Poll(ctx context.Context, at Position, r Reader) error {
	subject := ">"
	if len(r.Subjects) > 1 {
		return errors.New("poll: more than one subject")
	} else if len(r.Subjects) == 1 {
		subject = r.Subjects[0]
	}
	for {
		if err := s.Check(ctx, at); err != nil {
			return err
		}
		info, err := s.Info(ctx)
		if err != nil {
			return err
		}
		if end := endOf(info); end.Seq > at.Seq {
			if err := s.Scan(ctx, subject, at.Seq+1, end.Seq, r.Message); err != nil {
				return err
			}
			at = end
		}
		if r.CaughtUp != nil {
			err = r.CaughtUp(at, events.At(info.TimeStamp))
		}
		if err == nil && !retry.Sleep(ctx, probeEvery) {
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
	}
}

func endOf(info *jetstream.StreamInfo) Position {
	return Position{info.State.LastSeq, events.At(info.State.LastTime)}
}

type follower struct {
	Stream
	Reader
	reconnects uint64

	mu        sync.Mutex
	at        Position
	delivered uint64 // The consumer's own count, which has no gaps.

	probed  uint64 // delivered, at the last probe.
	stalled int
	still   int // Probes in a row that found the reader at the stream's end.
	// What the last probe that found nothing owed took for the stream's end, and the time.
	end   Position
	endAt events.Time
}

func (f *follower) deliver(ctx context.Context, m *nats.Msg) error {
	meta, err := m.Metadata()
	if err != nil {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if f.delivered++; meta.Sequence.Consumer != f.delivered {
		return errors.New("a delivery was lost")
	}
	next := Position{meta.Sequence.Stream, events.At(meta.Timestamp)}
	if jump := next.Seq - f.at.Seq; jump != 1 && (len(f.Subjects) == 0 || jump > longJump || next.Time.Sub(f.at.Time) > time.Second) {
		if err := f.Check(ctx, f.at); err != nil {
			return err
		}
	}
	f.at = next
	return f.Message(Message{f.at, m.Subject, m.Data})
}

// probe asks the leader whether silence means that there is nothing to read.
func (f *follower) probe(ctx context.Context) error {
	f.mu.Lock()
	at, delivered := f.at, f.delivered
	f.mu.Unlock()
	if delivered != f.probed {
		f.probed, f.stalled, f.still = delivered, 0, 0
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	info, err := f.Info(ctx)
	if err != nil {
		return err
	}
	if f.bus.Conn.Stats().Reconnects != f.reconnects || info.State.LastSeq < at.Seq {
		return errors.New("the connection or the stream changed")
	}
	if f.still++; info.State.LastSeq != at.Seq {
		f.still = 0
	}
	owed, err := f.owed(ctx, at.Seq, info.State.LastSeq)
	if err != nil {
		return err
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if f.delivered != delivered || ctx.Err() != nil {
		return nil
	}
	if err := gap(at, &info.State); err != nil {
		return err
	}
	if owed {
		if f.stalled++; f.stalled >= stallProbes {
			return errors.New("the consumer stopped delivering")
		}
		return nil
	}
	end, now := endOf(info), events.At(info.TimeStamp)
	if f.stalled = 0; end.Seq > at.Seq {
		// A deposed leader may have said that nothing is owed, so it takes two probes to pass over anything.
		end, now, f.end, f.endAt = f.end, f.endAt, end, now
		if end.Seq < at.Seq || now == 0 {
			return nil
		}
		f.at = end
	}
	if f.CaughtUp == nil {
		return nil
	}
	return f.CaughtUp(f.at, now)
}

// owed reports whether the reader's subjects have a message after seq.
func (f *follower) owed(ctx context.Context, seq, last uint64) (bool, error) {
	if seq == last {
		return false, nil
	}
	subjects := f.Subjects
	if len(subjects) == 0 {
		subjects = []string{">"}
	}
	for _, subject := range subjects {
		if _, err := f.Next(ctx, subject, seq+1); !errors.Is(err, ErrNoMessage) {
			return err == nil, err
		}
	}
	return false, nil
}
