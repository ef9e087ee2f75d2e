// Package service wires the pipeline's parts into the assembler program.
package service

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/config"
	"github.com/spanloom/spanloom/internal/erase"
	"github.com/spanloom/spanloom/internal/fleet"
	"github.com/spanloom/spanloom/internal/metrics"
	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/retention"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
)

type service struct {
	flags  *flags
	config *config.Config
	parts  *config.Parts
	log    *slog.Logger

	tls      *tls.Config
	bus      *bus.Bus
	natsURL  string
	logRoom  int64  // What the disk allows a new embedded log.
	id       string // Of the instance.
	instance *fleet.Instance
	eraser   *erase.Eraser
	metrics  *metrics.Metrics
	reporter *status.Reporter
	store    atomic.Pointer[openStore] // Nil without one, and until it can be reached.
	failing  failures

	// work is what runs in the background. It ends after the servers, so that requests under way can finish.
	work sync.WaitGroup
}

func (s *service) run(stopping context.Context) error {
	s.limitMemory()
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	servers, err := s.listen()
	if err != nil {
		return err
	}
	defer servers.close()
	disconnect, err := s.connect(stopping)
	if err != nil {
		return err
	}
	defer disconnect()

	ctx, stopWork := context.WithCancel(context.WithoutCancel(stopping))
	defer s.work.Wait()
	defer stopWork()
	if err := s.join(stopping); err != nil {
		return err
	}
	// Feeds come before partitions, so that a new exporter misses none of this run's results.
	if err := s.startSinks(ctx); err != nil {
		return err
	}
	failed := make(chan error, 4)
	s.work.Go(func() { failed <- s.instance.Run(ctx) })
	s.work.Go(func() { failed <- s.eraser.Run(ctx, s.id) })
	s.work.Go(func() { s.trimmer().Run(ctx) })
	s.serve(servers, failed)
	defer servers.stop()
	if err := s.refuseLoops(stopping); err != nil {
		return err
	}
	s.log.Info("listening", "http", servers.httpListener.Addr().String(), "grpc", servers.grpcListener.Addr().String(),
		"nats", s.natsURL, "store", bus.SafeURL(s.config.Store), "sample_rate", s.config.Sampling.Rate, "version", program.Version())
	for {
		select {
		case <-hangups:
			s.reload(stopping)
		case err := <-failed:
			return err
		case <-stopping.Done():
			s.log.Info("stopping")
			return nil
		}
	}
}

// join sets up this process's part of the fleet.
func (s *service) join(ctx context.Context) (err error) {
	s.metrics = metrics.New(s.parts.Assembler.Redactor)
	s.id = "embedded" // The lock on the data directory makes it unique.
	if !s.flags.embedded() {
		host, _ := os.Hostname()
		s.id = fmt.Sprintf("%.40s-%s", notInName.ReplaceAllString(host, "-"), strings.ToLower(rand.Text()[:6]))
	}
	s.parts.Assembler.Erased = s.bus.Erased
	assembly, started := s.parts.Assembler, events.At(time.Now())
	assembly.Memory, assembly.Observe = s.share(config.OpenTraceShare), s.metrics.Observe
	s.instance, err = fleet.New(ctx, fleet.Config{
		Bus: s.bus, ID: s.id, Version: program.Version(), Assembler: assembly, InboxBytes: s.share(inboxShare), Log: s.log,
		Broke: s.metrics.Broke, Patience: s.patience,
		Committed: func(ready *assembler.Ready) {
			s.metrics.Committed(ready)
			s.eraser.Late(ready.Erased)
		},
		Extra: func() any {
			return status.Heartbeat{Started: started, Counts: s.metrics.Counts(), Failing: s.failing.all()}
		},
	})
	s.reporter = &status.Reporter{Bus: s.bus, Instance: s.instance, ResultsLimit: int64(s.config.Retention.ResultsSize)}
	s.metrics.Watch(s.reporter.Report)
	s.eraser = s.newEraser()
	return err
}

func (s *service) newEraser() *erase.Eraser {
	cfg := erase.Config{Bus: s.bus, Instance: s.instance, Redactor: s.parts.Assembler.Redactor, Log: s.log}
	cfg.StoreIsServer = isServer(s.config.Store)
	for _, e := range s.config.Exporters {
		cfg.Exporters = append(cfg.Exporters, e.Name)
	}
	cfg.Store = func() (sinks.Store, error) {
		if open := s.store.Load(); open != nil {
			return open.Store, nil
		}
		return nil, errStoreAway
	}
	return erase.New(cfg)
}

func (s *service) trimmer() *retention.Trimmer {
	r := s.config.Retention
	return &retention.Trimmer{
		Bus: s.bus, Release: s.instance.Release, Log: s.log,
		Events: retention.Limits{Age: time.Duration(r.Log), Subjects: r.LogSubjects},
		Traces: retention.Limits{Age: time.Duration(r.Results), Bytes: int64(r.ResultsSize)},
	}
}

// reload changes only the sampling rules. Open traces stay open, and are judged by the new ones.
func (s *service) reload(ctx context.Context) {
	cfg, parts, err := s.flags.settings()
	if err != nil {
		s.log.Error("refused the config file; the old rules stay", "error", err)
		return
	}
	s.instance.SetSampler(parts.Assembler.Sampler)
	cfg.Timeouts = s.config.Timeouts
	if err := cfg.Announce(ctx, s.bus); err != nil {
		s.log.Warn("replay will go by the old sampling rules", "error", err)
	}
	s.log.Info("reloaded the sampling rules", "sample_rate", cfg.Sampling.Rate, "rules", len(cfg.Sampling.Keep))
}
