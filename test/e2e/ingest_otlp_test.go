package e2e_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
)

// shuffledRequests returns a request for each span of the documents, in an order that the seed decides.
func shuffledRequests(documents []json.RawMessage, seed uint64) (requests []string) {
	orEmpty := func(v gjson.Result) string { return map[bool]string{true: v.Raw, false: "{}"}[v.Exists()] }
	for _, document := range documents {
		for _, resource := range gjson.GetBytes(document, "[resourceSpans,#.resourceSpans]|@flatten:{\"deep\":true}").Array() {
			for _, scope := range resource.Get("scopeSpans").Array() {
				for _, span := range scope.Get("spans").Array() {
					requests = append(requests, fmt.Sprintf(`{"resourceSpans":[{"resource":%s,"scopeSpans":[{"scope":%s,"spans":[%s]}]}]}`,
						orEmpty(resource.Get("resource")), orEmpty(scope.Get("scope")), span.Raw))
				}
			}
		}
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(requests), func(i, j int) { requests[i], requests[j] = requests[j], requests[i] })
	return requests
}

func TestRecordedOTLP(t *testing.T) {
	t.Parallel()
	recordings := otlptest.Recordings(t)
	// Without an end of input, only silence closes a trace whose root is not in the recording.
	imported, posted := rig.Start(t), rig.Start(t, "--config", rig.File(t, "c.yaml", "timeouts: {quiet: 1s, grace: 50ms}"))
	var files []string
	var want otlptest.Facts
	matches := func(s *rig.Service) error {
		summaries, err := s.Summaries("")
		var got otlptest.Facts
		for i := range summaries {
			got.Add(&summaries[i])
		}
		if err == nil && got != want {
			err = fmt.Errorf("after %s: %+v, want %+v", files[len(files)-1], got, want)
		}
		return err
	}
	for i, r := range recordings {
		files = append(files, r.Path)
		f := r.Facts
		want = otlptest.Facts{
			Traces: want.Traces + f.Traces, Spans: want.Spans + f.Spans, Errors: want.Errors + f.Errors,
			InputTokens: want.InputTokens + f.InputTokens, OutputTokens: want.OutputTokens + f.OutputTokens,
		}
		imported.Traces("import", r.Path).OK(t)
		testkit.Must(t, matches(imported))
		for _, request := range shuffledRequests(r.Documents, uint64(i)) {
			if code, answer, err := posted.Do(http.MethodPost, "/v1/traces", request); code != http.StatusOK || answer != "{}\n" {
				t.Fatalf("%s: %d %s %v", r.Name, code, answer, err)
			}
		}
		testkit.Eventually(t, func() error { return matches(posted) })
	}

	spans := map[string]int{}
	for _, original := range storedTraces(t, imported, "") {
		wantOutline(t, otlptest.Outline(posted.Await(original.ID.String(), nil).Spans), otlptest.Outline(original.Spans))
		spans[original.Session] += original.SpanCount
	}
	if delete(spans, ""); len(spans) == 0 {
		t.Error("no trace names a session")
	}
	for session, n := range spans {
		if got := strings.Count(imported.Replay(session, "--json").OK(t), "\n"); got != n {
			t.Errorf("after an import, replay of %s gives %d spans, want %d", session, got, n)
		}
		testkit.Eventually(t, func() error {
			if got := strings.Count(posted.Replay(session, "--json").Stdout, "\n"); got != n {
				return fmt.Errorf("replay of %s gives %d spans, want %d", session, got, n)
			}
			return nil
		})
	}
	checkRepeats(t, imported, files...)
}

func otlpClient(t *testing.T, s *rig.Service) collector.TraceServiceClient {
	t.Helper()
	conn, err := grpc.NewClient(s.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testkit.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return collector.NewTraceServiceClient(conn)
}

func TestOTLPOverGRPCWithTheRootLast(t *testing.T) {
	t.Parallel()
	s := rig.Start(t)
	client := otlpClient(t, s)
	const session = "a thread/7"
	for _, request := range []*otlptest.Request{
		otlptest.NewRequest(nil, "", otlptest.NewSpan(2, 1, "chat", "llm.model", "m", "llm.prompt_tokens", 7, "llm.completion_tokens", 3)),
		otlptest.NewRequest(nil, "", otlptest.NewSpan(3, 1, "call", "tool.name", "search"), otlptest.NewSpan(4, 3, "GET /search")),
		otlptest.NewRequest(nil, "", otlptest.NewSpan(1, 0, "run", "gen_ai.operation.name", "invoke_agent", "gen_ai.conversation.id", session)),
	} {
		_, err := client.Export(t.Context(), request)
		testkit.Must(t, err)
	}
	query := "session=" + url.QueryEscape(session)
	s.AwaitSummaries(query, 1)
	wantOutline(t, storedOutline(t, s, query), "turn run ok\n  llm chat ok 7/3\n  tool search ok\n    custom GET /search ok")
	testkit.Eventually(t, func() error {
		if out := s.Replay(session, "--json"); strings.Count(out.Stdout, "\n") != 4 {
			return fmt.Errorf("replay gives %+v", out)
		}
		return nil
	})
}
