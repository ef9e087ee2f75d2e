//go:build linux

package main

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/events"
)

func TestMain(m *testing.M) { rig.Main(m) }

func binDir(t *testing.T) string { return filepath.Dir(rig.Binary(t, "cmd/assembler")) }

func TestTinyRunPassesItsChecks(t *testing.T) {
	var out strings.Builder
	args := []string{"-bin", binDir(t), "-turns", "100", "-runs", "1", "-workloads", "fleet,open", "-store", "none", "-export"}
	testkit.Must(t, run(t.Context(), args, &out))
	if rows := regexp.MustCompile(`\| (fleet|open) +\| full +\| 1700 `).FindAllString(out.String(), -1); len(rows) != 2 {
		t.Errorf("want a row for each workload in:\n%s", &out)
	}
}

func TestFleetSendsEveryEventOnceWithManyTurnsInFlight(t *testing.T) {
	shape := bench.Fleet(1, 203)
	shape.InFlight = 40
	next, sends, open, most := map[events.TraceID]int{}, 0, 0, 0
	for step := range shape.Steps(time.Now()) {
		if step.From != next[step.ID] {
			t.Fatalf("turn %s goes on at event %d, after %d", step.ID, step.From, next[step.ID])
		}
		next[step.ID], sends = step.To, sends+1
		if step.From == 0 {
			open++
		} else if step.To == bench.TurnEvents {
			open--
			most = max(most, open)
		}
	}
	if len(next) != 203 || sends != 5*203 || open != 0 || most != 40 {
		t.Errorf("%d turns in %d sends, with %d at once and %d left open", len(next), sends, most, open)
	}
}

// One run, judged against what was not sent.
func TestChecksCanFail(t *testing.T) {
	ctx, shape := t.Context(), bench.Burst(1, 200)
	shape.ErrorShare = 0.1
	out, err := bench.StartReceiver()
	testkit.Must(t, err)
	defer out.Close()
	s, err := bench.StartService(ctx, bench.Options{Bin: binDir(t), SampleRate: shape.SampleRate, Export: out})
	testkit.Must(t, err)
	defer s.Close()
	load := shape.Prepare(bench.Native)
	_, err = s.Take(ctx, load, bench.Publisher(s.Bus), 0)
	testkit.Must(t, err)

	failed := slices.IndexFunc(load.Truths, func(t bench.Truth) bool { return t.Failed })
	healthy := slices.IndexFunc(load.Truths, func(t bench.Truth) bool { return !t.Failed })
	with := func(i int, change func(*bench.Truth)) []bench.Truth {
		truths := slices.Clone(load.Truths)
		change(&truths[i])
		return truths
	}
	lost := with(failed, func(t *bench.Truth) { t.ID[0]++ })
	for name, err := range map[string]error{
		"a turn too many":      s.Check(ctx, load.Truths[1:]),
		"a lost turn":          s.Check(ctx, lost),
		"a wrong total":        s.Check(ctx, with(healthy, func(t *bench.Truth) { t.Usage.Output = events.Counted(1) })),
		"a missed failure":     s.Check(ctx, with(healthy, func(t *bench.Truth) { t.Failed = true })),
		"a trace not exported": out.Check(lost, shape.SampleRate),
		"too few traces kept":  out.Check(load.Truths, 0.9),
		"an error trace in part": bench.CheckErrorTraces(load.Truths, func(events.TraceID) (got bench.Arrival, _ error) {
			got.Add("the span that failed", bench.Span{Failed: true})
			return got, nil
		}),
		"an error trace without its payloads": bench.CheckErrorTraces(load.Truths, func(id events.TraceID) (bench.Arrival, error) {
			got, err := s.Stored(ctx, id)
			testkit.Must(t, err)
			for id, span := range got.Spans {
				got.Add(id, bench.Span{Failed: span.Failed})
			}
			return got, nil
		}),
	} {
		if err == nil {
			t.Errorf("the checks let through %s", name)
		}
	}
}
