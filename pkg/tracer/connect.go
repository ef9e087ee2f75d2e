package tracer

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
)

const reconnectWait = 250 * time.Millisecond

var errNotYet = errors.New("not connected yet")

// connect checks the settings, and leaves the connection to be made in the background. It lasts until ctx ends.
func (s *sender) connect(ctx context.Context) (err error) {
	d := &dialer{ctx: ctx}
	report := func(_ *nats.Conn, err error) {
		if err != nil && !errors.Is(err, errNotYet) {
			s.report(err)
		}
	}
	recovered := func(*nats.Conn) { s.report(nil) }
	s.Bus.URL = cmp.Or(s.Bus.URL, bus.DefaultURL)
	cfg := s.Bus
	cfg.Patient = true
	cfg.Options = append([]nats.Option{
		nats.CustomInboxPrefix(cfg.Prefix + ".ack"),
		nats.SetCustomDialer(d), nats.SkipHostLookup(), nats.CustomReconnectDelay(d.delay),
		nats.ConnectHandler(recovered), nats.ReconnectHandler(recovered),
		nats.ReconnectErrHandler(report), nats.DisconnectErrHandler(report),
		nats.ErrorHandler(func(c *nats.Conn, _ *nats.Subscription, err error) { report(c, err) }),
	}, cfg.Options...)
	s.bus, err = bus.Connect(cfg)
	return err
}

// dialer keeps the agent from ever waiting on the broker. nats.Connect would, so
// its dials are refused and the client's own retries make the connection. Closing
// a client would wait for a stuck read or write, so the socket is closed beneath it.
type dialer struct {
	ctx      context.Context
	retrying atomic.Bool
	release  func() bool
}

func (d *dialer) delay(int) time.Duration {
	if !d.retrying.Swap(true) {
		return 0
	}
	return reconnectWait + rand.N(reconnectWait)
}

// Dial is called under the client's lock.
func (d *dialer) Dial(network, address string) (net.Conn, error) {
	if !d.retrying.Load() {
		return nil, errNotYet
	}
	conn, err := (&net.Dialer{Timeout: nats.DefaultTimeout}).DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	if d.release != nil {
		d.release()
	}
	d.release = context.AfterFunc(d.ctx, func() { conn.Close() })
	return conn, nil
}
