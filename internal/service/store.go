package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/config"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

const (
	noStore = "none"
	// A transaction costs much the same for one turn as for a hundred.
	storePace = 50 * time.Millisecond
	// How long the start waits for a database that does not answer.
	storeWait = time.Second
)

var errStoreAway = errors.New("the store cannot be reached yet; see traces status")

// openStore is what exists once the store has been opened.
type openStore struct {
	sinks.Store // Nil with --store none.
	feed        *consumer.Feed[trace.Result]
	api         http.Handler
}

func isServer(url string) bool {
	return (strings.HasPrefix(url, "postgres") || strings.HasPrefix(url, "mongodb")) && strings.Contains(url, "://")
}

// startStore fails for a store on this machine that does not open. For a
// database elsewhere it goes on trying, since events must be accepted meanwhile.
func (s *service) startStore(ctx context.Context) error {
	url := s.config.Store
	if url == noStore {
		s.store.Store(&openStore{api: s.api(nil)})
		return nil
	}
	if !isServer(url) {
		return s.attachStore(ctx)
	}
	// One try is waited for, so that a mistake in the URL stops the start.
	first, once := make(chan error, 1), sync.Once{}
	s.work.Go(func() {
		_ = (&retry.Backoff{Max: 5 * time.Second, Log: s.log, What: "opening the store"}).Do(ctx, func() error {
			err := s.attachStore(ctx)
			s.failing.set("the store", err)
			once.Do(func() { first <- err })
			return err
		})
	})
	select {
	case err := <-first:
		if errors.Is(err, sinks.ErrBadURL) || errors.Is(err, sinks.ErrNewerSchema) {
			return err
		}
	case <-time.After(storeWait):
	}
	return nil
}

func (s *service) attachStore(ctx context.Context) error {
	store, err := stores.Open(ctx, s.config.Store)
	if err != nil {
		return err
	}
	name := "store-" + store.ID()
	toStore, rescue := s.writer(name, store, nil), newRescuer(s.bus, store, s.log)
	mark := &marker{bus: s.bus, store: store, log: s.log}
	write := func(ctx context.Context, results []trace.Result) error {
		err := toStore(ctx, results)
		mark.due.Store(true)
		if err == nil && s.config.Sampling.RescueSession {
			rescue.consider(ctx, results)
		}
		return err
	}
	cfg := consumer.Config{Name: name, From: consumer.Beginning, Pace: storePace, Behind: s.catchUp(name, write)}
	lasting := !strings.HasPrefix(s.config.Store, "memory:")
	if !lasting {
		cfg.Expiry = time.Minute // Nothing is left to resume.
	}
	feed, err := s.openFeed(ctx, cfg)
	if err != nil {
		return errors.Join(err, store.Close())
	}
	s.store.Store(&openStore{store, feed, s.api(store)})

	s.work.Go(func() {
		defer store.Close()
		var group sync.WaitGroup
		defer group.Wait()
		group.Go(func() { s.expire(ctx, store) })
		group.Go(func() { rescue.run(ctx) })
		if lasting {
			defer mark.watch(ctx, feed.StartOver)()
		}
		_ = feed.Run(ctx, write)
	})
	return nil
}

// expire applies retention to the store, often enough that nothing outstays its time by more than a tenth.
func (s *service) expire(ctx context.Context, store sinks.Store) {
	r, every := s.config.Retention, 10*time.Minute
	cutoff := func(age config.Duration) events.Time {
		if age == 0 {
			return 0
		}
		every = min(every, max(time.Duration(age)/10, time.Second))
		return events.At(time.Now().Add(-time.Duration(age)))
	}
	for {
		n, err := store.Expire(ctx, sinks.Cutoffs{Ordinary: cutoff(r.Traces), Notable: min(cutoff(r.Notable), cutoff(r.Traces))})
		if err != nil && ctx.Err() == nil {
			s.log.Warn("could not apply retention to the store", "error", err)
		} else if n > 0 {
			s.log.Debug("expired turns", "count", n)
		}
		if !retry.Sleep(ctx, every) {
			return
		}
	}
}

// settle returns once the effect of acknowledged frames can be read from the store.
func (s *service) settle(ctx context.Context, frames []bus.Frame) error {
	record, err := s.instance.Settle(ctx, frames)
	if err != nil || record == 0 {
		return err
	}
	return (&retry.Backoff{Max: 50 * time.Millisecond}).Do(ctx, func() error {
		store := s.store.Load()
		if store == nil {
			return errStoreAway
		}
		if store.feed == nil {
			return nil
		}
		if done, err := store.feed.Done(ctx, record); !done {
			return fmt.Errorf("wait for the store: %w", cmp.Or(err, errors.New("it is behind")))
		}
		return nil
	})
}
