// Package consumer feeds your own code with a pipeline's results or its raw
// events, without touching agents or assemblers.
//
// A feed is named and durable: it resumes where it stopped, and processes that
// use the same name share its work. Each item comes at least once, and after a
// crash or among replicas not always in order. A feed that is slow or dead
// delays no other, and does not hold back retention. Nothing of an erased
// session is delivered from about a second after its erasure.
package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	public "github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Beginning starts a feed at the oldest data that its stream still holds.
var Beginning = time.Unix(0, 0)

// DefaultPace is short enough to go unnoticed, and still gathers the records of a busy pipeline.
const DefaultPace = 10 * time.Millisecond

// Config describes a feed.
type Config struct {
	// Name is up to 64 letters, digits, - and _.
	Name string
	// From is where a new feed starts: at a time, at Beginning, or if zero, now.
	// A feed that exists goes on where it stopped.
	From time.Time
	// Expiry removes the feed once no process has used it for so long. Zero keeps it until Remove.
	Expiry time.Duration
	// Pace is the least time from one batch to the next, unless there is a
	// backlog. A longer one makes fewer, larger batches. Default: DefaultPace.
	Pace time.Duration
	// Behind is called, beside the handler, when retention has deleted data before
	// the feed got it, or before it was made if From asks for that data.
	// It is called again until it returns nil. The default logs an error.
	Behind func(context.Context, Gap) error
	// Redactor masks raw events whose publishers did not. Default: redact.Default.
	Redactor *redact.Redactor
	Log      *slog.Logger // Default: slog.Default.
}

// Feed delivers items of one type.
type Feed[T any] struct {
	bus      *bus.Bus
	stream   bus.Stream
	subject  string
	config   Config
	consumer jetstream.Consumer
	// decode returns a message's items and their weight, about one for each span or event.
	decode  func(context.Context, message) ([]T, int, error)
	session func(*T) string

	tombstonesRead time.Time
	anyErased      bool
}

// Results opens a feed of every turn's summary, with the spans of those that
// are kept. A turn comes again with a higher revision when late events change
// it; trace.Merge says what to make of two results for one turn.
func Results(ctx context.Context, conn public.Bus, cfg Config) (*Feed[trace.Result], error) {
	b := bus.Behind(conn)
	f := &Feed[trace.Result]{bus: b, stream: b.Traces(), subject: b.Subject("traces", "*"), config: cfg}
	f.session = func(r *trace.Result) string { return r.Session }
	f.decode = func(ctx context.Context, m message) (results []trace.Result, weight int, err error) {
		record, err := commit.Decode(m.Data)
		if err == nil && !record.Repeats(f.consumer.CachedInfo(), m.meta.Timestamp) {
			results, err = record.Results(ctx, f.stream)
		}
		if errors.Is(err, bus.ErrNoMessage) {
			return nil, 0, nil // Retention took its chunks, and has left a note of the gap.
		}
		for i := range results {
			weight += 1 + len(results[i].Spans)
		}
		return results, weight, err
	}
	return f.start(ctx)
}

// Event is a raw event and its place in the log, which tells one that is delivered again.
type Event struct {
	events.Event
	Seq   uint64 // Of its frame.
	Index int    // In that frame.
}

// Events opens a feed of the raw events, masked. Messages that do not decode
// are passed over; the assembler sets them aside.
func Events(ctx context.Context, conn public.Bus, cfg Config) (*Feed[Event], error) {
	b := bus.Behind(conn)
	if cfg.Redactor == nil {
		cfg.Redactor = redact.Default()
	}
	f := &Feed[Event]{bus: b, stream: b.Events(), config: cfg}
	f.session = func(e *Event) string { return e.Session }
	f.decode = func(_ context.Context, m message) ([]Event, int, error) {
		decoded, _ := events.Decode(m.Data)
		list := make([]Event, len(decoded))
		for i := range decoded {
			cfg.Redactor.Event(&decoded[i])
			if decoded[i].Time == 0 { // As the assembler does.
				decoded[i].Time = events.At(m.meta.Timestamp)
			}
			list[i] = Event{decoded[i], m.meta.Sequence.Stream, i}
		}
		return list, len(list), nil
	}
	return f.start(ctx)
}

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// CheckName refuses a name that a feed cannot have.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("consumer name %.80q must be 1 to 64 letters, digits, - and _", name)
	}
	return nil
}

func (f *Feed[T]) start(ctx context.Context) (*Feed[T], error) {
	cfg := &f.config
	cfg.Log, cfg.Pace = cmp.Or(cfg.Log, slog.Default()), cmp.Or(cfg.Pace, DefaultPace)
	if err := CheckName(cfg.Name); err != nil {
		return nil, err
	}
	if err := f.open(ctx); err != nil {
		return nil, err
	}
	if cfg.From.IsZero() {
		cfg.From = f.consumer.CachedInfo().TimeStamp // In case the stream is made anew.
	}
	return f, nil
}

// open finds the feed's consumer on the server, or makes it.
func (f *Feed[T]) open(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bus.RequestTimeout)
	defer cancel()
	consumer, err := f.bus.JS.Consumer(ctx, f.stream.Name, f.config.Name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		consumer, err = f.create(ctx)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = bus.ErrNoLog
	}
	if err != nil {
		return fmt.Errorf("open consumer %s of %s: %w", f.config.Name, f.stream.Name, err)
	}
	f.consumer = consumer
	return nil
}

func (f *Feed[T]) create(ctx context.Context) (jetstream.Consumer, error) {
	cfg := &f.config
	want := jetstream.ConsumerConfig{
		Durable: cfg.Name, FilterSubject: f.subject, DeliverPolicy: jetstream.DeliverNewPolicy,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: maxAckPending, InactiveThreshold: cfg.Expiry,
	}
	if !cfg.From.IsZero() {
		want.DeliverPolicy, want.OptStartTime = jetstream.DeliverByStartTimePolicy, &cfg.From
		// The note goes first: once the consumer exists, nobody asks again what came before it.
		if err := f.noteLateStart(ctx); err != nil {
			return nil, err
		}
	}
	consumer, err := f.bus.JS.CreateConsumer(ctx, f.stream.Name, want)
	if errors.Is(err, jetstream.ErrConsumerExists) {
		return f.bus.JS.Consumer(ctx, f.stream.Name, cfg.Name) // A replica was quicker.
	}
	return consumer, err
}

// Done reports whether the feed, on any of its replicas, has handled everything up to a sequence number of its stream.
func (f *Feed[T]) Done(ctx context.Context, seq uint64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.RequestTimeout)
	defer cancel()
	consumer, err := f.bus.JS.Consumer(ctx, f.stream.Name, f.config.Name)
	return err == nil && consumer.CachedInfo().AckFloor.Stream >= seq, err
}
