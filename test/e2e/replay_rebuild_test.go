package e2e_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/internal/rebuild"
	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// storeContent returns all that a store holds, as JSON, by trace id.
func storeContent(t *testing.T, url string) map[string]string {
	t.Helper()
	store, err := stores.Open(t.Context(), url)
	testkit.Must(t, err)
	defer store.Close()
	var ids []events.TraceID
	testkit.Must(t, store.Scan(t.Context(), sinks.Query{}, func(s *trace.Summary) error { ids = append(ids, s.ID); return nil }))
	erased, err := store.Erased(t.Context())
	content := map[string]string{"erased": fmt.Sprint(erased)}
	for _, id := range ids {
		found, findErr := store.Trace(t.Context(), id)
		text, jsonErr := json.Marshal(&found)
		content[id.String()], err = string(text), errors.Join(err, findErr, jsonErr)
	}
	testkit.Must(t, err)
	return content
}

// replayWithCache keeps the places to resume from out of the user's own cache.
func replayWithCache(t *testing.T, s *rig.Service, args ...string) *exec.Cmd {
	cmd := rig.Command(t, "cmd/replay", append([]string{"--nats", s.NATS}, args...)...)
	cmd.Env = append(cmd.Env, "XDG_CACHE_HOME="+s.Data+"-cache", "HOME="+s.Data+"-home")
	return cmd
}

func TestARebuiltStoreEqualsTheOriginal(t *testing.T) {
	t.Parallel()
	checkRebuild(t, func() string { return "sqlite:" + filepath.Join(t.TempDir(), "traces.db") })
}

func checkRebuild(t *testing.T, newStore func() string) {
	const turns = 200
	original := newStore()
	config := rig.File(t, "spanloom.yaml", "sampling: {rate: 0.1}\ntimeouts: {idle: 3s, grace: 100ms}")
	s := rig.Start(t, "--store", original, "--config", config)
	replay := func(args ...string) string {
		t.Helper()
		return rig.Run(t, replayWithCache(t, s, args...), nil).OK(t)
	}
	s.Post(shortTurn("dies", "abandoned", "ok")[:2]...)
	publishTurns(t, s.Bus(), 0, turns)
	for _, name := range []string{"held", "rescued", "erased"} {
		s.Post(shortTurn(name, name, "ok")...)
	}
	for _, name := range []string{"held", "rescued"} {
		if s.Await(name, nil).Kept {
			t.Fatalf("%s is kept by chance", name)
		}
	}
	s.Post(`{"session":"rescued","trace_id":"rescued","kind":"post_tool","call_id":"late","error":"timeout"}`)
	s.Traces("keep", "held").OK(t)
	s.Traces("erase", "--session", "erased", "--yes").OK(t)
	s.Await("rescued", func(t *trace.Trace) bool { return t.Kept })
	s.AwaitSummaries("", turns+3)
	want := storeContent(t, original)
	if held := want[events.ParseTraceID("held").String()]; !strings.Contains(held, `"held":true`) || want["erased"] == "[]" {
		t.Fatalf("the original has the tombstones %s and the held turn %s", want["erased"], held)
	}
	wantSame := func(how, url string) {
		t.Helper()
		if diff := cmp.Diff(want, storeContent(t, url)); diff != "" {
			t.Errorf("%s (-original +new):\n%s", how, diff)
		}
	}

	rebuilt, copied := newStore(), newStore()
	if said := replay("--all", "--config", config, "--to", rebuilt); !strings.Contains(said, "203 turns") {
		t.Errorf("replay said %q", said)
	}
	wantSame("rebuilt", rebuilt)
	replay("--all", "--config", config, "--to", original)
	wantSame("rebuilt in place", original)
	replay("--from", original, "--to", copied)
	wantSame("copied", copied)

	// What today's rules are said to keep is what the store has, and other rules are run as the service would.
	var yields map[string]rebuild.Yield
	other := rig.File(t, "other.yaml", "sampling: {rate: 0, keep: [{name: ops, when: 'agent == \"ops-bot\"'}]}")
	testkit.Must(t, json.Unmarshal([]byte(replay("--config", config, "--what-if", other, "--json")), &yields))
	reasons, spans, ops := map[string]int{}, 0, 0
	for _, summary := range s.AwaitSummaries("", turns+3) {
		if summary.Kept {
			reasons[summary.Reason]++
			spans += summary.SpanCount
		}
		if summary.Agent == "ops-bot" && !summary.IsError() {
			ops++
		}
	}
	today, proposed := yields["today"], yields["what_if"]
	for reason, n := range reasons {
		if today.Reasons[reason].Traces != n {
			t.Errorf("the store keeps %d for the reason %s, and what-if says %+v", n, reason, today.Reasons[reason])
		}
	}
	if today.Turns != turns+3 || today.Spans != spans || proposed.Reasons["rule:ops"].Traces != ops ||
		proposed.Reasons[sampling.Error] != today.Reasons[sampling.Error] || proposed.Bytes <= today.Bytes {
		t.Errorf("want %d spans today and %d traces by the rule, got %+v", spans, ops, yields)
	}
	if table := replay("--config", config, "--what-if", other); !strings.Contains(table, "rule:ops") {
		t.Errorf("what-if printed:\n%s", table)
	} else {
		t.Log("\n" + table)
	}
}

