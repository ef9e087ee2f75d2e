package consumer_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/internal/feeds"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

var quiet = slog.New(slog.DiscardHandler)

// pipeline is a bus on which a test commits results as an assembler would.
type pipeline struct {
	*bus.Bus
	t      testing.TB
	server *testkit.NATS
	chain  *commit.Chain
}

func newPipeline(t testing.TB) *pipeline {
	server := testkit.StartNATS(t)
	b := server.Bus()
	chain, err := commit.Claim(t.Context(), commit.NewStore(b, 0), &retry.Backoff{Max: time.Second})
	testkit.Must(t, err)
	return &pipeline{b, t, server, chain}
}

// result is a turn whose session is a letter, and which was logged at that letter's number.
func result(letter rune) trace.Result {
	return trace.Result{Trace: trace.Trace{Summary: trace.Summary{
		ID: events.TraceID{15: byte(letter)}, Session: string(letter), Logged: events.Time(letter), Revision: 1,
	}}}
}

// commit publishes a record for each letter.
func (p *pipeline) commit(letters string) {
	for _, letter := range letters {
		testkit.Must(p.t, p.chain.Commit(p.t.Context(), bus.Position{}, []trace.Result{result(letter)}))
	}
}

func (p *pipeline) trim(stream bus.Stream, seq uint64) {
	testkit.Must(p.t, feeds.WarnOfTrim(p.t.Context(), p.Bus, stream, seq))
	testkit.Must(p.t, stream.Trim(p.t.Context(), seq))
}

func (p *pipeline) feed(cfg consumer.Config) *consumer.Feed[trace.Result] {
	cfg.Log = quiet
	feed, err := consumer.Results(p.t.Context(), p.Bus, cfg)
	testkit.Must(p.t, err)
	return feed
}

func (p *pipeline) info(name string) consumer.Info {
	list, err := consumer.List(p.t.Context(), p.Bus)
	testkit.Must(p.t, err)
	return list[slices.IndexFunc(list, func(i consumer.Info) bool { return i.Name == name })]
}

func run[T any](t testing.TB, feed *consumer.Feed[T], handle func(context.Context, []T) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = feed.Run(ctx, handle) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// tape records the sessions that a handler gets.
type tape struct {
	mu      sync.Mutex
	letters []string
}

func (p *tape) handle(_ context.Context, batch []trace.Result) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range batch {
		p.letters = append(p.letters, batch[i].Session)
	}
	return nil
}

func (p *tape) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(p.letters)), "")
}

func (p *tape) await(t testing.TB, want string) {
	t.Helper()
	testkit.Eventually(t, func() error {
		if len(p.String()) < len(want) {
			return fmt.Errorf("got %q, want %q", p, want)
		}
		return nil
	})
	if p.String() != want {
		t.Fatalf("got %q, want %q", p, want)
	}
}

func TestAFeedStartsWhereItIsToldAndResumes(t *testing.T) {
	p := newPipeline(t)
	p.commit("a")
	between := time.Now()
	p.commit("b")
	for _, c := range []struct {
		name string
		from time.Time
		want string
	}{{"now", time.Time{}, "c"}, {"time", between, "bcd"}, {"beginning", consumer.Beginning, "abcde"}} {
		var got tape
		stop := run(t, p.feed(consumer.Config{Name: c.name, From: c.from}), got.handle)
		p.commit(c.want[len(c.want)-1:])
		got.await(t, c.want)
		stop()
	}
	var got tape
	run(t, p.feed(consumer.Config{Name: "now", From: consumer.Beginning}), got.handle)
	got.await(t, "de")
}

func TestReplicasShareTheWork(t *testing.T) {
	p := newPipeline(t)
	var got tape
	// Each holds its first batch until the other has one too.
	var busy sync.WaitGroup
	busy.Add(2)
	taken := make(chan struct{}, 2)
	for range 2 {
		hold := sync.OnceFunc(func() { taken <- struct{}{}; busy.Done(); busy.Wait() })
		run(t, p.feed(consumer.Config{Name: "shared"}), func(ctx context.Context, batch []trace.Result) error {
			hold()
			return got.handle(ctx, batch)
		})
	}
	p.commit("a")
	<-taken
	p.commit("bcdefgh")
	got.await(t, "abcdefgh")
}

