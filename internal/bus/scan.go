package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
)

// End is the bound of a scan that goes to the end of the stream.
const End = math.MaxUint64

const (
	firstBatch    = 16 // Most scans want a few frames from the middle of a session.
	maxBatch      = 4096
	maxBatchBytes = 8 << 20
)

// Scan visits, in order, the messages on a subject from sequence from to
// sequence to, both included. It needs no consumer. The subject may hold wildcards.
func (s Stream) Scan(ctx context.Context, subject string, from, to uint64, visit func(Message) error) error {
	for batch := firstBatch; from <= to; batch = min(4*batch, maxBatch) {
		list, err := s.directBatch(ctx, getRequest{NextFor: subject, Seq: max(from, 1), Batch: int(min(uint64(batch-1), to-from)) + 1, MaxBytes: maxBatchBytes})
		if len(list) == 0 {
			if err != nil && ctx.Err() != nil {
				return err
			}
			// A replica that lags would end the scan early, so the leader has the last word.
			m, err := s.Next(ctx, subject, from)
			if errors.Is(err, ErrNoMessage) {
				return nil
			}
			if err != nil {
				return err
			}
			list = []Message{m}
		}
		for _, m := range list {
			if m.Seq > to {
				return nil
			}
			if err := visit(m); err != nil {
				return err
			}
			from = m.Seq + 1
		}
	}
	return nil
}

// directBatch returns the messages of one batched read, or those that came before it failed.
func (s Stream) directBatch(ctx context.Context, req getRequest) (list []Message, err error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	replies, err := s.bus.Conn.SubscribeSync(s.bus.Conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer replies.Unsubscribe() //nolint:errcheck // Fails only once the connection is closed.
	body, _ := json.Marshal(req)
	if err := s.bus.Conn.PublishRequest(s.api("DIRECT.GET"), replies.Subject, body); err != nil {
		return nil, err
	}
	reconnects := s.bus.Conn.Stats().Reconnects
	for {
		reply, err := replies.NextMsgWithContext(ctx)
		if err != nil || s.bus.Conn.Stats().Reconnects != reconnects { // A reconnection may have dropped some.
			return list, err
		}
		m, ok := fromDirect(reply)
		if !ok {
			return list, nil
		}
		list = append(list, m)
	}
}

// ScanKey is Scan over the log's frames under one key.
func (b *Bus) ScanKey(ctx context.Context, key string, from, to uint64, visit func(Message) error) error {
	subject, err := b.KeySubject(ctx, key)
	if err != nil {
		return err
	}
	return b.Events().Scan(ctx, subject, from, to, visit)
}

// KeySubject returns the subject under which the log stores a key's frames.
func (b *Bus) KeySubject(ctx context.Context, key string) (string, error) {
	if !ValidKey(key) {
		return "", fmt.Errorf("%.40q is not a log key", key)
	}
	partitions, err := b.Partitions(ctx)
	if err != nil {
		return "", err
	}
	return b.Logged(Partition(key, partitions), key), nil
}

// Frame returns the log's message at seq, or ErrNoMessage.
func (b *Bus) Frame(ctx context.Context, seq uint64) (Message, error) {
	return b.Events().Get(ctx, seq)
}
