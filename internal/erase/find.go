package erase

import (
	"context"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/pkg/bus"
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
	elsewhere map[string]map[events.TraceID]bool

	frames, notes       map[uint64]bool
	partitions          []int
	stored, sessionless int

	replicated bool
	trimmed    []string // Streams.
}

func (f *finding) covers(session events.SessionDigest) bool { return f.digests[session] }

func (f *finding) addTrace(key string, id events.TraceID) {
	if f.elsewhere[key] == nil {
		f.elsewhere[key] = map[events.TraceID]bool{}
	}
	f.elsewhere[key][id] = true
}

func (e *Eraser) find(ctx context.Context, req Request) (f *finding, err error) {
	f = &finding{
		sessions: map[string]bool{}, digests: map[events.SessionDigest]bool{}, elsewhere: map[string]map[events.TraceID]bool{},
		frames: map[uint64]bool{}, notes: map[uint64]bool{},
	}
	if f.store, err = e.Store(); err != nil {
		return nil, err
	}
	if req.Session != "" {
		f.sessions[req.Session] = true
	} else if err := e.findSessions(ctx, f, e.Redactor.Identity(req.User)); err != nil {
		return nil, err
	}
	for session := range f.sessions {
		if f.digests[events.Digest(session)] = true; f.store == nil {
			continue
		}
		err := f.store.Scan(ctx, sinks.Query{Session: session}, func(s *trace.Summary) error {
			if f.stored++; s.Key != bus.Key(session) && bus.ValidKey(s.Key) {
				f.addTrace(strings.Clone(s.Key), s.ID)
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

// findSessions asks the store for a user's sessions, and the log for those that the store does not have yet.
func (e *Eraser) findSessions(ctx context.Context, f *finding, user string) (err error) {
	from := uint64(1)
	if f.store != nil {
		// The floor comes first: what closes in between is then seen twice, rather than never.
		if from, err = e.openFloor(ctx); err != nil {
			return err
		}
		err = f.store.Scan(ctx, sinks.Query{User: user}, func(s *trace.Summary) error {
			if s.Session == "" {
				f.sessionless++
			} else {
				f.sessions[strings.Clone(s.Session)] = true
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	var frame events.Frame
	return e.Bus.Events().Scan(ctx, ">", from, bus.End, func(m bus.Message) error {
		_ = frame.Decode(m.Data) // One that does not decode has no heads.
		var last *events.Source
		for i := range frame.Heads {
			if source := frame.Heads[i].Source; source != last && frame.Session != "" && e.Redactor.Identity(source.User) == user {
				f.sessions[frame.Session] = true
			}
			last = frame.Heads[i].Source
		}
		return nil
	})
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
					f.addTrace(h.Name, h.Trace)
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
