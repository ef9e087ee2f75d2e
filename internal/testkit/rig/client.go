package rig

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/trace"
)

var client = &http.Client{Timeout: testkit.Patience}

// Do makes a request, with a JSON body unless that is empty.
func (s *Service) Do(method, path, body string) (code int, answer string, err error) {
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

// Post sends events, one JSON object each, and fails the test unless the log takes them.
func (s *Service) Post(events ...string) {
	s.t.Helper()
	code, body, err := s.Do(http.MethodPost, "/v1/events", strings.Join(events, "\n"))
	if err != nil || code/100 != 2 {
		s.t.Fatalf("POST /v1/events: %d %s %v", code, body, err)
	}
}

// Get decodes the JSON at path into v. Any status but 200 is an error.
func (s *Service) Get(path string, v any) error {
	code, body, err := s.Do(http.MethodGet, path, "")
	if err != nil {
		return err
	}
	if code != http.StatusOK {
		return fmt.Errorf("GET %s: %d %s", path, code, body)
	}
	return json.Unmarshal([]byte(body), v)
}

// Await returns a stored trace, by its id or original text, once until holds. A nil until always does.
func (s *Service) Await(id string, until func(*trace.Trace) bool) (found trace.Trace) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		found = trace.Trace{}
		err := s.Get("/api/traces/"+url.PathEscape(id), &found)
		if err == nil && until != nil && !until(&found) {
			err = fmt.Errorf("trace %s is %+v", id, found.Summary)
		}
		return err
	})
	return found
}

// Summaries returns every stored summary that matches a query string, such as "status=error".
func (s *Service) Summaries(query string) (all []trace.Summary, err error) {
	for cursor := ""; ; {
		var page struct {
			Traces []trace.Summary
			Next   string
		}
		if err := s.Get("/api/traces?limit=1000&cursor="+url.QueryEscape(cursor)+"&"+query, &page); err != nil {
			return nil, err
		}
		if all, cursor = append(all, page.Traces...), page.Next; cursor == "" {
			return all, nil
		}
	}
}

// AwaitSummaries returns the summaries that match a query once there are exactly n.
func (s *Service) AwaitSummaries(query string, n int) (all []trace.Summary) {
	s.t.Helper()
	testkit.Eventually(s.t, func() (err error) {
		if all, err = s.Summaries(query); err == nil && len(all) != n {
			err = fmt.Errorf("%d summaries match %q, want %d", len(all), query, n)
		}
		return err
	})
	return all
}
