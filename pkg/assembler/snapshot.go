package assembler

import (
	"fmt"
	"math"
	"unique"

	"github.com/spanloom/spanloom/internal/wire"
	"github.com/spanloom/spanloom/pkg/trace"
)

const (
	snapshotVersion = 1
	unlimited       = math.MaxInt32
)

// Snapshot returns the assembler's state, and the floor: the oldest message of
// the log that a successor would need. It holds positions, not frames, so it
// is small. Take it right after Ready, and commit the two together.
func (a *Assembler) Snapshot() (data []byte, floor uint64) {
	floor = a.cursor + 1
	turns := make([]*turn, 0, len(a.turns))
	for _, c := range a.closed.queue {
		if t := c.turn; t.state == nil && t.prior.log.Last == c.last && a.turns[t.id] == t {
			turns = append(turns, t)
		}
	}
	for _, t := range a.openTurns() {
		turns = append(turns, t)
		for _, ref := range t.refs {
			if ref.seq > 0 && !t.holds(&ref) {
				floor = min(floor, ref.seq)
			}
		}
	}
	c := wire.Writer(nil)
	a.fields(c, &turns)
	return c.Bytes(), floor
}

// holds reports whether a frame is in snapshots rather than left to the log.
func (t *turn) holds(r *ref) bool { return r.seq < t.pinned && r.data != nil }

// Restore returns an assembler in the state of a snapshot. Call Recover with each
// result committed since, and then Step with the messages after its Cursor.
func Restore(cfg Config, snapshot []byte) (*Assembler, error) {
	a := New(cfg)
	var turns []*turn
	c := wire.Reader(snapshot)
	if a.fields(c, &turns); c.Err() != nil {
		return nil, fmt.Errorf("decode snapshot: %w", c.Err())
	}
	for _, t := range turns {
		if t.state == nil {
			a.closed.add(t)
			continue
		}
		a.open++
		a.refs += len(t.refs)
		for _, ref := range t.refs {
			a.cached += len(ref.data)
		}
		a.arm(t)
	}
	return a, nil
}

// Recover notes a result that was committed after the snapshot, so that the
// frames in it are passed over. Nothing is judged again: a successor with other
// settings cannot swallow a result, or give it twice.
func (a *Assembler) Recover(s *trace.Summary) {
	t := a.turns[s.ID]
	if t == nil {
		t = a.addTurn(s.ID, s.Key)
		t.began, t.firstSeq = s.Start, s.Log.First
	}
	if t.state != nil {
		a.drop(t)
	}
	t.prior = outcomeOf(s)
	t.prior.verdict.Reason = intern(s.Reason)
	a.closed.add(t)
}

// intern keeps a short string from holding on to the whole buffer that it was decoded from.
func intern(s string) string { return unique.Make(s).Value() }

func (a *Assembler) fields(c *wire.Codec, turns *[]*turn) {
	r := c.Begin()
	c.Version("snapshot", snapshotVersion)
	wire.Int(c, &a.cursor)
	wire.Int(c, &a.logTime)
	wire.Int(c, &a.now)
	wire.Int(c, &a.closed.horizon)
	c.Packed(unlimited, func(c *wire.Codec) { wire.List(c, turns, unlimited, a.turnFields) })
	c.End(r)
}

func (a *Assembler) turnFields(slot **turn, c *wire.Codec) {
	r := c.Begin()
	var name turn
	var key string
	if !c.Reading() {
		name.id, key = (*slot).id, (*slot).session.key
	}
	c.ID(name.id[:])
	if c.String(&key); c.Reading() {
		*slot = a.addTurn(name.id, key)
	}
	t := *slot
	wire.Int(c, &t.began)
	wire.Int(c, &t.firstSeq)
	t.prior.fields(c)
	wire.Optional(c, &t.state, (*state).fields)
	wire.Int(c, &t.firstIndex)
	c.Bool(&t.exclusive)
	t.session.ended.fields(c)
	c.End(r)
}

func (o *outcome) fields(c *wire.Codec) {
	r := c.Begin()
	o.log.Fields(c)
	o.verdict.Fields(c)
	wire.Int(c, &o.revision)
	wire.Int(c, &o.events)
	c.Bool(&o.evicted)
	c.End(r)
	if c.Reading() {
		o.verdict.Reason = intern(o.verdict.Reason)
	}
}

func (k *cut) fields(c *wire.Codec) {
	r := c.Begin()
	wire.Int(c, &k.at)
	wire.Int(c, &k.seq)
	c.End(r)
}

func (s *state) fields(c *wire.Codec) {
	if c.Reading() {
		s.timer = -1
	}
	r := c.Begin()
	wire.Int(c, &s.pinned)
	wire.List(c, &s.refs, unlimited, func(f *ref, c *wire.Codec) {
		r := c.Begin()
		wire.Int(c, &f.seq)
		wire.List(c, &f.adopted, unlimited, func(i *uint16, c *wire.Codec) { wire.Int(c, i) })
		if f.seq < s.pinned {
			c.Binary(&f.data)
		}
		c.End(r)
	})
	s.log.Fields(c)
	wire.Int(c, &s.logged)
	wire.Int(c, &s.size)
	wire.Int(c, &s.heard)
	c.ID(s.rootAlias[:])
	for _, b := range [...]*bool{&s.native, &s.started, &s.changed, &s.watched, &s.counted, &s.forced, &s.inferred, &s.recalled} {
		c.Bool(b)
	}
	wire.Int(c, &s.flags)
	s.cut.fields(c)
	c.End(r)
}
