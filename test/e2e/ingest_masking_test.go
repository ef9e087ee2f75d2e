package e2e_test

import (
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
	"github.com/spanloom/spanloom/pkg/redact"
)

// exportingService is a service with a file exporter and an OTLP exporter.
type exportingService struct {
	*rig.Service
	file string

	mu       sync.Mutex
	received strings.Builder
}

func startExporting(t *testing.T) *exportingService {
	t.Helper()
	s := &exportingService{file: filepath.Join(t.TempDir(), "traces.jsonl")}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request otlptest.Request
		body, err := httpio.Body(r, httpio.MaxBody)
		if err == nil {
			data, _ := io.ReadAll(body)
			err = proto.Unmarshal(data, &request) // It refuses invalid UTF-8, as back ends do.
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.received.WriteString(protojson.Format(&request))
	}))
	t.Cleanup(backend.Close)
	config := fmt.Sprintf("capture: full\ntimeouts: {grace: 50ms}\nexporters:\n"+
		"- {name: file, jsonl: {path: %q, content: true}}\n- {name: backend, otlp: {url: %q, content: attributes}}", s.file, backend.URL)
	s.Service = rig.Start(t, "--config", rig.File(t, "c.yaml", config))
	return s
}

// outputs returns what each way out of the log gives for a session of one turn.
func (s *exportingService) outputs(t *testing.T, session string) map[string]string {
	t.Helper()
	id := s.AwaitSummaries("session="+url.QueryEscape(session), 1)[0].ID.String()
	_, stored, err := s.Do(http.MethodGet, "/api/traces/"+id, "")
	testkit.Must(t, err)
	all := map[string]string{"the API": stored, "show --json": s.Traces("show", id, "--json").OK(t)}
	testkit.Eventually(t, func() error {
		file, _ := os.ReadFile(s.file)
		s.mu.Lock()
		defer s.mu.Unlock()
		all["the file exporter"], all["the OTLP exporter"] = string(file), s.received.String()
		if !strings.Contains(string(file), id) || !strings.Contains(s.received.String(), session) {
			return fmt.Errorf("%s has not been exported", session)
		}
		return nil
	})
	all["replay --json"] = s.Replay("--trace", id, "--json").OK(t)
	all["replay --tree --json"] = s.Replay("--trace", id, "--tree", "--json").OK(t)
	return all
}

func turnAround(session, tool string) []string {
	line := func(fields string) string { return fmt.Sprintf(`{"session":%q,"trace_id":%[1]q,%s}`, session, fields) }
	return []string{line(`"kind":"on_start"`), line(`"kind":"pre_tool","call_id":"c"`), line(`"kind":"post_tool","call_id":"c",` + tool), line(`"kind":"on_stop"`)}
}

