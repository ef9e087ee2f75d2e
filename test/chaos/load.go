//go:build linux

package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	tick = 100 * time.Millisecond
	// A turn's parts are up to this many ticks apart, so every fault finds turns open.
	longestPause = 15
)

// load is a fleet of agents. It repeats each frame until the log acknowledges
// it, so once it has ended, the log has acknowledged turns 0 to turns-1 and no other.
type load struct {
	workload.Workload
	bus *bus.Bus

	turns int
	spans atomic.Int64
}

// One agent in a hundred dies in mid-turn, and one has a span fail after its turn has closed.
func dies(n int) bool      { return n%100 == 7 }
func failsLate(n int) bool { return n%100 == 13 }

// parts returns all that turn n sends.
func (l *load) parts(n int, start time.Time) [][]events.Event {
	turn := l.Turn(n, start)
	parts := turn.Parts()
	switch {
	case dies(n):
		return parts[:2]
	case failsLate(n):
		begin := turn.Events[len(turn.Events)-1]
		begin.Body, begin.Head = events.Body{}, events.Head{
			Kind: events.PreTool, Name: "upload", Time: begin.Time + 1, Source: begin.Source,
			Trace: turn.ID, Span: events.SpanID{1}, Parent: turn.ID.Root(),
		}
		end := begin
		end.Kind, end.Status, end.Error = events.PostTool, events.Error, "failed in the background"
		return append(parts, []events.Event{begin, end})
	}
	return parts
}

// run starts turns until it has sent so many spans and over is closed, and then finishes those that are open.
func (l *load) run(ctx context.Context, rate, spans int, over <-chan struct{}) error {
	due, credit := map[int][][]events.Event{}, 0.0
	ticks := time.NewTicker(tick)
	defer ticks.Stop()
	for now := 0; ; now++ {
		select {
		case <-over:
			over = nil
		case <-ticks.C:
		case <-ctx.Done():
			return ctx.Err()
		}
		if over != nil || int(l.spans.Load()) < spans {
			for credit += float64(rate) * tick.Seconds(); credit > 0; credit -= workload.SpansPerTurn {
				for i, part := range l.parts(l.turns, time.Now()) {
					at := now + i*(1+l.turns%longestPause)
					due[at] = append(due[at], part)
				}
				l.turns++
			}
		} else if len(due) == 0 {
			return nil
		}
		if err := l.send(ctx, due[now]); err != nil {
			return fmt.Errorf("the log takes no events: %w", err)
		}
		delete(due, now)
	}
}

func (l *load) send(ctx context.Context, parts [][]events.Event) error {
	var frames []bus.Frame
	spans := 0
	for _, part := range parts {
		frames = append(frames, bus.Frames(bus.Key(part[0].Session), part)...)
		spans += len(expect(part).parents)
	}
	err := until(ctx, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, time.Second) // Impatience makes repeats, which must count once.
		defer cancel()
		return l.bus.Publish(ctx, frames)
	})
	if err == nil {
		l.spans.Add(int64(spans))
	}
	return err
}
