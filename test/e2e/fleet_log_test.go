//go:build unix

package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

func breakReported(r *status.Report) bool {
	return slices.ContainsFunc(r.Problems, func(p string) bool { return strings.Contains(p, "found the log rewound, or trimmed past it") })
}

func streamDir(s *rig.Service, stream string) string {
	return filepath.Join(s.Data, "log", "jetstream", "$G", "streams", "SPANLOOM_"+stream)
}

func replaceDir(t *testing.T, dir, with string) {
	t.Helper()
	testkit.Must(t, os.RemoveAll(dir))
	testkit.Must(t, os.CopyFS(dir, os.DirFS(with)))
}

// wholeTurns returns turns from to to-1, of as many sessions.
func wholeTurns(load workload.Workload, from, to int) (lists [][]events.Event) {
	for n := from; n < to; n++ {
		lists = append(lists, load.Turn(n*workload.TurnsPerSession, time.Now()).Events)
	}
	return lists
}

func TestALogThatLosesItsTailIsNoticed(t *testing.T) {
	t.Parallel()
	s, load, earlier := rig.Start(t), workload.Workload{}, t.TempDir()
	b := s.Bus()
	publishAll(t, b, wholeTurns(load, 0, 20)...)
	s.Stop()
	replaceDir(t, earlier, streamDir(s, "EVENTS"))
	s.Start()
	publishAll(t, b, wholeTurns(load, 20, 40)...)
	s.AwaitSummaries("", 40)
	s.Stop()

	replaceDir(t, streamDir(s, "EVENTS"), earlier)
	s.Launch()
	publishAll(t, b, wholeTurns(load, 40, 80)...) // As early as it can be, under numbers that were used before.
	wantWhole(t, s.AwaitSummaries("", 80))
	awaitReport(t, s, breakReported)
	for id, n := range resultCounts(t, b) {
		if n != 1 {
			t.Errorf("turn %s has %d results", id, n)
		}
	}
}

func TestDeletedStreamsAreMadeAnew(t *testing.T) {
	t.Parallel()
	for _, streams := range [][]string{{"EVENTS"}, {"TRACES"}, {"EVENTS", "TRACES", "MEMBERS", "NOTES", "ASIDE"}} {
		t.Run(strings.Join(streams, ","), func(t *testing.T) {
			t.Parallel()
			s, load := rig.Start(t), workload.Workload{}
			b := s.Bus()
			heads, tails := halves(load, 10)
			publishAll(t, b, append(heads, wholeTurns(load, 10, 30)...)...)
			s.AwaitSummaries("", 20)
			awaitOpen(t, s, 10)
			for _, name := range streams {
				testkit.Must(t, b.JS.DeleteStream(t.Context(), b.StreamName(name)))
			}
			publishAll(t, b, wholeTurns(load, 30, 70)...)
			want := 60
			if len(streams) == 1 { // Open turns are lost only with both.
				publishAll(t, b, tails...)
				want += len(tails)
			}
			wantWhole(t, s.AwaitSummaries("", want))
			if streams[0] == "EVENTS" {
				awaitReport(t, s, breakReported)
			}
		})
	}
}

func TestEventsPurgedUnreadAreReported(t *testing.T) {
	t.Parallel()
	server, load := testkit.StartNATS(t), workload.Workload{}
	s, b := joinFleet(t, server), server.Bus()
	publishAll(t, b, wholeTurns(load, 0, 10)...)
	s.AwaitSummaries("", 10)
	s.Stop()
	publishAll(t, b, wholeTurns(load, 10, 30)...)
	testkit.Must(t, b.Events().Trim(t.Context(), 21))
	s.Start()
	wantWhole(t, s.AwaitSummaries("", 20))
	awaitReport(t, s, breakReported)
}

