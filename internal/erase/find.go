package erase

import (
	"context"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// finding is where a request's sessions are.
type finding struct {
	store    sinks.Store
	sessions map[string]bool
	digests  map[events.SessionDigest]bool
	// elsewhere holds the traces that are logged under another key than their session's.
	elsewhere   traceSet
	sessionless map[events.TraceID]bool // The user's turns that no tombstone can cover.
	unread      uint64                  // Where in the log the search for open traces goes on.

	frames, notes map[uint64]bool
	partitions    []int
	stored        int
	othersStored  int // Those of the stored turns that are another user's.

	replicated bool
	trimmed    []string // Streams.
}

func (f *finding) covers(session events.SessionDigest) bool { return f.digests[session] }

// traceSet holds traces by the key that they are logged under.
type traceSet map[string]map[events.TraceID]bool

func (s traceSet) add(key string, id events.TraceID) {
	if s[key] == nil {
		s[strings.Clone(key)] = map[events.TraceID]bool{}
	}
	s[key][id] = true
}

func (e *Eraser) find(ctx context.Context, req Request) (f *finding, err error) {
	f = &finding{
		sessions: map[string]bool{}, digests: map[events.SessionDigest]bool{}, elsewhere: traceSet{},
		sessionless: map[events.TraceID]bool{}, frames: map[uint64]bool{}, notes: map[uint64]bool{},
	}
	if f.store, err = e.Store(); err != nil {
		return nil, err
	}
	if f.unread, err = e.openFloor(ctx); err != nil {
		return nil, err
	}
	user := e.Redactor.Identity(req.User)
	if req.Session != "" {
		f.sessions[req.Session] = true
	} else if err := e.findSessions(ctx, f, user); err != nil {
		return nil, err
	}
	for session := range f.sessions {
		if f.digests[events.Digest(session)] = true; f.store == nil {
			continue
		}
		err := f.store.Scan(ctx, sinks.Query{Session: session}, func(s *trace.Summary) error {
			if f.stored++; s.Key != bus.Key(session) && bus.ValidKey(s.Key) {
				f.elsewhere.add(s.Key, s.ID)
			}
			if user != "" && s.User != "" && s.User != user {
				f.othersStored++
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	for _, stream := range []bus.Stream{e.Bus.Events(), e.Bus.Traces()} {
		info, err := stream.Info(ctx)
		if err != nil {
			return nil, err
		}
		if f.replicated = info.Config.Replicas > 1; info.State.FirstSeq > 1 {
			f.trimmed = append(f.trimmed, stream.Name)
		}
	}
	return f, e.findFrames(ctx, f)
}

// findSessions asks the store for a user's sessions, and reads all the log: it
// has those that the store has not got yet, or has lost to an erasure that was cut short.
func (e *Eraser) findSessions(ctx context.Context, f *finding, user string) error {
	if f.store != nil {
		err := f.store.Scan(ctx, sinks.Query{User: user}, func(s *trace.Summary) error {
			if s.Session == "" {
				f.sessionless[s.ID] = true
			} else {
				f.sessions[strings.Clone(s.Session)] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	unnamed := traceSet{}
	_, err := e.scanLog(ctx, 1, func(key string, frame *events.Frame) {
		var checked *events.Source
		for i := range frame.Heads {
			h := &frame.Heads[i]
			switch {
			case h.Source == checked || e.Redactor.Identity(h.Source.User) != user:
				checked = h.Source
			case frame.Session != "":
				f.sessions[strings.Clone(frame.Session)] = true
				return
			case events.IsTraceKey(key):
				unnamed.add(key, h.Trace)
			}
		}
	})
	if err != nil {
		return err
	}
	return e.sessionsOf(ctx, unnamed, func(_ string, id events.TraceID, sessions []string) {
		if len(sessions) == 0 {
			f.sessionless[id] = true
		}
		for _, session := range sessions {
			f.sessions[session] = true
		}
	})
}

// findUnlinked adds the sessions' OTLP traces that are still open, since only closing links one to its session.
func (e *Eraser) findUnlinked(ctx context.Context, f *finding) (err error) {
	named := traceSet{}
	f.unread, err = e.scanLog(ctx, f.unread, func(key string, frame *events.Frame) {
		if events.IsTraceKey(key) && f.sessions[frame.Session] {
			for i := range frame.Heads {
				named.add(key, frame.Heads[i].Trace)
			}
		}
	})
	if err != nil {
		return err
	}
	return e.sessionsOf(ctx, named, func(key string, id events.TraceID, sessions []string) {
		// One that names another session too may be that one's turn.
		if !slices.ContainsFunc(sessions, func(session string) bool { return !f.sessions[session] }) {
			f.elsewhere.add(key, id)
		}
	})
}

// scanLog visits the frames from a place in the log to its end, and returns the place after that.
func (e *Eraser) scanLog(ctx context.Context, from uint64, visit func(key string, frame *events.Frame)) (uint64, error) {
	var frame events.Frame
	err := e.Bus.Events().Scan(ctx, ">", from, bus.End, func(m bus.Message) error {
		if from = m.Seq + 1; bus.ValidKey(m.Key()) && frame.Decode(m.Data) == nil {
			visit(m.Key(), &frame)
		}
		return nil
	})
	return from, err
}

// sessionsOf visits each trace with the sessions that its frames name. In OTLP, only some of them do.
func (e *Eraser) sessionsOf(ctx context.Context, traces traceSet, visit func(key string, id events.TraceID, sessions []string)) error {
	var frame events.Frame
	for key, ids := range traces {
		sessions := map[events.TraceID][]string{}
		err := e.Bus.ScanKey(ctx, key, 1, bus.End, func(m bus.Message) error {
			_ = frame.Decode(m.Data) // One that does not decode has no heads.
			for i := range frame.Heads {
				if id := frame.Heads[i].Trace; ids[id] && frame.Session != "" && !slices.Contains(sessions[id], frame.Session) {
					sessions[id] = append(sessions[id], strings.Clone(frame.Session))
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		for id := range ids {
			visit(key, id, sessions[id])
		}
	}
	return nil
}

// openFloor returns a place in the log before every frame of an open trace.
func (e *Eraser) openFloor(ctx context.Context) (floor uint64, err error) {
	partitions, err := e.Bus.Partitions(ctx)
	floor = bus.End
	for p := 0; p < partitions && err == nil; p++ {
		var head *commit.Record
		if head, _, err = commit.Head(ctx, commit.NewStore(e.Bus, p)); err == nil {
			floor = min(floor, head.Snapshot.Floor)
		}
	}
	return floor, err
}

// findFrames adds the sessions' messages in the log, and the notes about them.
func (e *Eraser) findFrames(ctx context.Context, f *finding) error {
	if err := e.findUnlinked(ctx, f); err != nil {
		return err
	}
	partitions, err := e.Bus.Partitions(ctx)
	if err != nil {
		return err
	}
	var frame events.Frame
	scan := func(key string, belongs func() bool) error {
		if p := bus.Partition(key, partitions); !slices.Contains(f.partitions, p) {
			f.partitions = append(f.partitions, p)
		}
		return e.Bus.ScanKey(ctx, key, 1, bus.End, func(m bus.Message) error {
			if _ = frame.Decode(m.Data); belongs() {
				f.frames[m.Seq] = true
			}
			return nil
		})
	}
	for session := range f.sessions {
		err := scan(bus.Key(session), func() bool {
			for i := range frame.Heads {
				if h := &frame.Heads[i]; h.Kind == events.Link && bus.ValidKey(h.Name) {
					f.elsewhere.add(h.Name, h.Trace)
				}
			}
			return true
		})
		if err != nil {
			return err
		}
	}
	ids := map[string]bool{}
	for key, traces := range f.elsewhere {
		for id := range traces {
			ids[id.String()] = true
		}
		err := scan(key, func() bool {
			return f.sessions[frame.Session] || slices.ContainsFunc(frame.Heads, func(h events.Head) bool { return traces[h.Trace] })
		})
		if err != nil {
			return err
		}
	}
	notes, err := e.Bus.AsideNotes(ctx)
	for _, note := range notes {
		if session, ok := bus.KeySession(note.Key); ok && f.covers(session) || ids[note.ID] {
			f.notes[note.Seq] = true
		}
	}
	return err
}