func TestANewStoreFillsItselfFromTheLog(t *testing.T) {
	t.Parallel()
	const turns = 100
	s := rig.Start(t, "--sample-rate", "0.1", "--config", rig.File(t, "spanloom.yaml", "retention: {results: 1s}"))
	b := s.Bus()
	publishTurns(t, b, 0, turns)
	want := s.AwaitSummaries("", turns)
	awaitResultsTrimmed(t, b)
	s.Stop()
	files, _ := filepath.Glob(filepath.Join(s.Data, "traces.db*"))
	for _, file := range files {
		testkit.Must(t, os.Remove(file))
	}
	s.Start()
	if diff := cmp.Diff(want, s.AwaitSummaries("", turns)); diff != "" || len(files) == 0 {
		t.Errorf("after deleting %v (-original +new):\n%s", files, diff)
	}
}

func TestARestoredStoreCatchesUpFromTheLog(t *testing.T) {
	t.Parallel()
	const turns = 100
	s := rig.Start(t, "--sample-rate", "0.1")
	file := filepath.Join(s.Data, "traces.db")
	publishTurns(t, s.Bus(), 0, turns/2)
	s.Post(shortTurn("erased", "erased", "ok")...)
	s.AwaitSummaries("", turns/2+1)
	s.Stop()
	backup, err := os.ReadFile(file)
	testkit.Must(t, err)

	s.Start()
	s.Traces("erase", "--session", "erased", "--yes").OK(t)
	publishTurns(t, s.Bus(), turns/2, turns)
	want := s.AwaitSummaries("", turns)
	s.Stop()
	if log := s.Log(); strings.Contains(log, "catching up") {
		t.Errorf("a restart was taken for a restore:\n%s", log)
	}

	testkit.Must(t, os.WriteFile(file, backup, 0o600))
	s.Start()
	testkit.Eventually(t, func() error {
		if diff := cmp.Diff(want, s.AwaitSummaries("", turns)); diff != "" {
			return fmt.Errorf("(-original +restored):\n%s", diff)
		}
		return nil
	})
	if log := s.Log(); strings.Count(log, "has lost writes") != 1 {
		t.Errorf("the restore was not told of once:\n%s", log)
	}
}

func TestABackfillResumesAfterAnInterrupt(t *testing.T) {
	t.Parallel()
	const turns = 6000
	s := rig.Start(t, "--store", "none", "--sample-rate", "0")
	publishTurns(t, s.Bus(), 0, turns)
	backend := newOTLPBackend(t)
	args := []string{"--all", "--sample-rate", "0.1", "--to", backend.url}
	if out := rig.Run(t, replayWithCache(t, s, append(args, "--resume")...), nil); !strings.Contains(out.Stderr, "nothing to resume") {
		t.Errorf("resuming what never began gave %+v", out)
	}

	first := replayWithCache(t, s, args...)
	var stderr strings.Builder
	first.Stderr = &stderr
	started, interrupted := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() { close(started); <-interrupted })
	backend.onSpans.Store(&hold)
	testkit.Must(t, first.Start())
	<-started
	testkit.Must(t, first.Process.Signal(os.Interrupt))
	time.AfterFunc(100*time.Millisecond, func() { close(interrupted) })
	if err := first.Wait(); err == nil || !strings.Contains(stderr.String(), "--resume") {
		t.Fatalf("the interrupted run gave %v and %q", err, &stderr)
	}
	before := len(backend.traces())

	said := rig.Run(t, replayWithCache(t, s, append(args, "--resume")...), nil).OK(t)
	kept := keptTurns(0, turns, 0.1)
	backend.await(t, kept)
	// An interrupt on a machine too busy to drain in time sends some again, but never all.
	if repeats := backend.repeats(); before == 0 || before == len(kept) || repeats >= len(kept)*workload.SpansPerTurn || !strings.Contains(said, "6,000 turns") {
		t.Errorf("%d of %d traces came before the interrupt and %d spans twice; replay said %q", before, len(kept), repeats, said)
	}
	if left, _ := filepath.Glob(s.Data + "-cache/spanloom/replay/*"); len(left) > 0 {
		t.Errorf("a finished run left %v", left)
	}
}
