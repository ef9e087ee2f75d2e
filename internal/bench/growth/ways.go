package growth

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/trace"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

// ways time each way in which events arrive, until they are stored.
func ways() (list []experiment) {
	add := func(name string, run func(t *trial, what string), inputs ...input) {
		for _, in := range inputs {
			list = append(list, experiment{"in/" + name, in, func(t *trial) {
				if t.start(bench.Options{}) {
					run(t, "In by "+name)
				}
			}})
		}
	}
	add("SDK", bySDK, inputs...)
	add("llm.Transport", byTransport, wideTrace)
	add("llm.Call", byDecorator, wideTrace)
	add("JSON", posted(bench.JSON, "/v1/events", "application/json"), inputs...)
	add("OTLP over HTTP", posted(bench.OTLP, otlpwire.HTTPPath, otlpwire.ContentType), inputs...)
	add("OTLP over gRPC", byGRPC, inputs...)
	add("hooks", byHooks, manySessions, oneSession, wideTrace)
	add("import", byImport, inputs...)
	return list
}

func posted(encode bench.Encoding, path, contentType string) func(*trial, string) {
	return func(t *trial, what string) { t.expectStored(t.take(what, encode, bench.HTTP(t.URL+path, contentType))) }
}

func byGRPC(t *trial, what string) {
	var send bench.Sender
	send, t.err = bench.GRPC(t.ctx, t.GRPC)
	t.expectStored(t.take(what, bench.OTLP, send))
}

func byImport(t *trial, what string) {
	d, path := t.input.make(t.shape), filepath.Join(t.Dir, "events.jsonl")
	var lines []byte
	for batch := range bench.Batches(d.steps, bench.JSON, 1024) {
		lines = append(lines, batch.Request...)
	}
	t.do(func() error { return os.WriteFile(path, lines, 0o600) })
	t.command(Figure{What: what}, 1, "", "traces import FILE", path)
	t.expectStored(d)
}

// asAgent times an agent in this process together with the service, until so many turns are stored.
func (t *trial) asAgent(what string, turns int, agent func(*tracer.Tracer) error) {
	t.time(Figure{What: what}, 1, func() (bench.Cost, error) {
		sdk, err := tracer.New(tracer.Config{Bus: bus.Config{URL: t.NATS}, Capture: redact.Full})
		if err != nil {
			return bench.Cost{}, err
		}
		own, err := bench.Measure(1, func() error { return errors.Join(agent(sdk), sdk.Close(t.ctx)) }, bench.Self())
		if err == nil {
			err = t.AwaitClosed(t.ctx, turns)
		}
		return bench.Cost{CPU: own.CPU}, err
	})
}

func bySDK(t *trial, what string) {
	d := t.input.make(t.shape)
	t.asAgent(what+", with the agent", len(d.truths), func(sdk *tracer.Tracer) error {
		sent := 0
		for step := range d.steps {
			for _, e := range step.Part() {
				sdk.Emit(t.ctx, e)
			}
			if sent++; sent%200 == 0 { // Or the queue would overflow.
				if err := sdk.Flush(t.ctx); err != nil {
					return err
				}
			}
		}
		return nil
	})
	t.expectStored(d)
}

// chunks is the length of a model's streamed answer.
func (t *trial) chunks() int { return 10 * t.shape.Turns }

// stream times a turn that has one streamed answer, of a token a chunk.
func (t *trial) stream(what string, ask func(context.Context) error) {
	t.asAgent(what+", one long stream", 1, func(sdk *tracer.Tracer) error {
		ctx, root := sdk.StartTurn(t.ctx, tracer.Turn{Session: "stream"})
		defer root.End(nil)
		return ask(ctx)
	})
	t.expectSum("output tokens", t.chunks(), func(s *trace.Summary) int { return int(s.Usage.Output.N()) })
}

// cannedStream is a model that answers every request with the same events.
type cannedStream string

func (c cannedStream) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{
		StatusCode: http.StatusOK, Request: req, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(strings.NewReader(string(c))),
	}, nil
}

func byTransport(t *trial, what string) {
	model := cannedStream(strings.Repeat(`data: {"model":"gpt-4o","choices":[{"index":0,"delta":{"content":"word "}}]}`+"\n\n", t.chunks()) +
		fmt.Sprintf(`data: {"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":%d}}`, t.chunks()) + "\n\ndata: [DONE]\n\n")
	t.stream(what, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://127.0.0.1/v1/chat/completions", strings.NewReader(`{"model":"gpt-4o","stream":true}`))
		if err != nil {
			return err
		}
		resp, err := (&llm.Transport{Base: model}).RoundTrip(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	})
}

func byDecorator(t *trial, what string) {
	t.stream(what, func(ctx context.Context) error {
		_, err := llm.Call(ctx, tracer.Op{Name: "gpt-4o"}, func(ctx context.Context) (tokens int64, _ error) {
			for span := tracer.FromContext(ctx); tokens < int64(t.chunks()); tokens++ {
				span.AppendOutput("word ")
			}
			return tokens, nil
		}, func(tokens int64) llm.Result { return llm.Result{Usage: events.Usage{Output: events.Counted(tokens)}} })
		return err
	})
}

// byHooks is a coding agent. Each hook is a request that waits for the log, so it makes only a tool call for every five of the size.
func byHooks(t *trial, what string) {
	sessions, turns, calls := 1, 1, 10
	switch size := max(t.shape.Turns/5, calls); t.input.grows {
	case everything:
		sessions = size / calls
	case aSession:
		turns = size / calls
	default:
		calls = size
	}
	payload := func(event string, session, turn, call int) string {
		return fmt.Sprintf(`{"session_id":"coding-%d","prompt_id":"p-%[1]d-%d","hook_event_name":%q,"prompt":"fix the build",`+
			`"tool_name":"Bash","tool_use_id":"call-%[2]d-%[4]d","tool_input":{"command":"go test ./..."}}`, session, turn, event, call)
	}
	t.time(Figure{What: what + ", a fifth as many calls"}, 1, func() (_ bench.Cost, err error) {
		post := func(event string, session, turn, call int) {
			if err == nil {
				_, err = bench.Call(t.ctx, http.MethodPost, t.URL+"/v1/hooks/claude-code", "application/json", []byte(payload(event, session, turn, call)))
			}
		}
		for session := range sessions {
			for turn := range turns {
				post("UserPromptSubmit", session, turn, 0)
				for call := range calls {
					post("PreToolUse", session, turn, call)
					post("PostToolUse", session, turn, call)
				}
				post("Stop", session, turn, 0)
			}
			post("SessionEnd", session, turns-1, 0)
		}
		if err == nil {
			err = t.AwaitClosed(t.ctx, sessions*turns)
		}
		return bench.Cost{}, err
	})
	t.expectSum("spans", sessions*turns*(calls+1), spanCount)

	t.time(Figure{What: "`traces hook`, one more", LookUp: true}, lookUpRuns, func() (bench.Cost, error) {
		cmd := t.Program(t.ctx, "traces", "hook", "claude-code")
		cmd.Stdin = strings.NewReader(payload("UserPromptSubmit", 0, turns, 0))
		return t.expect("", cmd)
	})
	t.do(func() error { return t.AwaitMetric(t.ctx, "spanloom_open_traces", 1) }) // The command succeeds even if it only spools.
}
