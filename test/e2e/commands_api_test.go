package e2e_test

import (
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
	_ "modernc.org/sqlite"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/erase"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
)

func commandsOperate(t *testing.T, s *rig.Service) {
	b := s.Bus()
	for _, key := range []string{"first", "second", "third"} {
		_, err := b.JS.Publish(t.Context(), b.In(key), []byte("not a frame"))
		testkit.Must(t, err)
	}
	_, err := consumer.Results(t.Context(), b, consumer.Config{Name: "billing", From: consumer.Beginning})
	testkit.Must(t, err)
	var report status.Report
	testkit.Eventually(t, func() error {
		if report = ask[status.Report](t, s, "status"); report.SetAside != 3 || report.Instances[0].Aside != 3 {
			return fmt.Errorf("the status is %+v", report)
		}
		return nil
	})
	if !report.Ready || len(report.Instances[0].Partitions) != 16 || len(report.Consumers) != 2 || report.Log.Window <= 0 {
		t.Errorf("the status is %+v", report)
	}
	wantText(t, s.Traces("status", "--width", "80").OK(t), "holds the last", "3 messages: see traces aside", "embedded", "billing")

	keys := map[string]bool{}
	for cursor := new(""); cursor != nil; {
		page := ask[answer.Aside](t, s, "aside", "--limit", "2", "--cursor="+*cursor)
		for _, note := range page.Notes {
			if keys[note.Key] || note.By != "assembler" || note.Reason == "" || page.Total != 3 {
				t.Errorf("set aside: %+v", note)
			}
			keys[note.Key] = true
		}
		cursor = page.Next
	}
	if wantText(t, s.Traces("aside").OK(t), "first", "second", "third"); len(keys) != 3 {
		t.Errorf("the pages have %v", keys)
	}

	store := report.Consumers[1].Name
	wantText(t, s.Traces("consumers").OK(t), "billing", "away", store)
	testkit.Eventually(t, func() error {
		if !ask[answer.Consumers](t, s, "consumers").Consumers[1].Attached {
			return fmt.Errorf("%s is not attached", store)
		}
		return nil
	})
	wantText(t, s.Traces("consumers", "rm", store).Stderr, "is in use")
	wantText(t, s.Traces("consumers", "rm", "billing").OK(t), "Removed billing")
	if left := ask[answer.Consumers](t, s, "consumers").Consumers; len(left) != 1 || left[0].Name != store {
		t.Errorf("the consumers are %+v", left)
	}

	wantText(t, s.Traces("erase", "--user", "u-77", "--dry-run").OK(t), "changed nothing", "notes-9", "WOULD ERASE", "1 turn")
	s.Await("notes", nil)
	if receipt := ask[erase.Receipt](t, s, "erase", "--session", "notes-9", "--yes"); receipt.DryRun || receipt.Total() == 0 {
		t.Errorf("the receipt is %+v", receipt)
	}
	for _, line := range []string{"show notes", "why call_note", "touched notes-9", "explain notes", "keep notes"} {
		if out := s.Traces(strings.Fields(line)...); out.Code != 1 {
			t.Errorf("%s after the erasure: %+v", line, out)
		}
	}
	wantText(t, s.Traces("erase", "--session", "mistyped", "--dry-run").OK(t), "Nothing was found")
}

func TestATurnOnItsWayToTheStoreIsNotCalledUnknown(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--config", quickGrace(t))
	db, err := sql.Open("sqlite", filepath.Join(s.Data, "traces.db")+"?_txlock=immediate&_pragma=busy_timeout(10000)")
	testkit.Must(t, err)
	defer db.Close()
	lock, err := db.BeginTx(t.Context(), nil)
	testkit.Must(t, err)
	s.Post(healthyTurn("s", "held up", "x")...)
	testkit.Eventually(t, func() error {
		if metricSum(scrapeMetrics(t, s), "spanloom_traces_total") == 0 {
			return errors.New("the turn is open")
		}
		return nil
	})
	wantText(t, s.Traces("touched", "s").OK(t), "The store is behind")
	wantText(t, s.Traces("show", events.ParseTraceID("held up").String()).Stderr, "it is behind")
	testkit.Must(t, lock.Rollback())
	s.Await("held up", nil)
	if ask[answer.Touched](t, s, "touched", "s").StoreBehind {
		t.Error("a store that has caught up is called behind")
	}
}

