package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// eventOf returns an event of a turn as JSON. more holds further fields.
func eventOf(session, turn, kind, more string) string {
	head, _ := json.Marshal(map[string]string{"session": session, "trace_id": turn, "kind": kind})
	return strings.TrimSuffix(string(head[:len(head)-1])+","+more, ",") + "}"
}

// healthyTurn has a root and one tool call, whose argument is text.
func healthyTurn(session, turn, text string) []string {
	return []string{
		eventOf(session, turn, "on_start", `"time":"2027-01-02T02:14:00Z","user":"user-of-`+turn+`"`),
		eventOf(session, turn, "pre_tool", `"time":"2027-01-02T02:14:01Z","call_id":"c","name":"Read","inputs":{"q":"`+text+`"}`),
		eventOf(session, turn, "post_tool", `"time":"2027-01-02T02:14:02Z","call_id":"c"`),
		eventOf(session, turn, "on_stop", `"time":"2027-01-02T02:14:03Z"`),
	}
}

func lateError(session, turn string) []string {
	return []string{
		eventOf(session, turn, "pre_tool", `"time":"2027-01-02T02:15:00Z","call_id":"late","name":"Write"`),
		eventOf(session, turn, "post_tool", `"time":"2027-01-02T02:15:01Z","call_id":"late","error":"disk full"`),
	}
}

func quickGrace(t *testing.T) string {
	return rig.File(t, "spanloom.yaml", "timeouts:\n  grace: 100ms\n")
}

