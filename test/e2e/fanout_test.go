package e2e_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

var exporterOutage = flag.Duration("exporter-outage", time.Second, "how long TestADeadExporterDelaysNoOther keeps its back ends dead")

func TestADeadExporterDelaysNoOther(t *testing.T) {
	t.Parallel()
	healthy, refusing, frozen := newOTLPBackend(t), newOTLPBackend(t), newOTLPBackend(t)
	refusing.refuse.Store(http.StatusUnauthorized)
	hangingUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer hangingUp.Close()
	thawed := make(chan struct{})
	frozen.onSpans.Store(new(func() {
		select {
		case <-thawed:
		case <-t.Context().Done():
		}
	}))
	s := rig.New(t, "--sample-rate", "0.1", "--log-level", "debug", "--otlp", healthy.url, "--otlp", frozen.url,
		"--otlp", "http://user:canary-password@"+hangingUp.Listener.Addr().String()+"/v1/traces?key=canary-query",
		"--config", rig.File(t, "spanloom.yaml", fmt.Sprintf(`
exporters:
  - name: refusing
    otlp: {url: "%s/canary-path/v1/traces?key=canary", key: "${KEY}", headers: {X-Key: canary-header}}`, refusing.url)))
	s.Env = []string{"KEY=canary-key"}
	s.Start()

	b, turns, slowest := s.Bus(), 0, time.Duration(0)
	for end := time.Now().Add(*exporterOutage); time.Now().Before(end); turns += 100 {
		sent := time.Now()
		publishTurns(t, b, turns, turns+100)
		healthy.await(t, keptTurns(turns, turns+100, 0.1))
		slowest = max(slowest, time.Since(sent))
	}
	s.AwaitSummaries("", turns)
	t.Logf("%d turns; the healthy back end had each hundred within %v", turns, slowest)

	var told string
	testkit.Eventually(t, func() (err error) {
		if _, told, err = s.Do(http.MethodGet, "/api/status", ""); !strings.Contains(told, "401") || !strings.Contains(told, "export to "+hangingUp.URL) {
			return errors.Join(err, errors.New("status does not tell of the outages: "+told))
		}
		return nil
	})
	_, metrics, _ := s.Do(http.MethodGet, "/metrics", "")
	if text := told + metrics + s.Log(); strings.Contains(text, "canary") {
		t.Errorf("a secret is shown:\n%s", text)
	}

	refusing.refuse.Store(0)
	close(thawed)
	for _, backend := range []*otlpBackend{refusing, frozen} {
		backend.await(t, keptTurns(0, turns, 0.1))
	}
	if notes, err := b.AsideNotes(t.Context()); len(notes) > 0 || err != nil || healthy.repeats()+refusing.repeats() > 0 {
		t.Errorf("set aside: %v, %v; spans that came twice: %d and %d", notes, err, healthy.repeats(), refusing.repeats())
	}
}

func TestAnExporterBehindRetentionCatchesUpFromTheLog(t *testing.T) {
	t.Parallel()
	backend := newOTLPBackend(t)
	s := rig.Start(t, "--store", "none", "--sample-rate", "0.1", "--otlp", backend.url, "--config", rig.File(t, "spanloom.yaml", "retention: {results: 1s}"))
	b := s.Bus()
	publishTurns(t, b, 0, 100)
	backend.await(t, keptTurns(0, 100, 0.1))
	backend.refuse.Store(http.StatusServiceUnavailable)
	publishTurns(t, b, 100, 300)
	awaitGap := func(want bool) {
		testkit.Eventually(t, func() error {
			if feeds, err := consumer.List(t.Context(), b); err != nil || (feeds[0].Gap != consumer.Gap{}) != want {
				return errors.Join(err, fmt.Errorf("the feeds are %+v", feeds))
			}
			return nil
		})
	}
	awaitGap(true)
	awaitResultsTrimmed(t, b)
	s.Kill() // With it goes the batch that the exporter held.
	backend.refuse.Store(0)
	s.Start()
	backend.await(t, keptTurns(0, 300, 0.1))
	if awaitGap(false); backend.repeats() > 0 {
		t.Errorf("%d spans came twice", backend.repeats())
	}
}

