package answer

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// story builds a turn whose spans are known by their names, with times in seconds.
type story struct{ Trace }

func (s *story) add(typ events.SpanType, name, parent string, start, end int, attrs ...string) *trace.Span {
	span := trace.Span{
		ID: events.ParseSpanID(name), Type: typ, Name: name, CallID: name, Status: events.OK,
		Start: noon.Add(time.Duration(start) * time.Second), End: noon.Add(time.Duration(end) * time.Second),
	}
	if parent != "" {
		span.Parent = events.ParseSpanID(parent)
	}
	for pair := range slices.Chunk(attrs, 2) {
		span.Attrs = append(span.Attrs, events.String(pair[0], pair[1]))
	}
	s.Spans = append(s.Spans, span)
	return &s.Spans[len(s.Spans)-1]
}

func (s *story) why(name string) Why {
	return NewWhy(&s.Trace, slices.IndexFunc(s.Spans, func(span trace.Span) bool { return span.Name == name }))
}

func names(spans []trace.Span) (list []string) {
	for i := range spans {
		list = append(list, spans[i].Name)
	}
	return list
}

func TestWhyFollowsOnlyRecordedLinks(t *testing.T) {
	var s story
	s.add(events.Turn, "root", "", 0, 20)
	s.add(events.LLM, "m1", "root", 0, 1)
	s.add(events.Retrieval, "old", "root", 1, 2, AttrDocumentIDs, `["doc-1"]`)
	s.add(events.LLM, "m2", "root", 2, 3)
	s.add(events.Retrieval, "new", "root", 3, 4, AttrDocumentIDs, `["doc-10"]`)
	s.add(events.Compaction, "squeeze", "root", 4, 5)
	s.add(events.LLM, "failed", "root", 5, 6).Status = events.Error
	s.add(events.LLM, "m3", "root", 6, 7, attrToolCalls, `[{"id":"c-10"},{"id":"task"}]`)
	s.add(events.Tool, "task", "root", 7, 12)
	s.add(events.Subagent, "helper", "task", 7, 12)
	s.add(events.LLM, "theirs", "helper", 7, 8).Outputs = `{"tool_use":"inner"}`
	s.add(events.Tool, "inner", "helper", 8, 9)
	s.add(events.Tool, "c-10", "root", 9, 10, events.AttrContextSource, "see doc-10")
	s.add(events.Tool, "c-1", "root", 10, 11, events.AttrContextSource, "doc-100")
	s.add(events.Retrieval, "later", "root", 12, 13, AttrDocumentIDs, `["doc-10"]`)

	w := s.why("c-10")
	if w.AskedBy == nil || w.AskedBy.Span.Name != "m3" || len(w.Sources) != 1 || w.Sources[0].Span.Name != "new" {
		t.Errorf("asked by %+v because of %+v", w.AskedBy, w.Sources)
	}
	if diff := cmp.Diff([][]string{{"new"}, {"squeeze"}, {"root"}}, [][]string{names(w.Context), names(w.Compactions), names(w.Delegation)}); diff != "" {
		t.Error(diff)
	}
	if w = s.why("c-1"); w.AskedBy != nil || w.Preceding.Name != "m3" || len(w.Sources) != 0 {
		t.Errorf("a part of another id passed for evidence: %+v, %+v", w.AskedBy, w.Sources)
	}
	w = s.why("inner")
	if w.AskedBy == nil || w.AskedBy.Span.Name != "theirs" || len(w.Context)+len(w.Compactions) > 0 || !slices.Equal(names(w.Delegation), []string{"root", "task", "helper"}) {
		t.Errorf("the subagent's call: asked by %+v, after %v, through %v", w.AskedBy, names(w.Context), names(w.Delegation))
	}
	if w = s.why("root"); w.AskedBy != nil || len(w.Delegation) > 0 {
		t.Errorf("the root has causes: %+v", w)
	}
}

func TestTouchedTellsWhatMayHaveHappened(t *testing.T) {
	var s story
	s.add(events.Turn, "root", "", 0, 20)
	s.add(events.Subagent, "outer", "root", 0, 20)
	s.add(events.Subagent, "inner", "outer", 0, 20)
	s.add(events.Tool, "look", "root", 1, 2).Risk = events.Read
	s.add(events.Tool, "unrated", "root", 1, 2)
	for _, status := range []events.Status{events.OK, events.Error, events.Interrupted, events.Abandoned, events.Running} {
		call := s.add(events.Tool, status.String(), "inner", 3, 4)
		call.Risk, call.Status = events.Write, status
	}
	page, turn := Touched{Unrated: map[string]int{}}, &trace.Trace{Spans: s.Spans}
	page.Add(turn, nil)
	got := map[string]string{}
	for _, call := range page.Calls {
		if got[call.Name] = call.Outcome; !slices.Equal(call.Via, []string{"outer", "inner"}) {
			t.Errorf("%s went through %v", call.Name, call.Via)
		}
	}
	want := map[string]string{"ok": Done, "error": Failed, "interrupted": MayHaveHappened, "abandoned": MayHaveHappened, "running": MayHaveHappened}
	if diff := cmp.Diff(want, got) + cmp.Diff(map[string]int{"unrated": 1}, page.Unrated); diff != "" {
		t.Error(diff)
	}
	page = Touched{}
	if page.Add(turn, func(s *trace.Span) bool { return s.Name == "unrated" || s.Name == "look" }); len(page.Calls) != 1 || page.Calls[0].Name != "unrated" {
		t.Errorf("on a target: %+v", page.Calls)
	}
}

func TestASlowToolIsToldFromASilentAgent(t *testing.T) {
	for _, c := range []struct {
		origin events.Origin
		silent time.Duration
		note   events.Kind
		want   State
	}{
		{events.Native, time.Second, "", Alive},
		{events.Native, time.Hour, events.PermissionRequest, Silent},
		{events.Hooks, time.Hour, "", Unknown},
		{events.Hooks, time.Hour, events.PermissionRequest, Asking},
	} {
		var s story
		s.Origin = c.origin
		s.add(events.Turn, "root", "", 0, 9).Status = events.Running
		s.add(events.Subagent, "idle", "root", 0, 9).Status = events.Running
		s.add(events.Tool, "done", "root", 1, 2)
		slow := s.add(events.Tool, "slow", "root", 2, 9)
		slow.Status, slow.Annotations = events.Running, []trace.Annotation{{Kind: c.note}}
		s.add(events.Tool, "younger", "root", 5, 9).Status = events.Running
		var open Open
		open.Add(&s.Trace, c.silent, time.Minute)
		if r := open.Turns[0]; r.State != c.want || r.Innermost.Name != "slow" || r.InnermostFor != 7*time.Second || r.OpenLeaves != 3 || len(open.Spans) != 4 {
			t.Errorf("%+v: %s in %s for %v, with %d leaves", c, r.State, r.Innermost.Name, r.InnermostFor, r.OpenLeaves)
		}
	}
}

func TestNamesOfAnID(t *testing.T) {
	id := events.ParseTraceID("friday").String()
	for text, want := range map[string]bool{"friday": true, id: true, id[:4]: true, "1A79668E": true, id[:3]: false, id[1:9]: false, "fri": false, "": false} {
		if TraceName(text).Matches(id) != want {
			t.Errorf("%q names %s: want %v", text, id, want)
		}
	}
}
