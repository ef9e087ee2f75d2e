//go:build unix

package e2e_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// joinFleet starts an assembler on a shared server, with a store of its own.
func joinFleet(t *testing.T, server *testkit.NATS, args ...string) *rig.Service {
	t.Helper()
	return rig.Start(t, append([]string{"--nats", server.URL, "--store", "sqlite:" + filepath.Join(t.TempDir(), "traces.db")}, args...)...)
}

func awaitReport(t *testing.T, s *rig.Service, until func(*status.Report) bool) (report status.Report) {
	t.Helper()
	testkit.Eventually(t, func() error {
		report = status.Report{}
		err := s.Get("/api/status", &report)
		if err == nil && !until(&report) {
			err = fmt.Errorf("the status is %+v, with the log %+v and results %+v", report, report.Log, report.Results)
		}
		return err
	})
	return report
}

// awaitShares returns once s sees instances with so many partitions each, and no partition twice.
func awaitShares(t *testing.T, s *rig.Service, want ...int) {
	t.Helper()
	awaitReport(t, s, func(r *status.Report) bool {
		shares, owned := []int{}, map[int]bool{}
		for _, in := range r.Instances {
			shares = append(shares, len(in.Partitions))
			for _, p := range in.Partitions {
				owned[p.Partition] = true
			}
		}
		return slices.Equal(slices.Sorted(slices.Values(shares)), want) && len(owned) == bus.DefaultPartitions
	})
}

func awaitOpen(t *testing.T, s *rig.Service, want int) {
	t.Helper()
	awaitReport(t, s, func(r *status.Report) bool {
		open := 0
		for _, in := range r.Instances {
			for _, p := range in.Partitions {
				open += p.Open
			}
		}
		return open == want
	})
}

// publishAll returns once the log has each list of events.
func publishAll(t *testing.T, b *bus.Bus, lists ...[]events.Event) {
	t.Helper()
	var frames []bus.Frame
	for _, list := range lists {
		frames = append(frames, bus.Frames(bus.Key(list[0].Session), list)...)
	}
	testkit.Eventually(t, func() error { return b.Publish(t.Context(), frames) })
}

// halves returns n turns of as many sessions, each cut before its last event.
func halves(load workload.Workload, n int) (heads, tails [][]events.Event) {
	for i := range n {
		list := load.Turn(i*workload.TurnsPerSession, time.Now()).Events
		heads, tails = append(heads, list[:len(list)-1]), append(tails, list[len(list)-1:])
	}
	return heads, tails
}

// resultCounts counts each turn's results in TRACES, where a repeat shows as it would not in a store.
func resultCounts(t *testing.T, b *bus.Bus) map[events.TraceID]int {
	t.Helper()
	counts := map[events.TraceID]int{}
	testkit.Must(t, b.Traces().Scan(t.Context(), b.Subject("traces", "*"), 1, bus.End, func(m bus.Message) error {
		record, err := commit.Decode(m.Data)
		if err != nil {
			return err
		}
		results, err := record.Results(t.Context(), b.Traces())
		for i := range results {
			counts[results[i].ID]++
		}
		return err
	}))
	return counts
}

func wantWhole(t *testing.T, list []trace.Summary) {
	t.Helper()
	for _, s := range list {
		if s.SpanCount != workload.SpansPerTurn || s.Status != events.OK || s.Flags != 0 || s.IsError() && !s.Kept {
			t.Fatalf("a turn is stored as %+v", s)
		}
	}
}

func TestInstancesShareThePartitionsEvenly(t *testing.T) {
	t.Parallel()
	server := testkit.StartNATS(t)
	first := joinFleet(t, server)
	awaitShares(t, first, 16)
	second := joinFleet(t, server)
	awaitShares(t, first, 8, 8)
	third := joinFleet(t, server)
	awaitShares(t, third, 5, 5, 6)
	first.Stop()
	second.Stop()
	awaitShares(t, third, 16)
}

// The owner that goes keeps every trace, and the one that takes over only those with errors.
func TestOpenTurnsSurviveAChangeOfOwner(t *testing.T) {
	t.Parallel()
	const turns = 60
	for name, leave := range map[string]func(*rig.Service){
		"killed":  (*rig.Service).Kill,
		"stopped": (*rig.Service).Stop,
		"frozen":  func(s *rig.Service) { s.Signal(syscall.SIGSTOP) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testkit.StartNATS(t)
			old, b := joinFleet(t, server), server.Bus()
			heads, tails := halves(workload.Workload{ErrorShare: 0.5}, turns)
			publishAll(t, b, heads...)
			awaitOpen(t, old, turns)

			heir := joinFleet(t, server, "--sample-rate", "0", "--idle-timeout", "1h")
			awaitShares(t, heir, 8, 8)
			publishAll(t, b, tails[:turns/3]...)
			heir.AwaitSummaries("", turns/3)
			leave(old)
			publishAll(t, b, tails[turns/3:]...)
			stored := heir.AwaitSummaries("", turns)
			wantWhole(t, stored)
			for _, s := range stored {
				if spans := heir.Await(s.ID.String(), nil).Spans; s.Kept && len(spans) != workload.SpansPerTurn {
					t.Errorf("trace %s has %d spans", s.ID, len(spans))
				}
			}

			if name == "frozen" { // It wakes with the same turns open, and their ends to read.
				old.Signal(syscall.SIGCONT)
				testkit.Eventually(t, logged(old, "lost the partition to another assembler"))
				awaitShares(t, old, 8, 8)
				awaitOpen(t, old, 0)
				old.Stop()
			}
			if counts := resultCounts(t, b); len(counts) != turns || slices.Max(slices.Collect(maps.Values(counts))) != 1 {
				t.Errorf("the turns have these numbers of results: %v", counts)
			}
		})
	}
}

