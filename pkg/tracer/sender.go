package tracer

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

// The longest pause between tries to publish.
const maxBackoff = 500 * time.Millisecond

// sender does all that is kept off the agent's goroutines: it judges, masks, encodes and publishes.
type sender struct {
	*Config
	queue   *queue
	bus     *bus.Bus
	backoff retry.Backoff

	calls   []*node
	events  []events.Event
	encoder events.Encoder
	frames  []bus.Frame
}

func (s *sender) run(ctx context.Context) {
	defer s.bus.Close()
	defer s.queue.alarm.Stop()
	s.backoff.Max = maxBackoff
	var r round
	// Nothing is taken during an outage, so the oldest events are still the first to be shed.
	for ctx.Err() == nil && s.backoff.Do(ctx, s.connected) == nil {
		s.judgeCalls()
		if s.queue.take(&r) {
			s.send(ctx, &r)
			continue
		}
		select {
		case <-s.queue.alarm.C:
		case <-ctx.Done():
		}
	}
}

func (s *sender) connected() error {
	if !s.bus.Conn.IsConnected() {
		return nats.ErrDisconnected
	}
	return nil
}

// judgeCalls looks at tool calls while they linger, so that a destructive one is sent at once.
func (s *sender) judgeCalls() {
	s.calls = s.queue.lend(s.calls[:0])
	for _, n := range s.calls {
		if s.judge(n); n.Risk == events.Destructive {
			s.queue.expedite(n)
		}
	}
	clear(s.calls)
}

// judge rates a tool call and masks it, in one step, so that its target gives no masked argument away.
func (s *sender) judge(n *node) {
	n.settlePayloads()
	n.unjudged, n.masked = false, true
	s.Risk.ApplyAndMask(&n.Event, func(e *events.Event) {
		own := e.Attrs
		s.mask(e)
		e.Attrs = append(own[:0], e.Attrs...) // The node recycles its list, and a redactor's may be shared.
	})
}

func (s *sender) mask(e *events.Event) {
	s.Capture.Apply(e)
	s.Redactor.Event(e)
}

func (s *sender) send(ctx context.Context, r *round) {
	for i := range r.batches {
		b := &r.batches[i]
		s.prepare(b)
		for data := range s.encoder.Frames(s.events) {
			s.frames = append(s.frames, bus.Frame{Key: b.to.key, Data: data})
		}
		clear(s.events)
		for _, n := range b.nodes {
			n.recycle()
		}
	}
	err := s.backoff.Do(ctx, func() error {
		if err := s.connected(); err != nil {
			return err // The connection reports its own, better reason.
		}
		err := s.bus.Publish(ctx, s.frames)
		s.report(err)
		return err
	})
	if err == nil {
		s.queue.settle(r)
	}
	clear(s.frames)
	s.frames = s.frames[:0]
	s.encoder.Reset()
}

// prepare leaves the batch in s.events, fit to be published.
func (s *sender) prepare(b *batch) {
	s.events = s.events[:0]
	for _, report := range b.reports {
		s.events = append(s.events, *report)
	}
	for _, n := range b.nodes {
		if n.unjudged {
			s.judge(n)
		}
		n.settlePayloads()
		s.events = append(s.events, n.Event)
		e := &s.events[len(s.events)-1]
		if !n.masked {
			s.mask(e)
		}
		e.Source = n.source
	}
	var plain, masked *events.Source
	for i := range s.events {
		e := &s.events[i]
		if e.Source != plain {
			plain, masked = e.Source, s.Redactor.Source(e.Source)
		}
		e.Session, e.Source = b.to.session, masked
	}
}

func (s *sender) report(err error) {
	if s.queue.setErr(err) {
		s.Log.Warn("spanloom: cannot publish events; queueing them and trying again", "nats", bus.SafeURL(s.Bus.URL), "error", err)
	}
}
