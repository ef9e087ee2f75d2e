package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/klauspost/compress/s2"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/erase"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

const erasureCanary = "quokka-zephyr-canary"

// holders lists the files under dir that have the canary, plainly or in a Snappy block within a msgpack bin.
// The store's own tests look inside its compressed spans.
func holders(t *testing.T, dir string) (paths []string) {
	t.Helper()
	holds := func(data []byte) bool {
		for i := 0; i+3 < len(data); i++ {
			start, size := i+2, int(data[i+1])
			if data[i] == 0xc5 {
				start, size = i+3, size<<8|int(data[i+2])
			} else if data[i] != 0xc4 {
				continue
			}
			block := data[start:min(start+size, len(data))]
			if n, _ := s2.DecodedLen(block); n < 1<<20 {
				if plain, _ := s2.Decode(nil, block); bytes.Contains(plain, []byte(erasureCanary)) {
					return true
				}
			}
		}
		return bytes.Contains(data, []byte(erasureCanary))
	}
	testkit.Must(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); holds(data) {
			paths = append(paths, strings.TrimPrefix(path, dir))
		}
		return nil
	}))
	return paths
}

func awaitNoHolders(t *testing.T, dir string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if paths := holders(t, dir); len(paths) > 0 {
			return fmt.Errorf("the canary is in %v", paths)
		}
		return nil
	})
}

func eraseWith(t *testing.T, s *rig.Service, args ...string) (r erase.Receipt, counts map[string]int) {
	t.Helper()
	testkit.Must(t, json.Unmarshal([]byte(s.Traces(append([]string{"erase", "--json"}, args...)...).OK(t)), &r))
	counts = map[string]int{}
	for _, place := range r.Places {
		name, _, _ := strings.Cut(place.Name, "-")
		counts[name] += place.Count
	}
	return r, counts
}

// postSpan sends one OTLP span with an attribute. Any but the root is the root's child.
func postSpan(t *testing.T, s *rig.Service, id, span, key, value string) {
	t.Helper()
	ids := `"traceId":"` + events.ParseTraceID(id).String() + `","spanId":"` + events.ParseSpanID(span).String() + `"`
	if span != "root" {
		ids += `,"parentSpanId":"` + events.ParseSpanID("root").String() + `"`
	}
	code, body, err := s.Do(http.MethodPost, "/v1/traces", `{"resourceSpans":[{"scopeSpans":[{"spans":[{`+ids+
		`,"name":"n","startTimeUnixNano":"1798848000000000000","endTimeUnixNano":"1798848001000000000",`+
		`"attributes":[{"key":"`+key+`","value":{"stringValue":"`+value+`"}}]}]}]}]}`)
	if code != http.StatusOK {
		t.Fatal(code, body, err)
	}
}

const conversationID = "gen_ai.conversation.id"

// postOTLP sends a child that names no session, and then its root, which does.
func postOTLP(t *testing.T, s *rig.Service, id, session, text string) {
	t.Helper()
	postSpan(t, s, id, "child", "note", text)
	postSpan(t, s, id, "root", conversationID, session)
}

// neighbour returns a session in the same partition as another, so that their results share records.
func neighbour(session string) string {
	for i := 0; ; i++ {
		if id := fmt.Sprint("neighbour-", i); bus.Partition(id, bus.DefaultPartitions) == bus.Partition(session, bus.DefaultPartitions) {
			return id
		}
	}
}

func TestErasureLeavesNoByteAndTouchesNoOtherSession(t *testing.T) {
	t.Parallel()
	s, other := rig.Start(t, "--config", quickGrace(t)), neighbour("gone")
	padding := strings.Repeat("so that it is compressed ", 20)
	s.Post(append(healthyTurn("gone", "closed", erasureCanary+padding), healthyTurn(other, "other", "stays")...)...)
	s.Post(healthyTurn("gone", "open", erasureCanary)[:2]...)
	postOTLP(t, s, "otlp", "gone", erasureCanary)
	testkit.Must(t, s.Bus().Publish(t.Context(), []bus.Frame{{Key: "gone", Data: []byte(erasureCanary)}}))
	s.AwaitSummaries("", 3)
	s.Stop() // For a snapshot that holds the session.
	s.Start()
	before, logged := s.Await("other", nil), s.Replay(other, "--json").OK(t)

	_, foreseen := eraseWith(t, s, "--session", "gone", "--dry-run")
	if held := strings.Join(holders(t, s.Data), " "); !strings.Contains(held, "EVENTS") || !strings.Contains(held, "TRACES") || foreseen["store"] != 2 {
		t.Fatalf("after a dry run that counts %v, the canary is in %s", foreseen, held)
	}
	_, counts := eraseWith(t, s, "--session", "gone", "--yes")
	if counts["log"] != 6 || counts["open turns"] != 1 || counts["store"] != 2 || counts["set aside"] != 1 || counts["results"] == 0 || counts["snapshots"] == 0 {
		t.Errorf("the receipt counts %v", counts)
	}
	if paths := holders(t, s.Data); len(paths) > 0 {
		t.Fatal("the canary is in", paths)
	}

	// Late events, through the gateway and past it, and then a store that is made anew.
	s.Post(lateError("gone", "closed")...)
	postOTLP(t, s, "late otlp", "gone", erasureCanary)
	late := events.Event{Session: "gone", Head: events.Head{Kind: events.ExecutionError, Trace: events.ParseTraceID("open"), Name: erasureCanary}}
	testkit.Must(t, s.Bus().Publish(t.Context(), bus.Frames("gone", []events.Event{late})))
	awaitNoHolders(t, s.Data)
	s.Kill()
	files, _ := filepath.Glob(filepath.Join(s.Data, "traces.db*"))
	for _, file := range files {
		testkit.Must(t, os.Remove(file))
	}
	s.Start()
	s.Post(healthyTurn(other, "next", "x")...)
	s.Await("next", nil)
	s.AwaitSummaries("", 2)
	if diff := cmp.Diff(before, s.Await("other", nil)); diff != "" || !strings.HasPrefix(s.Replay(other, "--json").OK(t), logged) {
		t.Error("the other session has changed", diff)
	}
	if out := s.Replay("gone", "--json"); out.Stdout != "" {
		t.Error("the erased session replays:", out.Stdout)
	}
	if r, _ := eraseWith(t, s, "--session", "unknown", "--yes"); r.Total() != 0 {
		t.Errorf("an unknown session gives %+v", r)
	}
	if log := s.Log(); strings.Contains(log, "level=ERROR") {
		t.Error("erasure looks like a fault")
	}
}

