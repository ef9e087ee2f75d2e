// Package natsd runs a NATS server with JetStream inside the process.
package natsd

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Config sets up the embedded server.
type Config struct {
	Dir    string
	Listen string // host:port; port 0 picks a free one.
	TLS    *tls.Config
	// Admit, if set, says what a client with this token may do; a nil *Access admits it to nothing.
	Admit func(token string) *Access
	// SyncAlways syncs each write before it is acknowledged. Otherwise the
	// server syncs every second, and a power cut can take that second.
	SyncAlways bool
	Log        *slog.Logger // Nil is silent.
}

// Server is a running server. It is restarted after a failed write, and keeps its address.
type Server struct {
	config  Config
	options server.Options
	current atomic.Pointer[server.Server]
	addr    net.Addr
	url     string

	alarm    chan struct{} // The server has logged an error.
	stop     context.CancelFunc
	watching sync.WaitGroup
	key      string // The token of this package's own client.
}

// Start returns once the server takes connections.
func Start(cfg Config) (*Server, error) {
	host, portText, err := net.SplitHostPort(cfg.Listen)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("NATS address %q must be host:port", cfg.Listen)
	}
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	s := &Server{config: cfg, alarm: make(chan struct{}, 1), key: rand.Text()}
	s.options = server.Options{
		ServerName: "spanloom", Host: host, Port: cmp.Or(port, server.RANDOM_PORT), TLSConfig: cfg.TLS, NoSigs: true,
		NoSublistCache: true, // Every reply subject is new, so the cache only churns.
		JetStream:      true, StoreDir: cfg.Dir, SyncInterval: time.Second, SyncAlways: cfg.SyncAlways,
		// The streams have their own caps. The server's would follow the free disk, and refuse a restart when that has shrunk.
		JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: 64 << 20,
	}
	if err := s.start(); err != nil {
		return nil, err
	}
	s.addr, s.url = s.current.Load().Addr(), s.current.Load().ClientURL()
	s.options.Port = s.addr.(*net.TCPAddr).Port
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.watching.Go(func() { s.watch(ctx) })
	return s, nil
}

func (s *Server) start() error {
	options, door := s.options.Clone(), &door{admit: s.config.Admit, key: s.key, accounts: map[string]*server.Account{}}
	if door.admit != nil {
		options.CustomClientAuthentication = door
	}
	inner, err := server.NewServer(options)
	if err != nil {
		return fmt.Errorf("embedded NATS: %w", err)
	}
	door.server = inner
	log := &logger{Logger: s.config.Log, fatal: make(chan string, 1), alarm: s.alarm}
	inner.SetLogger(log, false, false)
	inner.Start()
	select {
	case reason := <-log.fatal:
		err = errors.New(reason)
	default:
		if !inner.ReadyForConnections(time.Minute) {
			err = errors.New("not ready after a minute")
		}
	}
	if err != nil {
		inner.Shutdown()
		return fmt.Errorf("embedded NATS: %w", err)
	}
	s.current.Store(inner)
	return nil
}

// Addr returns where the server listens.
func (s *Server) Addr() net.Addr { return s.addr }

// ClientURL returns the URL for clients.
func (s *Server) ClientURL() string { return s.url }

// InProcessConn connects without a socket. It is for nats.InProcessServer.
func (s *Server) InProcessConn() (net.Conn, error) {
	inner := s.current.Load()
	if !inner.Running() {
		return nil, errors.New("the embedded server is not running")
	}
	return inner.InProcessConn()
}

// Stop returns once the server has closed its files.
func (s *Server) Stop() {
	s.stop()
	s.watching.Wait()
	s.shutDown()
}

func (s *Server) shutDown() {
	s.current.Load().Shutdown()
	s.current.Load().WaitForShutdown()
}

// logger passes on the server's warnings, and keeps it from ending the process.
type logger struct {
	*slog.Logger
	fatal chan string
	alarm chan<- struct{}
}

func (l *logger) Noticef(string, ...any) {}
func (l *logger) Debugf(string, ...any)  {}
func (l *logger) Tracef(string, ...any)  {}

func (l *logger) Warnf(format string, args ...any) {
	l.Warn("nats: " + fmt.Sprintf(format, args...))
}

func (l *logger) Errorf(format string, args ...any) {
	l.Error("nats: " + fmt.Sprintf(format, args...))
	select {
	case l.alarm <- struct{}{}:
	default:
	}
}

func (l *logger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}