func TestStatusBlamesThePipelineOnlyWhenItIsAtFault(t *testing.T) {
	t.Parallel()
	nowhere := child.FreeAddress()
	s := rig.Start(t, "--store", "none", "--otlp", "http://"+nowhere)
	wantText(t, s.Traces("status").OK(t), "healthy", "the log is empty")
	wantText(t, s.Traces("ls").Stderr, "--store none")

	postTurn(s, "t", `"kind":"on_start"`, `"kind":"on_stop","error":"gave up"`)
	testkit.Eventually(t, func() error {
		if report := ask[status.Report](t, s, "status"); len(report.Problems) == 0 || report.Instances[0].Errors != 1 {
			return fmt.Errorf("the status is %+v", report)
		}
		return nil
	})
	wantText(t, s.Traces("status").OK(t), "taking events, with", "cannot write", nowhere, "1 closed, 1 with errors")

	second := rig.Start(t, "--nats", s.NATS, "--store", "none")
	wantText(t, second.Traces("status").OK(t), "embedded", "cannot write")
	s.Kill() // And with it the bus.
	wantText(t, second.Traces("status").OK(t), "not ready")
}

// forbidUndescribed makes every object in a description refuse fields that it does not list.
func forbidUndescribed(node any) {
	forbid := func(schema any) {
		if m, ok := schema.(map[string]any); ok && (m["$ref"] != nil || m["properties"] != nil) {
			m["unevaluatedProperties"] = false
		}
	}
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			forbidUndescribed(item)
		}
	case map[string]any:
		forbid(node["schema"])
		forbid(node["items"])
		fields, _ := node["properties"].(map[string]any)
		for _, field := range fields {
			forbid(field)
		}
		for _, value := range node {
			forbidUndescribed(value)
		}
	}
}

func apiAnswersAsDescribed(t *testing.T, s *rig.Service) {
	_, text, err := s.Do(http.MethodGet, "/api/openapi.yaml", "")
	testkit.Must(t, err)
	var doc map[string]any
	testkit.Must(t, yaml.Unmarshal([]byte(text), &doc))
	forbidUndescribed(doc)
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	testkit.Must(t, compiler.AddResource("urn:api", doc))
	check := func(method, target, body string, code int, at string) {
		got, text, err := s.Do(method, target, body)
		testkit.Must(t, err)
		schema, err := compiler.Compile("urn:api#" + at + "/content/application~1json/schema")
		testkit.Must(t, err)
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		testkit.Must(t, err)
		if err := schema.Validate(value); err != nil || got != code {
			t.Errorf("%s %s: %d, %.2000v\n%.1000s", method, target, got, err, text)
		}
	}

	_, err = consumer.Events(t.Context(), s.Bus(), consumer.Config{Name: "audit"})
	testkit.Must(t, err)
	asked := map[string][]string{
		"get /api/traces":              {"/api/traces", "/api/traces?limit=1", "/api/traces?text=orders_2024", "/api/traces?session=none"},
		"get /api/traces/{id}":         {"/api/traces/friday", "/api/traces/refund", "/api/traces/backwards", "/api/traces/backwards?log=true", "/api/traces/hostile-running?log=true"},
		"get /api/traces/{id}/verdict": {"/api/traces/friday/verdict", "/api/traces/paused/verdict"},
		"get /api/spans/{id}":          {"/api/spans/call_drop"},
		"get /api/spans/{id}/why":      {"/api/spans/call_drop/why", "/api/spans/call_rm/why", "/api/spans/call_big/why", "/api/spans/call_refund/why"},
		"get /api/touched":             {"/api/touched", "/api/touched?session=digits"},
		"get /api/open":                {"/api/open"},
		"get /api/cost":                {"/api/cost", "/api/cost?compare=true&by=agent,user", "/api/cost?session=none"},
		"get /api/stats":               {"/api/stats?since=2025-01-01", "/api/stats?session=none"},
		"get /api/status":              {"/api/status"},
		"get /api/aside":               {"/api/aside"},
		"get /api/consumers":           {"/api/consumers"},
		"delete /api/consumers/{name}": {"/api/consumers/audit"},
		"post /api/keep":               {`/api/keep {"trace":"refund"}`},
		"post /api/erase":              {`/api/erase {"user":"u-204","dry_run":true}`, `/api/erase {"user":"nobody"}`},
		"get /api/openapi.yaml":        {},
	}
	for path, methods := range doc["paths"].(map[string]any) {
		for method := range methods.(map[string]any) {
			requests, ok := asked[method+" "+path]
			if !ok {
				t.Errorf("nothing asks %s %s", method, path)
			}
			for _, request := range requests {
				target, body, _ := strings.Cut(request, " ")
				check(strings.ToUpper(method), target, body, http.StatusOK, "/paths/"+url.PathEscape(strings.ReplaceAll(path, "/", "~1"))+"/"+method+"/responses/200")
			}
		}
	}
	check(http.MethodGet, "/api/traces/nowhere", "", http.StatusNotFound, "/components/responses/Error")
	check(http.MethodPost, "/api/erase", "{}", http.StatusBadRequest, "/components/responses/Error")
}
