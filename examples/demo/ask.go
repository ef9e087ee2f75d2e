package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
)

var errNotFound = errors.New("the service does not have what the agents should have left")

// What the demo reads of the service's answers, to know which ids to type.
type (
	turn struct {
		ID              string `json:"trace_id"`
		Session, Status string
		Iterations      int
		Kept            bool
	}
	span struct {
		ID   string `json:"span_id"`
		Name string
	}
)

// read asks the service, and decodes its answer unless that is nil.
func (s *stage) read(path string, answer any) error {
	req, err := http.NewRequestWithContext(s.ctx, http.MethodGet, s.server+path, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	switch {
	case resp.StatusCode != http.StatusOK:
		return errors.New(path + ": " + resp.Status)
	case answer == nil:
		return nil
	}
	return json.NewDecoder(resp.Body).Decode(answer)
}

func (s *stage) turns() ([]turn, error) {
	var page struct{ Traces []turn }
	err := s.read("/api/traces?limit=1000", &page)
	return page.Traces, err
}

func (s *stage) findTurn(match func(turn) bool) (turn, error) {
	turns, err := s.turns()
	if i := slices.IndexFunc(turns, match); i >= 0 {
		return turns[i], nil
	}
	return turn{}, errors.Join(errNotFound, err)
}

func (s *stage) hasTurns(n int) func() bool {
	return func() bool {
		turns, _ := s.turns()
		return len(turns) >= n
	}
}

func (s *stage) isRunning(tool string) func() bool {
	return func() bool {
		var open struct{ Spans []span }
		return s.read("/api/open", &open) == nil && slices.ContainsFunc(open.Spans, func(s span) bool { return s.Name == tool })
	}
}

// showAndRead shows a command of traces, and runs it again for its JSON.
func (s *stage) showAndRead(answer any, args ...string) error {
	if err := s.show("traces", args...); err != nil {
		return err
	}
	text, err := s.command(filepath.Join(s.bin, "traces"), append(args, "--json")...).Output()
	if err != nil {
		return err
	}
	return json.Unmarshal(text, answer)
}
