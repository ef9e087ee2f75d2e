// Package tracer is the SDK that Go agents link. A [Tracer] starts turns, and
// everything beneath a turn finds its parent in the context.
//
// Tracing never harms the agent: a call only puts an event on a bounded queue,
// and masking, encoding and publishing happen in the background. A nil *Tracer
// and a nil *Span are valid and record nothing, so code that is traced needs no
// branch for when tracing is off. Everything here is safe for concurrent use.
package tracer

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/risk"
)

// Defaults.
const (
	DefaultLinger     = 250 * time.Millisecond
	DefaultKeepalive  = 30 * time.Second
	DefaultQueueBytes = 32 << 20
	// DefaultTimeout bounds a Flush or Close whose context has no deadline.
	DefaultTimeout = 10 * time.Second

	minQueueBytes = 64 << 10
)

// Config sets up a Tracer. The zero Config publishes masked summaries to a local pipeline.
type Config struct {
	// Bus says where to publish. Fields left empty are read from SPANLOOM_NATS,
	// SPANLOOM_PREFIX, SPANLOOM_NATS_CREDS, SPANLOOM_NATS_TOKEN, SPANLOOM_NATS_CA,
	// SPANLOOM_NATS_CERT and SPANLOOM_NATS_KEY. The NATS user needs only to
	// publish to PREFIX.in.* and subscribe to PREFIX.ack.>.
	Bus bus.Config

	Agent       string // For turns that name none.
	Service     string // Default: the program's name.
	Environment string
	Instance    string // Default: host name and process id.
	Runtime     string // The agent runtime, shared by its sessions.

	// Capture says whether prompts, answers and results are sent, or only their sizes (the default).
	Capture redact.Capture
	// Redactor masks every event before it is published. Default redact.Default().
	Redactor *redact.Redactor
	// Risk rates tool calls by their names and inputs. Default risk.Default().
	Risk *risk.Table

	// Linger is the longest that a session's events wait to share a frame, and so the
	// most that a killed agent loses. Errors, destructive calls and the end of a turn do not wait.
	Linger time.Duration
	// Keepalive is how long an open trace may be silent. Keep it well under the assembler's idle timeout.
	Keepalive time.Duration
	// QueueBytes bounds the events that wait for the log. A payload of more than an eighth of it leaves only its size.
	QueueBytes int

	// Log gets one warning for each outage. Default slog.Default().
	Log *slog.Logger
	// Now and NewID replace the clock and the random ids. They are called concurrently.
	Now   func() time.Time
	NewID func() [8]byte
}

// Tracer records turns and publishes them to the log.
type Tracer struct {
	cfg      Config
	source   *events.Source
	unnamed  string // The session of turns that name none.
	payloads payloadPolicy
	queue    *queue
	keeper   keeper

	stop    context.CancelFunc
	stopped chan struct{}
}

// New returns a running Tracer. It does not wait for the broker, which need
// not be up: it fails only on settings that can never work.
func New(cfg Config) (*Tracer, error) {
	cfg.setDefaults()
	if cfg.Linger < 0 || cfg.Keepalive < 0 {
		return nil, errors.New("tracer: Linger and Keepalive must not be negative")
	}
	if cfg.QueueBytes < minQueueBytes {
		return nil, fmt.Errorf("tracer: QueueBytes must be at least %d", minQueueBytes)
	}
	ctx, stop := context.WithCancel(context.Background())
	t := &Tracer{
		cfg:      cfg,
		source:   &events.Source{Agent: cfg.Agent, Service: cfg.Service, Environment: cfg.Environment, Instance: cfg.Instance, Runtime: cfg.Runtime},
		unnamed:  "unnamed-" + rand.Text(),
		payloads: newPayloadPolicy(cfg.Capture, cfg.QueueBytes/8),
		queue:    newQueue(cfg.QueueBytes, cfg.Linger),
		stop:     stop,
		stopped:  make(chan struct{}),
	}
	s := &sender{Config: &t.cfg, queue: t.queue}
	if err := s.connect(ctx); err != nil {
		stop()
		return nil, fmt.Errorf("tracer: %w", err)
	}
	go func() {
		var running sync.WaitGroup
		running.Go(func() { t.keepAlive(ctx) })
		s.run(ctx)
		running.Wait()
		close(t.stopped)
	}()
	return t, nil
}