func TestRetentionTrimsAndSparesOpenTurns(t *testing.T) {
	t.Parallel()
	const open, turns = 5, 200
	for retention, within := range map[string]func(*status.Report) bool{
		"log: 1s, results: 1s": func(r *status.Report) bool { return r.Log.Messages == 0 && r.Results.Bytes < 200<<10 },
		"log_subjects: 50":     func(r *status.Report) bool { return r.Log.Subjects <= 50 && r.Log.Subjects > 20 },
		"log_size: 2MiB":       func(r *status.Report) bool { return r.Log.Bytes < 1<<20 && r.Log.Bytes > 1<<19 },
	} {
		t.Run(retention, func(t *testing.T) {
			t.Parallel()
			s, load := rig.Start(t, "--config", rig.File(t, "spanloom.yaml", "retention: {"+retention+"}")), workload.Workload{Content: 2000}
			b := s.Bus()
			heads, tails := halves(load, open)
			publishAll(t, b, append(heads, wholeTurns(load, open, turns)...)...)
			s.AwaitSummaries("", turns-open)
			awaitReport(t, s, within)
			if _, err := b.Frame(t.Context(), open); !errors.Is(err, bus.ErrNoMessage) {
				t.Fatalf("the open turns' frames are still in the log: %v", err)
			}
			s.Kill()
			s.Start()
			publishAll(t, b, tails...)
			wantWhole(t, s.AwaitSummaries("", turns))
			if report := awaitReport(t, s, within); breakReported(&report) {
				t.Error("trimming was taken for a break")
			}
		})
	}
}

func TestNeitherAnEndlessTurnNorADeadSinkStopsTrimming(t *testing.T) {
	t.Parallel()
	const rounds, turns = 6, 100
	config := rig.File(t, "spanloom.yaml", "retention: {log_size: 2MiB, results_size: 1MiB}")
	s, load := rig.Start(t, "--config", config, "--otlp", "http://"+child.FreeAddress()), workload.Workload{Content: 2000}
	b := s.Bus()
	s.Post(eventOf("endless", "endless", "on_start", ""))
	for i := range rounds {
		publishAll(t, b, wholeTurns(load, i*turns, (i+1)*turns)...)
		testkit.Eventually(t, accepts(s, eventOf("endless", "endless", "iteration_started", fmt.Sprint(`"iteration":`, i+1))))
	}
	wantWhole(t, s.AwaitSummaries("", rounds*turns))
	awaitReport(t, s, func(r *status.Report) bool {
		behind := slices.ContainsFunc(r.Problems, func(p string) bool { return strings.Contains(p, "fell behind retention") })
		return r.Log.Bytes < 1<<20 && r.Results.Bytes < 1<<20 && behind
	})
	s.Post(eventOf("endless", "endless", "on_stop", ""))
	s.Await("endless", func(got *trace.Trace) bool { return got.Iterations == rounds && got.Flags == 0 })
}

func accepts(s *rig.Service, events ...string) func() error {
	return func() error {
		code, body, err := s.Do(http.MethodPost, "/v1/events", strings.Join(events, "\n"))
		if err == nil && code/100 != 2 {
			err = fmt.Errorf("%d %s", code, body)
		}
		return err
	}
}

func TestAFullLogRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	server, load := testkit.StartNATS(t), workload.Workload{Content: 8000}
	s, b := joinFleet(t, server, "--config", rig.File(t, "spanloom.yaml", "retention: {log_size: 2MiB}")), server.Bus()
	s.Signal(syscall.SIGSTOP)
	var err error
	taken := -1
	for ; err == nil; taken++ {
		list := wholeTurns(load, taken+1, taken+2)[0]
		err = b.Publish(t.Context(), bus.Frames(bus.Key(list[0].Session), list))
	}
	if !errors.Is(err, bus.ErrFull) || taken < 20 {
		t.Fatalf("after %d turns: %v", taken, err)
	}
	s.Signal(syscall.SIGCONT)
	publishAll(t, b, wholeTurns(load, taken, 2*taken)...)
	wantWhole(t, s.AwaitSummaries("", 2*taken))
}
