package bus_test

import (
	"errors"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

func TestWhatIsPublishedCanBeReadBack(t *testing.T) {
	server := testkit.StartNATS(t)
	b, err := bus.Connect(bus.Config{URL: server.URL})
	testkit.Must(t, err)
	defer b.Close()
	frames := bus.Frames(bus.Key("a.b"), []events.Event{{Session: "a.b", Head: events.Head{Kind: events.OnStart}}})
	if err := b.Publish(t.Context(), frames); !errors.Is(err, bus.ErrNoLog) {
		t.Fatalf("before the log is made: %v", err)
	}
	server.Bus()
	testkit.Must(t, b.Publish(t.Context(), frames))
	m, err := b.Frame(t.Context(), frames[0].Seq)
	testkit.Must(t, err)
	if list, err := events.Decode(m.Data); err != nil || len(list) != 1 || list[0].Session != "a.b" {
		t.Errorf("read %v, %v", list, err)
	}
}