func (c *Config) setDefaults() {
	b := &c.Bus
	for name, field := range map[string]*string{
		"NATS": &b.URL, "PREFIX": &b.Prefix, "NATS_CREDS": &b.Credentials, "NATS_TOKEN": &b.Token,
		"NATS_CA": &b.CA, "NATS_CERT": &b.Cert, "NATS_KEY": &b.Key,
	} {
		*field = cmp.Or(*field, os.Getenv("SPANLOOM_"+name))
	}
	host, _ := os.Hostname()
	program, _ := os.Executable()
	c.Service = cmp.Or(c.Service, filepath.Base(program))
	c.Instance = cmp.Or(c.Instance, fmt.Sprintf("%s/%d", host, os.Getpid()))
	b.Name, b.Prefix = cmp.Or(b.Name, c.Service), cmp.Or(b.Prefix, bus.DefaultPrefix)
	c.Redactor, c.Risk = cmp.Or(c.Redactor, redact.Default()), cmp.Or(c.Risk, risk.Default())
	c.Linger = cmp.Or(c.Linger, DefaultLinger)
	c.Keepalive = cmp.Or(c.Keepalive, DefaultKeepalive)
	c.QueueBytes = cmp.Or(c.QueueBytes, DefaultQueueBytes)
	c.Log = cmp.Or(c.Log, slog.Default())
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.NewID == nil {
		c.NewID = randomID
	}
}

func (t *Tracer) now() events.Time { return events.At(t.cfg.Now()) }

// Stats counts a Tracer's events. Each is pending, delivered or lost.
type Stats struct {
	Pending   int
	Delivered int   // Acknowledged by the log.
	Lost      int   // Shed from a full queue, or cut off by Close.
	Bytes     int   // Held for pending events, and for reports of lost ones.
	Err       error // Why the log cannot be reached now, or nil.
}

// Stats returns the counts so far.
func (t *Tracer) Stats() Stats {
	if t == nil {
		return Stats{}
	}
	return t.queue.stats()
}

// DeliveryError says how many events are not known to be in the log.
type DeliveryError struct {
	Lost    int   // Given up for good.
	Pending int   // Still being tried when Flush ran out of time.
	Cause   error // Nil if the log is taking events again.
}

func (e *DeliveryError) Error() string {
	text := fmt.Sprintf("tracer: %d events lost, %d pending", e.Lost, e.Pending)
	if e.Cause != nil {
		text += ": " + e.Cause.Error()
	}
	return text
}

func (e *DeliveryError) Unwrap() error { return e.Cause }

// Flush waits until the log has acknowledged every event recorded before the
// call. It returns a *DeliveryError if ctx ends first, or if events were lost since the last Flush.
func (t *Tracer) Flush(ctx context.Context) error {
	if t == nil {
		return nil
	}
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	err := t.queue.flush(ctx)
	report := &DeliveryError{Lost: t.queue.newlyLost(), Cause: err}
	if err != nil {
		report.Pending = t.Stats().Pending
	}
	return report.orNil()
}

// Close flushes, gives up on what is left when ctx ends, and disconnects. It
// returns a *DeliveryError if the Tracer ever lost an event. Spans that are still
// open will show as abandoned, and events recorded afterwards count as lost.
func (t *Tracer) Close(ctx context.Context) error {
	if t == nil {
		return nil
	}
	ctx, cancel := withDeadline(ctx)
	defer cancel()
	t.queue.refuse()
	err := t.queue.flush(ctx)
	t.queue.abandon()
	t.stop()
	select {
	case <-t.stopped:
	case <-ctx.Done():
	}
	return (&DeliveryError{Lost: t.Stats().Lost, Cause: err}).orNil()
}

func (e *DeliveryError) orNil() error {
	if e.Lost+e.Pending == 0 {
		return nil
	}
	return e
}

func withDeadline(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx = orBackground(ctx)
	if _, ok := ctx.Deadline(); ok {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, DefaultTimeout)
}

func orBackground(ctx context.Context) context.Context {
	if ctx == nil {
		return context.Background()
	}
	return ctx
}
