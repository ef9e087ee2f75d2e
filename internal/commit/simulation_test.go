package commit

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit/memlog"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
)

var schedules = flag.Uint64("schedules", 3000, "how many schedules the simulation runs")

// Three owners with different settings fight over one partition. Any of them
// may be held up inside any call to the store while the others go on, or crash
// there; any write may time out, and be stored anyway, at once or much later.
func TestEveryScheduleCommitsEachResultOnce(t *testing.T) {
	useSmallChunks(t)
	seen := map[string]int{}
	for seed := range *schedules {
		if err := (&simulation{seen: seen}).run(t.Context(), seed); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
	for _, event := range []string{"fenced", "crashed", "lost", "stored unacknowledged", "stored late", "refused late", "trimmed", "chunked", "revised"} {
		if seen[event] < int(*schedules/20) {
			t.Errorf("%q happened only %d times", event, seen[event])
		}
	}
}

func TestSimulationFailsWithoutTheFence(t *testing.T) {
	useSmallChunks(t)
	failed := 0
	for seed := range uint64(100) {
		if (&simulation{unfenced: true, seen: map[string]int{}}).run(t.Context(), seed) != nil {
			failed++
		}
	}
	if failed < 50 {
		t.Errorf("only %d schedules of 100 failed", failed)
	}
}

func useSmallChunks(t *testing.T) {
	was := chunkBytes
	chunkBytes = 300
	t.Cleanup(func() { chunkBytes = was })
}

var (
	errTimeout = errors.New("timeout")
	errCrash   = errors.New("crash")
)

// simulation is the Store and the Retrier, and decides everything from one seed.
type simulation struct {
	unfenced bool
	seen     map[string]int

	rand   *rand.Rand
	calm   bool // No more faults.
	log    memlog.Log
	sent   map[events.TraceID]int // Events.
	owners [3]simOwner

	messages []bus.Message // TRACES, with all that has been trimmed from it.
	head     uint64
	trimmed  uint64
	delayed  []func()
	failure  error
}

type simOwner struct {
	busy  bool
	chain *Chain
	asm   *assembler.Assembler
}

func (s *simulation) run(ctx context.Context, seed uint64) error {
	s.rand = rand.New(rand.NewPCG(seed, 0))
	s.publish()
	for range 24 {
		s.meddle(ctx)
	}
	s.calm = true
	last := &simOwner{}
	for s.failure == nil && (last.asm == nil || last.asm.Cursor() < uint64(len(s.log.Messages))) {
		s.step(ctx, last)
	}
	s.step(ctx, last)
	for _, store := range s.delayed {
		store()
	}
	s.trimmed = 0
	return cmp.Or(s.failure, s.check(ctx))
}

// publish interleaves turns. Some frames come twice, and some turns fail after they have closed.
func (s *simulation) publish() {
	s.sent = map[events.TraceID]int{}
	var turns [][]events.Head
	for n := range byte(8) {
		id := events.TraceID{0: n + 1, 15: 1}
		turn := []events.Head{
			{Kind: events.OnStart, Span: id.Root()},
			{Kind: events.PreTool, Span: events.SpanID{1}, Name: "search"},
			{Kind: events.PostTool, Span: events.SpanID{1}},
			{Kind: events.OnStop, Span: id.Root(), Count: 2},
		}
		if s.chance(4) {
			turn = append(turn, events.Head{Kind: events.PostTool, Span: events.SpanID{2}, Status: events.Error})
		}
		for i := range turn {
			turn[i].Trace, turn[i].Time = id, s.log.Now()+events.Time(i)
		}
		turns, s.sent[id] = append(turns, turn), len(turn)
	}
	for len(turns) > 0 {
		i := s.rand.IntN(min(len(turns), 3))
		s.log.Publish(events.Event{Session: "s", Head: turns[i][0]})
		if s.log.Elapsed += 400 * time.Millisecond; s.chance(10) {
			continue
		}
		if turns[i] = turns[i][1:]; len(turns[i]) == 0 {
			turns = slices.Delete(turns, i, i+1)
		}
	}
}

func (s *simulation) chance(oneIn int) bool { return !s.calm && s.rand.IntN(oneIn) == 0 }

// meddle lets something happen: a write that was on its way arrives, retention runs, or an owner goes on.
func (s *simulation) meddle(ctx context.Context) {
	switch o := &s.owners[s.rand.IntN(len(s.owners))]; {
	case len(s.delayed) > 0 && s.chance(2):
		i := s.rand.IntN(len(s.delayed))
		s.delayed[i]()
		s.delayed = slices.Delete(s.delayed, i, i+1)
	case s.head > 0 && s.chance(8):
		if head, _ := Decode(s.messages[s.head-1].Data); len(head.Snapshot.Chunks) > 0 {
			s.seen["trimmed"]++
			s.trimmed = head.Snapshot.Chunks[0] - 1
		}
	case !o.busy && (o.chain != nil || s.chance(3)):
		s.step(ctx, o)
	}
}

// step is one round of an owner: it claims the partition, or folds in some frames and commits.
func (s *simulation) step(ctx context.Context, o *simOwner) {
	o.busy = true
	err := s.work(ctx, o)
	switch o.busy = false; {
	case err == nil:
		return
	case s.calm:
		s.failure = err
	case errors.Is(err, ErrFenced):
		s.seen["fenced"]++
	case errors.Is(err, bus.ErrNoMessage) && o.chain.Seq() == s.head:
		s.failure = fmt.Errorf("the rightful owner could not recover: %w", err)
	}
	*o = simOwner{}
}

func (s *simulation) work(ctx context.Context, o *simOwner) (err error) {
	if o.chain == nil {
		if o.chain, err = Claim(ctx, s, s); err != nil {
			return err
		}
		sampler, _ := sampling.New(sampling.Config{Rate: s.rand.Float64()}, nil)
		if o.asm, err = o.chain.Recover(ctx, assembler.Config{Sampler: sampler}); err != nil {
			return err
		}
	}
	rest := s.log.Messages[o.asm.Cursor():]
	for _, m := range rest[:min(len(rest), 1+s.rand.IntN(16))] {
		o.asm.Step(m)
		if !s.chance(4) {
			s.log.Serve(o.asm)
		}
	}
	for i := 0; s.calm && len(rest) == 0 && i < 8; i++ { // It has caught up, so graces pass.
		s.log.Elapsed += 400 * time.Millisecond
		o.asm.Advance(s.log.Now())
		s.log.Serve(o.asm)
	}
	cursor := bus.Position{Seq: o.asm.Cursor()}
	if err = o.chain.Commit(ctx, cursor, o.asm.Ready().Results); err == nil && s.chance(3) {
		_, err = o.chain.Save(ctx, cursor, o.asm)
	}
	return err
}

// check reads the chain from its beginning.
func (s *simulation) check(ctx context.Context) error {
	var last Record
	deposed, revisions, committed := map[uint64]bool{}, map[events.TraceID]int{}, map[events.TraceID]int{}
	err := s.Scan(ctx, 1, s.head, func(m bus.Message) error {
		record, err := Decode(m.Data)
		if err != nil {
			return err
		}
		if deposed[record.Writer] || record.Serial != last.Serial+1 || record.Cursor.Seq < last.Cursor.Seq {
			return fmt.Errorf("record %+v follows %+v", record, last)
		}
		if len(record.chunks) > 0 {
			s.seen["chunked"]++
		}
		deposed[last.Writer], last = record.Writer != last.Writer, *record
		results, err := record.Results(ctx, s)
		for _, r := range results {
			if revisions[r.ID]++; r.Revision != revisions[r.ID] || r.Events <= committed[r.ID] || r.IsError() && !r.Kept {
				return fmt.Errorf("result %d of turn %s, after one of %d events, is %+v", revisions[r.ID], r.ID, committed[r.ID], r.Summary)
			}
			if committed[r.ID] = r.Events; r.Revision > 1 {
				s.seen["revised"]++
			}
		}
		return err
	})
	for id, n := range s.sent {
		if err == nil && committed[id] != n {
			err = fmt.Errorf("turn %s is committed with %d events of %d", id, committed[id], n)
		}
	}
	return err
}

func (s *simulation) Do(_ context.Context, try func() error) error {
	for try() != nil {
		if s.chance(8) {
			s.seen["crashed"]++
			return errCrash
		}
	}
	return nil
}

// hold keeps the caller waiting while other things happen.
func (s *simulation) hold(ctx context.Context) {
	for s.chance(8) {
		s.meddle(ctx)
	}
}

func (s *simulation) Get(ctx context.Context, seq uint64) (bus.Message, error) {
	if s.hold(ctx); seq <= s.trimmed {
		return bus.Message{}, bus.ErrNoMessage
	}
	return s.messages[seq-1], nil
}

func (s *simulation) Head(ctx context.Context) (bus.Message, error) {
	defer s.hold(ctx) // The answer may be out of date by the time it arrives.
	if s.hold(ctx); s.chance(8) {
		return bus.Message{}, errTimeout
	}
	return s.Get(ctx, s.head)
}

func (s *simulation) Scan(ctx context.Context, from, to uint64, visit func(bus.Message) error) error {
	for seq := from; seq <= to; seq++ {
		if m, err := s.Get(ctx, seq); err == nil && m.Subject == "record" {
			if err := visit(m); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *simulation) Append(ctx context.Context, after uint64, record []byte) (uint64, error) {
	return s.write(ctx, func() (uint64, error) {
		if after != s.head && !s.unfenced {
			return 0, errors.New("wrong last sequence")
		}
		s.head = s.put("record", record)
		return s.head, nil
	})
}

func (s *simulation) PutChunk(ctx context.Context, chunk []byte) (uint64, error) {
	return s.write(ctx, func() (uint64, error) { return s.put("chunk", chunk), nil })
}

func (s *simulation) put(subject string, data []byte) uint64 {
	seq := uint64(len(s.messages) + 1)
	s.messages = append(s.messages, bus.Message{Position: bus.Position{Seq: seq}, Subject: subject, Data: slices.Clone(data)})
	return seq
}

func (s *simulation) write(ctx context.Context, store func() (uint64, error)) (uint64, error) {
	defer s.hold(ctx)
	if s.hold(ctx); !s.chance(4) {
		return store()
	}
	switch s.rand.IntN(3) {
	case 0:
		s.seen["lost"]++
	case 1:
		if _, err := store(); err == nil {
			s.seen["stored unacknowledged"]++
		}
	case 2:
		s.delayed = append(s.delayed, func() {
			if _, err := store(); err == nil {
				s.seen["stored late"]++
			} else {
				s.seen["refused late"]++
			}
		})
	}
	return 0, errTimeout
}