func TestErasingAUserWaitsForADeadConsumerAndSaysSo(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--config", quickGrace(t))
	_, err := consumer.Results(t.Context(), s.Bus(), consumer.Config{Name: "dead"})
	testkit.Must(t, err)
	s.Post(healthyTurn("first", "t", erasureCanary)...)
	s.Post(eventOf("second", "running", "on_start", `"user":"user-of-t","name":"`+erasureCanary+`"`))
	s.Post(healthyTurn("theirs", "u", "x")...)
	s.AwaitSummaries("", 2)

	r, _ := eraseWith(t, s, "--user", "user-of-t", "--yes")
	if !cmp.Equal(r.Sessions, []string{"first", "second"}) || !strings.Contains(strings.Join(r.Pending, "\n"), "dead") || len(holders(t, s.Data)) == 0 {
		t.Fatalf("%+v", r)
	}
	s.Kill() // What is pending must outlive the process.
	s.Start()
	s.Traces("consumers", "rm", "dead").OK(t)
	awaitNoHolders(t, s.Data)
	s.Await("u", func(t *trace.Trace) bool { return len(t.Spans) == 2 })
}

func TestErasureReachesWhatNoStoredTurnPointsTo(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--config", quickGrace(t))
	check := func(t *testing.T, logged int, args ...string) erase.Receipt {
		t.Helper()
		_, foreseen := eraseWith(t, s, append(args, "--dry-run")...)
		r, counts := eraseWith(t, s, append(args, "--yes")...)
		if paths := holders(t, s.Data); len(paths) > 0 || foreseen["log"] != logged || counts["log"] != logged {
			t.Fatalf("the dry run counts %v and the receipt %v; the canary is in %v", foreseen, counts, paths)
		}
		return r
	}
	t.Run("an open OTLP trace with the user on one span and the session on another", func(t *testing.T) {
		postSpan(t, s, "open", "a", "note", erasureCanary)
		postSpan(t, s, "open", "b", "user.id", "ann")
		postSpan(t, s, "open", "c", conversationID, "anns")
		postSpan(t, s, "nameless", "a", "user.id", "ann")
		if r := check(t, 3, "--user", "ann"); !strings.Contains(r.Unreachable[0], "no session (1)") {
			t.Errorf("%+v", r)
		}
	})
	t.Run("a user whose first erasure died after its tombstone", func(t *testing.T) {
		s.Post(healthyTurn("cut", "t", erasureCanary)...)
		s.Await("t", nil)
		testkit.Must(t, s.Bus().AddTombstone(t.Context(), events.Digest("cut")))
		s.AwaitSummaries("", 0)
		if r, _ := eraseWith(t, s, "--session", neighbour("cut"), "--yes"); r.Total() != 0 {
			t.Errorf("an unknown session's erasure takes another's records: %+v", r)
		}
		check(t, 1, "--user", "user-of-t")
	})
	t.Run("and says whose turns go with a shared session", func(t *testing.T) {
		s.Post(append(healthyTurn("shared", "v", erasureCanary), healthyTurn("shared", "w", "x")...)...)
		s.AwaitSummaries("", 2)
		if r := check(t, 1, "--user", "user-of-v"); r.OtherUsersTurns != 1 {
			t.Errorf("%+v", r)
		}
	})
}

func TestErasureReachesEveryInstance(t *testing.T) {
	t.Parallel()
	server := testkit.StartNATS(t)
	a, b := joinFleet(t, server, "--config", quickGrace(t)), joinFleet(t, server, "--config", quickGrace(t))
	awaitShares(t, a, 8, 8)
	other := neighbour("gone")
	a.Post(append(healthyTurn("gone", "closed", erasureCanary), healthyTurn(other, "other", "x")...)...)
	a.Post(append(healthyTurn("gone", "open", erasureCanary)[:2], healthyTurn(other, "running", "x")[:2]...)...)
	a.AwaitSummaries("", 2)
	b.AwaitSummaries("", 2)

	r, counts := eraseWith(t, a, "--session", "gone", "--yes")
	if left, err := b.Summaries(""); err != nil || len(left) != 1 || counts["store"] != 2 || counts["open turns"] != 1 {
		t.Fatalf("the other instance has %d turns (%v) after %+v", len(left), err, r)
	}
	// Whoever takes the partition now needs the chain that erasure has cut.
	a.Kill()
	b.Kill()
	b.Start()
	b.Post(healthyTurn(other, "running", "x")[2:]...)
	if turn := b.Await("running", nil); turn.Events != 4 || turn.Revision != 1 || strings.Contains(b.Log(), "level=ERROR") {
		t.Errorf("a turn that was open during the erasure ends as %+v", turn.Summary)
	}
	b.AwaitSummaries("", 2)
}
