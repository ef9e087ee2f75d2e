package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
)

// A peer is dead once it has been silent through this many of our own heartbeats
// that the bus took. So neither an outage nor our own pause makes others look dead.
const (
	beatEvery   = 500 * time.Millisecond
	missedBeats = 6
)

// Member is what an instance says of itself in each heartbeat.
type Member struct {
	ID         string           `json:"id"`
	Version    string           `json:"version"`
	Partitions []PartitionState `json:"partitions"`
	Extra      json.RawMessage  `json:"extra,omitzero"`
	Leaving    bool             `json:"leaving,omitzero"`
}

// PartitionState is how an owner is doing.
type PartitionState struct {
	Partition int           `json:"partition"`
	Open      int           `json:"open"`   // Traces.
	Memory    int           `json:"memory"` // Bytes that they hold.
	Lag       time.Duration `json:"lag_ns"` // The age of the oldest frame that is not yet folded in.
}

type peer struct {
	Member
	missed int
}

// Members returns the live instances by their last heartbeats, this one first.
func (in *Instance) Members() []Member {
	in.mu.Lock()
	defer in.mu.Unlock()
	members := []Member{in.self}
	for _, p := range in.peers {
		members = append(members, p.Member)
	}
	slices.SortFunc(members[1:], func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return members
}

// beat publishes to a stream, so that its acknowledgement shows that the bus takes writes.
func (in *Instance) beat(ctx context.Context, leaving bool) error {
	self := Member{ID: in.config.ID, Version: in.config.Version, Partitions: []PartitionState{}, Leaving: leaving}
	if in.config.Extra != nil {
		self.Extra, _ = json.Marshal(in.config.Extra())
	}
	in.mu.Lock()
	for p := range in.partitions {
		if o := in.owners[p]; o != nil {
			self.Partitions = append(self.Partitions, o.state())
		}
	}
	in.self = self
	in.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, 2*beatEvery)
	defer cancel()
	data, err := json.Marshal(self)
	if err == nil {
		_, err = in.config.Bus.JS.Publish(ctx, in.config.Bus.Subject("members", self.ID), data)
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.lastBeat = err
	return err
}

// listen hears heartbeats as they are published, without a consumer that could fail apart from the bus.
func (in *Instance) listen() (stop func(), err error) {
	sub, err := in.config.Bus.Conn.Subscribe(in.config.Bus.Subject("members", "*"), func(m *nats.Msg) { in.hear(m.Data) })
	return func() { _ = sub.Unsubscribe() }, err
}

// join learns of the others from their stored heartbeats, rather than by waiting for their next.
func (in *Instance) join(ctx context.Context) error {
	b := in.config.Bus
	own, err := b.Members().Last(ctx, b.Subject("members", in.config.ID))
	if err != nil {
		return err
	}
	return b.Members().Scan(ctx, b.Subject("members", "*"), 1, bus.End, func(m bus.Message) error {
		if own.Time.Sub(m.Time) < missedBeats*beatEvery {
			in.hear(m.Data)
		}
		return nil
	})
}

func (in *Instance) hear(heartbeat []byte) {
	var m Member
	if json.Unmarshal(heartbeat, &m) != nil || m.ID == in.config.ID {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	old := in.peers[m.ID]
	if in.peers[m.ID] = (&peer{Member: m}); m.Leaving {
		delete(in.peers, m.ID)
	}
	if old == nil || m.Leaving || len(m.Partitions) < len(old.Partitions) {
		signal(in.changed)
	}
}

// agePeers returns the time until the next heartbeat.
func (in *Instance) agePeers() time.Duration {
	in.mu.Lock()
	defer in.mu.Unlock()
	for id, p := range in.peers {
		if p.missed++; p.missed >= missedBeats {
			in.config.Log.Warn("an assembler has gone silent; sharing out its partitions", "instance", id)
			delete(in.peers, id)
		}
	}
	if len(in.peers) == 0 { // A newcomer is answered at once all the same.
		return 2 * beatEvery
	}
	return beatEvery
}