func logged(s *rig.Service, text string) func() error {
	return func() error {
		if !strings.Contains(s.Log(), text) {
			return fmt.Errorf("the log lacks %q", text)
		}
		return nil
	}
}

func TestNeitherAReloadNorARestartClosesAnOpenTurn(t *testing.T) {
	t.Parallel()
	config := rig.File(t, "spanloom.yaml", "sampling:\n  rate: 1\n")
	s := rig.Start(t, "--config", config)
	b := s.Bus()
	reload := func(content, answer string) {
		testkit.Must(t, os.WriteFile(config, []byte(content), 0o600))
		s.Signal(syscall.SIGHUP)
		testkit.Eventually(t, logged(s, answer))
	}
	heads, tails := halves(workload.Workload{}, 3)
	finish := func(n int, kept bool) {
		t.Helper()
		awaitOpen(t, s, len(tails)-n)
		publishAll(t, b, tails[n])
		got := s.Await(tails[n][0].Trace.String(), nil)
		if wantWhole(t, []trace.Summary{got.Summary}); got.Kept != kept || got.Revision != 1 {
			t.Errorf("turn %d is %+v", n, got.Summary)
		}
	}
	publishAll(t, b, heads...)

	reload("sampling:\n  rate: 0\n  keep:\n    - name: broken\n      when: 'tokens >'\n", "spanloom.yaml: line 5")
	finish(0, true)
	reload("sampling:\n  rate: 0\n", "reloaded the sampling rules")
	finish(1, false)
	s.Stop()
	s.Start()
	finish(2, false)
}

func TestABusOutageAbandonsNoTurn(t *testing.T) {
	t.Parallel()
	const turns, idle = 20, 8 * time.Second
	server := testkit.StartNATS(t)
	s, b := joinFleet(t, server, "--idle-timeout", idle.String()), server.Bus()
	heads, tails := halves(workload.Workload{}, turns)
	publishAll(t, b, heads...)
	awaitOpen(t, s, turns)

	server.Stop()
	awaitReport(t, s, func(r *status.Report) bool { return !r.Ready })
	time.Sleep(idle + time.Second) // The outage itself.
	server.Start()
	awaitReport(t, s, func(r *status.Report) bool { return r.Ready })
	publishAll(t, b, tails...)
	stored := s.AwaitSummaries("status=ok", turns)
	if wantWhole(t, stored); slices.ContainsFunc(stored, func(s trace.Summary) bool { return s.Revision != 1 }) {
		t.Errorf("a turn was given up, and revised: %+v", stored)
	}
}

func TestAMisfitStreamIsRefused(t *testing.T) {
	t.Parallel()
	server := testkit.StartNATS(t)
	server.Bus()
	s := rig.New(t, "--nats", server.URL, "--store", "none", "--config", rig.File(t, "spanloom.yaml", "bus: {partitions: 4}"))
	out := rig.Run(t, rig.Command(t, "cmd/assembler", s.Args...), nil)
	if want := "stream SPANLOOM_EVENTS has partitions 16, and this assembler needs 4"; out.Code != 1 || !strings.Contains(out.Stderr, want) {
		t.Errorf("got %+v", out)
	}
}

// This is how the number of partitions is changed.
func TestTwoPipelinesShareAServerAndAStore(t *testing.T) {
	t.Parallel()
	server, store := testkit.StartNATS(t), "sqlite:"+filepath.Join(t.TempDir(), "traces.db")
	old := rig.Start(t, "--nats", server.URL, "--store", store)
	next := rig.Start(t, "--nats", server.URL, "--store", store, "--prefix", "next", "--config", rig.File(t, "spanloom.yaml", "bus: {partitions: 3}"))
	old.Post(healthyTurn("s", "before", "")...)
	next.Post(healthyTurn("s", "after", "")...)
	old.AwaitSummaries("session=s", 2)
	old.Stop()
	next.AwaitSummaries("session=s", 2)
}

func TestAGiantTraceKeepsItsErrorAndHarmsNoOther(t *testing.T) {
	t.Parallel()
	const spans, neighbours = 200_000, 50
	s := rig.Start(t, "--sample-rate", "0", "--config", rig.File(t, "spanloom.yaml", "limits: {trace: 4MiB}\nbus: {partitions: 1}"))
	id, now := events.ParseTraceID("giant"), events.At(time.Now())
	giant := []events.Event{{Session: "giant", Head: events.Head{Kind: events.OnStart, Trace: id, Time: now}}}
	for i := 1; i <= spans; i++ {
		span := events.SpanID{1, byte(i >> 16), byte(i >> 8), byte(i)}
		giant = append(giant, events.Event{Session: "giant", Head: events.Head{Kind: events.PostTool, Trace: id, Span: span, Name: "step", Time: now}})
	}
	giant[spans].Status, giant[spans].Error = events.Error, "the last step failed"
	giant = append(giant, events.Event{Session: "giant", Head: events.Head{Kind: events.OnStop, Trace: id, Time: now}})
	heads, tails := halves(workload.Workload{}, neighbours)
	publishAll(t, s.Bus(), slices.Concat(heads, [][]events.Event{giant[:spans/2]}, tails, [][]events.Event{giant[spans/2:]})...)

	got := s.AwaitSummaries("session=giant", 1)[0]
	if !got.Kept || got.Error != "the last step failed" || !got.Flags.Has(trace.Truncated) || got.SpanCount > spans/4 {
		t.Errorf("the giant is %+v", got)
	}
	wantWhole(t, s.AwaitSummaries("kept=false", neighbours))
}
