package cluster_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/cluster"
	"github.com/spanloom/spanloom/internal/natsd"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
)

func TestUsersOfTheDeployedCluster(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()
	c, err := cluster.Start(ctx, t.TempDir())
	testkit.Must(t, err)
	t.Cleanup(c.Kill)

	admin := checkUsers(t, c.Bus(cluster.Assembler), c.Bus(cluster.Agent), c.Bus(cluster.Reader))
	if layout, err := admin.Layout(ctx); layout.Replicas != 3 {
		t.Errorf("the log has %d replicas: %v", layout.Replicas, err)
	}
	t.Run("a feed gets its backlog once and in order", func(t *testing.T) { checkBacklog(ctx, t, admin) })
	for reason, cfg := range map[string]bus.Config{
		"Authorization Violation": {URL: "tls://agent:wrong@" + c.Addresses[0], CA: c.CA},
		"certificate":             {URL: c.Bus(cluster.Agent).URL},
	} {
		if _, err := bus.Connect(cfg); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %q", err, reason)
		}
	}
}

// The backlog is more than one request may take, so some requests end by their size and the last by its count.
func checkBacklog(ctx context.Context, t *testing.T, b *bus.Bus) {
	feed, err := consumer.Events(ctx, b, consumer.Config{Name: "backlog"})
	testkit.Must(t, err)
	var frames []bus.Frame
	for range 60 {
		frames = append(frames, bus.Frames("s", []events.Event{{Session: "s", Head: events.Head{Kind: events.Keepalive}}})[0],
			bus.Frame{Key: "s", Data: make([]byte, 100<<10)})
	}
	testkit.Must(t, b.Publish(ctx, frames))
	reading, stop := context.WithCancel(ctx)
	defer stop()
	var got []uint64
	testkit.Must(t, feed.Run(reading, func(_ context.Context, batch []consumer.Event) error {
		for _, e := range batch {
			got = append(got, e.Seq)
		}
		if len(got) >= len(frames)/2 {
			stop()
		}
		return nil
	}))
	state, err := b.JS.Consumer(ctx, b.Events().Name, "backlog")
	testkit.Must(t, err)
	if sent := state.CachedInfo().Delivered.Consumer; sent > uint64(len(frames)) || len(got) != len(frames)/2 || !slices.IsSorted(got) {
		t.Errorf("%d deliveries of %d messages gave %v", sent, len(frames), got)
	}
}

// The embedded server must hold its tokens to the same.
func TestUsersOfTheEmbeddedServer(t *testing.T) {
	const api = "$JS.API."
	server, err := natsd.Start(natsd.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Admit: func(token string) *natsd.Access {
		return map[string]*natsd.Access{
			"admin": {},
			"agent": {Publish: []string{"spanloom.in.*"}, Subscribe: []string{"spanloom.ack.>"}},
			"reader": {Subscribe: []string{"_INBOX.>"}, Publish: []string{
				api + "STREAM.INFO.SPANLOOM_EVENTS", api + "STREAM.MSG.GET.SPANLOOM_EVENTS", api + "DIRECT.GET.SPANLOOM_EVENTS",
				api + "STREAM.MSG.GET.SPANLOOM_NOTES", api + "DIRECT.GET.SPANLOOM_NOTES",
			}},
		}[token]
	}})
	testkit.Must(t, err)
	t.Cleanup(server.Stop)
	as := func(token string) bus.Config { return bus.Config{URL: server.ClientURL(), Token: token} }
	checkUsers(t, as("admin"), as("agent"), as("reader"))
	if _, err := bus.Connect(as("stranger")); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a stranger got %v", err)
	}
}

type user struct {
	*bus.Bus
	refusals chan error
}

func connect(t *testing.T, cfg bus.Config) user {
	t.Helper()
	refusals := make(chan error, 100)
	cfg.Options = append(cfg.Options, nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }))
	b, err := bus.Connect(cfg)
	testkit.Must(t, err)
	t.Cleanup(b.Close)
	return user{b, refusals}
}

