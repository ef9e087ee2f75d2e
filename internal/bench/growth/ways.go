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
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/trace"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

// WaysIn times each way in which events arrive, until they are stored.
func (s Suite) WaysIn(ctx context.Context, report func(Figure)) error {
	return s.run(ctx, report,
		experiment{"SDK", bySDK},
		experiment{"LLM transport", longStream},
		experiment{"JSON", func(t *trial) { t.take(bench.JSON, bench.HTTP(t.URL+"/v1/events", "application/json")) }},
		experiment{"OTLP/HTTP", func(t *trial) { t.take(bench.OTLP, bench.HTTP(t.URL+otlpwire.HTTPPath, otlpwire.ContentType)) }},
		experiment{"OTLP/gRPC", byGRPC},
		experiment{"hooks", byHooks},
		experiment{"import", byImport})
}

// Recordings times the import of each recording in a folder. They have one size, so Large is zero.
func (s Suite) Recordings(ctx context.Context, dir string, report func(Figure)) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		if name := file.Name(); !strings.HasPrefix(name, "hooks-") && !strings.HasPrefix(name, "otlp-") {
			continue
		}
		figures, err := s.try(ctx, experiment{run: func(t *trial) {
			t.command(scan, "", "traces import FILE", filepath.Join(dir, file.Name()))
			t.command(scan, "trace_id", "traces ls --json")
		}}, 0)
		if err != nil {
			return fmt.Errorf("%s: %w", file.Name(), err)
		}
		report(Figure{Name: "import " + file.Name(), Small: figures[0].Small})
	}
	return nil
}

func byGRPC(t *trial) {
	var send bench.Sender
	send, t.err = bench.GRPC(t.ctx, t.GRPC)
	t.take(bench.OTLP, send)
}

// asAgent times an agent in this process together with the service, until so many turns are stored.
func (t *trial) asAgent(name string, turns int, agent func(*tracer.Tracer) error) {
	t.time(Figure{Name: name}, 1, func() (bench.Cost, error) {
		sdk, err := tracer.New(tracer.Config{Bus: bus.Config{URL: t.NATS}})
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

func bySDK(t *trial) {
	t.asAgent("make and emit", t.shape.Turns, func(sdk *tracer.Tracer) error {
		for step := range t.shape.Steps(time.Now()) {
			for _, e := range step.Part() {
				sdk.Emit(t.ctx, e)
			}
			if step.Position%200 == 0 { // Or the queue would overflow.
				if err := sdk.Flush(t.ctx); err != nil {
					return err
				}
			}
		}
		return nil
	})
	t.do(func() error { return t.Check(t.ctx, t.shape.Truths()) })
}

// cannedStream is a model that answers every request with the same events.
type cannedStream string

func (c cannedStream) RoundTrip(req *http.Request) (*http.Response, error) {
	return &http.Response{
		StatusCode: http.StatusOK, Request: req, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: io.NopCloser(strings.NewReader(string(c))),
	}, nil
}

func longStream(t *trial) {
	chunks := 10 * t.shape.Turns
	model := cannedStream(strings.Repeat(`data: {"model":"gpt-4o","choices":[{"index":0,"delta":{"content":"word "}}]}`+"\n\n", chunks) +
		fmt.Sprintf(`data: {"choices":[],"usage":{"prompt_tokens":5,"completion_tokens":%d}}`, chunks) + "\n\ndata: [DONE]\n\n")
	t.asAgent("one long stream", 1, func(sdk *tracer.Tracer) error {
		ctx, root := sdk.StartTurn(t.ctx, tracer.Turn{Session: "stream"})
		defer root.End(nil)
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
	t.expectSum("output tokens", chunks, func(s *trace.Summary) int { return int(s.Usage.Output.N()) })
}

func (t *trial) expectSum(what string, want int, of func(*trace.Summary) int) {
	t.do(func() error {
		summaries, err := t.Summaries(t.ctx, time.Now().Add(-time.Hour))
		got := 0
		for i := range summaries {
			got += of(&summaries[i])
		}
		if err == nil && got != want {
			err = fmt.Errorf("%d %s were stored, not %d", got, what, want)
		}
		return err
	})
}

// byHooks is one session of a coding agent, with as many tool calls as the size, ten to a turn.
func byHooks(t *trial) {
	payload := func(event string, turn, call int) string {
		return fmt.Sprintf(`{"session_id":"coding","prompt_id":"p-%d","hook_event_name":%q,"prompt":"fix the build",`+
			`"tool_name":"Bash","tool_use_id":"call-%d-%d","tool_input":{"command":"go test ./..."}}`, turn, event, turn, call)
	}
	turns := max(t.shape.Turns/10, 1)
	t.time(Figure{Name: "by HTTP"}, 1, func() (_ bench.Cost, err error) {
		post := func(event string, turn, call int) {
			if err == nil {
				_, err = bench.Call(t.ctx, http.MethodPost, t.URL+"/v1/hooks/claude-code", "application/json", []byte(payload(event, turn, call)))
			}
		}
		for turn := range turns {
			post("UserPromptSubmit", turn, 0)
			for call := range 10 {
				post("PreToolUse", turn, call)
				post("PostToolUse", turn, call)
			}
			post("Stop", turn, 0)
		}
		if post("SessionEnd", turns-1, 0); err == nil {
			err = t.AwaitClosed(t.ctx, turns)
		}
		return bench.Cost{}, err
	})
	t.expectSum("spans", 11*turns, func(s *trace.Summary) int { return s.SpanCount })

	t.time(Figure{Name: "one more by `traces hook`", LookUp: true}, lookUp.runs, func() (bench.Cost, error) {
		cmd := t.Program(t.ctx, "traces", "hook", "claude-code")
		cmd.Stdin = strings.NewReader(payload("UserPromptSubmit", turns, 0))
		return t.expect("", cmd)
	})
	t.do(func() error { return t.AwaitMetric(t.ctx, "spanloom_open_traces", 1) }) // The command succeeds even if it only spools.
}

func byImport(t *trial) {
	path := filepath.Join(t.Dir, "events.jsonl")
	var lines []byte
	for batch := range t.shape.Stream(bench.JSON).Batches {
		lines = append(lines, batch.Request...)
	}
	t.do(func() error { return os.WriteFile(path, lines, 0o600) })
	t.command(scan, "", "traces import FILE", path)
	t.do(func() error { return t.Check(t.ctx, t.shape.Truths()) })
}
