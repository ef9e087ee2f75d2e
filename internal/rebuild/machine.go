package rebuild

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// An assembler takes a long step in time for an outage of the bus. The log
// cannot tell that from a quiet spell, so a rebuild walks through both at this pace.
const tick = 250 * time.Millisecond

// machine is the assemblers of all partitions.
type machine struct {
	state      State
	partitions []*partition
}

type partition struct {
	*assembler.Assembler
	job   *Job
	now   events.Time
	inbox []bus.Message
}

func (j *Job) restore(ctx context.Context, from State) (*machine, error) {
	n, err := j.Bus.Partitions(ctx)
	if err != nil {
		return nil, err
	}
	if from.Snapshots != nil && len(from.Snapshots) != n {
		return nil, errors.New("the log is no longer the one that this rebuild began on: it has another number of partitions")
	}
	cfg := j.Assembler
	cfg.Memory, cfg.Erased = cmp.Or(cfg.Memory, assembler.DefaultMemory)/n, j.Bus.Erased
	m := &machine{state: from}
	m.state.Snapshots = nil
	for i := range n {
		p := &partition{Assembler: assembler.New(cfg), job: j, now: from.Cursor.Time}
		if from.Snapshots != nil {
			if p.Assembler, err = assembler.Restore(cfg, from.Snapshots[i]); err != nil {
				return nil, err
			}
		}
		m.partitions = append(m.partitions, p)
	}
	return m, nil
}

func (m *machine) checkpoint() State {
	s := m.state
	for _, p := range m.partitions {
		snapshot, _ := p.Snapshot()
		s.Snapshots = append(s.Snapshots, snapshot)
	}
	return s
}

// fold assembles a batch, the partitions side by side, and adds to out the results that are wanted.
func (m *machine) fold(ctx context.Context, in input, out *output) error {
	for i := range in.messages {
		p := m.partitions[uint(in.messages[i].Partition())%uint(len(m.partitions))]
		p.inbox = append(p.inbox, in.messages[i])
	}
	until := in.upTo.Time
	if in.last {
		until = m.state.Now
	}
	var group errgroup.Group
	for _, p := range m.partitions {
		group.Go(func() error { return p.fold(ctx, until) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s, total := &m.state, 0
	s.Cursor, s.Trimmed, s.Running = in.upTo, s.Trimmed+in.trimmed, 0
	for _, p := range m.partitions {
		total += p.Pending()
	}
	out.results = slices.Grow(out.results, total)
	for _, p := range m.partitions {
		ready := p.Ready()
		s.Undecodable, s.Running = s.Undecodable+len(ready.Aside), s.Running+p.OpenCount()
		for i := range ready.Results {
			if r := &ready.Results[i]; s.admit(r) {
				out.results, out.spans = append(out.results, *r), out.spans+len(r.Spans)
			}
		}
	}
	out.state, out.batches = m.state, out.batches+1
	return nil
}

// admit reports whether a result is wanted, and if so counts it.
func (s *State) admit(r *trace.Result) bool {
	if r.Log.Last < s.Wanted.First || r.Log.First > s.Wanted.Last {
		return false
	}
	if r.Replaces != nil && r.Replaces.Log.Last < s.Wanted.First {
		r.Replaces, r.Changes = nil, nil // The sink has not had that revision.
	}
	s.Add(r)
	return true
}

// Add counts what a result adds to those before it.
func (c *Counts) Add(r *trace.Result) {
	if r.Replaces == nil {
		c.Turns++
	}
	if r.Kept && (r.Replaces == nil || !r.Replaces.Kept) {
		c.Kept++
	}
	for i := range r.Spans {
		if r.Change(i) == trace.Added {
			c.Spans++
		}
	}
}

func (p *partition) fold(ctx context.Context, until events.Time) error {
	for _, m := range p.inbox {
		if err := p.walk(ctx, m.Time); err != nil {
			return err
		}
		p.Step(m)
	}
	clear(p.inbox)
	p.inbox = p.inbox[:0]
	if err := p.walk(ctx, until); err != nil {
		return err
	}
	p.Advance(p.now)
	return p.recall(ctx)
}

// walk lets the time pass up to just before t, as it did for the live assembler.
func (p *partition) walk(ctx context.Context, t events.Time) error {
	for {
		if err := p.recall(ctx); err != nil {
			return err
		}
		if p.OpenCount() == 0 || t.Sub(p.now) <= tick {
			p.now = max(p.now, t)
			return nil
		}
		p.now = p.now.Add(tick)
		p.Advance(p.now)
	}
}

// recall fetches what traces wait for at once, so that the results do not depend on how fast the bus answers.
func (p *partition) recall(ctx context.Context) error {
	for r := p.NextRecall(); r != nil; r = p.NextRecall() {
		if err := p.job.backoff("reading a trace back from the log").Do(ctx, func() error { return r.Read(ctx, p.job.Bus) }); err != nil {
			return err
		}
		p.Complete(r)
	}
	return nil
}
