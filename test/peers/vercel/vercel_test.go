// Package vercel_test runs an agent on the Vercel AI SDK, with the OpenTelemetry exporter for JavaScript.
package vercel_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit/npm"
	"github.com/spanloom/spanloom/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// scriptedModel looks up the order that it is asked about, and then answers.
func scriptedModel(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Stream   bool
		Messages []struct{ Role, Content string }
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	message, finish := `{"role":"assistant","content":"Done."}`, "stop"
	if last := request.Messages[len(request.Messages)-1]; last.Role == "user" {
		order := strings.TrimSuffix(strings.TrimPrefix(last.Content, "Where is order "), "?")
		message = `{"role":"assistant","tool_calls":[{"index":0,"id":"call-1","type":"function","function":{"name":"lookup","arguments":"{\"order\":` + order + `}"}}]}`
		finish = "tool_calls"
	}
	const answer = `{"id":"1","model":"small-1","choices":[{"index":0,%q:%s,"finish_reason":%q}],` +
		`"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":120,"prompt_tokens_details":{"cached_tokens":60}}}`
	if request.Stream {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: "+answer+"\n\ndata: [DONE]\n\n", "delta", message, finish)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, answer, "message", message, finish)
}

// sorted hides the order of siblings, since JavaScript starts spans on whole milliseconds.
func sorted(outline string) string { return strings.Join(slices.Sorted(strings.Lines(outline)), "") }

func TestAnAgentWithNoCodeOfOursGivesTheRightTrees(t *testing.T) {
	npm.Build(t, ".")
	s := rig.Start(t)
	model := httptest.NewServer(http.HandlerFunc(scriptedModel))
	defer model.Close()
	agent := exec.CommandContext(t.Context(), "node", "dist/agent.js", model.URL)
	agent.Env = append(os.Environ(), "OTEL_EXPORTER_OTLP_ENDPOINT="+s.URL)
	if out := rig.Run(t, agent, nil).OK(t); out != "Done.\nDone.\n" {
		t.Fatalf("the agent printed %q", out)
	}

	want := []string{ // Newest first.
		"turn support ok\n  llm ai.streamText.doStream ok 100/20\n  tool lookup error\n  llm ai.streamText.doStream ok 100/20\n",
		"turn support ok\n  llm ai.generateText.doGenerate ok 100/20\n  tool lookup ok\n  llm ai.generateText.doGenerate ok 100/20\n",
	}
	for i, summary := range s.AwaitSummaries("session=chat-1", 2) {
		found := s.Await(summary.ID.String(), nil)
		if got := otlptest.Outline(found.Spans); sorted(got) != sorted(want[i]) {
			t.Errorf("got\n%swant\n%s", got, want[i])
		}
		u := found.Usage
		if got := fmt.Sprintln(found.Agent, found.User, found.Service, found.Models[0].Model, u.Input.N(), u.CacheRead.N(), u.Output.N()); got != "support user-1 shop small-1 200 120 40\n" {
			t.Errorf("the summary has %s", got)
		}
		if streamed := i == 0; streamed && (found.Error != "no order 8" || found.Models[0].Streamed != 2) {
			t.Errorf("the streamed turn is %+v", found.Summary)
		}
	}
}
