package events_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
)

func Example() {
	frames := events.Encode([]events.Event{
		{Session: "s-1", Head: events.Head{Kind: events.OnStart, Trace: events.ParseTraceID("t-1")}},
		{Session: "s-1", Head: events.Head{Kind: "PreTool", Name: "Read"}, Body: events.Body{Inputs: `{"path":"a.txt"}`}},
	})
	list, _ := events.Decode(frames[0])
	fmt.Println(list[0].Trace, list[1].Kind, list[1].Inputs)
	// Output: 46e9bc3476c92ea24fb17adac6cd9cda pre_tool {"path":"a.txt"}
}

func TestForeignIDs(t *testing.T) {
	const hex = "4bf92f3577b34da6a3ce929d0e0e4736"
	for _, text := range []string{hex, strings.ToUpper(hex), "4bf92f35-77b3-4da6-a3ce-929d0e0e4736"} {
		if got := events.ParseTraceID(text); got.String() != hex || events.ParseSpanID(text).String() != hex[16:] {
			t.Errorf("%s gives %s", text, got)
		}
	}
	if events.ParseSpanID("run-7") != events.ParseTraceID("run-7").Root() {
		t.Error("a root whose id equals its trace's is not the root")
	}
	if !events.ParseTraceID("").IsZero() || events.ParseTraceID("a") == events.ParseTraceID("b") {
		t.Error("text is not hashed")
	}
}

func TestKindsAsSourcesSpellThem(t *testing.T) {
	for text, want := range map[string]events.Kind{
		"PRE_TOOL": events.PreTool, "preTool": events.PreTool, "IterationStarted": events.IterationStarted,
		"onSessionEnd": events.SessionEnd, "span": events.Whole, "My.Event": "My.Event", "": "",
	} {
		if got := events.ParseKind(text); got != want {
			t.Errorf("%q gives %q", text, got)
		}
	}
	if rule := events.Kind("My.Event").Rule(); rule.Role != events.Annotates {
		t.Errorf("an unknown kind has the rule %+v", rule)
	}
}

// everything is an event with every field set.
func everything() events.Event {
	n := events.Counted
	attrs := events.Attrs{
		events.String("s", ""), events.Int("i", -9007199254740993), events.Float("f", 0.5), events.Bool("b", false), events.Bytes("x", []byte{0, 1}),
	}
	return events.Event{Session: "세션 1", Head: events.Head{
		Kind: events.Whole, Time: 1, Trace: events.TraceID{1}, Span: events.SpanID{2}, Parent: events.SpanID{3}, Iteration: 4, Type: events.LLM,
		Status: events.Error, Marks: events.Remote, Risk: events.Destructive, Name: "n", CallID: "c", Model: "m", Provider: "p", Component: "co", Feature: "f",
		Source:     &events.Source{Origin: events.OTLP, Agent: "a", User: "u", Service: "s", Environment: "e", Instance: "i", Runtime: "r"},
		Usage:      events.Usage{Input: n(5), Output: n(0), CacheRead: n(1), CacheWrite: n(2), Reasoning: n(3)},
		FirstToken: 6, Duration: 7, Count: 8,
	}, Body: events.Body{
		Error: "e", ErrorType: "t", Inputs: `{"a":1}`, Outputs: `"b"`, InputSize: 9, OutputSize: 10, Attrs: attrs, OTel: &events.OTel{Name: "o", Resource: attrs},
	}}
}

func decodeAll(t *testing.T, frames [][]byte) (list []events.Event) {
	t.Helper()
	for _, frame := range frames {
		decoded, err := events.Decode(frame)
		if err != nil || len(frame) > events.MaxFrameBytes {
			t.Fatalf("a frame of %d bytes: %v", len(frame), err)
		}
		list = append(list, decoded...)
	}
	return list
}

func TestEventsComeBackFromFrames(t *testing.T) {
	for name, list := range map[string][]events.Event{
		"every field": {everything()},
		"a turn":      workload.Workload{ErrorShare: 1, Content: 500}.Turn(1, time.Unix(1e9, 0)).Events,
		"many frames": slices.Repeat([]events.Event{everything()}, 2*events.MaxFrameEvents+1),
	} {
		if diff := cmp.Diff(list, decodeAll(t, events.Encode(list)), cmpopts.EquateEmpty()); diff != "" {
			t.Error(name, diff)
		}
	}
}

func TestAnEventTooLargeForAFrameKeepsItsOutcome(t *testing.T) {
	noise := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	large := everything()
	large.Outputs = events.JSON(fmt.Sprintf(`"%x"`, noise))
	got := decodeAll(t, events.Encode([]events.Event{everything(), large, everything()}))
	_, cut := got[1].Attrs.Get(events.AttrCut)
	if len(got) != 3 || !cut || got[1].Status != events.Error || got[1].Usage != large.Usage || got[1].OutputSize != len(large.Outputs) || got[2].Outputs == "" {
		t.Fatalf("%+v", got[1])
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(events.Encode([]events.Event{everything()})[0])
	f.Add(events.Encode(workload.Workload{}.Turn(1, time.Unix(1e9, 0)).Events[:4])[0])
	f.Fuzz(func(t *testing.T, data []byte) {
		list, err := events.Decode(data)
		if err != nil {
			return
		}
		again := decodeAll(t, events.Encode(list))
		if !slices.EqualFunc(list, again, func(a, b events.Event) bool { return a.Trace == b.Trace && a.Status == b.Status && a.Usage == b.Usage }) {
			t.Fatalf("%+v came back as %+v", list, again)
		}
	})
}