func TestAFailingFeedLosesNothingAndDelaysNoOther(t *testing.T) {
	p := newPipeline(t)
	var broken, healthy, successor tape
	var failures atomic.Int64
	var mended atomic.Bool
	run(t, p.feed(consumer.Config{Name: "broken"}), func(ctx context.Context, batch []trace.Result) error {
		if !mended.Load() {
			return errors.New("down")
		}
		return broken.handle(ctx, batch)
	})
	stop := run(t, p.feed(consumer.Config{Name: "replaced"}), func(context.Context, []trace.Result) error {
		failures.Add(1)
		return errors.New("down")
	})
	run(t, p.feed(consumer.Config{Name: "healthy"}), healthy.handle)
	p.commit("abc")
	healthy.await(t, "abc")
	if info := p.info("broken"); info.Pending != 3 || info.Lag <= 0 || info.Of != "results" {
		t.Errorf("the broken feed is listed as %+v", info)
	}
	mended.Store(true)
	broken.await(t, "abc")

	testkit.Eventually(t, func() error { return unless(failures.Load() > 1, "no second try") })
	stop()
	run(t, p.feed(consumer.Config{Name: "replaced"}), successor.handle)
	successor.await(t, "abc")
}

func unless(ok bool, problem string) error {
	if ok {
		return nil
	}
	return errors.New(problem)
}

func TestAFeedOutlastsARestartOfTheBus(t *testing.T) {
	p := newPipeline(t)
	var got tape
	run(t, p.feed(consumer.Config{Name: "steady"}), got.handle)
	p.server.Stop()
	p.server.Start()
	p.commit("ab")
	got.await(t, "ab")
}

// large is a result that goes in chunks.
func large(letter rune) trace.Result {
	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	r := result(letter)
	r.Spans = []trace.Span{{Name: string(noise), Source: &events.Source{}}}
	return r
}

func TestAFeedIsToldWhatRetentionTook(t *testing.T) {
	p := newPipeline(t)
	gaps, release := make(chan consumer.Gap), make(chan error)
	cfg := consumer.Config{Name: "slow", Behind: func(ctx context.Context, gap consumer.Gap) error {
		select {
		case gaps <- gap:
			return <-release
		case <-ctx.Done():
			return ctx.Err()
		}
	}}
	feed := p.feed(cfg)
	p.commit("cb") // The turn that closed later was logged earlier.
	testkit.Must(t, p.chain.Commit(t.Context(), bus.Position{}, []trace.Result{large('d')}))
	p.trim(p.Traces(), p.chain.Seq()) // The record stays, and its chunks go.
	testkit.Must(t, p.chain.Commit(t.Context(), bus.Position{}, []trace.Result{large('e')}))
	want := consumer.Gap{From: 'b', Until: 'd' + 1}
	if got := p.info("slow").Gap; got != want {
		t.Fatalf("the gap is listed as %v, want %v", got, want)
	}

	var got tape
	run(t, feed, got.handle)
	for _, outcome := range []error{errors.New("not yet"), nil} {
		if gap := <-gaps; gap != want {
			t.Errorf("Behind got %v, want %v", gap, want)
		}
		got.await(t, "e") // What is new does not wait.
		release <- outcome
	}
	testkit.Eventually(t, func() error {
		info := p.info("slow")
		return unless(info.Gap == consumer.Gap{} && info.Pending == 0, "the gap is still listed")
	})
	if p.trim(p.Traces(), p.chain.Seq()+1); p.info("slow").Gap != (consumer.Gap{}) {
		t.Error("trimming what the feed has handled left a gap")
	}

	cfg.Name, cfg.From = "late", consumer.Beginning
	if p.feed(cfg); p.info("late").Gap.From != 1 {
		t.Errorf("a new feed from the beginning has the gap %v", p.info("late").Gap)
	}
}

