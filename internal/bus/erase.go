package bus

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/pkg/events"
)

// tombstones is a connection's copy of those in NOTES.
type tombstones struct {
	reading sync.Mutex
	read    Position
	set     atomic.Pointer[map[events.SessionDigest]bool] // Replaced, never changed: it is read for every frame.
}

// AddTombstone marks a session as erased, for good.
func (b *Bus) AddTombstone(ctx context.Context, session events.SessionDigest) error {
	if _, err := b.Put(ctx, b.Subject("notes", "erased", session.String()), nil); err != nil {
		return fmt.Errorf("write the tombstone: %w", err)
	}
	return nil
}

// Tombstones returns the sessions that have been erased. It reads only what is new since the last call.
func (b *Bus) Tombstones(ctx context.Context) ([]events.SessionDigest, error) {
	t := &b.tombstones
	t.reading.Lock()
	defer t.reading.Unlock()
	set, read := map[events.SessionDigest]bool{}, t.read
	// A stream that was made anew uses its sequence numbers again.
	last, err := b.Notes().Get(ctx, read.Seq)
	if err != nil && !errors.Is(err, ErrNoMessage) {
		return nil, fmt.Errorf("read the tombstones: %w", err)
	}
	if last.Position != read {
		read = Position{}
	}
	err = b.Notes().Scan(ctx, b.Subject("notes", "erased", "*"), read.Seq+1, End, func(m Message) error {
		if session, ok := KeySession("~" + m.Key()); ok {
			set[session] = true
		}
		read = m.Position
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the tombstones: %w", err)
	}
	if known := t.set.Load(); known != nil {
		maps.Copy(set, *known)
	}
	t.set.Store(&set)
	t.read = read
	return slices.Collect(maps.Keys(set)), nil
}

// Erased reports whether a session had a tombstone at the last call of Tombstones.
func (b *Bus) Erased(session events.SessionDigest) bool {
	set := b.tombstones.set.Load()
	return set != nil && (*set)[session]
}

// KeySession returns the session that owns a key. None owns a trace key.
func KeySession(key string) (session events.SessionDigest, ok bool) {
	digits, hashed := strings.CutPrefix(key, "~")
	if !hashed {
		return events.Digest(key), true
	}
	if len(digits) != hex.EncodedLen(len(session)) {
		return session, false
	}
	_, err := hex.Decode(session[:], []byte(digits))
	return session, err == nil
}

// Overwrite deletes a message and overwrites its bytes on disk, which holds up
// the stream for tens of milliseconds. A message that is already gone is no error.
func (s Stream) Overwrite(ctx context.Context, seq uint64) error {
	ctx, cancel := context.WithTimeout(ctx, 2*RequestTimeout)
	defer cancel()
	stream, err := s.bus.JS.Stream(ctx, s.Name)
	if err == nil {
		err = stream.SecureDeleteMsg(ctx, seq)
	}
	if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) {
		if _, getErr := s.askLeader(ctx, getRequest{Seq: seq}); errors.Is(getErr, ErrNoMessage) {
			return nil
		}
	}
	if err != nil {
		return fmt.Errorf("overwrite message %d of %s: %w", seq, s.Name, explain(err))
	}
	return nil
}
