// Package gateway is the way into the log for all that does not speak NATS:
// JSON events, hooks of coding agents, imports and OTLP.
package gateway

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/spanloom/spanloom/internal/aimon"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/otlpin"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/risk"
)

// Config holds a gateway's parts. Only Bus is required.
type Config struct {
	Bus      *bus.Bus
	Redactor *redact.Redactor
	Risk     *risk.Table
	Capture  redact.Capture // For hook payloads, whose sender has no say in what they hold.
	// Settle returns once the effect of frames can be queried in the store.
	Settle func(context.Context, []bus.Frame) error
	// MaxInFlight bounds the bytes of all requests in memory at once. Default 256 MiB.
	MaxInFlight int64
	Log         *slog.Logger
}

// Gateway masks, rates and publishes events. It is safe for concurrent use.
type Gateway struct {
	config    Config
	budget    httpio.Budget
	importing chan struct{} // Holds one for each import under way.
	reader    aimon.Reader
	lastStamp atomic.Int64
	lastLog   atomic.Int64
}

// New returns a gateway.
func New(cfg Config) *Gateway {
	cfg.Redactor, cfg.Risk = cmp.Or(cfg.Redactor, redact.Default()), cmp.Or(cfg.Risk, risk.Default())
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	return &Gateway{config: cfg, budget: httpio.Budget{Limit: cmp.Or(cfg.MaxInFlight, 256<<20)}, importing: make(chan struct{}, maxImports)}
}

// OTLP returns a receiver whose spans go through this gateway.
func (g *Gateway) OTLP() *otlpin.Receiver {
	receiver := otlpin.NewReceiver(func(ctx context.Context, list []events.Event) error {
		_, err := g.Accept(ctx, list)
		return err
	})
	receiver.Budget = &g.budget
	return receiver
}

// Accept masks and rates the events in place, each one's OTel included, and
// publishes them so that those of a session keep their order. It returns nil
// only once the log has them all.
func (g *Gateway) Accept(ctx context.Context, list []events.Event) ([]bus.Frame, error) {
	frames := g.frame(nil, list)
	return frames, g.publish(ctx, frames)
}

func (g *Gateway) publish(ctx context.Context, frames []bus.Frame) error {
	err := g.config.Bus.Publish(ctx, frames)
	if err != nil {
		// Every sender retries, so an outage would otherwise flood the log.
		if now := time.Now().Unix() / 10; ctx.Err() == nil && g.lastLog.Swap(now) != now {
			g.config.Log.Warn("the log did not take events, and their senders were told to retry", "error", err)
		}
	}
	return err
}

// frame appends the frames of events, but for those of erased sessions.
func (g *Gateway) frame(frames []bus.Frame, list []events.Event) []bus.Frame {
	var shared sender
	for l, run := range byLane(list) {
		key := l.key
		if g.erased(run) {
			if l.trace.IsZero() || key != "" {
				continue
			}
			hollow(run)
		}
		if l.trace.IsZero() {
			key = bus.Key(l.session)
		} else if shareSession(run); key == "" {
			key = bus.TraceKey(l.trace)
		}
		for i := range run {
			g.prepare(&run[i], &shared)
		}
		frames = append(frames, bus.Frames(key, run)...)
	}
	return frames
}

// hollow leaves of spans only their session and their places in the tree. Their children
// may be in the log already, without a session, and only these tell the assembler to erase them.
func hollow(spans []events.Event) {
	source := &events.Source{Origin: events.OTLP}
	for i, s := range spans {
		spans[i] = events.Event{Session: s.Session, Head: events.Head{Kind: s.Kind, Time: s.Time, Trace: s.Trace, Span: s.Span, Parent: s.Parent, Source: source}}
	}
}

// erased reports whether any of the events names a session that was erased.
func (g *Gateway) erased(list []events.Event) bool {
	checked := ""
	for i := range list {
		if session := list[i].Session; session != "" && session != checked {
			if checked = session; g.config.Bus.Erased(events.Digest(session)) {
				return true
			}
		}
	}
	return false
}

// shareSession gives a trace's spans the session of the earliest that names one, since a frame has only one.
func shareSession(spans []events.Event) {
	var session string
	var at events.Time
	for i := range spans {
		if s := &spans[i]; s.Session != "" && (session == "" || s.Time < at) {
			session, at = s.Session, s.Time
		}
	}
	for i := range spans {
		spans[i].Session = session
	}
}

// sender is the OTLP resource and source seen last. Many spans share them, and they are masked once for all.
type sender struct {
	resource, maskedResource events.Attrs
	source, maskedSource     *events.Source
}

func (g *Gateway) prepare(e *events.Event, last *sender) {
	if e.Time == 0 {
		e.Time, e.Marks = g.now(), e.Marks|events.Stamped
	}
	rated := e.Marks&eventjson.Rated != 0
	if e.Marks &^= eventjson.Rated; rated {
		g.mask(e, last)
	} else {
		g.config.Risk.ApplyAndMask(e, func(e *events.Event) { g.mask(e, last) })
	}
}

func (g *Gateway) mask(e *events.Event, last *sender) {
	if e.OTel == nil || len(e.OTel.Resource) == 0 {
		g.config.Redactor.Event(e)
		return
	}
	if raw := e.OTel.Resource; len(raw) != len(last.resource) || &raw[0] != &last.resource[0] {
		body := events.Body{Attrs: raw}
		g.config.Redactor.Body(&body)
		last.resource, last.maskedResource = raw, body.Attrs
	}
	if e.Source != last.source {
		last.source, last.maskedSource = e.Source, g.config.Redactor.Source(e.Source)
	}
	e.OTel.Resource, e.Source = nil, nil
	g.config.Redactor.Event(e)
	if e.Source = last.maskedSource; e.OTel != nil {
		e.OTel.Resource = last.maskedResource
	}
}

// now returns a time of receipt that is later than any before it, so that time keeps the order of arrival.
func (g *Gateway) now() events.Time {
	for {
		last := g.lastStamp.Load()
		if now := max(time.Now().UnixNano(), last+int64(time.Microsecond)); g.lastStamp.CompareAndSwap(last, now) {
			return events.Time(now)
		}
	}
}