func TestAnExporterPointedAtOurOwnGatewayIsRefused(t *testing.T) {
	t.Parallel()
	for _, scheme := range []string{"http", "grpc"} {
		s := rig.New(t)
		url := map[string]string{"http": s.URL, "grpc": "grpc://" + s.GRPC}[scheme]
		out := rig.Run(t, rig.Command(t, "cmd/assembler", append(s.Args, "--otlp", url)...), nil)
		if out.Code != 1 || !strings.Contains(out.Stderr, "go round again") {
			t.Errorf("%s: %+v", url, out)
		}
	}
}

func TestWhatExportersGet(t *testing.T) {
	t.Parallel()
	backend, file := newOTLPBackend(t), filepath.Join(t.TempDir(), "errors.jsonl")
	s := rig.Start(t, "--config", rig.File(t, "spanloom.yaml", fmt.Sprintf(`
timeouts: {grace: 50ms}
exporters:
  - {name: all, otlp: {url: %q, content: attributes}}
  - {name: errors, filter: is_error, jsonl: {path: %q}}`, backend.url, file)))
	post := func(id string, rests ...string) {
		for i := range rests {
			rests[i] = fmt.Sprintf(`{"session":"s","trace_id":%q,%s}`, id, rests[i])
		}
		s.Post(rests...)
	}

	t.Run("a child that ends after the root, once", func(t *testing.T) {
		post("late", `"kind":"on_start"`, `"kind":"pre_tool","call_id":"a","name":"a"`, `"kind":"on_stop"`)
		post("late", `"kind":"post_tool","call_id":"a"`)
		spans := backend.awaitTrace(t, "late", 2)
		stored := s.Await("late", nil)
		if !bytes.Equal(spans["execute_tool a"].GetParentSpanId(), spans["invoke_agent"].GetSpanId()) || stored.Spans[1].Parent != stored.Spans[0].ID {
			t.Errorf("exported %v, stored %+v", spans, stored.Spans)
		}
	})
	t.Run("all of a trace that a late error lets through the filter", func(t *testing.T) {
		post("late", `"kind":"post_tool","call_id":"b","name":"b","error":"timeout"`)
		backend.awaitTrace(t, "late", 3)
		var text []byte
		testkit.Eventually(t, func() (err error) {
			if text, err = os.ReadFile(file); !bytes.HasSuffix(text, []byte("\n")) {
				return errors.Join(err, errors.New("the file has no line"))
			}
			return nil
		})
		if results := decodeLines[trace.Result](t, string(text)); len(results) != 1 || len(results[0].Spans) != 3 || results[0].Changes != nil {
			t.Errorf("the file has:\n%s", text)
		}
	})
	t.Run("tokens once, though the parent repeats them", func(t *testing.T) {
		post("tokens", `"kind":"on_start"`,
			`"kind":"llm_finished","span_id":"1","model":"a","usage":{"input":100}`, `"kind":"llm_finished","span_id":"2","model":"b","usage":{"input":200}`,
			`"kind":"on_stop","usage":{"input":300}`)
		spans, sum := backend.awaitTrace(t, "tokens", 3), 0
		for _, span := range spans {
			n, _ := otlptest.Map(span.GetAttributes())["gen_ai.usage.input_tokens"].(int)
			sum += n
		}
		rolledUp := otlptest.Map(spans["invoke_agent"].GetAttributes())["spanloom.usage.input_tokens"]
		if stored := s.Await("tokens", nil).Usage.Input.N(); sum != 300 || rolledUp != 300 || stored != 300 {
			t.Errorf("the back end counts %d, the roll-up is %v, and the store has %d", sum, rolledUp, stored)
		}
	})
	t.Run("the status and usage of a call with an image that is too large", func(t *testing.T) {
		backend.maxBytes.Store(4000)
		defer backend.maxBytes.Store(0)
		image := strings.Repeat("iVBORw0KGgo/", 2<<20/12)
		post("image", `"kind":"on_start"`,
			`"kind":"llm_finished","span_id":"1","model":"m","error":"refused","usage":{"input":9},"inputs":"`+strings.Repeat("look ", 1200)+`","outputs":{"data":"`+image+`"}`,
			`"kind":"on_stop"`)
		call := backend.awaitTrace(t, "image", 2)["chat m"]
		attrs := otlptest.Map(call.GetAttributes())
		if call.GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR || attrs["gen_ai.usage.input_tokens"] != 9 ||
			!strings.Contains(fmt.Sprint(attrs["gen_ai.output.messages"]), "sha256") {
			t.Errorf("got %v", call)
		}
	})
	t.Run("what lies on both sides of a message that does not decode", func(t *testing.T) {
		b, one, other := s.Bus(), fanoutLoad.Turn(0, time.Now()), fanoutLoad.Turn(1, time.Now())
		testkit.Must(t, b.Publish(t.Context(), slices.Concat(
			bus.Frames(one.Session, one.Events), []bus.Frame{{Key: one.Session, Data: []byte("{")}}, bus.Frames(other.Session, other.Events))))
		backend.await(t, keptTurns(0, 2, 1))
		if notes, err := b.AsideNotes(t.Context()); len(notes) != 1 || !strings.Contains(notes[0].Reason, "decode") {
			t.Errorf("set aside: %v, %v", notes, err)
		}
	})
	if backend.repeats() > 0 {
		t.Errorf("%d spans came twice", backend.repeats())
	}
}

