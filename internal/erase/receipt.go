package erase

import (
	"errors"
	"fmt"
	"slices"
)

// ErrBadRequest is wrapped by the error for a request that names nothing, or too much.
var ErrBadRequest = errors.New("bad erasure")

// Request names a session, or all the sessions of a user.
type Request struct {
	Session string `json:"session,omitzero"`
	User    string `json:"user,omitzero"`
	DryRun  bool   `json:"dry_run,omitzero"` // Only count.
}

// Receipt says what an erasure did, or in a dry run would do.
type Receipt struct {
	DryRun   bool     `json:"dry_run"`
	Sessions []string `json:"sessions"`
	Places   []Place  `json:"places"`
	// OtherUsersTurns counts the stored turns that other users took in a user's sessions. They go too.
	OtherUsersTurns int `json:"other_users_turns,omitzero"`
	// Pending is where bytes linger for now, and until when. None of it can be read through the service.
	Pending []string `json:"pending"`
	// Unreachable is where copies may be that the pipeline cannot erase.
	Unreachable []string `json:"unreachable"`
}

// Place is how much went from one place.
type Place struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
	Unit  string `json:"unit"` // What is counted, in the singular.
}

func (r *Receipt) count(name string, n int, unit string) {
	r.Places = append(r.Places, Place{name, n, unit})
}

// Total returns the sum of the counts.
func (r *Receipt) Total() (n int) {
	for _, p := range r.Places {
		n += p.Count
	}
	return n
}

func (r *Receipt) pend(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Pending, text) {
		r.Pending = append(r.Pending, text)
	}
}
