package api

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/spanloom/spanloom/internal/testkit"
)

// The answers are checked against the description by the end-to-end tests.
func TestDescriptionHasEveryRouteAndParameter(t *testing.T) {
	var doc struct {
		Paths map[string]map[string]struct{ Parameters []struct{ Name, In string } }
	}
	testkit.Must(t, yaml.Unmarshal(description, &doc))
	described := map[string][]string{}
	for path, methods := range doc.Paths {
		for method, operation := range methods {
			var names []string
			for _, p := range operation.Parameters {
				if p.In == "query" {
					names = append(names, p.Name)
				}
			}
			described[strings.ToUpper(method)+" "+path] = slices.Sorted(slices.Values(names))
		}
	}
	served := map[string][]string{"GET /api/openapi.yaml": nil}
	for pattern, handle := range New(Config{}).routes() {
		r := newRequest(httptest.NewRequest(http.MethodGet, "/?unheard=of", strings.NewReader(`{"session":"s"}`)))
		if _, err := handle(r); statusOf(err) != http.StatusBadRequest || !strings.Contains(err.Error(), "unheard") {
			t.Errorf("%s with an unknown parameter: %v", pattern, err)
		}
		served[pattern] = slices.Sorted(maps.Keys(r.known))
	}
	if diff := cmp.Diff(served, described); diff != "" {
		t.Errorf("-served +described:\n%s", diff)
	}
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	mux := http.NewServeMux()
	New(Config{}).Register(mux)
	for _, c := range []struct {
		request string // The method, the target and any body.
		code    int
		cause   string
	}{
		{"GET /api/traces?limit=1001", 400, "limit: must be a whole number from 1 to 1000"},
		{"GET /api/traces?limit=0", 400, "limit"},
		{"GET /api/traces?status=failed", 400, "status must be one of"},
		{"GET /api/traces?kept=maybe", 400, "kept: must be true or false"},
		{"GET /api/traces?sesion=s", 400, "session"},
		{"GET /api/traces?agent=a&agent=b", 400, "more than once"},
		{"GET /api/traces?attr=tenant", 400, "KEY=VALUE"},
		{"GET /api/traces?since=soon", 400, "such as 2h"},
		{"GET /api/traces?min_cost=NaN", 400, "dollars"},
		{"GET /api/traces?min_duration=5", 400, "such as 500ms"},
		{"GET /api/traces?text=%zz", 400, "escape"},
		{"GET /api/cost?by=colour", 400, "model"},
		{"GET /api/cost?by=user,user", 400, "once each"},
		{"GET /api/cost?compare=1&since=2200-01-01", 400, "in the past"},
		{"GET /api/open?cursor=-1", 400, "cursor"},
		{`POST /api/keep {}`, 400, "either"},
		{`POST /api/erase {"session":"s","dryrun":true}`, 400, "dryrun"},
		{`POST /api/erase {"session":"s"}{"dry_run":true}`, 400, "more than one"},
		{`POST /api/erase?dry_run=true {"session":"s"}`, 400, "not a parameter"},
		{"GET /api/erase", 404, "openapi.yaml"},
		{"GET /api/traces", 501, "--store none"},
	} {
		parts := append(strings.Fields(c.request), "")
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(parts[0], parts[1], strings.NewReader(parts[2])))
		if w.Code != c.code || !strings.Contains(w.Body.String(), c.cause) {
			t.Errorf("%s: %d %s, want %d with %q", c.request, w.Code, w.Body, c.code, c.cause)
		}
	}
}
