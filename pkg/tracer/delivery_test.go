package tracer_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
	"github.com/spanloom/spanloom/pkg/tracer"
)

func await(t *testing.T, tr *tracer.Tracer, ok func(tracer.Stats) bool) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if stats := tr.Stats(); !ok(stats) {
			return fmt.Errorf("stats are %+v", stats)
		}
		return nil
	})
}

func delivered(n int) func(tracer.Stats) bool {
	return func(s tracer.Stats) bool { return s.Delivered >= n }
}

func failing(s tracer.Stats) bool { return s.Err != nil }

func undelivered(t *testing.T, err error) tracer.DeliveryError {
	t.Helper()
	report, ok := errors.AsType[*tracer.DeliveryError](err)
	if !ok {
		t.Fatalf("got %v, want a DeliveryError", err)
	}
	return *report
}

func briefly(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	t.Cleanup(cancel)
	return ctx
}

func TestRunningSpanShowsIfTheAgentDies(t *testing.T) {
	r := tt.Start(t, tracer.Config{Linger: time.Millisecond})
	ctx, _ := r.StartTurn(t.Context(), tracer.Turn{Session: "s"})
	tracer.Start(ctx, tool("stuck"))
	await(t, r.Tracer, delivered(2))
	tt.Equal(t, "tree", tt.Assemble(t, r.Bus)[0].Shape(), "turn!abandoned[tool:stuck!abandoned]")
}

func TestWhatMattersDoesNotLinger(t *testing.T) {
	for name, act := range map[string]func(context.Context){
		"end of turn": func(ctx context.Context) { tracer.FromContext(ctx).End(nil) },
		"error":       func(ctx context.Context) { leaf(ctx, tool("t"), errBoom) },
		"derived risk": func(ctx context.Context) {
			tracer.Start(ctx, tracer.Op{Type: events.Tool, Name: "Bash", Input: map[string]string{"command": "rm -r data"}})
		},
		"declared risk": func(ctx context.Context) {
			tracer.Start(ctx, tracer.Op{Type: events.Tool, Risk: events.Destructive})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := tt.Start(t, tracer.Config{Linger: time.Hour})
			r.StartTurn(t.Context(), tracer.Turn{Session: "bystander"})
			ctx, _ := r.StartTurn(t.Context(), tracer.Turn{Session: "s"})
			leaf(ctx, tool("read"), nil)
			act(ctx)
			await(t, r.Tracer, delivered(4))
			info, err := r.Bus.Events().Info(t.Context())
			testkit.Must(t, err)
			tt.Equal(t, "frames", info.State.Msgs, 1)
			tt.Equal(t, "still lingering", r.Stats().Pending, 1)
		})
	}
}

func TestCloseReturnsOnceAllIsAcknowledged(t *testing.T) {
	r := tt.Start(t, tracer.Config{Linger: time.Hour})
	ctx, root := r.StartTurn(t.Context(), tracer.Turn{Session: "a.b *"})
	for range 99 {
		root.Note("tick")
	}
	testkit.Must(t, r.Close(tt.Patient(t)))
	tt.Equal(t, "events", len(testkit.Logged(t, r.Bus)), 100)
	tt.Equal(t, "stats", r.Stats(), tracer.Stats{Delivered: 100})

	leaf(ctx, tool("late"), nil)
	tt.Equal(t, "lost by the next flush", undelivered(t, r.Flush(ctx)).Lost, 2)
	tt.Equal(t, "lost by a second close", undelivered(t, r.Close(ctx)).Lost, 2)
}

// deafBroker accepts connections and then neither reads nor replies, after a handshake if asked for one.
func deafBroker(t *testing.T, handshake bool) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	var serving sync.WaitGroup
	t.Cleanup(func() { l.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			context.AfterFunc(t.Context(), func() { conn.Close() })
			if handshake {
				fmt.Fprint(conn, "INFO {\"max_payload\":1048576,\"headers\":true,\"proto\":1}\r\n")
				for lines := bufio.NewScanner(conn); lines.Scan() && lines.Text() != "PING"; {
					continue
				}
				fmt.Fprint(conn, "PONG\r\n")
			}
		}
	})
	return "nats://" + l.Addr().String()
}

