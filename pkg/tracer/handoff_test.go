package tracer_test

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

const (
	foreignTrace = "4bf92f3577b34da6a3ce929d0e0e4736"
	traceparent  = "00-" + foreignTrace + "-00f067aa0ba902b7-01"
)

func TestHandoffGivesOneTree(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	other := tt.New(t, tracer.Config{Bus: bus.Config{URL: r.NATS.URL}, Agent: "far"})
	for _, session := range []string{"plain", "a.b, c=d;e+% 한국어", strings.Repeat("한", 5000)} {
		ctx, root := r.StartTurn(t.Context(), tracer.Turn{Session: session, Agent: "near"})
		web, msg := http.Header{}, nats.Header{}
		tracer.Inject(ctx, web)
		tracer.Inject(ctx, msg)
		tracer.Inject(ctx, nats.Header(nil))
		for _, h := range []map[string][]string{web, msg} {
			ctx, s := other.Continue(t.Context(), h, tracer.Turn{})
			leaf(ctx, tool("t"), nil)
			s.End(nil)
		}
		testkit.Must(t, other.Flush(tt.Patient(t)))
		root.End(nil)
		tree := r.Trace(root.TraceID())
		tree.Is("turn:near[subagent:far[tool:t] subagent:far[tool:t]]")
		tt.Equal(t, "session", tree.Session, session)
	}
}

func TestForeignTraceIsLoggedUnderItsOwnKeyAndPassedOn(t *testing.T) {
	r := tt.Start(t, tracer.Config{Agent: "bot"})
	in := http.Header{"Traceparent": {traceparent}, "Tracestate": {"spanloom=a.>, vendor=1"}, "Baggage": {"session.id = s%201;p"}}
	ctx, s := r.Continue(t.Context(), in, tracer.Turn{})
	out := http.Header{"Baggage": {"user=u,session.id=old"}}
	tracer.Inject(ctx, out)
	leaf(r.ReadTags(t.Context(), tracer.WriteTags(ctx, nil), ""), tool("t"), nil)
	s.End(nil)

	tree := r.Trace(events.ParseTraceID(foreignTrace))
	tree.Is("turn:bot[tool:t]")
	tt.Equal(t, "key", tree.Key, bus.TraceKey(tree.ID))
	tt.Equal(t, "session", tree.Session, "s 1")
	tt.Equal(t, "traceparent", out.Get("traceparent"), "00-"+foreignTrace+"-"+s.ID().String()+"-01")
	tt.Equal(t, "tracestate", out.Get("tracestate"), "spanloom="+tree.Key+",vendor=1")
	tt.Equal(t, "baggage", out.Get("baggage"), "session.id=s%201,user=u")
}

func TestBadTraceparentBeginsANewTurn(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	for _, header := range []string{
		"", "junk", traceparent + "-more", "ff" + traceparent[2:], strings.Replace(traceparent, "4b", "zz", 1),
		strings.Replace(traceparent, foreignTrace, strings.Repeat("0", 32), 1), "00-" + foreignTrace + "-0000000000000000-01",
	} {
		_, s := r.Continue(t.Context(), nats.Header{"traceparent": {header}}, tracer.Turn{Session: "s"})
		tt.Equal(t, "is a root: "+header, s.ID(), s.TraceID().Root())
	}
}

func TestTagsCarryTheParentAndLeaveTheRestAlone(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	tree := r.Turn(func(ctx context.Context) {
		ctx, s := tracer.Start(ctx, tool("Task"))
		tags := tracer.WriteTags(ctx, map[string]string{"component": "planner"})
		tt.Equal(t, "component", tags["component"], "planner")
		ask.run(r.ReadTags(t.Context(), tags, "ignored"))
		delete(tags, "spanloom.session")
		ask.run(r.ReadTags(t.Context(), tags, "s"))
		s.End(nil)
	})
	tree.Is("turn:agent[tool:Task[llm:m llm:m]]")
}

func TestATagThatRepeatsTheTraceIDNamesTheRoot(t *testing.T) {
	const id = "00f067aa0ba902b7" // As a span id, it would keep its bytes.
	tr := tt.New(t, tracer.Config{Bus: bus.Config{URL: testkit.StartNATS(t).URL}})
	ctx := tr.ReadTags(t.Context(), map[string]string{events.TagTraceID: id, events.TagParentSpanID: id}, "s")
	tt.Equal(t, "parent", tracer.FromContext(ctx).ID(), events.ParseTraceID(id).Root())
}

func FuzzHandoffHeaders(f *testing.F) {
	f.Add(traceparent, "spanloom=s-1,a=b", "session.id=a%20b;x")
	f.Add("01"+traceparent[2:]+"-x", "spanloom=*", "session.id=%zz")
	tr := tt.New(f, tracer.Config{Bus: bus.Config{URL: testkit.StartNATS(f).URL}, QueueBytes: 64 << 10})
	f.Fuzz(func(t *testing.T, parent, state, baggage string) {
		ctx, first := tr.Continue(t.Context(), nats.Header{"traceparent": {parent}, "tracestate": {state}, "baggage": {baggage}}, tracer.Turn{})
		out := http.Header{}
		tracer.Inject(ctx, out)
		_, second := tr.Continue(t.Context(), out, tracer.Turn{})
		tt.Equal(t, "trace", second.TraceID(), first.TraceID())
		key, _, _ := strings.Cut(strings.TrimPrefix(out.Get("tracestate"), "spanloom="), ",")
		tt.Equal(t, "valid key "+key, bus.ValidKey(key), true)
	})
}