func TestErasedSessionsAreNotDeliveredAndTheRestComeOnce(t *testing.T) {
	p := newPipeline(t)
	var early, late tape
	feed := p.feed(consumer.Config{Name: "early"})
	testkit.Must(t, p.chain.Commit(t.Context(), bus.Position{}, []trace.Result{result('a'), result('x')}))
	testkit.Must(t, p.AddTombstone(t.Context(), events.Digest("x")))
	run(t, feed, early.handle)
	early.await(t, "a")

	original, err := p.Traces().Get(t.Context(), p.chain.Seq())
	testkit.Must(t, err)
	p.commit("b")
	testkit.Must(t, commit.Reissue(t.Context(), p.Bus, original.Time, []trace.Result{result('a')}))
	testkit.Must(t, p.Traces().Overwrite(t.Context(), original.Seq))
	run(t, p.feed(consumer.Config{Name: "late", From: consumer.Beginning}), late.handle)
	p.commit("xc")
	early.await(t, "abc")
	late.await(t, "abc")
}

func TestEventsComeMaskedAndPastBadMessages(t *testing.T) {
	p := newPipeline(t)
	frame := func(session string) bus.Frame {
		return bus.Frames(session, []events.Event{
			{Session: session, Head: events.Head{Kind: events.OnStart}},
			{Session: session, Head: events.Head{Kind: events.PreTool, CallID: "c"}, Body: events.Body{Inputs: `{"password":"hunter2"}`}},
		})[0]
	}
	testkit.Must(t, p.Publish(t.Context(), []bus.Frame{frame("a"), {Key: "a", Data: []byte("{")}, frame("erased"), frame("b")}))
	testkit.Must(t, p.AddTombstone(t.Context(), events.Digest("erased")))
	feed, err := consumer.Events(t.Context(), p.Bus, consumer.Config{Name: "raw", From: consumer.Beginning})
	testkit.Must(t, err)
	delivered := make(chan consumer.Event, 16)
	run(t, feed, func(_ context.Context, batch []consumer.Event) error {
		for _, e := range batch {
			delivered <- e
		}
		return nil
	})
	for _, want := range []string{"a 1.0", "a 1.1", "b 4.0", "b 4.1"} {
		e := <-delivered
		if got := fmt.Sprintf("%s %d.%d", e.Session, e.Seq, e.Index); got != want || e.Time == 0 || strings.Contains(string(e.Inputs), "hunter2") {
			t.Errorf("got %s at %v with %s, want %s", got, e.Time, e.Inputs, want)
		}
	}
}

func TestFeedsAreListedAndRemoved(t *testing.T) {
	p := newPipeline(t)
	p.feed(consumer.Config{Name: "billing"})
	_, err := consumer.Events(t.Context(), p.Bus, consumer.Config{Name: "audit"})
	testkit.Must(t, err)
	testkit.Must(t, p.Publish(t.Context(), []bus.Frame{{Key: "a"}, {Key: "a"}}))
	p.trim(p.Events(), 2)
	if info := p.info("audit"); info.Of != "events" || info.Gap.From == 0 || info.Gap.Until <= info.Gap.From || info.Attached {
		t.Errorf("audit is listed as %+v", info)
	}
	testkit.Must(t, consumer.Remove(t.Context(), p.Bus, "audit"))
	if list, err := consumer.List(t.Context(), p.Bus); len(list) != 1 || list[0].Name != "billing" {
		t.Errorf("left are %v, %v", list, err)
	}
	if err := consumer.Remove(t.Context(), p.Bus, "audit"); !errors.Is(err, consumer.ErrNotFound) {
		t.Errorf("removing it again gave %v", err)
	}
	if _, err = consumer.Events(t.Context(), p.Bus, consumer.Config{Name: "audit"}); err != nil || p.info("audit").Gap != (consumer.Gap{}) {
		t.Errorf("a new feed took on the gap of a removed one: %v", err)
	}
	for _, name := range []string{"", "a.b", "*", "a b", strings.Repeat("n", 65)} {
		if _, err := consumer.Results(t.Context(), p.Bus, consumer.Config{Name: name}); err == nil {
			t.Errorf("the name %q was taken", name)
		}
	}
}

// BenchmarkLatency times a result from before its commit to the handler, on a pipeline that is otherwise quiet.
func BenchmarkLatency(b *testing.B) {
	p := newPipeline(b)
	arrived := make(chan struct{}, 1)
	run(b, p.feed(consumer.Config{Name: "quick", Pace: time.Nanosecond}), func(context.Context, []trace.Result) error {
		arrived <- struct{}{}
		return nil
	})
	b.ReportAllocs()
	for b.Loop() {
		p.commit("a")
		<-arrived
	}
}
