package llm_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/trace"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

const (
	chat       = "/v1/chat/completions"
	responses  = "/v1/responses"
	embeddings = "/v1/embeddings"
	messages   = "/v1/messages"
)

// canned answers every request alike, so that a test decides how the bytes are split.
type canned struct {
	status int
	stream bool
	body   io.Reader
	err    error
	deaf   bool // It does not read the request, so that a benchmark times only the transport.
	got    []byte
}

func (c *canned) RoundTrip(req *http.Request) (*http.Response, error) {
	if !c.deaf {
		c.got, _ = io.ReadAll(req.Body)
	}
	if c.err != nil {
		return nil, c.err
	}
	header := http.Header{}
	if c.stream {
		header.Set("Content-Type", "text/event-stream; charset=utf-8")
	}
	return &http.Response{StatusCode: cmp.Or(c.status, http.StatusOK), Header: header, Body: io.NopCloser(c.body)}, nil
}

func (c *canned) post(ctx context.Context, path string) (io.ReadCloser, error) {
	request := fmt.Sprintf(`{"model":"gpt-4","stream":%t}`, c.stream)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://model.test"+path, strings.NewReader(request))
	resp, err := (&llm.Transport{Base: c}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if string(c.got) != request {
		return resp.Body, fmt.Errorf("the server got %s", c.got)
	}
	return resp.Body, nil
}

// read makes a call, and checks that the answer comes through as it was sent.
func read(ctx context.Context, t testing.TB, path string, stream bool, body string, split func(io.Reader) io.Reader) {
	t.Helper()
	r, err := (&canned{stream: stream, body: split(strings.NewReader(body))}).post(ctx, path)
	testkit.Must(t, err)
	defer r.Close()
	if got, err := io.ReadAll(r); err != nil || string(got) != body {
		t.Fatalf("read %d of %d bytes: %v", len(got), len(body), err)
	}
}

func whole(r io.Reader) io.Reader { return r }

func sse(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

// describe writes what a model's span holds on one line.
func describe(s *trace.Span) string {
	usage, _ := json.Marshal(s.Usage)
	text := fmt.Sprintln(s.Status, s.ErrorType, s.Error, string(usage), tt.Attr(s, llm.AttrFinishReasons), tt.Attr(s, llm.AttrToolCalls), s.Outputs)
	if s.FirstToken > 0 {
		text += "ttft"
	}
	return strings.Join(strings.Fields(strings.ReplaceAll(text, `"`, "")), " ")
}

var dialects = []struct {
	name, path string
	stream     bool
	body, want string
}{
	{"usage", chat, false, `{"choices":[{"message":{"content":"hi"},"finish_reason":"stop"}],"usage":{"prompt_tokens":10,"completion_tokens":5,"total_tokens":15}}`,
		"ok {input:10,output:5} [stop] hi"},
	{"nothing reported", chat, false, `{"choices":[{"message":{"content":"hi"}}],"usage":null}`, "ok {} hi"},
	{"cache within input", chat, false, `{"usage":{"prompt_tokens":1000,"completion_tokens":100,"total_tokens":1100,"prompt_tokens_details":{"cached_tokens":900},"completion_tokens_details":{"reasoning_tokens":40}}}`,
		"ok {input:1000,output:100,cache_read:900,reasoning:40}"},
	{"cache beside input", messages, false, `{"usage":{"input_tokens":100,"output_tokens":100,"cache_read_input_tokens":900}}`, "ok {input:1000,output:100,cache_read:900}"},
	{"reasoning beside output", chat, false, `{"usage":{"prompt_tokens":1,"completion_tokens":60,"total_tokens":101,"completion_tokens_details":{"reasoning_tokens":40}}}`,
		"ok {input:1,output:100,reasoning:40}"},
	{"error under status 200", chat, false, `{"error":{"code":"busy","message":"later"}}`, "error busy later {}"},
	{"stream without usage", chat, true, ": ping\r\n\r\n" + strings.ReplaceAll(sse(`{"choices":[{"delta":{"content":"한"}}]}`, `{"choices":[{"delta":{"content":"b"},"finish_reason":"stop"}]}`, "[DONE]"), "\n", "\r\n"),
		"ok {} [stop] 한b ttft"},
	{"stream without content", chat, true, sse(`{"choices":[{"delta":{"role":"assistant","content":"","tool_calls":null},"finish_reason":"stop"}]}`), "ok {} [stop]"},
	{"reasoning is a first token", chat, true, sse(`{"choices":[{"delta":{"reasoning_content":"hm"}}]}`, "[DONE]"), "ok {} ttft"},
	{"tool call is a first token", chat, true, sse(`{"choices":[{"delta":{"tool_calls":[{"id":"c","function":{"name":"f"}}]}}]}`, `{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":"{}"}}]}}]}`, "[DONE]"),
		"ok {} [{id:c,name:f}] ttft"},
	{"event on several lines", chat, true, "data: {\"usage\":\ndata: {\"prompt_tokens\":3}}\n\ndata: [DONE]", "ok {input:3}"},
	{"stream cut short", chat, true, sse(`{"choices":[{"delta":{"content":"a"}}]}`), "error incomplete_stream the stream ended before the answer did {} [error] a ttft"},
	{"error in a message", messages, true, sse(`{"type":"message_start","message":{"usage":{"input_tokens":9,"output_tokens":1}}}`, `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`),
		"error overloaded_error Overloaded {input:9} [error]"},
	{"failed response", responses, true, sse(`{"type":"response.failed","response":{"status":"failed","error":{"code":"server_error","message":"oops"}}}`), "error server_error oops {} [error]"},
	{"capped response", responses, false, `{"status":"incomplete","error":null,"incomplete_details":{"reason":"max_output_tokens"}}`, "ok {} [max_output_tokens]"},
}

func TestAnswersAreReadHoweverTheyAreSplit(t *testing.T) {
	r := tt.Start(t, tracer.Config{Capture: redact.Full})
	for _, d := range dialects {
		for _, split := range []func(io.Reader) io.Reader{whole, iotest.OneByteReader, iotest.DataErrReader} {
			tree := r.Turn(func(ctx context.Context) { read(ctx, t, d.path, d.stream, d.body, split) })
			s := tree.Span("gpt-4")
			tt.Equal(t, d.name, describe(s), d.want)
			tt.Equal(t, d.name+": marked as a stream", tt.Attr(s, "gen_ai.request.stream") != "", d.stream)
			tt.Equal(t, d.name+": calls of unknown usage", tree.Models[0].NoUsage == 1, strings.Contains(d.want, "{}"))
		}
	}
}

func TestOnlyModelCallsWithinATurnAreRecorded(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	read(t.Context(), t, chat, false, "{}", whole)
	tt.Equal(t, "stats", r.Stats(), tracer.Stats{})
	tree := r.Turn(func(ctx context.Context) {
		read(ctx, t, "/v1/files", false, "{}", whole)
		read(ctx, t, chat, false, dialects[0].body, whole)
		read(llm.WithCaller(ctx, "memory", "compaction"), t, chat, false, "{}", whole)
	})
	tree.Is("turn:agent[llm:gpt-4 llm:gpt-4]")
	plain, named := tree.Spans[1], tree.Spans[2]
	tt.Equal(t, "callers", plain.Component+plain.Feature+"|"+named.Component+"|"+named.Feature, "|memory|compaction")
	tt.Equal(t, "payloads in summary mode", plain.Inputs+plain.Outputs, "")
	tt.Equal(t, "size of the answer", plain.OutputSize, 2)
}

func TestEndOfACallThatIsNotReadToItsEnd(t *testing.T) {
	r := tt.Start(t, tracer.Config{Capture: redact.Full})
	chunk, broken := sse(`{"choices":[{"delta":{"content":"par"}}]}`), errors.New("reset")
	first := func(body io.Reader) { _, _ = io.ReadFull(body, make([]byte, len(chunk))) }
	for _, c := range []struct {
		server canned
		use    func(io.ReadCloser, context.CancelFunc)
		want   string
	}{
		{canned{stream: true, body: strings.NewReader(chunk + chunk)}, func(b io.ReadCloser, cancel context.CancelFunc) { first(b); cancel() },
			"interrupted context canceled {} [error] par ttft"},
		{canned{stream: true, body: strings.NewReader(chunk + chunk)}, func(b io.ReadCloser, _ context.CancelFunc) { first(b); b.Close() },
			"interrupted interrupted {} [error] par ttft"},
		{canned{stream: true, body: io.MultiReader(strings.NewReader(chunk), iotest.ErrReader(broken))}, func(b io.ReadCloser, _ context.CancelFunc) {
			_, err := io.ReadAll(b)
			tt.Equal(t, "the client's error", err, broken)
		}, "error reset {} [error] par ttft"},
		{canned{body: strings.NewReader(dialects[0].body)}, func(b io.ReadCloser, _ context.CancelFunc) {
			testkit.Must(t, json.NewDecoder(b).Decode(new(any)))
			b.Close()
		}, dialects[0].want},
		{canned{status: 502, body: strings.NewReader("<html>")}, func(b io.ReadCloser, _ context.CancelFunc) { b.Close() }, "error 502 HTTP 502: Bad Gateway {}"},
		{canned{err: broken}, nil, "error reset {}"},
	} {
		ctx, root := r.StartTurn(t.Context(), tracer.Turn{})
		ctx, cancel := context.WithCancel(ctx)
		body, err := c.server.post(ctx, chat)
		if tt.Equal(t, "error", err, c.server.err); err == nil {
			c.use(body, cancel)
		}
		root.End(nil)
		testkit.Eventually(t, func() error {
			if got := describe(r.Trace(root.TraceID()).Span("gpt-4")); got != c.want {
				return fmt.Errorf("got %s, want %s", got, c.want)
			}
			return nil
		})
		cancel()
	}
}

func TestUsageSurvivesAnAnswerTooLargeToHold(t *testing.T) {
	filler := strings.Repeat("0.125,", 1<<20)
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		read(ctx, t, embeddings, false, `{"data":[{"embedding":[1,2]},{"embedding":[`+filler+`1]}],"usage":{"prompt_tokens":70}}`, whole)
		read(ctx, t, responses, true, sse(`{"type":"response.completed","response":{"status":"completed","output":["`+filler+`"],"usage":{"input_tokens":5}}}`), whole)
	})
	tree.Is("turn:agent[embedding:gpt-4 llm:gpt-4]")
	tt.Equal(t, "tokens", tree.Usage.Input.N(), 75)
}

