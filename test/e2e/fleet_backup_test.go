//go:build unix

package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	const turns = 30
	s := rig.Start(t, "--sample-rate", "0.5")
	b := s.Bus()
	s.Post(healthyTurn("forgotten", "forgotten", "")...)
	s.Await("forgotten", nil)
	s.Traces("erase", "--session", "forgotten", "--yes").OK(t)
	heads, tails := halves(workload.Workload{ErrorShare: 0.3}, turns)
	publishAll(t, b, append(heads, tails[:turns/2]...)...)
	s.AwaitSummaries("", turns/2)

	// Closed turns are back, open ones go on, and the erased session stays erased.
	check := func(t *testing.T, restored *rig.Service) {
		restored.AwaitSummaries("", turns/2)
		again := workload.Workload{Seed: 1}.Turn(0, time.Now()).Events
		for i := range again {
			again[i].Session = "forgotten"
		}
		publishAll(t, restored.Bus(), append([][]events.Event{again}, tails[turns/2:]...)...)
		stored := restored.AwaitSummaries("", turns)
		if wantWhole(t, stored); slices.ContainsFunc(stored, func(s trace.Summary) bool { return s.Session == "forgotten" }) {
			t.Error("the erased session is back")
		}
	}
	t.Run("snapshots of the log and the notes", func(t *testing.T) {
		server := testkit.StartNATS(t)
		fresh, err := bus.Connect(bus.Config{URL: server.URL})
		testkit.Must(t, err)
		defer fresh.Close()
		copyStream(t, b, fresh, b.Events().Name)
		copyStream(t, b, fresh, b.Notes().Name)
		check(t, joinFleet(t, server, "--sample-rate", "0.5"))
	})
	t.Run("a copy of the data directory", func(t *testing.T) {
		s.Stop()
		restored := rig.New(t, "--sample-rate", "0.5")
		replaceDir(t, restored.Data, s.Data)
		restored.Start()
		check(t, restored)
	})
}

// copyStream makes the requests that stand behind "nats backup stream" and "nats backup restore stream".
func copyStream(t *testing.T, from, to *bus.Bus, name string) {
	t.Helper()
	type answer struct {
		Error   *jetstream.APIError `json:"error,omitzero"`
		Config  json.RawMessage     `json:"config,omitzero"`
		State   json.RawMessage     `json:"state,omitzero"`
		Deliver string              `json:"deliver_subject,omitzero"`
	}
	request := func(b *bus.Bus, subject string, body []byte) (a answer) {
		reply, err := b.Conn.Request(subject, body, testkit.Patience)
		testkit.Must(t, err)
		if _ = json.Unmarshal(reply.Data, &a); a.Error != nil { // A chunk's answer is empty.
			t.Fatalf("%s: %v", subject, a.Error)
		}
		return a
	}
	chunks, err := from.Conn.SubscribeSync(from.Conn.NewInbox())
	testkit.Must(t, err)
	snapshot, err := json.Marshal(request(from, "$JS.API.STREAM.SNAPSHOT."+name, fmt.Appendf(nil, `{"deliver_subject":%q,"no_consumers":true}`, chunks.Subject)))
	testkit.Must(t, err)
	restore := request(to, "$JS.API.STREAM.RESTORE."+name, snapshot)
	for {
		chunk, err := chunks.NextMsg(testkit.Patience)
		testkit.Must(t, err)
		if request(to, restore.Deliver, chunk.Data); len(chunk.Data) == 0 {
			return
		}
		_ = chunk.Respond(nil) // Only some ask for it.
	}
}
