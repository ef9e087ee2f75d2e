package bus_test

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
)

func TestSetupTakesWhatTheLogHas(t *testing.T) {
	b, err := bus.Connect(bus.Config{URL: testkit.StartNATS(t).URL, Prefix: "blue"})
	testkit.Must(t, err)
	defer b.Close()
	want := bus.Layout{Partitions: 5, Replicas: 1, LogBytes: 4 << 20}
	testkit.Must(t, b.Setup(t.Context(), want))
	testkit.Must(t, b.Setup(t.Context(), bus.Layout{}))
	if got, err := b.Layout(t.Context()); got != want {
		t.Errorf("got %+v and %v", got, err)
	}

	fill(t, b, 6, "a", "b", "c", "session-1", "~t0af", "x:y")
	testkit.Must(t, b.Events().Scan(t.Context(), ">", 1, bus.End, func(m bus.Message) error {
		if want := b.Logged(bus.Partition(m.Key(), 5), m.Key()); m.Subject != want {
			t.Errorf("the server logged %s, and we look under %s", m.Subject, want)
		}
		return nil
	}))
}

func TestSetupRefusesAMisfitAndChangesNothing(t *testing.T) {
	b, ctx := testkit.StartNATS(t).Bus(), t.Context()
	for _, c := range []struct {
		setting string
		stream  bus.Stream
		layout  bus.Layout
		change  func(*jetstream.StreamConfig)
	}{
		{"partitions", b.Events(), bus.Layout{Partitions: 8}, func(*jetstream.StreamConfig) {}},
		{"replicas", b.Events(), bus.Layout{Replicas: 3}, func(*jetstream.StreamConfig) {}},
		{"max bytes", b.Events(), bus.Layout{LogBytes: 1 << 30}, func(*jetstream.StreamConfig) {}},
		{"max age", b.Events(), bus.Layout{}, func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour }},
		{"discard policy", b.Events(), bus.Layout{}, func(c *jetstream.StreamConfig) { c.Discard = jetstream.DiscardOld }},
		{"subject transform", b.Events(), bus.Layout{}, func(c *jetstream.StreamConfig) { c.SubjectTransform = nil }},
		{"allow rollup", b.Events(), bus.Layout{}, func(c *jetstream.StreamConfig) { c.AllowRollup = true }},
		{"max messages", b.Traces(), bus.Layout{}, func(c *jetstream.StreamConfig) { c.MaxMsgs = 1000 }},
	} {
		info, err := c.stream.Info(ctx)
		testkit.Must(t, err)
		changed := info.Config
		c.change(&changed)
		before, err := b.JS.UpdateStream(ctx, changed)
		testkit.Must(t, err)

		err = b.Setup(ctx, c.layout)
		if misfit, ok := errors.AsType[*bus.MisfitError](err); !ok || misfit.Setting != c.setting || misfit.Stream != c.stream.Name {
			t.Errorf("%s: got %v", c.setting, err)
		}
		if after, err := c.stream.Info(ctx); err != nil || !reflect.DeepEqual(after.Config, before.CachedInfo().Config) {
			t.Errorf("%s: the stream was changed: %v", c.setting, err)
		}
		_, err = b.JS.UpdateStream(ctx, info.Config)
		testkit.Must(t, err)
	}
}
