package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

// sdkAgent returns a program that publishes to the service.
func sdkAgent(t *testing.T, s *rig.Service, pkg string, args ...string) *exec.Cmd {
	cmd := rig.Command(t, pkg, args...)
	cmd.Env = append(cmd.Env, "SPANLOOM_NATS="+s.NATS, "TMPDIR="+t.TempDir())
	return cmd
}

func sdkPost(ctx context.Context, client *http.Client, url, body string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	tracer.Inject(ctx, req.Header)
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func TestSDKHandoffToAnotherProcessIsOneKeptTrace(t *testing.T) {
	s := rig.Start(t, "--sample-rate", "0")
	near := tt.New(t, tracer.Config{Bus: bus.Config{URL: s.NATS}, Agent: "near"})
	address, conn := child.FreeAddress(), s.Bus().Conn
	for session, c := range map[string]struct {
		args []string
		ask  func(context.Context) error
	}{
		"by http": {[]string{address}, func(ctx context.Context) error { return sdkPost(ctx, http.DefaultClient, "http://"+address, "") }},
		"by nats": {nil, func(ctx context.Context) error {
			request := nats.NewMsg("ask")
			tracer.Inject(ctx, request.Header)
			_, err := conn.RequestMsgWithContext(ctx, request)
			return err
		}},
	} {
		far := sdkAgent(t, s, "internal/tracertest/subagent", c.args...)
		testkit.Must(t, far.Start())
		t.Cleanup(func() { _ = far.Wait() })

		ctx, root := near.StartTurn(tt.Patient(t), tracer.Turn{Session: session})
		ctx, call := tracer.Start(ctx, tracer.Op{Type: events.Tool, Name: "delegate"})
		testkit.Eventually(t, func() error { return c.ask(ctx) })
		call.End(nil)
		root.End(nil)

		tree := tt.Stored(t, s, root.TraceID(), 4)
		tree.Is("turn:near[tool:delegate[subagent:far[tool:lookup!error]]]")
		tt.Equal(t, "where it failed", tree.Span("lookup").Instance, "far-1")
		tt.Equal(t, "session", tree.Session, session)
	}
	s.AwaitSummaries("", 2)
}

func TestSDKUsageIsPricedUnderOneMeaning(t *testing.T) {
	prices := rig.File(t, "prices.yaml", "date: 2027-01-01\nprices: [{model: m, input: 10, cache_read: 1, output: 100}]")
	s := rig.Start(t, "--sample-rate", "0", "--config", rig.File(t, "spanloom.yaml", "prices: "+prices))
	agent := tt.New(t, tracer.Config{Bus: bus.Config{URL: s.NATS}})
	for name, c := range map[string]struct{ path, answer, want string }{
		"cache within input": {"/chat/completions", `{"usage":{"prompt_tokens":1000,"completion_tokens":0,"prompt_tokens_details":{"cached_tokens":900}}}`, "0.0019"},
		"cache beside input": {"/messages", `{"usage":{"input_tokens":100,"output_tokens":0,"cache_read_input_tokens":900}}`, "0.0019"},
		"reasoning":          {"/responses", `{"usage":{"input_tokens":0,"output_tokens":100,"output_tokens_details":{"reasoning_tokens":40}}}`, "0.01"},
		"no usage":           {"/chat/completions", `{"choices":[{"message":{"content":"hi"}}]}`, "null"},
		"too much cache":     {"/responses", `{"usage":{"input_tokens":100,"output_tokens":0,"input_tokens_details":{"cached_tokens":900}}}`, "0.0019"},
	} {
		model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, c.answer) }))
		t.Cleanup(model.Close)
		ctx, root := agent.StartTurn(t.Context(), tracer.Turn{})
		testkit.Must(t, sdkPost(ctx, llm.Client(), model.URL+"/v1"+c.path, `{"model":"m"}`))
		root.End(nil)

		id := root.TraceID().String()
		tt.Equal(t, name+": flagged", s.Await(id, nil).Flags.Has(trace.BadUsage), name == "too much cache")
		var priced struct {
			Cost json.RawMessage `json:"cost_usd"`
		}
		testkit.Must(t, s.Get("/api/traces/"+id, &priced))
		tt.Equal(t, name, string(priced.Cost), c.want)
	}
	if out := s.Traces("cost").OK(t); !strings.Contains(out, "1 call unpriced") {
		t.Errorf("the totals do not count the call without usage:\n%s", out)
	}
}

func TestSDKIngestTokenOnlyPublishes(t *testing.T) {
	s := rig.Start(t, "--ingest-token", "for-agents-0123456789", "--read-token", "for-people-0123456789")
	cmd := sdkAgent(t, s, "examples/react", "-task", "port", "-session", "locked")
	cmd.Env = append(cmd.Env, "SPANLOOM_NATS_TOKEN=for-agents-0123456789")
	tt.Equal(t, "warnings", rig.Run(t, cmd, nil).Stderr, "")
	if out := s.Replay("locked", "--nats-token", "for-people-0123456789").OK(t); !strings.Contains(out, "on_stop") {
		t.Errorf("the log has\n%s", out)
	}
}
