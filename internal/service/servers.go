package service

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/spanloom/spanloom/internal/api"
	"github.com/spanloom/spanloom/internal/gateway"
	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/pkg/sinks"
)

const (
	// Requests under way get this long to finish at a stop.
	drainTime = 3 * time.Second
	probeTime = 2 * time.Second
)

type servers struct {
	httpListener, grpcListener net.Listener
	http                       *http.Server
	grpc                       *grpc.Server
}

// listen comes first, so that a port in use is reported before anything else starts.
func (s *service) listen() (*servers, error) {
	httpListener, err := net.Listen("tcp", s.flags.HTTP)
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	grpcListener, err := net.Listen("tcp", s.flags.GRPC)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--grpc: %w", err), httpListener.Close())
	}
	return &servers{httpListener: httpListener, grpcListener: grpcListener}, nil
}

func (v *servers) close() {
	_ = v.httpListener.Close()
	_ = v.grpcListener.Close()
}

func (s *service) serve(v *servers, failed chan<- error) {
	in := gateway.New(gateway.Config{
		Bus: s.bus, Redactor: s.parts.Assembler.Redactor, Risk: s.parts.Risk, Capture: s.config.Capture, Settle: s.settle, Log: s.log,
		MaxInFlight: int64(s.share(requestShare)),
	})
	receiver := in.OTLP()
	mux := s.routes()
	in.Register(mux)
	mux.Handle("POST /v1/traces", receiver)
	v.http = &http.Server{
		Handler: s.flags.Guard.HTTP(mux), ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	options := []grpc.ServerOption{grpc.InTapHandle(s.flags.Guard.GRPC)}
	if s.tls != nil {
		v.httpListener, options = tls.NewListener(v.httpListener, s.tls), append(options, grpc.Creds(credentials.NewTLS(s.tls)))
	}
	v.grpc = receiver.GRPCServer(options...)
	go func() { failed <- v.http.Serve(v.httpListener) }()
	go func() { failed <- v.grpc.Serve(v.grpcListener) }()
}

func (v *servers) stop() {
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	context.AfterFunc(ctx, v.grpc.Stop)
	var stopping sync.WaitGroup
	stopping.Go(v.grpc.GracefulStop)
	if v.http.Shutdown(ctx) != nil {
		_ = v.http.Close()
	}
	stopping.Wait()
}

func (s *service) routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), probeTime)
		defer cancel()
		if err := s.reporter.Ready(ctx); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	mux.Handle("GET /metrics", s.metrics.Handler())
	without := s.api(nil) // Status and the log can be asked about while the store is away.
	mux.HandleFunc("/api/", func(w http.ResponseWriter, r *http.Request) {
		if store := s.store.Load(); store != nil {
			store.api.ServeHTTP(w, r)
		} else if !api.NeedsStore(r.URL.Path) {
			without.ServeHTTP(w, r)
		} else {
			httpio.Error(w, http.StatusServiceUnavailable, errStoreAway)
		}
	})
	if s.flags.Profiling {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	return mux
}

func (s *service) api(store sinks.Reader) http.Handler {
	mux := http.NewServeMux()
	api.New(api.Config{
		Store: store, Bus: s.bus, Prices: s.parts.Prices, Assembler: s.parts.Assembler, Open: s.instance.Open, Settle: s.settle,
		Status: s.reporter.Report, Erase: s.eraser.Erase,
	}).Register(mux)
	return mux
}