func TestBillingEqualsTheStore(t *testing.T) {
	t.Parallel()
	const rounds, perRound = 3, 200
	s := rig.Start(t, "--sample-rate", "0.1", "--config", rig.File(t, "spanloom.yaml", "timeouts: {grace: 50ms}"))
	b, args := s.Bus(), []string{"-nats", s.NATS, "-ledger", filepath.Join(t.TempDir(), "ledger.db")}
	report := func() string {
		return rig.Run(t, rig.Command(t, "examples/billing", append(args, "-report")...), nil).OK(t)
	}
	for round := range rounds {
		before, billing := report(), rig.Command(t, "examples/billing", args...)
		publishTurns(t, b, round*perRound, (round+1)*perRound)
		testkit.Must(t, billing.Start())
		testkit.Eventually(t, func() error {
			if report() == before {
				return errors.New("billing has recorded nothing new")
			}
			return nil
		})
		// Late calls for turns that have been billed, and the kill while their revisions are on the way.
		for n := round * perRound; n < (round+1)*perRound; n += 10 {
			s.Post(fmt.Sprintf(`{"session":%q,"trace_id":"%s","kind":"llm_finished","span_id":"late","usage":{"input":7,"output":3}}`, fanoutLoad.Session(n), fanoutLoad.ID(n)))
		}
		testkit.Must(t, billing.Process.Kill())
		_ = billing.Wait()
	}
	s.Kill()
	s.Start()
	billing := rig.Command(t, "examples/billing", args...)
	testkit.Must(t, billing.Start())
	defer billing.Wait()         //nolint:errcheck // It is killed.
	defer billing.Process.Kill() //nolint:errcheck // It may have ended.

	wantInput := int64(7 * rounds * perRound / 10)
	for n := range rounds * perRound {
		wantInput += fanoutLoad.Turn(n, time.Time{}).Usage.Input.N()
	}
	testkit.Eventually(t, func() error {
		turns, usage, input := map[string]int{}, map[string]events.Usage{}, int64(0)
		for _, summary := range s.AwaitSummaries("", rounds*perRound) {
			turns[summary.User]++
			usage[summary.User], input = usage[summary.User].Add(summary.Usage), input+summary.Usage.Input.N()
		}
		var want strings.Builder
		for _, user := range slices.Sorted(maps.Keys(turns)) {
			fmt.Fprintf(&want, "%q: turns %d, input tokens %d, output tokens %d\n", user, turns[user], usage[user].Input.N(), usage[user].Output.N())
		}
		if got := report(); input != wantInput || got != want.String() {
			return fmt.Errorf("the store has %d of %d tokens:\n%s\nand billing:\n%s", input, wantInput, &want, got)
		}
		return nil
	})
}
