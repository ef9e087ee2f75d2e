package bus_test

import (
	"testing"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
)

func TestTombstonesAreReadFromAStreamMadeAnew(t *testing.T) {
	b, ctx := testkit.StartNATS(t).Bus(), t.Context()
	for _, session := range []string{"before", "after"} {
		testkit.Must(t, b.AddTombstone(ctx, events.Digest(session)))
		if _, err := b.Tombstones(ctx); !b.Erased(events.Digest(session)) {
			t.Errorf("the tombstone of %q was not read: %v", session, err)
		}
		testkit.Must(t, b.JS.DeleteStream(ctx, b.Notes().Name))
		testkit.Must(t, b.Setup(ctx, bus.Layout{}))
	}
}
