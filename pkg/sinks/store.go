package sinks

import (
	"context"
	"errors"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// ErrNotFound says that a store has nothing under an id.
var ErrNotFound = errors.New("not found")

// ErrBadURL is wrapped by the error for a store's URL that is malformed, so that trying again cannot help.
var ErrBadURL = errors.New("bad store URL")

// ErrNewerSchema is wrapped by the error for a store that a later release wrote.
var ErrNewerSchema = errors.New("a later release wrote this store")

// ErrBadQuery is wrapped by the error for a query with a malformed cursor or id prefix.
var ErrBadQuery = errors.New("bad query")

// Store is a sink that holds each turn once, by trace.Merge, and answers
// questions. Its methods are safe for concurrent use.
type Store interface {
	Sink
	Reader

	// ID is made when the store is, and names its consumer: processes that
	// share a database share the work, and a new database gets a whole copy.
	ID() string
	// RaiseMark lifts a number that the store keeps, at first 0, to at least mark, and returns it.
	// Whoever remembers the mark elsewhere can tell that the store has been put back to a backup.
	RaiseMark(ctx context.Context, mark int64) (int64, error)
	// Expire deletes what retention no longer covers, and returns how many turns went.
	Expire(ctx context.Context, cutoffs Cutoffs) (int, error)
	// Erase deletes the turns of sessions, returns how many there were, and refuses the
	// sessions from then on. One call for many sessions costs far less than a call for each.
	Erase(ctx context.Context, sessions ...events.SessionDigest) (int, error)
	// Erased lists the sessions that the store refuses.
	Erased(ctx context.Context) ([]events.SessionDigest, error)
}

// Reader answers questions about stored turns.
type Reader interface {
	// Trace returns a turn, without spans if it was sampled out, or ErrNotFound.
	Trace(ctx context.Context, id events.TraceID) (trace.Trace, error)
	// Find returns one page of the turns that match, newest first by Summary.When.
	Find(ctx context.Context, q Query) (Page, error)
	// Scan visits every turn that matches, in any order, ignoring the query's
	// Limit and Cursor. Calls of visit never overlap, and it must keep neither
	// the summary nor its lists, whose memory is used again. Its strings may be kept.
	Scan(ctx context.Context, q Query, visit func(*trace.Summary) error) error
}

// Cutoffs are the times, by Summary.Logged, before which turns expire. A zero
// time expires nothing, and a held turn never expires.
type Cutoffs struct {
	Ordinary events.Time
	Notable  events.Time // Error traces, and those with a destructive call.
}

// Query selects turns. Every field that is set must match.
type Query struct {
	Since, Until events.Time // By Summary.When; Until is left out.
	TracePrefix  string      // Hex digits that the trace id begins with.
	Session      string
	Agent        string
	User         string
	Service      string
	Environment  string
	// Status Error matches every error trace, whatever its root's status.
	Status      events.Status
	Kept        *bool
	Tool        string
	Model       string
	MinRisk     events.Risk
	MinDuration time.Duration
	MinTokens   int64 // Input and output together.
	// Where is a last test that no index helps with, such as cost.
	Where func(*trace.Summary) bool

	// These look inside spans, so they match only kept turns.
	SpanPrefix string            // Hex digits that a span's id begins with.
	Attrs      map[string]string // Each is an attribute of some span, compared as text.
	Text       string            // Found in some span's inputs, in any case.

	Limit  int    // Default DefaultLimit, at most MaxLimit.
	Cursor string // Page.Next of the page before.
}

// Page sizes.
const (
	DefaultLimit = 50
	MaxLimit     = 1000
)

// Page is part of a listing.
type Page struct {
	Summaries []trace.Summary
	Next      string // Empty on the last page.
}
