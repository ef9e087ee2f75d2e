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
	question, _ := json.Marshal(slices.Collect(maps.Keys(f.digests)))
	turns := map[string]int{}
	for i, member := range e.Instance.Members() {
		var a storeAnswer
		var err error
		if i == 0 { // This one, which must not fail.
			if a, err = e.applyTo(ctx, f.digests); err != nil {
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
	if f.store != nil { // Run, here or elsewhere, may have been quicker than the question.
		turns[storeName(f.store.ID())] = max(turns[storeName(f.store.ID())], f.stored)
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
	_ = json.Unmarshal(m.Data, &asked) // It only chooses what is counted: the tombstones say what is erased.
	counted := map[events.SessionDigest]bool{}
	for _, session := range asked {
		counted[session] = true
	}
	a, _ := e.applyTo(ctx, counted) // Run tries again, and logs why.
	data, _ := json.Marshal(a)
	_ = m.Respond(data)
}

// applyTo gives the store every tombstone that it lacks, and says how many turns of the counted sessions went.
func (e *Eraser) applyTo(ctx context.Context, counted map[events.SessionDigest]bool) (a storeAnswer, err error) {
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
	if e.applied == nil {
		known, err := store.Erased(ctx)
		if err != nil {
			return a, err
		}
		e.applied = map[events.SessionDigest]int{}
		for _, session := range known {
			e.applied[session] = 0
		}
	}
	for _, session := range tombstones {
		// One that is asked for is erased again, in case the last try was cut short.
		if _, done := e.applied[session]; !done || counted[session] {
			n, err := store.Erase(ctx, session)
			if err != nil {
				return a, err
			}
			e.applied[session] += n
		}
		if counted[session] {
			a.Turns += e.applied[session]
			e.applied[session] = 0
		}
	}
	a.Store = store.ID()
	return a, nil
}
