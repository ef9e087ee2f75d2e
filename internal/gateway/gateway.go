// Package gateway is the way into the log for all that does not speak NATS:
// JSON events, hooks of coding agents, imports, and through Accept, OTLP.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/risk"
)

// ErrBusy says that too many bytes are in flight. Like any error of the bus, it means "retry later".
var ErrBusy = errors.New("too many events are on their way to the log")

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
	inFlight  atomic.Int64
	lastStamp atomic.Int64
	lastLog   atomic.Int64
}

// New returns a gateway.
func New(cfg Config) *Gateway {
	cfg.Redactor, cfg.Risk = cmp.Or(cfg.Redactor, redact.Default()), cmp.Or(cfg.Risk, risk.Default())
	cfg.MaxInFlight, cfg.Log = cmp.Or(cfg.MaxInFlight, 256<<20), cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	return &Gateway{config: cfg}
}

// Accept masks and rates the events in place, each one's OTel included, and
// publishes them so that those of a session keep their order. It returns nil
// only once the log has them all.
func (g *Gateway) Accept(ctx context.Context, list []events.Event) ([]bus.Frame, error) {
	size := 0
	for i := range list {
		size += list[i].Size()
	}
	held := reservation{gateway: g}
	defer held.release()
	if err := held.grow(size); err != nil {
		return nil, err
	}
	return g.publish(ctx, list)
}

func (g *Gateway) publish(ctx context.Context, list []events.Event) ([]bus.Frame, error) {
	frames, err := g.frame(list)
	if err != nil {
		return nil, err
	}
	if err := g.config.Bus.Publish(ctx, frames); err != nil {
		// Every sender retries, so an outage would otherwise flood the log.
		if now := time.Now().Unix() / 10; ctx.Err() == nil && g.lastLog.Swap(now) != now {
			g.config.Log.Warn("the log did not take events, and their senders were told to retry", "error", err)
		}
		return nil, err
	}
	return frames, nil
}

// lane is what the events of one frame have in common.
type lane struct {
	session string
	trace   events.TraceID // Of OTLP spans, which are filed by trace.
	key     string         // That such a span was handed.
}

func laneOf(e *events.Event) lane {
	if e.Source == nil || e.Source.Origin != events.OTLP || e.Trace.IsZero() {
		return lane{session: e.Session}
	}
	l := lane{trace: e.Trace}
	if e.OTel != nil {
		for member := range strings.SplitSeq(e.OTel.TraceState, ",") {
			if key, ok := strings.CutPrefix(strings.TrimSpace(member), "spanloom="); ok && bus.ValidKey(key) {
				l.key = key
				break
			}
		}
	}
	return l
}

func (g *Gateway) frame(list []events.Event) ([]bus.Frame, error) {
	var order []lane
	lanes := map[lane][]events.Event{}
	for from, to := 0, 0; from < len(list); from = to {
		l := laneOf(&list[from])
		for to++; to < len(list) && laneOf(&list[to]) == l; {
			to++
		}
		if earlier, ok := lanes[l]; ok {
			lanes[l] = append(earlier, list[from:to]...)
		} else {
			lanes[l], order = list[from:to:to], append(order, l)
		}
	}
	frames := make([]bus.Frame, 0, len(order))
	var shared resource
	for _, l := range order {
		key, run := l.key, lanes[l]
		if l.trace.IsZero() {
			key = bus.Key(l.session)
		} else if shareSession(run); key == "" {
			key = bus.TraceKey(l.trace)
		}
		if len(run[0].Session) > events.MaxSessionLen {
			return nil, fmt.Errorf("a session id is over the limit of %d bytes", events.MaxSessionLen)
		}
		for i := range run {
			g.prepare(&run[i], &shared)
		}
		frames = append(frames, bus.Frames(key, run)...)
	}
	return frames, nil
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

// resource is the OTLP resource seen last. Many spans share one, and it is masked once for them all.
type resource struct{ raw, masked events.Attrs }

func (g *Gateway) prepare(e *events.Event, last *resource) {
	if e.Time == 0 {
		e.Time, e.Marks = g.now(), e.Marks|events.Stamped
	}
	e.Attrs = slices.Clip(e.Attrs) // What lies beyond them may be another event's.
	g.config.Risk.Apply(e)
	if e.OTel == nil || len(e.OTel.Resource) == 0 {
		g.config.Redactor.Event(e)
		return
	}
	if raw := e.OTel.Resource; len(raw) != len(last.raw) || &raw[0] != &last.raw[0] {
		body := events.Body{Attrs: raw}
		g.config.Redactor.Body(&body)
		*last = resource{raw, body.Attrs}
	}
	e.OTel.Resource = nil
	if g.config.Redactor.Event(e); e.OTel != nil {
		e.OTel.Resource = last.masked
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

// reservation is one request's part of the bytes in flight.
type reservation struct {
	gateway *Gateway
	bytes   int64
}

// grow never refuses a request that is alone, since retrying would not help it.
func (r *reservation) grow(n int) error {
	r.bytes += int64(n)
	if total := r.gateway.inFlight.Add(int64(n)); total > r.gateway.config.MaxInFlight && total > r.bytes {
		return ErrBusy
	}
	return nil
}

func (r *reservation) release() {
	r.gateway.inFlight.Add(-r.bytes)
	r.bytes = 0
}