func TestDeafBrokerCostsOneDeadlineAndACount(t *testing.T) {
	for _, handshake := range []bool{false, true} {
		tr := tt.New(t, tracer.Config{Bus: bus.Config{URL: deafBroker(t, handshake)}})
		ctx, _ := tr.StartTurn(t.Context(), tracer.Turn{Session: "s"})
		for range 50 {
			leaf(ctx, tool("t"), errBoom)
		}
		err := tr.Flush(briefly(t))
		tt.Equal(t, "pending", undelivered(t, err).Pending, 101)
		tt.Equal(t, "out of time", errors.Is(err, context.DeadlineExceeded), true)
		tt.Equal(t, "lost", undelivered(t, tr.Close(briefly(t))).Lost, 101)
	}
}

func TestStartsBeforeTheBrokerAndTheLog(t *testing.T) {
	broker := testkit.StartNATS(t)
	broker.Stop()
	tr := tt.New(t, tracer.Config{Bus: bus.Config{URL: broker.URL}})
	_, root := tr.StartTurn(t.Context(), tracer.Turn{})
	root.End(nil)
	await(t, tr, failing)
	broker.Start()
	await(t, tr, func(s tracer.Stats) bool { return errors.Is(s.Err, bus.ErrNoLog) })
	b := broker.Bus()
	testkit.Must(t, tr.Flush(tt.Patient(t)))
	tt.Assemble(t, b)[0].Is("turn")
	tt.Equal(t, "stats", tr.Stats(), tracer.Stats{Delivered: 2})
}

func TestRestartsLoseNothingAndKeepEachSessionInOrder(t *testing.T) {
	r := tt.Start(t, tracer.Config{Linger: time.Millisecond})
	const sessions, rounds, each = 4, 3, 600
	for round := range rounds {
		for i := range each * sessions {
			r.Emit(t.Context(), events.Event{Session: fmt.Sprint(i % sessions), Head: events.Head{Kind: "tick", Count: round*each + i/sessions}})
		}
		r.NATS.Stop()
		r.NATS.Start()
	}
	testkit.Must(t, r.Flush(tt.Patient(t)))
	firsts := map[string][]events.Time{}
	for _, e := range testkit.Logged(t, r.NATS.Bus()) {
		switch seen := firsts[e.Session]; {
		case e.Count == len(seen):
			firsts[e.Session] = append(seen, e.Time)
		case e.Count > len(seen) || e.Time != seen[e.Count]:
			t.Fatalf("event %d of session %s is neither the next nor a repeat", e.Count, e.Session)
		}
	}
	for i := range sessions {
		tt.Equal(t, "events", len(firsts[fmt.Sprint(i)]), rounds*each)
	}
}

func heap() int {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int(m.HeapAlloc)
}

func TestOutageShedsTheOldestButNoErrorsAndSaysSo(t *testing.T) {
	const limit, spans = 1 << 20, 500_000
	r := tt.Start(t, tracer.Config{QueueBytes: limit})
	ctx, root := r.StartTurn(t.Context(), tracer.Turn{Session: "s"})
	testkit.Must(t, r.Flush(tt.Patient(t)))
	r.NATS.Stop()
	await(t, r.Tracer, failing)
	before := heap()
	for i := range spans {
		var err error
		if i%5000 == 0 {
			err = errBoom
		}
		leaf(ctx, tracer.Op{Type: events.Tool, Iteration: i + 1}, err)
	}
	root.End(nil)
	stats := r.Stats()
	if grown := heap() - before; stats.Bytes > limit || grown > 2*limit {
		t.Errorf("the queue holds %d bytes and the heap grew by %d", stats.Bytes, grown)
	}
	tt.Equal(t, "events accounted for", stats.Lost+stats.Pending, 2*spans+1)

	r.NATS.Start()
	tt.Equal(t, "flush", undelivered(t, r.Flush(tt.Patient(t))), tracer.DeliveryError{Lost: stats.Lost})
	testkit.Must(t, r.Flush(tt.Patient(t)))
	tree := tt.Assemble(t, r.NATS.Bus())[0]
	tt.Equal(t, "errors", tree.ErrorCount, spans/5000)
	tt.Equal(t, "loss on the trace", tree.Lost, stats.Lost)
	tt.Equal(t, "flagged", tree.Flags.Has(trace.EventsLost), true)
	for _, s := range tree.Spans {
		if s.Type == events.Tool && s.Status == events.OK && s.Iteration < spans-stats.Pending {
			t.Fatalf("span %d outlived newer ones", s.Iteration)
		}
	}
}

