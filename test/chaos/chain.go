//go:build linux

package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// chain reads TRACES as a consumer would that adds up what it gets. A store takes
// a repeat without a trace, so only here does it show that a turn was committed twice.
type chain struct {
	mu         sync.Mutex
	partitions map[int]link
	turns      map[events.TraceID]tally
	records    int
	flaws      []string
}

type link struct {
	serial, writer uint64
	claimed        time.Time
}

// tally is a turn's results, each less the one that it replaces.
type tally struct {
	revision, events, spans int
	tokens                  int64
}

func newChain() *chain { return &chain{partitions: map[int]link{}, turns: map[events.TraceID]tally{}} }

// watch reads with the client library's own ordered consumer, and so shares no reading code with the assembler.
func (c *chain) watch(ctx context.Context, b *bus.Bus) (stop func(), err error) {
	consumer, err := b.JS.OrderedConsumer(ctx, b.Traces().Name, jetstream.OrderedConsumerConfig{FilterSubjects: []string{b.Subject("traces", "*")}})
	if err != nil {
		return nil, err
	}
	var last uint64
	run, err := consumer.Consume(func(m jetstream.Msg) {
		var results []trace.Result
		meta, _ := m.Metadata()
		if meta.Sequence.Stream <= last { // Delivered again, not stored again.
			return
		}
		last = meta.Sequence.Stream
		record, err := commit.Decode(m.Data())
		if err == nil {
			err = until(ctx, func(ctx context.Context) (err error) { results, err = record.Results(ctx, b.Traces()); return err })
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil {
			c.flawf("record %d: %v", last, err)
			return
		}
		c.add((&bus.Message{Subject: m.Subject()}).Partition(), meta.Timestamp, record, results)
	}, jetstream.PullHeartbeat(time.Second), jetstream.PullExpiry(5*time.Second))
	if err != nil {
		return nil, err
	}
	return run.Stop, nil
}

func (c *chain) add(partition int, stored time.Time, record *commit.Record, results []trace.Result) {
	c.records++
	l := c.partitions[partition]
	if record.Serial != l.serial+1 {
		c.flawf("partition %d has record %d after record %d", partition, record.Serial, l.serial)
	}
	if l.serial = record.Serial; record.Writer != l.writer {
		l.writer, l.claimed = record.Writer, stored
	}
	c.partitions[partition] = l
	for i := range results {
		r, t := &results[i], c.turns[results[i].ID]
		if r.Revision != t.revision+1 || r.Events <= t.events {
			c.flawf("turn %s has revision %d of %d events after revision %d of %d", r.ID, r.Revision, r.Events, t.revision, t.events)
		}
		t = tally{r.Revision, r.Events, t.spans + r.SpanCount, t.tokens + tokens(r.Usage)}
		if was := r.Replaces; was != nil {
			t.spans, t.tokens = t.spans-was.SpanCount, t.tokens-tokens(was.Usage)
		}
		c.turns[r.ID] = t
	}
}

func (c *chain) flawf(format string, args ...any) {
	c.flaws = append(c.flaws, fmt.Sprintf(format, args...))
}

// claimed returns when the last of the partitions got a new owner, if all have since a time.
func (c *chain) claimed(partitions []int, since time.Time) (last time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range partitions {
		at := c.partitions[p].claimed
		if at.Before(since) {
			return last, fmt.Errorf("nobody has taken over partition %d", p)
		}
		if at.After(last) {
			last = at
		}
	}
	return last, nil
}

func tokens(u events.Usage) int64 { return u.Input.N() + u.Output.N() }
