package erase

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
)

// How long another instance gets to erase from its store. It goes on after that, and the receipt says so.
const storeTimeout = time.Minute

// storeAnswer is an instance's word that its store has applied the tombstones.
type storeAnswer struct {
	Store string `json:"store"` // Its id, or empty without one.
	Turns int    `json:"turns"`
}

func storeName(id string) string { return "store-" + id }

// askStores goes to every instance, since each may have a store of its own.
func (e *Eraser) askStores(ctx context.Context, f *finding, r *Receipt) error {
	sessions := slices.Collect(maps.Keys(f.digests))
	question, _ := json.Marshal(sessions)
	turns := map[string]int{}
	for i, member := range e.Instance.Members() {
		var a storeAnswer
		var err error
		if i == 0 { // This one, which must not fail.
			if a, err = e.applyTo(ctx, sessions); err != nil {
				return err
			}
		} else {
			ctx, cancel := context.WithTimeout(ctx, storeTimeout)
			if reply, err := e.Bus.Conn.RequestWithContext(ctx, e.askSubject(member.ID), question); err == nil {
				_ = json.Unmarshal(reply.Data, &a)
			}
			cancel()
		}
		if a.Store != "" {
			turns[storeName(a.Store)] += a.Turns
		}
	}
	if f.store != nil { // It was counted beforehand, so other erasures play no part.
		turns[storeName(f.store.ID())] = f.stored
	}
	for _, name := range slices.Sorted(maps.Keys(turns)) {
		r.count(name, turns[name], "turn")
	}
	feeds, err := consumer.List(ctx, e.Bus)
	for _, feed := range feeds {
		if _, answered := turns[feed.Name]; !answered && strings.HasPrefix(feed.Name, storeName("")) {
			r.pend("%s did not answer, and erases the sessions when an assembler next has it open", feed.Name)
		}
	}
	return err
}

func (e *Eraser) askSubject(instance string) string { return e.Bus.Subject("ask", "erase", instance) }

func (e *Eraser) answer(ctx context.Context, m *nats.Msg) {
	var asked []events.SessionDigest
	_ = json.Unmarshal(m.Data, &asked) // The tombstones say what is erased, not the question.
	a, _ := e.applyTo(ctx, asked)      // Run tries again, and logs why.
	data, _ := json.Marshal(a)
	_ = m.Respond(data)
}

// applyTo gives the store the tombstones that it lacks, and again those that are asked for, in case the
// last try was cut short. To one who asks, it says how many turns have gone since it last said so.
func (e *Eraser) applyTo(ctx context.Context, asked []events.SessionDigest) (a storeAnswer, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	tombstones, err := e.Bus.Tombstones(ctx)
	if err != nil {
		return a, err
	}
	store, err := e.Store()
	if store == nil {
		return a, err
	}
	if len(e.applied) == 0 && len(tombstones) > 0 {
		known, err := store.Erased(ctx)
		if err != nil {
			return a, err
		}
		e.markApplied(known, true)
	}
	e.markApplied(asked, false)
	if due := slices.DeleteFunc(tombstones, func(s events.SessionDigest) bool { return e.applied[s] }); len(due) > 0 {
		n, err := store.Erase(ctx, due...)
		if err != nil {
			return a, err
		}
		e.markApplied(due, true)
		e.untold += n
	}
	if a = (storeAnswer{store.ID(), e.untold}); asked != nil {
		e.untold = 0
	}
	return a, nil
}

func (e *Eraser) markApplied(sessions []events.SessionDigest, applied bool) {
	for _, session := range sessions {
		e.applied[session] = applied
	}
}
