package tracer

import (
	"slices"
	"testing"
	"time"
)

func TestLanesThatAreNearlyDueShareARound(t *testing.T) {
	q := newQueue(DefaultQueueBytes, time.Hour)
	taken := func() (sessions []string) {
		var r round
		q.take(&r)
		for _, b := range r.batches {
			sessions = append(sessions, b.to.session)
		}
		return sessions
	}
	soon := address{session: "soon"}
	q.push(&soon, newNode(), false)
	q.push(&address{session: "later"}, newNode(), false)
	q.lanes[soon].due = time.Now().Add(5 * time.Minute)
	if got := taken(); got != nil {
		t.Errorf("took %s before anything was due", got)
	}
	q.push(&address{session: "urgent"}, newNode(), true)
	if got, want := taken(), []string{"urgent", "soon"}; !slices.Equal(got, want) {
		t.Errorf("took %s, want %s", got, want)
	}
}
