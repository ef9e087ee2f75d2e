package jsonl_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/jsonl"
	"github.com/spanloom/spanloom/pkg/trace"
)

// results returns one result for each letter, which is its session.
func results(letters string) (list []trace.Result) {
	for session := range strings.SplitSeq(letters, "") {
		body := events.Body{Inputs: `"private"`, Attrs: events.Attrs{events.String("llm.input_messages.0.message.content", "private")}}
		span := trace.Span{Source: &events.Source{}, Body: body, Annotations: []trace.Annotation{{Body: body}}}
		list = append(list, trace.Result{Trace: trace.Trace{Summary: trace.Summary{Session: session}, Spans: []trace.Span{span}}})
	}
	return list
}

func open(t *testing.T, c jsonl.Config) *jsonl.Sink {
	sink, err := jsonl.New(c)
	testkit.Must(t, err)
	t.Cleanup(func() { _ = sink.Close() })
	return sink
}

func writeOnce(t *testing.T, path, letters string) {
	sink := open(t, jsonl.Config{Path: path})
	testkit.Must(t, errors.Join(sink.Write(t.Context(), results(letters)), sink.Close()))
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	testkit.Must(t, err)
	return string(text)
}

func wantSessions(t *testing.T, path, want string) {
	t.Helper()
	var got strings.Builder
	for line := range strings.Lines(read(t, path)) {
		var r trace.Result
		testkit.Must(t, json.Unmarshal([]byte(line), &r))
		got.WriteString(r.Session)
	}
	if got.String() != want {
		t.Errorf("%s has %q, want %q", filepath.Base(path), &got, want)
	}
}

func TestFilesRotateAndStayPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "traces.jsonl")
	writeOnce(t, path, "a")
	sink := open(t, jsonl.Config{Path: path, MaxBytes: 2 * int64(len(read(t, path))), Keep: 2})
	testkit.Must(t, sink.Write(t.Context(), results("bcdefg")))
	files, _ := filepath.Glob(path + "*")
	if len(files) != 3 {
		t.Fatalf("files: %v", files)
	}
	for i, want := range []string{"g", "ef", "cd"} {
		wantSessions(t, files[i], want)
	}
	for _, name := range append(files, filepath.Dir(path)) {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", name, err)
		}
	}
}

func TestATornLineIsDropped(t *testing.T) {
	for _, whole := range []string{"", "a"} {
		path := filepath.Join(t.TempDir(), "traces.jsonl")
		writeOnce(t, path, whole)
		testkit.Must(t, os.WriteFile(path, []byte(read(t, path)+`{"session":"`+strings.Repeat("x", 200_000)), 0o600))
		writeOnce(t, path, "b")
		wantSessions(t, path, whole+"b")
	}
}

func TestALastLineThatLacksOnlyItsEndStays(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	testkit.Must(t, os.WriteFile(path, []byte(`{"session":"a"}`), 0o600))
	writeOnce(t, path, "b")
	wantSessions(t, path, "ab")
}

func TestASecondWriterIsRefused(t *testing.T) {
	c := jsonl.Config{Path: filepath.Join(t.TempDir(), "traces.jsonl")}
	open(t, c)
	if _, err := jsonl.New(c); err == nil || !strings.Contains(err.Error(), "something else is writing") {
		t.Errorf("got %v", err)
	}
}

func TestAFailedWriteCanBeRetried(t *testing.T) {
	path := filepath.Join(t.TempDir(), "traces.jsonl")
	sink := open(t, jsonl.Config{Path: path, MaxBytes: 1, Keep: 1})
	testkit.Must(t, sink.Write(t.Context(), results("a")))
	testkit.Must(t, os.Mkdir(path+".1", 0o700))
	if sink.Write(t.Context(), results("b")) == nil {
		t.Fatal("the file was rotated onto a folder")
	}
	testkit.Must(t, os.Remove(path+".1"))
	testkit.Must(t, sink.Write(t.Context(), results("b")))
	wantSessions(t, path+".1", "a")
	wantSessions(t, path, "b")
}

func TestContentIsWrittenOnlyOnRequest(t *testing.T) {
	list := results("a")
	for _, want := range []int{0, 4} {
		path := filepath.Join(t.TempDir(), "traces.jsonl")
		testkit.Must(t, open(t, jsonl.Config{Path: path, Content: want > 0}).Write(t.Context(), list))
		if got := strings.Count(read(t, path), "private"); got != want {
			t.Errorf("content is in %d places, want %d", got, want)
		}
	}
}

func TestAResultThatIsNotJSONCostsNoOther(t *testing.T) {
	path, list := filepath.Join(t.TempDir(), "traces.jsonl"), results("abc")
	list[1].Spans[0].Inputs = "{"
	err := open(t, jsonl.Config{Path: path, Content: true}).Write(t.Context(), list)
	if rejected, ok := errors.AsType[*sinks.RejectedError](err); !ok || rejected.Rejections[0].Summary.Session != "b" {
		t.Errorf("got %v", err)
	}
	wantSessions(t, path, "ac")
}
