// Package tracertest runs the SDK against a real bus, and reads what it sent with the real assembler.
package tracertest

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// Rig is a tracer and the log that it publishes to.
type Rig struct {
	*tracer.Tracer
	NATS *testkit.NATS
	Bus  *bus.Bus
	t    testing.TB
}

// Start returns a rig that stops when the test ends.
func Start(t testing.TB, cfg tracer.Config) *Rig {
	t.Helper()
	server := testkit.StartNATS(t)
	b := server.Bus()
	cfg.Bus.URL = server.URL
	return &Rig{Tracer: New(t, cfg), NATS: server, Bus: b, t: t}
}

// New returns a tracer that logs to the test unless told otherwise, and is closed without a flush when the test ends.
func New(t testing.TB, cfg tracer.Config) *tracer.Tracer {
	t.Helper()
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	tr, err := tracer.New(cfg)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = tr.Close(t.Context()) })
	return tr
}

// Patient returns a context for a Flush or Close that is expected to succeed.
func Patient(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	t.Cleanup(cancel)
	return ctx
}

// Turn runs work within a turn that ends well, and returns its trace.
func (r *Rig) Turn(work func(context.Context)) Tree {
	r.t.Helper()
	ctx, root := r.StartTurn(r.t.Context(), tracer.Turn{Session: "s", Agent: "agent"})
	work(ctx)
	root.End(nil)
	return r.Trace(root.TraceID())
}

// Trace flushes, and assembles one trace.
func (r *Rig) Trace(id events.TraceID) Tree {
	r.t.Helper()
	testkit.Must(r.t, r.Flush(Patient(r.t)))
	trees := Assemble(r.t, r.Bus, id)
	if len(trees) != 1 {
		r.t.Fatalf("the log has %d traces with the id %v", len(trees), id)
	}
	return trees[0]
}

// Assemble returns the traces in the log, or only those named. What is still open is abandoned.
func Assemble(t testing.TB, b *bus.Bus, only ...events.TraceID) (trees []Tree) {
	t.Helper()
	replay := assembler.NewReplay(assembler.Config{}, only...)
	testkit.Must(t, b.Events().Scan(t.Context(), ">", 1, bus.End, replay.Add))
	for tr := range replay.Traces(0) {
		trees = append(trees, Tree{tr, t})
	}
	return trees
}

// Tree is a trace under test.
type Tree struct {
	trace.Trace
	T testing.TB
}

// Span returns the first span of that name.
func (tr Tree) Span(name string) *trace.Span {
	tr.T.Helper()
	i := slices.IndexFunc(tr.Spans, func(s trace.Span) bool { return s.Name == name })
	if i < 0 {
		tr.T.Fatalf("no span %q in %s", name, tr.Shape())
	}
	return &tr.Spans[i]
}

// Shape writes the tree on one line, as in "turn:agent[tool:read!error]".
func (tr Tree) Shape() string { return tr.children(events.SpanID{}) }

func (tr Tree) children(parent events.SpanID) string {
	var list []string
	for _, s := range tr.Spans {
		if s.Parent != parent {
			continue
		}
		text := s.Name
		if !strings.HasPrefix(text, s.Type.String()) {
			text = s.Type.String() + ":" + text
		}
		if s.Status != events.OK {
			text += "!" + s.Status.String()
		}
		if below := tr.children(s.ID); below != "" {
			text += "[" + below + "]"
		}
		list = append(list, text)
	}
	return strings.Join(list, " ")
}

// Is fails the test unless the tree has that shape and no flag.
func (tr Tree) Is(shape string) {
	tr.T.Helper()
	if got := tr.Shape(); got != shape || tr.Flags != 0 {
		tr.T.Fatalf("flags %q, tree\n   %s\nwant none, and\n   %s", tr.Flags, got, shape)
	}
}

// Attr returns a span's attribute as text, which is empty if it has none.
func Attr(s *trace.Span, key string) string {
	v, _ := s.Attrs.Get(key)
	return v.String()
}

// Equal fails the test unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %+v, want %+v", what, got, want)
	}
}

// Stored waits until a service has kept a trace of so many spans, and returns it.
func Stored(t testing.TB, s *rig.Service, id events.TraceID, spans int) Tree {
	t.Helper()
	return Tree{s.Await(id.String(), func(tr *trace.Trace) bool { return len(tr.Spans) >= spans }), t}
}
