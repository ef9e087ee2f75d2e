//go:build services

package e2e_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/testkit/servers"
	"github.com/spanloom/spanloom/pkg/events"
)

func TestServicesBehindTheService(t *testing.T) {
	for name, start := range map[string]func() (*servers.Server, error){"postgres": servers.Postgres, "mongo": servers.Mongo} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := servers.Start(t, start)
			t.Run("a rebuilt store equals the original", func(t *testing.T) { checkRebuild(t, func() string { return server.Database(t) }) })
			t.Run("an outage is retried and never set aside", func(t *testing.T) { checkStoreOutage(t, server) })
		})
	}
}

func checkStoreOutage(t *testing.T, server *servers.Server) {
	backend := newOTLPBackend(t)
	s := rig.Start(t, "--store", server.Database(t), "--otlp", backend.url)
	b := s.Bus()
	publishTurns(t, b, 0, 50)
	s.AwaitSummaries("", 50)
	server.Stop()
	publishTurns(t, b, 50, 100)
	backend.await(t, keptTurns(0, 100, 1))
	testkit.Eventually(t, func() error {
		if _, told, err := s.Do(http.MethodGet, "/api/status", ""); !strings.Contains(told, "cannot write") {
			return errors.Join(err, errors.New("status does not tell of the outage: "+told))
		}
		return nil
	})
	s.Kill()
	s.Start() // Events are taken though the store is still away.
	publishTurns(t, s.Bus(), 100, 150)
	testkit.Must(t, server.Resume())
	s.AwaitSummaries("kept=true", 150)
	if notes, err := s.Bus().AsideNotes(t.Context()); len(notes) > 0 || err != nil {
		t.Errorf("set aside: %v, %v", notes, err)
	}
}

const jaegerConfig = `
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces: {receivers: [otlp], exporters: [jaeger_storage_exporter]}
  telemetry:
    metrics: {level: none}
extensions:
  jaeger_storage:
    backends:
      main: {memory: {max_traces: 1000}}
  jaeger_query:
    storage: {traces: main}
    enable_tracing: false
    http: {endpoint: %q}
    grpc: {endpoint: %q}
receivers:
  otlp:
    protocols:
      http: {endpoint: %q}
      grpc: {endpoint: %q}
exporters:
  jaeger_storage_exporter: {trace_storage: main}`

func TestServicesJaegerShowsOurExport(t *testing.T) {
	t.Parallel()
	query, overHTTP, overGRPC := child.FreeAddress(), child.FreeAddress(), child.FreeAddress()
	config := rig.File(t, "jaeger.yaml", fmt.Sprintf(jaegerConfig, query, child.FreeAddress(), overHTTP, overGRPC))
	home, _ := os.UserHomeDir()
	cache := cmp.Or(os.Getenv("SPANLOOM_CACHE"), filepath.Join(home, ".cache", "spanloom"))
	jaeger := exec.CommandContext(t.Context(), filepath.Join(cache, "bin", "jaeger"), "--config", config)
	jaeger.Stdout, jaeger.Stderr = t.Output(), t.Output()
	testkit.Must(t, jaeger.Start())
	t.Cleanup(func() { _ = jaeger.Wait() })

	for _, url := range []string{"http://" + overHTTP, "grpc://" + overGRPC} {
		s := rig.Start(t, "--store", "none", "--sample-rate", "0", "--config",
			rig.File(t, "spanloom.yaml", fmt.Sprintf("exporters: [{name: jaeger, otlp: {url: %q, profile: jaeger, compression: gzip}}]", url)))
		var list []string
		for i, rest := range []string{
			`"kind":"on_start"`,
			`"kind":"iteration_started","iteration":1`,
			`"kind":"llm_started","span_id":"m","iteration":1,"model":"gpt-4o","provider":"openai","inputs":"private"`,
			`"kind":"llm_finished","span_id":"m","usage":{"input":1200,"output":340}`,
			`"kind":"pre_tool","iteration":1,"call_id":"c","name":"Read","inputs":{"path":"private"}`,
			`"kind":"post_tool","call_id":"c","error":"no such file","error_type":"ENOENT"`,
			`"kind":"iteration_completed","iteration":1`,
			`"kind":"span_started","span_id":"r","type":"retrieval","name":"docs"`,
			`"kind":"span_finished","span_id":"r","type":"retrieval"`,
			`"kind":"on_stop","usage":{"input":1200,"output":340}`,
		} {
			list = append(list, fmt.Sprintf(`{"session":"s-1","trace_id":%q,"agent":"ops-bot","service":"agents","time":%d,%s}`, url, int64(1.7e12)+int64(i), rest))
		}
		s.Post(list...)
		want := []string{
			"agents: invoke_agent ops-bot internal",
			"invoke_agent ops-bot > agent_step internal",
			"agent_step > chat gpt-4o client gen_ai.usage.input_tokens=1200 gen_ai.usage.output_tokens=340",
			"agent_step > execute_tool Read internal error=true error.type=ENOENT otel.status_description=no such file",
			"invoke_agent ops-bot > retrieval docs client",
		}
		testkit.Eventually(t, func() error {
			got, err := jaegerOutline(query, events.ParseTraceID(url))
			if err == nil && !slices.Equal(got, want) {
				err = fmt.Errorf("over %s, Jaeger has:\n%s", url, strings.Join(got, "\n"))
			}
			return err
		})
	}
}

// jaegerOutline describes each span as Jaeger's API gives it, by start time.
func jaegerOutline(address string, id events.TraceID) (lines []string, err error) {
	type span struct {
		SpanID, OperationName, ProcessID string
		StartTime                        int64
		References                       []struct{ SpanID string }
		Tags                             []struct {
			Key   string
			Value any
		}
	}
	var answer struct {
		Data []struct {
			Spans     []span
			Processes map[string]struct{ ServiceName string }
		}
	}
	resp, err := http.Get("http://" + address + "/api/traces/" + id.String())
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&answer); err != nil || len(answer.Data) != 1 {
		return nil, errors.Join(err, errors.New("Jaeger answered "+resp.Status))
	}
	found, names := answer.Data[0], map[string]string{}
	slices.SortFunc(found.Spans, func(a, b span) int { return int(a.StartTime - b.StartTime) })
	for _, s := range found.Spans {
		names[s.SpanID] = s.OperationName
		line, tags := found.Processes[s.ProcessID].ServiceName+":", map[string]any{}
		if len(s.References) > 0 {
			line = names[s.References[0].SpanID] + " >"
		}
		for _, tag := range s.Tags {
			tags[tag.Key] = tag.Value
		}
		if tags["gen_ai.conversation.id"] != "s-1" || strings.Contains(fmt.Sprint(tags), "private") {
			return nil, fmt.Errorf("%s has the tags %v", s.OperationName, tags)
		}
		line += fmt.Sprint(" ", s.OperationName, " ", tags["span.kind"])
		for _, key := range []string{"error", "error.type", "otel.status_description", "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"} {
			if value, ok := tags[key]; ok {
				line += fmt.Sprint(" ", key, "=", value)
			}
		}
		lines = append(lines, line)
	}
	return lines, nil
}
