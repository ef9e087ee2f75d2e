// Package memory is a store that lasts as long as its process, for tests and
// short runs. When it is full it forgets whole traces, those written longest
// ago first, and held ones only when nothing else is left.
package memory

import (
	"cmp"
	"container/list"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// The bounds of a store, unless its Config says otherwise.
const (
	DefaultMaxTraces = 100_000
	DefaultMaxBytes  = 256 << 20
)

// Config bounds a store. The trace written last stays, whatever its size.
type Config struct {
	MaxTraces int
	MaxBytes  int // Of encoded turns and their index.
}

// Store is a sinks.Store in memory.
type Store struct {
	id     string
	config Config

	mu           sync.RWMutex
	turns        map[events.TraceID]*list.Element
	unheld, held list.List // Of *turn, in order of writing.
	index        index
	seq          int         // Of the turn written last.
	latest       events.Time // Of all that were ever written.
	bytes        int
	erased       core.Tombstones
	mark         int64
}

// turn never changes, so it can be read outside the lock.
type turn struct {
	core.Row
	core.Position
	logged  events.Time
	class   core.Class
	session events.SessionDigest
	terms   []core.Term // Sorted.
	seq     int
	ceiling events.Time // No turn written before it is later.
}

func (t *turn) size() int {
	const overhead, eachTerm = 256, 48
	return overhead + len(t.Summary) + len(t.Spans) + eachTerm*len(t.terms)
}

func (t *turn) has(term core.Term) bool {
	_, found := slices.BinarySearch(t.terms, term)
	return found
}

func (t *turn) mayMatch(f *core.Filter) bool {
	return f.From <= t.When && t.When <= f.To && f.Traces.Has(t.ID[:]) &&
		(!slices.ContainsFunc(f.Terms, func(term core.Term) bool { return !t.has(term) }) || t.has(core.Unlisted))
}

// New returns an empty store.
func New(config Config) *Store {
	config.MaxTraces, config.MaxBytes = cmp.Or(config.MaxTraces, DefaultMaxTraces), cmp.Or(config.MaxBytes, DefaultMaxBytes)
	return &Store{
		id: core.NewID(), config: config, turns: map[events.TraceID]*list.Element{}, erased: core.Tombstones{},
		index: index{byTerm: map[core.Term][]*turn{}},
	}
}

// ID implements sinks.Store.
func (s *Store) ID() string { return s.id }

// RaiseMark implements sinks.Store.
func (s *Store) RaiseMark(ctx context.Context, mark int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mark = max(s.mark, mark)
	return s.mark, ctx.Err()
}

// Close does nothing.
func (s *Store) Close() error { return nil }

// Write implements sinks.Sink.
func (s *Store) Write(ctx context.Context, results []trace.Result) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var buffer core.Row
	for _, u := range core.Updates(results, s.erased) {
		t, err := u.Apply(s.row(u.ID))
		if err != nil {
			return err
		}
		if t != nil {
			buffer.Encode(t)
			terms := core.AppendTracePrefixes(core.TermList(t), t.ID)
			slices.Sort(terms)
			s.put(&turn{
				Row:      core.Row{Summary: slices.Clone(buffer.Summary), Spans: slices.Clone(buffer.Spans)},
				Position: core.PositionOf(&t.Summary), logged: t.Logged, class: core.ClassOf(&t.Summary),
				session: events.Digest(t.Session), terms: slices.Compact(terms),
			})
		}
	}
	return nil
}

func (s *Store) row(id events.TraceID) core.Row {
	if e := s.turns[id]; e != nil {
		return e.Value.(*turn).Row
	}
	return core.Row{}
}

func (s *Store) queue(t *turn) *list.List {
	if t.class == core.Held {
		return &s.held
	}
	return &s.unheld
}

func (s *Store) put(t *turn) {
	if old := s.turns[t.ID]; old != nil {
		s.remove(old)
	}
	s.bytes += t.size()
	for len(s.turns) > 0 && (len(s.turns) >= s.config.MaxTraces || s.bytes > s.config.MaxBytes) {
		s.remove(cmp.Or(s.unheld.Front(), s.held.Front()))
	}
	s.seq, s.latest = s.seq+1, max(s.latest, t.When)
	t.seq, t.ceiling = s.seq, s.latest
	s.turns[t.ID] = s.queue(t).PushBack(t)
	s.index.add(t)
}

func (s *Store) remove(e *list.Element) {
	t := e.Value.(*turn)
	s.queue(t).Remove(e)
	delete(s.turns, t.ID)
	s.index.remove(t)
	s.bytes -= t.size()
}

func (s *Store) removeIf(gone func(*turn) bool) int {
	before := len(s.turns)
	for _, t := range slices.Clone(s.index.all) {
		if gone(t) {
			s.remove(s.turns[t.ID])
		}
	}
	return before - len(s.turns)
}

// Trace implements sinks.Reader.
func (s *Store) Trace(ctx context.Context, id events.TraceID) (trace.Trace, error) {
	if err := ctx.Err(); err != nil {
		return trace.Trace{}, err
	}
	s.mu.RLock()
	row := s.row(id)
	s.mu.RUnlock()
	return row.Decode()
}

func (s *Store) search(ctx context.Context, f *core.Filter, offer func(core.Row) error) error {
	s.mu.RLock()
	candidates := s.index.candidates(f)
	s.mu.RUnlock()
	for _, t := range slices.Backward(candidates) {
		if t.ceiling < f.From {
			break
		}
		if !t.mayMatch(f) {
			continue
		}
		if err := cmp.Or(ctx.Err(), offer(t.Row)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Find implements sinks.Reader.
func (s *Store) Find(ctx context.Context, q sinks.Query) (sinks.Page, error) {
	return core.Find(ctx, q, s.search)
}

// Scan implements sinks.Reader.
func (s *Store) Scan(ctx context.Context, q sinks.Query, visit func(*trace.Summary) error) error {
	return core.Scan(ctx, q, s.search, visit)
}

// Expire implements sinks.Store.
func (s *Store) Expire(ctx context.Context, cutoffs sinks.Cutoffs) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	expiry := core.Expiry(cutoffs)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.removeIf(func(t *turn) bool {
		before, expires := expiry[t.class]
		return expires && t.logged < before
	}), nil
}

// Erase implements sinks.Store.
func (s *Store) Erase(ctx context.Context, sessions ...events.SessionDigest) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.erased, core.NewTombstones(sessions))
	return s.removeIf(func(t *turn) bool { return s.erased[t.session] }), nil
}

// Erased implements sinks.Store.
func (s *Store) Erased(ctx context.Context) ([]events.SessionDigest, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Collect(maps.Keys(s.erased)), ctx.Err()
}