func TestKillsUnderLoadLoseNoErrorTraceAndCountNoTurnTwice(t *testing.T) {
	t.Parallel()
	const kills, senders, inFlight = 5, 4, 25
	s := rig.Start(t, "--sample-rate", "0.1")
	b, load := s.Bus(), workload.Workload{Seed: 7, ErrorShare: 0.1}
	var begun, acknowledged, allowed atomic.Int64
	var enough atomic.Bool

	// Each sender has turns in flight, and goes on with a frame until the log acknowledges it.
	group, ctx := errgroup.WithContext(t.Context())
	for range senders {
		group.Go(func() error {
			for !enough.Load() {
				if acknowledged.Load() > allowed.Load() { // Bounds the load on a fast machine.
					time.Sleep(time.Millisecond)
					continue
				}
				rounds := make([][]bus.Frame, workload.Sends)
				for range inFlight {
					turn := load.Turn(int(begun.Add(1)-1), time.Now())
					for i, part := range turn.Parts() {
						rounds[i] = append(rounds[i], bus.Frames(bus.Key(turn.Session), part)...)
					}
				}
				for _, frames := range rounds {
					err := (&retry.Backoff{Max: 50 * time.Millisecond}).Do(ctx, func() error {
						ctx, cancel := context.WithTimeout(ctx, time.Second)
						defer cancel()
						return b.Publish(ctx, frames)
					})
					if err != nil {
						return err
					}
					acknowledged.Add(inFlight)
				}
			}
			return nil
		})
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range kills {
		goal := acknowledged.Load() + 1000 + random.Int64N(2000)
		allowed.Store(goal + 2000)
		testkit.Eventually(t, func() error {
			if n := acknowledged.Load(); n < goal {
				return fmt.Errorf("%d frames are acknowledged", n)
			}
			return nil
		})
		s.Kill()
		s.Start()
	}
	enough.Store(true)
	testkit.Must(t, group.Wait())

	turns, stored := int(begun.Load()), map[events.TraceID]trace.Summary{}
	testkit.Eventually(t, func() error {
		all, err := s.Summaries("")
		if err != nil || len(all) != turns {
			return errors.Join(err, fmt.Errorf("%d summaries for %d turns", len(all), turns))
		}
		for _, summary := range all {
			stored[summary.ID] = summary
		}
		return nil
	})
	failed := 0
	for n := range turns {
		turn := load.Turn(n, time.Now())
		if got := stored[turn.ID]; got.SpanCount != workload.SpansPerTurn || got.Usage != turn.Usage || got.IsError() != turn.Failed || got.Flags != 0 {
			t.Fatalf("turn %d is %+v", n, got)
		}
		if turn.Failed {
			failed++
			if got := s.Await(turn.ID.String(), nil); len(got.Spans) != workload.SpansPerTurn || !got.Kept {
				t.Fatalf("error trace %d has %d spans, and is kept: %v", n, len(got.Spans), got.Kept)
			}
		}
	}
	if failed == 0 {
		t.Fatal("no turn failed")
	}
}

func TestALateErrorRescuesItsTraceAcrossAKill(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--sample-rate", "0")
	s.Post(healthyTurn("s", "t", "x")...)
	if s.Await("t", nil).Kept {
		t.Fatal("a healthy trace is kept at rate 0")
	}
	s.Post(lateError("s", "t")...)
	s.Kill() // Within the grace, so before the revision is committed.
	s.Start()
	got := s.Await("t", func(t *trace.Trace) bool { return t.Kept })
	if len(got.Spans) != 3 || got.ErrorCount != 1 || got.Weight != 1 || got.Revision != 2 || got.Flags != 0 {
		t.Fatalf("%+v", got)
	}
}

func TestAnAgentThatDiesLeavesTheSpanThatWasRunning(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--sample-rate", "0", "--idle-timeout", "1s")
	s.Post(healthyTurn("s", "t", "x")[:2]...)
	got := s.AwaitSummaries("status=error", 1)[0]
	if spans := s.Await("t", nil).Spans; got.Status != events.Abandoned || len(spans) != 2 || spans[1].Name != "Read" || !spans[1].Flags.Has(trace.Unfinished) {
		t.Fatalf("%+v %+v", got, spans)
	}
}

func TestAReplayAgreesWithTheServiceWithoutBeingToldItsSettings(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--sample-rate", "0", "--idle-timeout", "1s")
	s.Post(healthyTurn("s", "healthy", "x")...)
	s.Post(healthyTurn("s", "dead", "x")[:2]...)
	want := []trace.Trace{s.Await("healthy", nil), s.Await("dead", nil)}
	testkit.Eventually(t, func() error {
		got := decodeLines[trace.Trace](t, s.Replay("s", "--tree", "--json").OK(t))
		for i := range want {
			if got[i].Status != want[i].Status || got[i].Verdict != want[i].Verdict || len(got[i].Spans) != 2 {
				return fmt.Errorf("replay gives %+v, and the store %+v", got[i].Summary, want[i].Summary)
			}
		}
		return nil
	})
}

func TestOneService(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--config", quickGrace(t))

	t.Run("sending a turn again changes nothing", func(t *testing.T) {
		turn := healthyTurn("again", "again", "x")
		s.Post(turn...)
		want := s.Await("again", nil)
		for i, repeat := range [][]string{turn[:1], {turn[0], turn[3]}, turn} {
			s.Post(repeat...)
			marker := fmt.Sprint("marker", i) // It closes after the repeat, in the same partition.
			s.Post(healthyTurn("again", marker, "x")...)
			s.Await(marker, nil)
			if diff := cmp.Diff(want, s.Await("again", nil)); diff != "" {
				t.Fatal(diff)
			}
		}
	})

	t.Run("any session id replays and erases only its own events", func(t *testing.T) {
		ids := []string{"a", "a.b", "a b", "*", ">", "세션 하나", strings.Repeat("x", 5000), "~t123"}
		for i, id := range ids {
			s.Post(healthyTurn(id, fmt.Sprint("odd", i), fmt.Sprint("own", i))...)
		}
		for i, id := range ids {
			s.Await(fmt.Sprint("odd", i), nil)
			lines := s.Replay("--json", "--", id).OK(t)
			if strings.Count(lines, "\n") != 4 || !strings.Contains(lines, fmt.Sprint("own", i)) {
				t.Fatalf("replay of %.20q:\n%.2000s", id, lines)
			}
			s.Traces("erase", "--session="+id, "--yes").OK(t)
			if code, _, _ := s.Do(http.MethodGet, fmt.Sprint("/api/traces/odd", i), ""); code != http.StatusNotFound {
				t.Fatalf("after erasing %.20q its trace gives %d", id, code)
			}
		}
	})

	t.Run("a message that does not decode is set aside", func(t *testing.T) {
		s.Post(healthyTurn("mixed", "before", "x")...)
		testkit.Must(t, s.Bus().Publish(t.Context(), []bus.Frame{{Key: "mixed", Data: []byte("{")}}))
		s.Post(healthyTurn("mixed", "after", "x")...)
		s.Await("before", nil)
		s.Await("after", nil)
		if listed := s.Traces("aside").OK(t); !strings.Contains(listed, "decode frame") {
			t.Fatal(listed)
		}
	})

	t.Run("a second service cannot share the data", func(t *testing.T) {
		out := rig.Run(t, rig.Command(t, "cmd/assembler", "--data", s.Data, "--http", child.FreeAddress(), "--grpc", child.FreeAddress()), nil)
		if out.Code != 1 || !strings.Contains(out.Stderr, "another assembler is using") {
			t.Fatalf("%+v", out)
		}
	})
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	t.Parallel()
	s := rig.New(t, "--config", rig.File(t, "spanloom.yaml", "sampling:\n  rate: 0.1\n"))
	for _, step := range []struct{ env, flag, want string }{
		{"A=b", "--log-level=info", "0.1"}, {"SPANLOOM_SAMPLE_RATE=0.2", "--log-level=info", "0.2"}, {"A=b", "--sample-rate=0", "0"},
	} {
		s.Env, s.Args = append(s.Env, step.env), append(s.Args, step.flag)
		s.Start()
		s.Stop()
		if log := s.Log(); !strings.HasPrefix(log[strings.LastIndex(log, "sample_rate="):], "sample_rate="+step.want+" ") {
			t.Fatalf("want the rate %s", step.want)
		}
	}
}

func TestErrorTracesOutliveOrdinaryRetention(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--config", rig.File(t, "spanloom.yaml", "retention: {traces: 3s, notable: 1h}\ntimeouts: {grace: 100ms}\n"))
	s.Post(append(healthyTurn("s", "failed", "x"), lateError("s", "failed")...)...)
	s.Await("failed", nil)
	s.Post(healthyTurn("s", "healthy", "x")...)
	s.Await("healthy", nil)
	if left := s.AwaitSummaries("", 1)[0]; left.ID != events.ParseTraceID("failed") {
		t.Fatalf("what is left is %+v", left)
	}
}
