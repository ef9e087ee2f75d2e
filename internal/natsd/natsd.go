// Package natsd runs a NATS server with JetStream inside the process.
package natsd

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strconv"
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

// Server is a running server.
type Server struct{ *server.Server }

// Start returns once the server takes connections.
func Start(cfg Config) (*Server, error) {
	host, portText, err := net.SplitHostPort(cfg.Listen)
	port, portErr := strconv.Atoi(portText)
	if err != nil || portErr != nil {
		return nil, fmt.Errorf("NATS address %q must be host:port", cfg.Listen)
	}
	options := &server.Options{
		ServerName: "spanloom", Host: host, Port: cmp.Or(port, server.RANDOM_PORT), TLSConfig: cfg.TLS, NoSigs: true,
		JetStream: true, StoreDir: cfg.Dir, SyncInterval: time.Second, SyncAlways: cfg.SyncAlways,
		// The streams have their own caps. The server's would follow the free disk, and refuse a restart when that has shrunk.
		JetStreamMaxStore: math.MaxInt64 / 2, JetStreamMaxMemory: 64 << 20,
	}
	if cfg.Admit != nil {
		options.CustomClientAuthentication = admitter(cfg.Admit)
	}
	s, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	log := &logger{Logger: cmp.Or(cfg.Log, slog.New(slog.DiscardHandler)), fatal: make(chan string, 1)}
	s.SetLogger(log, false, false)
	s.Start()
	select {
	case reason := <-log.fatal:
		err = errors.New(reason)
	default:
		if !s.ReadyForConnections(time.Minute) {
			err = errors.New("not ready after a minute")
		}
	}
	if err != nil {
		s.Shutdown()
		return nil, fmt.Errorf("embedded NATS: %w", err)
	}
	return &Server{s}, nil
}

// Stop returns once the server has closed its files.
func (s *Server) Stop() {
	s.Shutdown()
	s.WaitForShutdown()
}

// Access lists the subjects that a client may use.
type Access struct{ Publish, Subscribe []string }

type admitter func(token string) *Access

func (admit admitter) Check(client server.ClientAuthentication) bool {
	access := admit(client.GetOpts().Token)
	if access != nil {
		client.RegisterUser(&server.User{Permissions: &server.Permissions{
			Publish: &server.SubjectPermission{Allow: access.Publish}, Subscribe: &server.SubjectPermission{Allow: access.Subscribe},
		}})
	}
	return access != nil
}

// logger passes on the server's warnings, and keeps it from ending the process.
type logger struct {
	*slog.Logger
	fatal chan string
}

func (l *logger) Noticef(string, ...any) {}
func (l *logger) Debugf(string, ...any)  {}
func (l *logger) Tracef(string, ...any)  {}

func (l *logger) Warnf(format string, args ...any) {
	l.Warn("nats: " + fmt.Sprintf(format, args...))
}

func (l *logger) Errorf(format string, args ...any) {
	l.Error("nats: " + fmt.Sprintf(format, args...))
}

func (l *logger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
		l.Errorf(format, args...)
	}
}
