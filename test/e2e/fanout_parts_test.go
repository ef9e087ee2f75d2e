package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
)

var fanoutLoad = workload.Workload{Seed: 7, ErrorShare: 0.05}

// publishTurns logs the turns from one number to just before another, each in a frame.
func publishTurns(t *testing.T, b *bus.Bus, from, to int) {
	t.Helper()
	var frames []bus.Frame
	for n := from; n < to; n++ {
		turn := fanoutLoad.Turn(n, time.Now().Add(-time.Second))
		frames = append(frames, bus.Frames(turn.Session, turn.Events)...)
	}
	testkit.Must(t, b.Publish(t.Context(), frames))
}

// keptTurns returns how many spans each of those turns has, if it is kept at a rate.
func keptTurns(from, to int, rate float64) map[events.TraceID]int {
	kept := map[events.TraceID]int{}
	for n := from; n < to; n++ {
		if turn := fanoutLoad.Turn(n, time.Time{}); turn.Failed || sampling.Draw(turn.ID) < rate {
			kept[turn.ID] = workload.SpansPerTurn
		}
	}
	return kept
}

// awaitResultsTrimmed returns once retention has left no result in TRACES.
func awaitResultsTrimmed(t *testing.T, b *bus.Bus) {
	t.Helper()
	testkit.Eventually(t, func() error {
		return b.Traces().Scan(t.Context(), b.Subject("traces", "*"), 1, bus.End, func(m bus.Message) error {
			record, err := commit.Decode(m.Data)
			if err != nil {
				return err
			}
			if results, _ := record.Results(t.Context(), b.Traces()); len(results) > 0 {
				return errors.New("TRACES still has results")
			}
			return nil
		})
	})
}

// otlpBackend is an OTLP/HTTP receiver that can be made to fail.
type otlpBackend struct {
	url      string
	refuse   atomic.Int64 // A status to answer with, or 0.
	maxBytes atomic.Int64
	onSpans  atomic.Pointer[func()]

	mu    sync.Mutex
	spans map[events.TraceID]map[events.SpanID]*tracepb.Span
	twice int
}

func newOTLPBackend(t *testing.T) *otlpBackend {
	b := &otlpBackend{spans: map[events.TraceID]map[events.SpanID]*tracepb.Span{}}
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	b.url = server.URL
	return b
}

func (b *otlpBackend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request otlptest.Request
	body, err := io.ReadAll(r.Body)
	switch limit := b.maxBytes.Load(); {
	case b.refuse.Load() != 0: // As careless as a back end can be.
		http.Error(w, fmt.Sprint("refused ", r.URL, " ", r.Header.Get("Authorization"), " ", r.Header.Get("X-Key")), int(b.refuse.Load()))
		return
	case limit > 0 && int64(len(body)) > limit:
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		return
	case err != nil || proto.Unmarshal(body, &request) != nil:
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	if hook := b.onSpans.Load(); hook != nil && len(body) > 0 {
		(*hook)()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				id, spanID := events.TraceID(s.GetTraceId()), events.SpanID(s.GetSpanId())
				if b.spans[id] == nil {
					b.spans[id] = map[events.SpanID]*tracepb.Span{}
				} else if b.spans[id][spanID] != nil {
					b.twice++
				}
				b.spans[id][spanID] = s
			}
		}
	}
}

// traces returns how many distinct spans each trace has.
func (b *otlpBackend) traces() map[events.TraceID]int {
	b.mu.Lock()
	defer b.mu.Unlock()
	counts := map[events.TraceID]int{}
	for id, spans := range b.spans {
		counts[id] = len(spans)
	}
	return counts
}

func (b *otlpBackend) repeats() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.twice
}

// await returns once some traces have exactly so many spans.
func (b *otlpBackend) await(t *testing.T, want map[events.TraceID]int) {
	t.Helper()
	testkit.Eventually(t, func() error {
		got := b.traces()
		for id, n := range want {
			if got[id] != n {
				return fmt.Errorf("trace %s has %d spans in the back end, want %d", id, got[id], n)
			}
		}
		return nil
	})
}

// awaitTrace returns a trace's spans by name, once there are n.
func (b *otlpBackend) awaitTrace(t *testing.T, name string, n int) map[string]*tracepb.Span {
	t.Helper()
	id := events.ParseTraceID(name)
	b.await(t, map[events.TraceID]int{id: n})
	b.mu.Lock()
	defer b.mu.Unlock()
	byName := map[string]*tracepb.Span{}
	for _, s := range b.spans[id] {
		byName[s.GetName()] = s
	}
	return byName
}
