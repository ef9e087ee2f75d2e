// Package otelgo runs an agent on the OpenTelemetry Go SDK against the built service, over gRPC.
package otelgo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

func TestMain(m *testing.M) { rig.Main(m) }

// scripted asks for the forecast of the city that it is told, and then answers.
func scripted(w http.ResponseWriter, r *http.Request) {
	var request struct{ Messages []struct{ Content string } }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	message := `{"content":"Snow."}`
	if len(request.Messages) == 1 {
		message = fmt.Sprintf(`{"tool_calls":[{"id":"c1","type":"function","function":{"name":"forecast","arguments":"{\"city\":\"%s\"}"}}]}`, request.Messages[0].Content)
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"choices":[{"message":%s}],"usage":{"prompt_tokens":100,"completion_tokens":7}}`, message)
}

func start(t *testing.T, rate string) (*rig.Service, *agent) {
	s, model := rig.Start(t, "--sample-rate", rate), httptest.NewServer(http.HandlerFunc(scripted))
	t.Cleanup(model.Close)
	a, err := newAgent(t.Context(), s.GRPC, model.URL)
	testkit.Must(t, err)
	t.Cleanup(func() { testkit.Must(t, a.Shutdown(context.WithoutCancel(t.Context()))) })
	return s, a
}

func TestAgentWithNoCodeOfOursGivesItsTree(t *testing.T) {
	s, a := start(t, "1")
	testkit.Must(t, a.answer(t.Context(), "Oslo", attribute.String("gen_ai.conversation.id", "chat-1")))
	testkit.Must(t, a.ForceFlush(tt.Patient(t)))

	tree := tt.Stored(t, s, s.AwaitSummaries("session=chat-1", 1)[0].ID, 4)
	tree.Is("turn:weather[llm:chat m tool:forecast llm:chat m]")
	tt.Equal(t, "usage", tree.Usage, events.Usage{Input: events.Counted(200), Output: events.Counted(14)})
	tt.Equal(t, "who", tree.Agent+" "+tree.Service+" "+tree.Span("chat m").Model, "weather weather-api m")
	tt.Equal(t, "call", tree.Span("forecast").CallID+string(tree.Span("forecast").Inputs), `c1{"city":"Oslo"}`)
	tt.Equal(t, "replayed", strings.Contains(s.Replay("chat-1", "--tree").OK(t), "forecast"), true)
}

func TestSubagentThatFailsKeepsItsHealthyParent(t *testing.T) {
	s, a := start(t, "0")
	parent := tt.New(t, tracer.Config{Bus: bus.Config{URL: s.NATS}, Agent: "planner"})
	for _, session := range []string{"in time", "after the verdict"} {
		ctx, root := parent.StartTurn(t.Context(), tracer.Turn{Session: session})
		ctx, call := tracer.Start(ctx, tracer.Op{Type: events.Tool, Name: "delegate"})
		headers := http.Header{}
		tracer.Inject(ctx, headers)
		finish := func() { call.End(nil); root.End(nil) }
		if session == "after the verdict" {
			finish()
			tt.Equal(t, "kept while healthy", s.Await(root.TraceID().String(), nil).Kept, false)
		}
		tt.Equal(t, "the subagent's error", fmt.Sprint(a.serve(headers, "Atlantis")), "no such city")
		testkit.Must(t, a.ForceFlush(tt.Patient(t)))
		finish()

		tree := tt.Stored(t, s, root.TraceID(), 5)
		tree.Is("turn:planner[tool:delegate[subagent:weather!error[llm:chat m tool:forecast!error]]]")
		tt.Equal(t, "summary", fmt.Sprint(tree.Session, "|", tree.Status, "|", tree.Usage.Input.N()), session+"|ok|100")
	}
	s.AwaitSummaries("", 2)
}

func TestSDKSubagentThatFailsKeepsItsOpenTelemetryParent(t *testing.T) {
	s, a := start(t, "0")
	child := tt.New(t, tracer.Config{Bus: bus.Config{URL: s.NATS}, Agent: "booker"})
	var id events.TraceID
	testkit.Must(t, a.within(t.Context(), "invoke_agent", "planner", func(ctx context.Context, span trace.Span) error {
		id = events.TraceID(span.SpanContext().TraceID())
		headers := http.Header{}
		propagator.Inject(ctx, propagation.HeaderCarrier(headers))
		_, sub := child.Continue(t.Context(), headers, tracer.Turn{})
		sub.End(errors.New("sold out"))
		return child.Flush(tt.Patient(t))
	}, attribute.String("gen_ai.conversation.id", "chat-2")))
	testkit.Must(t, a.ForceFlush(tt.Patient(t)))

	tree := tt.Stored(t, s, id, 2)
	tree.Is("turn:planner[subagent:booker!error]")
	tt.Equal(t, "session", tree.Session, "chat-2")
	s.AwaitSummaries("", 1)
}