// refused fails the test unless the server says that the user may not do what it has just tried.
func (u user) refused(t *testing.T, subject string) {
	t.Helper()
	select {
	case err := <-u.refusals:
		if !errors.Is(err, nats.ErrPermissionViolation) || !strings.Contains(err.Error(), subject) {
			t.Errorf("%s: got %v", subject, err)
		}
	case <-time.After(testkit.Patience):
		t.Fatalf("%s was not refused", subject)
	}
}

func checkUsers(t *testing.T, adminConfig, agentConfig, readerConfig bus.Config) *bus.Bus {
	const frames = 100
	ctx := t.Context()
	agentConfig.Options = []nats.Option{nats.CustomInboxPrefix("spanloom.ack")}
	admin, agent, reader := connect(t, adminConfig), connect(t, agentConfig), connect(t, readerConfig)
	testkit.Eventually(t, func() error { return admin.Setup(ctx, bus.Layout{}) })
	publish := func() {
		frame := []bus.Frame{{Key: "s", Data: []byte("frame")}}
		testkit.Eventually(t, func() error { return agent.Publish(ctx, frame) })
	}
	for range frames {
		publish()
	}

	tombstone := "spanloom.notes.erased." + events.Digest("s").String()
	for _, subject := range []string{
		"$JS.API.STREAM.PURGE.SPANLOOM_EVENTS", "$JS.API.STREAM.DELETE.SPANLOOM_EVENTS", "$JS.API.STREAM.MSG.DELETE.SPANLOOM_EVENTS",
		"$JS.API.STREAM.UPDATE.SPANLOOM_EVENTS", "$JS.API.CONSUMER.CREATE.SPANLOOM_EVENTS.mine", tombstone, "spanloom.traces.0", "spanloom.members.me",
	} {
		for _, u := range []user{agent, reader} {
			testkit.Must(t, u.Conn.Publish(subject, []byte(`{"seq":1}`)))
			u.refused(t, subject)
		}
	}
	for _, subject := range []string{"$JS.API.DIRECT.GET.SPANLOOM_EVENTS", "$JS.API.STREAM.MSG.GET.SPANLOOM_EVENTS"} {
		testkit.Must(t, agent.Conn.PublishRequest(subject, "spanloom.ack.mine", []byte(`{"seq":1}`)))
		agent.refused(t, subject)
	}
	for _, u := range []user{agent, reader} {
		_, err := u.Conn.SubscribeSync("spanloom.in.*")
		testkit.Must(t, err)
		u.refused(t, "spanloom.in.*")
	}
	testkit.Must(t, reader.Conn.Publish("spanloom.in.s", nil))
	reader.refused(t, "spanloom.in.s")

	// What is allowed, but with a header that deletes, or an answer addressed to a stream.
	if _, err := agent.JS.PublishMsg(ctx, &nats.Msg{Subject: "spanloom.in.s", Header: nats.Header{"Nats-Rollup": {"sub"}}}); err == nil {
		t.Error("the log took a rollup")
	}
	for _, reply := range []string{tombstone, "spanloom.traces.0"} {
		testkit.Must(t, agent.Conn.PublishRequest("spanloom.in.s", reply, nil))
		testkit.Must(t, reader.Conn.PublishRequest("$JS.API.STREAM.INFO.SPANLOOM_EVENTS", reply, nil))
	}
	publish()

	var got uint64
	enough := errors.New("enough")
	err := reader.Events().Poll(ctx, bus.Position{}, bus.Reader{
		Message: func(m bus.Message) error {
			if got++; m.Seq != got {
				t.Errorf("message %d is missing", got)
			}
			return nil
		},
		CaughtUp: func(bus.Position, events.Time) error { return enough },
	})
	if !errors.Is(err, enough) || got < frames+3 {
		t.Errorf("the reader got %d messages and %v", got, err)
	}
	if erased, err := reader.Tombstones(ctx); len(erased) > 0 || err != nil {
		t.Errorf("the tombstones are %v: %v", erased, err)
	}
	if m, err := admin.Traces().Last(ctx, ">"); !errors.Is(err, bus.ErrNoMessage) {
		t.Errorf("TRACES has %q: %v", m.Data, err)
	}
	return admin.Bus
}
