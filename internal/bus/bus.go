// Package bus is the pipeline's use of NATS JetStream: its subjects and
// streams, publishing to the log, and reading it back.
package bus

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Defaults.
const (
	DefaultURL    = "nats://127.0.0.1:4222"
	DefaultPrefix = "spanloom"
)

// RequestTimeout is how long the server gets to answer. A request that is lost in an election never is.
const RequestTimeout = 5 * time.Second

// Config says how to reach a pipeline's bus.
type Config struct {
	URL    string // One server or several, with commas between. Default DefaultURL.
	Prefix string // Begins every subject and stream name, so pipelines can share a server. Default DefaultPrefix.
	Name   string // Shown in the server's monitoring.

	Credentials string // A .creds file.
	Token       string
	CA          string // A PEM file of the authorities to trust.
	Cert, Key   string // PEM files, for mutual TLS.

	// Patient makes Connect succeed without a server, and go on trying.
	Patient bool
	// Options are applied last.
	Options []nats.Option
}

// Bus is a connection to a pipeline. It reconnects for ever, and is safe for concurrent use.
type Bus struct {
	Names
	Conn *nats.Conn
	JS   jetstream.JetStream

	partitions atomic.Int64
	tombstones tombstones
	acks       acks
}

// Handle is a Bus as users hold it, behind the few methods that pkg/bus shows.
type Handle interface{ open() *Bus }

func (b *Bus) open() *Bus { return b }

// Behind returns the Bus behind a handle.
func Behind(h Handle) *Bus { return h.open() }

var validPrefix = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,31}$`)

// CheckPrefix refuses a prefix that would not be safe in subjects and stream names.
func CheckPrefix(prefix string) error {
	if !validPrefix.MatchString(prefix) {
		return fmt.Errorf("prefix %q must be up to 32 lower-case letters, digits, - and _", prefix)
	}
	return nil
}

// Connect opens a connection.
func Connect(cfg Config) (*Bus, error) {
	cfg.URL, cfg.Prefix = cmp.Or(cfg.URL, DefaultURL), cmp.Or(cfg.Prefix, DefaultPrefix)
	if err := CheckPrefix(cfg.Prefix); err != nil {
		return nil, err
	}
	conn, err := nats.Connect(cfg.URL, cfg.options()...)
	if _, ok := errors.AsType[*url.Error](err); ok {
		return nil, errors.New("connect to NATS: the URL is not valid") // The cause would quote its password.
	}
	if err != nil {
		return nil, fmt.Errorf("connect to NATS at %s: %w", SafeURL(cfg.URL), err)
	}
	js, err := jetstream.New(conn, jetstream.WithDefaultTimeout(RequestTimeout))
	if err != nil {
		conn.Close()
		return nil, err
	}
	return &Bus{Names: Names{cfg.Prefix}, Conn: conn, JS: js}, nil
}

func (cfg *Config) options() []nats.Option {
	opts := []nats.Option{
		nats.Name(cfg.Name),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.RetryOnFailedConnect(cfg.Patient),
		nats.IgnoreAuthErrorAbort(),
		nats.PingInterval(2 * time.Second), // Leaves a frozen server within seconds.
		// Callers keep and retry their own messages, so a buffer here would only send stale ones.
		nats.ReconnectBufSize(-1),
		nats.SyncQueueLen(maxBatch + 1),                                   // The default would allocate half a megabyte for each scan.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // The default prints to stderr.
	}
	if cfg.Credentials != "" {
		opts = append(opts, nats.UserCredentials(cfg.Credentials))
	}
	if cfg.Token != "" {
		opts = append(opts, nats.Token(cfg.Token))
	}
	if cfg.CA != "" {
		opts = append(opts, nats.RootCAs(cfg.CA))
	}
	if cfg.Cert != "" || cfg.Key != "" {
		opts = append(opts, nats.ClientCert(cfg.Cert, cfg.Key))
	}
	return append(opts, cfg.Options...)
}

// Close ends the connection, and fails what is in flight.
func (b *Bus) Close() { b.Conn.Close() }

// SafeURL returns a URL, or a list of them, without users, passwords and queries.
func SafeURL(urls string) string {
	urls, query, _ := strings.Cut(urls, "?")
	var list []string
	for piece := range strings.SplitSeq(urls, ",") {
		if len(list) == 0 || strings.Contains(piece, "://") {
			list = append(list, piece)
		} else { // Another host, or more of a password.
			list[len(list)-1] += "," + piece
		}
	}
	for i, u := range list {
		scheme, rest, found := strings.Cut(u, "://")
		if found {
			scheme += "://"
		} else {
			scheme, rest = "", u
		}
		if i == len(list)-1 && strings.Contains(query, "@") {
			rest = "..." // The ? may be in a password or the @ in a query, so neither side is safe.
		}
		list[i] = scheme + rest[strings.LastIndexByte(rest, '@')+1:]
	}
	return strings.Join(list, ",")
}
