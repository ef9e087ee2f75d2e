// Package erase removes sessions from every place that the pipeline keeps them.
//
// A tombstone comes first, and from then on nothing shows or assembles the
// session. The bytes follow: open state, the log, notes, stores, and last the
// records and snapshots in TRACES, which must wait for the sinks that still need them.
package erase

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/fleet"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/sinks"
)

// Config sets up an Eraser.
type Config struct {
	Bus      *bus.Bus
	Instance *fleet.Instance
	// Store returns this instance's store: nil if it has none, and an error while it cannot be reached.
	Store func() (sinks.Store, error)
	// StoreIsServer says that the store's files are a database server's, so that they cannot be overwritten.
	StoreIsServer bool
	Redactor      *redact.Redactor
	// Exporters names the places that have been sent copies.
	Exporters []string
	Log       *slog.Logger
}

// Eraser is one instance's part in erasure. Any instance can take a request.
type Eraser struct {
	Config
	late chan uint64

	scrubbing sync.Mutex // One pass over TRACES at a time, or records would be reissued twice.

	mu      sync.Mutex
	applied map[events.SessionDigest]bool // To the store.
	untold  int                           // Turns that it gave up, and that no receipt has counted.
}

// New returns an eraser. Run must be running for requests to finish.
func New(cfg Config) *Eraser {
	return &Eraser{Config: cfg, late: make(chan uint64, lateBacklog), applied: map[events.SessionDigest]bool{}}
}

// Erase returns once nothing can be read of the sessions. After an error it can be called again.
func (e *Eraser) Erase(ctx context.Context, req Request) (*Receipt, error) {
	if (req.Session == "") == (req.User == "") {
		return nil, fmt.Errorf("%w: name either a session or a user", ErrBadRequest)
	}
	f, err := e.find(ctx, req)
	if err != nil {
		return nil, err
	}
	r := &Receipt{DryRun: req.DryRun, Sessions: append([]string{}, slices.Sorted(maps.Keys(f.sessions))...), Pending: []string{}, OtherUsersTurns: f.othersStored}
	if req.DryRun {
		err = e.foresee(ctx, f, r)
	} else {
		err = e.erase(ctx, f, r)
	}
	e.disclose(f, r)
	return r, err
}

func (e *Eraser) foresee(ctx context.Context, f *finding, r *Receipt) error {
	held, err := e.survey(ctx, f.partitions, f.covers)
	r.count("log", len(f.frames), "message")
	r.count("set aside", len(f.notes), "note")
	if f.store != nil {
		r.count(storeName(f.store.ID()), f.stored, "turn")
	}
	held.count(r)
	return err
}

func (e *Eraser) erase(ctx context.Context, f *finding, r *Receipt) error {
	// The task comes before the tombstones, so that a crash cannot leave TRACES as it is.
	task := task{Partitions: f.partitions}
	if err := e.leave(ctx, &task); err != nil {
		return err
	}
	for digest := range f.digests {
		if err := e.Bus.AddTombstone(ctx, digest); err != nil {
			return err
		}
	}
	open, err := e.Instance.Forget(ctx)
	if err != nil {
		return err
	}
	r.count("open turns", open, "turn")
	if err := e.findFrames(ctx, f); err != nil { // Those that have come since.
		return err
	}
	// In order, so that a second try still has the links to what is left: they come after it.
	for _, seq := range slices.Sorted(maps.Keys(f.frames)) {
		if err := e.Bus.Events().Overwrite(ctx, seq); err != nil {
			return err
		}
	}
	r.count("log", len(f.frames), "message")
	for seq := range f.notes {
		if err := e.Bus.Aside().Overwrite(ctx, seq); err != nil {
			return err
		}
	}
	r.count("set aside", len(f.notes), "note")
	if err := e.askStores(ctx, f, r); err != nil {
		return err
	}
	task.Partitions = f.partitions
	return e.scrub(ctx, &task, f.covers, r)
}

// disclose adds to the receipt what erasure cannot do.
func (e *Eraser) disclose(f *finding, r *Receipt) {
	r.Unreachable = []string{}
	if n := len(f.sessionless); n > 0 {
		r.Unreachable = append(r.Unreachable, fmt.Sprintf("this user's turns that name no session (%d), which stay readable until retention takes them", n))
	}
	if r.Total() == 0 {
		return
	}
	for _, name := range e.Exporters {
		r.Unreachable = append(r.Unreachable, "what exporter "+name+" has sent")
	}
	r.Unreachable = append(r.Unreachable, "backups, and what your own consumers have read")
	r.pend("a session's id, though none of its events, may stay in the log's index file until the server rewrites that, within minutes")
	if f.store != nil && e.StoreIsServer {
		r.pend("the database server holds deleted rows in its free space and its own logs, until it reuses them")
	}
	if f.replicated {
		r.pend("the cluster's Raft logs hold recent messages until they are compacted")
	}
	for _, stream := range f.trimmed {
		r.pend("any messages that retention has trimmed from %s may lie in its oldest block file, until the rest of that is trimmed", stream)
	}
}
