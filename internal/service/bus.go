package service

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/guard"
	"github.com/spanloom/spanloom/internal/natsd"
	"github.com/spanloom/spanloom/internal/retention"
	"github.com/spanloom/spanloom/internal/retry"
)

// How long a cluster gets to elect its leaders before the service gives up starting.
const setupTime = time.Minute

// connect reaches the bus, which it first starts if it is embedded, and makes sure of its streams.
func (s *service) connect(ctx context.Context) (disconnect func(), err error) {
	cfg, stopServer := s.flags.Bus.Config("spanloom assembler"), func() {}
	if s.natsURL = bus.SafeURL(cfg.URL); s.flags.embedded() {
		if stopServer, err = s.embed(&cfg); err != nil {
			return nil, err
		}
	}
	if s.bus, err = bus.Connect(cfg); err != nil {
		stopServer()
		return nil, err
	}
	disconnect = func() {
		_ = s.bus.Conn.FlushTimeout(time.Second) // The last acknowledgements. Without them, some results come twice.
		s.bus.Close()
		stopServer()
	}
	if err := s.setUpStreams(ctx); err != nil {
		disconnect()
		return nil, err
	}
	return disconnect, nil
}

func (s *service) layout() bus.Layout {
	return bus.Layout{Partitions: s.config.Bus.Partitions, Replicas: s.config.Bus.Replicas, LogBytes: int64(s.config.Retention.LogSize), NewLogBytes: s.logRoom}
}

func (s *service) setUpStreams(ctx context.Context) (misfit error) {
	ctx, cancel := context.WithTimeout(ctx, setupTime)
	defer cancel()
	err := (&retry.Backoff{Max: time.Second, Log: s.log, What: "setting up the streams"}).Do(ctx, func() error {
		err := s.bus.Setup(ctx, s.layout())
		if _, ok := errors.AsType[*bus.MisfitError](err); ok {
			misfit, err = err, nil
		} else if err == nil { // Before anything is served.
			_, err = s.bus.Tombstones(ctx)
			made, layoutErr := s.bus.Layout(ctx)
			s.config.FitResults(made.LogBytes)
			err = cmp.Or(err, layoutErr, s.config.Announce(ctx, s.bus))
		}
		return err
	})
	return cmp.Or(misfit, err)
}

// embed starts a server in the data directory, and points cfg at it.
func (s *service) embed(cfg *bus.Config) (stop func(), err error) {
	dir, err := s.flags.dataDir()
	if err != nil {
		return nil, err
	}
	logDir := filepath.Join(dir, "log")
	if err := os.MkdirAll(logDir, 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	if s.logRoom, err = retention.LogBytesFor(logDir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if locked, err := lock.TryLock(); !locked {
		return nil, cmp.Or(err, fmt.Errorf("another assembler is using %s: give this one its own --data, or join that one with --nats", dir))
	}
	s.config.Store = cmp.Or(s.config.Store, "sqlite:"+filepath.Join(dir, "traces.db"))

	own, names := rand.Text(), bus.Names{Prefix: cmp.Or(cfg.Prefix, bus.DefaultPrefix)}
	embedded := natsd.Config{Dir: logDir, Listen: s.flags.NATSListen, TLS: s.tls, SyncAlways: s.config.Bus.SyncAlways, Log: s.log}
	if s.flags.Guard.Locked() {
		embedded.Admit = func(token string) *natsd.Access {
			if token == own {
				return access(names, guard.Admin)
			}
			return access(names, s.flags.Guard.Rights(token))
		}
	}
	server, err := natsd.Start(embedded)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w (--nats-listen sets its address)", err), lock.Unlock())
	}
	s.natsURL = server.ClientURL()
	*cfg = bus.Config{Prefix: cfg.Prefix, Name: cfg.Name, Token: own, Options: []nats.Option{nats.InProcessServer(server)}}
	return func() {
		server.Stop()
		_ = lock.Unlock()
	}, nil
}

// access gives a token the same rights on the embedded server as it has over HTTP.
func access(names bus.Names, rights guard.Right) *natsd.Access {
	if rights == 0 {
		return nil
	}
	a := &natsd.Access{}
	if rights == guard.Admin {
		return a
	}
	if rights&guard.Ingest != 0 {
		a.Publish, a.Subscribe = append(a.Publish, names.In("*")), append(a.Subscribe, names.Subject("ack", ">"))
	}
	if rights&guard.Read != 0 {
		// NOTES has the tombstones. A consumer could deliver to any subject, so a reader may make none.
		for _, stream := range []string{"EVENTS", "NOTES"} {
			for _, api := range []string{"STREAM.INFO.", "STREAM.MSG.GET.", "DIRECT.GET."} {
				a.Publish = append(a.Publish, "$JS.API."+api+names.StreamName(stream))
			}
		}
		a.Subscribe = append(a.Subscribe, nats.InboxPrefix+">")
	}
	return a
}