func TestDeeplyNestedAnswerNeedsNoStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(16 << 20))
	body := strings.Repeat("[", 1<<20)
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		r, err := (&canned{body: strings.NewReader(body)}).post(ctx, chat)
		testkit.Must(t, err)
		_, err = io.CopyN(io.Discard, r, int64(len(body)))
		testkit.Must(t, errors.Join(err, r.Close()))
	})
	tt.Equal(t, "status", tree.Span("gpt-4").Status, events.Interrupted)
}

func TestQueuedEventsDoNotKeepWholeAnswersAlive(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	r.NATS.Stop()
	ctx, _ := r.StartTurn(t.Context(), tracer.Turn{})
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	filler, before := strings.Repeat("x", 1<<20), heap()
	for range 10 {
		read(ctx, t, embeddings, false, `{"id":"r","model":"m","data":"`+filler+`"}`, whole)
		read(ctx, t, chat, false, `{"error":{"code":"busy","param":"`+filler+`"}}`, whole)
	}
	if held := heap() - before; held > 5<<20 {
		t.Errorf("%d events that count for %d bytes hold %d", r.Stats().Pending, r.Stats().Bytes, held)
	}
}

func TestAnyClientCanBeWrapped(t *testing.T) {
	usage, refused := events.Usage{Input: events.Counted(4)}, errors.New("refused")
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		_, err := llm.Call(ctx, tracer.Op{Model: "a", Attempt: 1}, func(context.Context) (int, error) { return 0, refused }, nil)
		tt.Equal(t, "error", err, refused)
		_, err = llm.Call(ctx, tracer.Op{Model: "a", Attempt: 2}, generate, func(reply) llm.Result {
			return llm.Result{Model: "b", Usage: usage, ToolCalls: []llm.ToolCall{{ID: "c", Name: "f"}}}
		})
		testkit.Must(t, err)
		_, err = llm.Embed(ctx, "e", []string{"x"}, func(context.Context) ([][]float32, events.Usage, error) { return [][]float32{{1, 2, 3}}, usage, nil })
		testkit.Must(t, err)
	})
	tree.Is("turn:agent[llm:a!error llm:b embedding:e]")
	tt.Equal(t, "answer", describe(tree.Span("b")), "ok {input:4} [{id:c,name:f}]")
	tt.Equal(t, "dimensions", tt.Attr(tree.Span("e"), llm.AttrDimensions), "3")
	tt.Equal(t, "tokens", tree.Usage.Input.N(), 8)
}

func FuzzAnswerPassesThrough(f *testing.F) {
	paths := []string{chat, responses, embeddings, messages}
	for _, d := range dialects {
		f.Add(d.stream, d.body)
	}
	r := tt.Start(f, tracer.Config{Capture: redact.Full})
	f.Fuzz(func(t *testing.T, stream bool, body string) {
		ctx, root := r.StartTurn(t.Context(), tracer.Turn{})
		defer root.End(nil)
		for _, path := range paths {
			read(ctx, t, path, stream, body, iotest.HalfReader)
		}
	})
}