func TestASecretGetsNowhere(t *testing.T) {
	t.Parallel()
	const telltale = "Canary7Xv4Tn9Rb"
	key := "sk-" + "ant-api03-" + telltale // In two parts, so that no scanner takes this file for a leak.
	fill := strings.NewReplacer("KEY", key, "PLAIN", telltale).Replace
	nested := fill(`{"arguments":"{\"password\":\"PLAIN\"}","KEY":["KEY"]}`)
	fields := fill(`"name":"call KEY","model":"KEY","agent":"KEY","user":"KEY","error":"401 for KEY","error_type":"KEY","outputs":"KEY",` +
		`"attributes":{"agent.decision.reason":"found KEY","Api-Key":"PLAIN"},"inputs":` + nested)
	s := startExporting(t)
	absent := func(places map[string]string) {
		t.Helper()
		for place, text := range places {
			if i := strings.Index(text, telltale); i >= 0 {
				t.Errorf("%s has the secret: %s", place, text[max(i-200, 0):i])
			}
		}
	}
	leaves := func(session string) {
		t.Helper()
		outputs := s.outputs(t, session)
		for place, text := range outputs {
			if !strings.Contains(text, redact.Mask) {
				t.Errorf("%s shows no mask for %s", place, session)
			}
		}
		absent(outputs)
	}

	s.Post(turnAround("by-json", fields)...)
	span := otlptest.NewSpan(1, 0, key, "session.id", "by-otlp", "gen_ai.tool.call.arguments", nested, "metadata", nested, "map", otlptest.Attrs("secret", telltale))
	span.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: key}
	span.Events = []*tracepb.Span_Event{{Name: key, Attributes: otlptest.Attrs("exception.stacktrace", key)}}
	_, err := otlpClient(t, s.Service).Export(t.Context(), otlptest.NewRequest(otlptest.Attrs("service.name", key, "process.command_args", []any{key}), key, span))
	testkit.Must(t, err)
	refusals := map[string]string{}
	for i, c := range [][2]string{
		{"/v1/hooks/claude-code", `{"session_id":"by-hook","prompt_id":"p","hook_event_name":"UserPromptSubmit","prompt":"use KEY"}`},
		{"/v1/hooks/claude-code", `{"session_id":"by-hook","prompt_id":"p","hook_event_name":"PostToolUse","tool_name":"Bash","tool_input":{"command":"rm KEY"}}`},
		{"/v1/hooks/claude-code", `{"session_id":"by-hook","prompt_id":"p","hook_event_name":"Stop"}`},
		{"/v1/events", `{"session":"s","kind":"k","usage":{"KEY":1}}`}, {"/v1/events", `{"session":"s","kind":"k","status":"PLAIN"}`},
		{"/v1/traces", `{"resourceSpans":"PLAIN"}`}, {"/v1/import", `{"session":"s","kind":"k","time":"PLAIN"}`},
	} {
		_, refusals[fmt.Sprint("answer ", i)], err = s.Do(http.MethodPost, c[0], fill(c[1]))
		testkit.Must(t, err)
	}
	absent(refusals)
	for _, session := range []string{"by-json", "by-otlp", "by-hook"} {
		leaves(session)
	}
	b := s.Bus()
	var log strings.Builder
	for _, e := range testkit.Logged(t, b) {
		testkit.Must(t, eventjson.Write(&log, &e))
	}
	absent(map[string]string{"the log": log.String()})

	// A publisher that does not mask, and sends a frame that cannot be read too.
	var list []events.Event
	for i, line := range turnAround("by-nats", fields) {
		e, err := eventjson.Parse([]byte(line), events.At(time.Now()).Add(time.Duration(i)))
		testkit.Must(t, err)
		list = append(list, e)
	}
	testkit.Must(t, b.Publish(t.Context(), append([]bus.Frame{{Key: "by-nats", Data: []byte(key)}}, bus.Frames("by-nats", list)...)))
	leaves("by-nats")
	var notes []bus.AsideNote
	testkit.Eventually(t, func() (err error) {
		if notes, err = b.AsideNotes(t.Context()); len(notes) == 0 {
			return fmt.Errorf("nothing was set aside: %w", err)
		}
		return nil
	})
	_, metrics, err := s.Do(http.MethodGet, "/metrics", "")
	testkit.Must(t, err)
	absent(map[string]string{
		"an aside note": fmt.Sprint(notes), "the metrics": metrics, "the service's log": s.Log(), "replay": fmt.Sprint(s.Replay("by-nats")),
		"ls": s.Traces("ls", "--json").OK(t), "touched": s.Traces("touched", "by-hook").OK(t),
	})
}

func TestAwkwardValuesSurviveToEveryOutput(t *testing.T) {
	t.Parallel()
	s := startExporting(t)
	image := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(image)
	var bulk strings.Builder // Under every cap on a value, and too much for a frame.
	for i := range 2000 {
		fmt.Fprintf(&bulk, `"a%d":"%x",`, i, image[i*1000:][:1000])
	}
	const failure = `"error":"boom","usage":{"input":4242},`
	for session, c := range map[string]struct {
		fields string
		want   []string
	}{
		"counters": {`"inputs":{"input_tokens":1705,"max_tokens":1709,"access_token":"x"}`, []string{"1705", "1709", redact.Mask}},
		"integers": {`"inputs":[9007199254740993,18446744073709551617],"attributes":{"id":18446744073709551619}`,
			[]string{"9007199254740993", "18446744073709551617", "18446744073709551619"}},
		"bad-text": {`"error":"` + "안녕"[:4] + `|a` + "\xff" + `b","outputs":"` + strings.Repeat("한", redact.DefaultMaxChars+7) + `"`,
			[]string{"안\uFFFD|a\uFFFDb", "한…(truncated 7 chars)"}},
		"an-image":  {failure + `"outputs":{"image":"` + base64.StdEncoding.EncodeToString(image) + `"}`, []string{"boom", "4242", "[base64, 2796204 bytes, sha256"}},
		"much-else": {failure + `"attributes":{` + bulk.String() + `"z":1}`, []string{"boom", "4242", events.AttrCut}},
	} {
		s.Post(turnAround(session, c.fields)...)
		for place, text := range s.outputs(t, session) {
			for _, want := range c.want {
				if !strings.Contains(text, want) {
					t.Errorf("%s: %s lacks %s", session, place, want)
				}
			}
		}
	}
}