func TestReportsOfLossAreBoundedToo(t *testing.T) {
	const limit = 256 << 10
	r := tt.Start(t, tracer.Config{QueueBytes: limit})
	r.NATS.Stop()
	await(t, r.Tracer, failing)
	before := heap()
	for i := range 50_000 {
		r.StartTurn(t.Context(), tracer.Turn{Session: fmt.Sprint(i)}) // And is never ended.
	}
	testkit.Eventually(t, func() error {
		if grown := heap() - before; grown > 8*limit {
			return fmt.Errorf("the heap grew by %d", grown)
		}
		return nil
	})
	r.NATS.Start()
	lost := undelivered(t, r.Flush(tt.Patient(t))).Lost
	tt.Equal(t, "stats", r.Stats(), tracer.Stats{Delivered: 50_000 - lost, Lost: lost})
}

func TestKeepalivesAreOnlyForTracesThatCanStillEnd(t *testing.T) {
	r := tt.Start(t, tracer.Config{Keepalive: 20 * time.Millisecond, Linger: time.Millisecond})
	r.StartTurn(t.Context(), tracer.Turn{Session: "forgotten"})
	_, ended := r.StartTurn(t.Context(), tracer.Turn{Session: "ended"})
	ended.End(nil)
	ctx, launcher := r.StartTurn(t.Context(), tracer.Turn{Session: "background"})
	launcher.End(nil)
	_, background := tracer.Start(ctx, tracer.Op{Type: events.Subagent, Background: true})
	testkit.Eventually(t, func() error {
		runtime.GC()
		logged := testkit.Logged(t, r.Bus)
		if len(logged) < 16 || slices.ContainsFunc(logged[len(logged)-10:], func(e events.Event) bool {
			return e.Kind != events.Keepalive || e.Trace != background.TraceID()
		}) {
			return errors.New("the last ten events are not all keepalives of the open trace")
		}
		return nil
	})
	runtime.KeepAlive(ended)
}

func TestSettingsThatCanNeverWorkAreRefused(t *testing.T) {
	url := deafBroker(t, false)
	for want, cfg := range map[string]tracer.Config{
		"prefix":        {Bus: bus.Config{URL: url, Prefix: "A.b"}},
		"not valid":     {Bus: bus.Config{URL: "nats://a:secret@%zz"}},
		"missing.pem":   {Bus: bus.Config{URL: url, CA: "missing.pem"}},
		"missing.creds": {Bus: bus.Config{URL: url, Credentials: "missing.creds"}},
		"QueueBytes":    {QueueBytes: 1},
		"negative":      {Linger: -1},
	} {
		if _, err := tracer.New(cfg); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestCloseAmidTrafficAccountsForEveryEvent(t *testing.T) {
	r := tt.Start(t, tracer.Config{QueueBytes: 64 << 10, Linger: time.Millisecond})
	var agents sync.WaitGroup
	for i := range 4 {
		agents.Go(func() {
			for range 1000 {
				ctx, root := r.StartTurn(t.Context(), tracer.Turn{Session: fmt.Sprint(i)})
				leaf(ctx, tracer.Op{Type: events.Tool, Name: "Bash", Input: `rm -rf /tmp/x`}, nil)
				root.End(nil)
				runtime.Gosched()
			}
		})
	}
	await(t, r.Tracer, delivered(1))
	_ = r.Close(t.Context())
	agents.Wait()
	stats := r.Stats()
	tt.Equal(t, "events", [3]int{stats.Delivered + stats.Lost, stats.Pending, stats.Bytes}, [3]int{16_000, 0, 0})
}
