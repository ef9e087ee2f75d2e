package service

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/filter"
	"github.com/spanloom/spanloom/internal/rebuild"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
	"github.com/spanloom/spanloom/pkg/trace"
)

// The share of the memory budget for the open traces of a sink that is catching up.
const catchUpShare = 0.1

type handler = func(context.Context, []trace.Result) error

// startSinks gives the store and each exporter a feed of its own, so that none can delay another.
func (s *service) startSinks(ctx context.Context) error {
	for _, e := range s.config.Exporters {
		sink, err := e.Open(s.log.With("exporter", e.Name))
		if err != nil {
			return fmt.Errorf("exporter %s: %w", e.Name, err)
		}
		write := s.writer(e.Consumer(), sink, s.parts.Filters[e.Name])
		feed, err := s.openFeed(ctx, consumer.Config{Name: e.Consumer(), Behind: s.catchUp(e.Consumer(), write)})
		if err != nil {
			return errors.Join(err, sink.Close())
		}
		s.work.Go(func() {
			defer sink.Close()
			_ = feed.Run(ctx, write)
		})
	}
	return s.startStore(ctx)
}

func (s *service) openFeed(ctx context.Context, cfg consumer.Config) (feed *consumer.Feed[trace.Result], err error) {
	ctx, cancel := context.WithTimeout(ctx, setupTime)
	defer cancel()
	cfg.Log = s.log
	err = (&retry.Backoff{Max: time.Second, Log: s.log, What: "opening a feed"}).Do(ctx, func() (err error) {
		feed, err = consumer.Results(ctx, s.bus, cfg)
		return err
	})
	return feed, err
}

// writer returns a feed's handler. What the sink refuses for good is set aside, so that the rest goes on.
func (s *service) writer(name string, sink sinks.Sink, condition *sampling.Condition) handler {
	s.metrics.Sink(name, 0, 0, false)
	var mu sync.Mutex // A sink's writes must not overlap, and catching up runs beside the feed.
	return func(ctx context.Context, results []trace.Result) error {
		if results = filter.Results(results, condition); len(results) == 0 {
			return nil
		}
		mu.Lock()
		err := sink.Write(ctx, results)
		mu.Unlock()
		var rejections []sinks.Rejection
		if rejected, ok := errors.AsType[*sinks.RejectedError](err); ok {
			rejections, err = rejected.Rejections, nil
		}
		if s.failing.set(name, err); err != nil {
			s.metrics.Sink(name, 0, 0, true)
			return err
		}
		s.metrics.Sink(name, max(len(results)-len(rejections), 0), len(rejections), false)
		for _, r := range rejections {
			note := bus.AsideNote{By: name, ID: r.Summary.ID.String(), Key: r.Summary.Key, Reason: s.parts.Assembler.Redactor.Name(r.Reason)}
			s.log.Warn("a sink refused a trace for good", "sink", name, "trace", note.ID, "reason", note.Reason)
			// Failing the batch here would send the rest of it twice.
			_ = (&retry.Backoff{Max: time.Second}).Do(ctx, func() error { return s.bus.SetAside(ctx, note) })
		}
		return nil
	}
}

// catchUp returns a feed's Behind: what the sink has missed is assembled again from the log.
func (s *service) catchUp(name string, write handler) func(context.Context, consumer.Gap) error {
	log := s.log.With("consumer", name)
	return func(ctx context.Context, gap consumer.Gap) error {
		log.Warn("this sink lacks earlier results; catching up from the log", "from", gap.From.Time(), "until", gap.Until.Time())
		state, err := rebuild.Begin(ctx, s.bus, when.Window{Since: gap.From, Until: gap.Until})
		if err != nil {
			return err
		}
		if state.Log.First > 1 && state.Wanted.First <= state.Log.First {
			log.Warn("the log has been trimmed too, so this sink gets only the turns that it still holds")
		}
		assembly := s.parts.Assembler
		assembly.Memory, assembly.Sampler = s.share(catchUpShare), s.instance.Sampler()
		backoff := retry.Backoff{Max: 5 * time.Second, Log: log, What: "delivery"}
		state, err = rebuild.Job{Bus: s.bus, Assembler: assembly, Log: log, Write: func(ctx context.Context, results []trace.Result) error {
			return backoff.Do(ctx, func() error {
				results = slices.DeleteFunc(results, func(r trace.Result) bool { return s.bus.Erased(events.Digest(r.Session)) })
				return write(ctx, results)
			})
		}}.Run(ctx, state)
		if err == nil {
			log.Info("caught up from the log", "turns", state.Turns, "trimmed_meanwhile", state.Trimmed)
		}
		return err
	}
}

// refuseLoops fails if an exporter points at a Spanloom gateway, which would feed the pipeline its own output.
func (s *service) refuseLoops(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, e := range s.config.Exporters {
		if e.OTLP == nil {
			continue
		}
		exporter, err := otlp.New(*e.OTLP)
		if err == nil {
			err = errors.Join(exporter.Probe(ctx), exporter.Close())
		}
		if errors.Is(err, otlp.ErrLoop) {
			return fmt.Errorf("exporter %s: %w", e.Name, err)
		}
	}
	return nil
}

// failures holds the last error of each sink that cannot write.
type failures struct {
	mu     sync.Mutex
	bySink map[string]string
}

func (f *failures) set(sink string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bySink == nil {
		f.bySink = map[string]string{}
	}
	if delete(f.bySink, sink); err != nil {
		f.bySink[sink] = fmt.Sprintf("%.300s", err)
	}
}

func (f *failures) all() map[string]string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.bySink)
}
