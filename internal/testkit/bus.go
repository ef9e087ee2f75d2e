package testkit

import (
	"testing"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/natsd"
	"github.com/spanloom/spanloom/pkg/events"
)

// NATS is a real server on a loopback port, stopped when the test ends.
type NATS struct {
	URL string

	t      testing.TB
	config natsd.Config
	server *natsd.Server
}

// StartNATS starts a server without any streams.
func StartNATS(t testing.TB) *NATS {
	t.Helper()
	n := &NATS{t: t, config: natsd.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0"}}
	n.Start()
	n.URL, n.config.Listen = n.server.ClientURL(), n.server.Addr().String()
	t.Cleanup(n.Stop)
	return n
}

// Stop takes the server down.
func (n *NATS) Stop() { n.server.Stop() }

// Start brings the server up again, with the same address and data.
func (n *NATS) Start() {
	n.t.Helper()
	Eventually(n.t, func() error { // Some outgoing connection may hold the port for a moment.
		server, err := natsd.Start(n.config)
		if err == nil {
			n.server = server
		}
		return err
	})
}

// Bus connects, and makes the pipeline's streams if they are missing.
func (n *NATS) Bus() *bus.Bus {
	n.t.Helper()
	b, err := bus.Connect(bus.Config{URL: n.URL})
	Must(n.t, err)
	n.t.Cleanup(b.Close)
	Must(n.t, b.Setup(n.t.Context(), bus.Layout{}))
	return b
}

// Logged returns every event in the log, in order.
func Logged(t testing.TB, b *bus.Bus) (list []events.Event) {
	t.Helper()
	Must(t, b.Events().Scan(t.Context(), ">", 1, bus.End, func(m bus.Message) error {
		decoded, err := events.Decode(m.Data)
		list = append(list, decoded...)
		return err
	}))
	return list
}
