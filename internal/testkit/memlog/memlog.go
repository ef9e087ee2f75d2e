// Package memlog is one partition of the log in memory, for tests that play out time and faults without a server.
package memlog

import (
	"context"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
)

// Epoch is when a Log begins.
var Epoch = time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)

// Log is an assembler.Log. The zero Log is empty.
type Log struct {
	Messages []bus.Message // Messages[i] has sequence number i+1.
	Elapsed  time.Duration // Since Epoch.
	Trimmed  uint64        // Messages up to here can no longer be read.
	Reads    int
}

// Now returns the log's time.
func (l *Log) Now() events.Time { return events.At(Epoch.Add(l.Elapsed)) }

// Append stores a message.
func (l *Log) Append(key string, data []byte) bus.Message {
	m := bus.Message{Position: bus.Position{Seq: uint64(len(l.Messages) + 1), Time: l.Now()}, Subject: "spanloom.events.0." + key, Data: data}
	l.Messages = append(l.Messages, m)
	return m
}

// Publish stores events of one session under its key.
func (l *Log) Publish(list ...events.Event) (stored []bus.Message) {
	for _, frame := range events.Encode(list) {
		stored = append(stored, l.Append(bus.Key(list[0].Session), frame))
	}
	return stored
}

// Frame returns the message at seq.
func (l *Log) Frame(_ context.Context, seq uint64) (bus.Message, error) {
	if l.Reads++; seq <= l.Trimmed || seq > uint64(len(l.Messages)) {
		return bus.Message{}, bus.ErrNoMessage
	}
	return l.Messages[seq-1], nil
}

// ScanKey visits a key's messages in a range.
func (l *Log) ScanKey(_ context.Context, key string, from, to uint64, visit func(bus.Message) error) error {
	for seq := max(from, l.Trimmed+1); seq <= min(to, uint64(len(l.Messages))); seq++ {
		if m := l.Messages[seq-1]; m.Key() == key {
			l.Reads++
			if err := visit(m); err != nil {
				return err
			}
		}
	}
	return nil
}

// Serve completes all of an assembler's recalls.
func (l *Log) Serve(a *assembler.Assembler) {
	for r := a.NextRecall(); r != nil; r = a.NextRecall() {
		_ = r.Read(context.Background(), l) // Reading from memory does not fail.
		a.Complete(r)
	}
}
