package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/assembler"
)

const (
	askTimeout = 2 * time.Second
	// An answer must fit in a message.
	maxOpenListed = 2000
	// Long enough for a takeover, and short enough for a person who waits.
	openTimeout = 10 * time.Second
)

// question goes to whichever instance owns a partition.
type question struct {
	Settled uint64          `json:"settled,omitzero"` // Has everything up to here been committed?
	Open    int             `json:"open,omitzero"`    // List so many open traces.
	Which   assembler.Which `json:"which,omitzero"`

	Forget bool `json:"forget,omitzero"` // Let go of erased sessions, and commit a snapshot without them.

	from      *nats.Msg
	forgotten int
}

type answer struct {
	Record    uint64                `json:"record,omitzero"` // If settled: the record that says so.
	Open      []assembler.OpenTrace `json:"open,omitzero"`
	OpenCount int                   `json:"open_count,omitzero"`
	Forgotten int                   `json:"forgotten,omitzero"` // Open traces.
}

func (in *Instance) askSubject(partition int) string {
	return in.config.Bus.Subject("ask", strconv.Itoa(partition))
}

func (o *owner) listen() (stop func(), err error) {
	sub, err := o.in.config.Bus.Conn.Subscribe(o.in.askSubject(o.partition), func(m *nats.Msg) {
		if q := (question{from: m}); json.Unmarshal(m.Data, &q) == nil {
			select {
			case o.asked <- q:
			default: // It will be asked again.
			}
		}
	})
	return func() { _ = sub.Unsubscribe() }, err
}

// answer must come right after a commit.
func (o *owner) answer(q *question) {
	a := answer{Forgotten: q.forgotten}
	if q.Open > 0 {
		a.Open, a.OpenCount = o.asm.Open(q.Which, min(q.Open, maxOpenListed))
	}
	if q.Settled > 0 && o.asm.Settled(q.Settled) {
		a.Record = o.chain.Seq()
	}
	data, _ := json.Marshal(a)
	_ = q.from.Respond(data) // It will be asked again.
}

// askAll puts a question to each partition's owner until accept, whose calls never overlap, takes the answer.
func (in *Instance) askAll(ctx context.Context, questions map[int]question, accept func(*answer) bool) error {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(ctx)
	for partition, q := range questions {
		data, _ := json.Marshal(q)
		group.Go(func() error {
			return (&retry.Backoff{Max: commitEvery}).Do(ctx, func() error {
				ctx, cancel := context.WithTimeout(ctx, askTimeout)
				defer cancel()
				var a answer
				reply, err := in.config.Bus.Conn.RequestWithContext(ctx, in.askSubject(partition), data)
				if err == nil {
					err = json.Unmarshal(reply.Data, &a)
				}
				mu.Lock()
				defer mu.Unlock()
				if err == nil && !accept(&a) {
					err = errors.New("not there yet")
				}
				if err != nil {
					return fmt.Errorf("ask the owner of partition %d: %w", partition, err)
				}
				return nil
			})
		})
	}
	return group.Wait()
}

// Settle waits until acknowledged frames have taken effect, on whichever
// instance, and returns the sequence number in TRACES by which that is committed.
func (in *Instance) Settle(ctx context.Context, frames []bus.Frame) (record uint64, err error) {
	questions := map[int]question{}
	for _, f := range frames {
		p := bus.Partition(f.Key, in.partitions)
		questions[p] = question{Settled: max(questions[p].Settled, f.Seq, 1)}
	}
	err = in.askAll(ctx, questions, func(a *answer) bool {
		record = max(record, a.Record)
		return a.Record > 0
	})
	return record, err
}

// Open is assembler.Open for the whole fleet.
func (in *Instance) Open(ctx context.Context, which assembler.Which, limit int) (list []assembler.OpenTrace, total int, err error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	err = in.askAll(ctx, in.toEach(question{Open: limit, Which: which}), func(a *answer) bool {
		list, total = append(list, a.Open...), total+a.OpenCount
		return true
	})
	slices.SortStableFunc(list, func(a, b assembler.OpenTrace) int {
		return cmp.Or(which.Rank(a.Key)-which.Rank(b.Key), cmp.Compare(a.Log.First, b.Log.First))
	})
	return list[:min(len(list), limit)], total, err
}

// Forget has every owner read the tombstones, drop what they cover and commit
// a snapshot. It returns how many open traces went.
func (in *Instance) Forget(ctx context.Context) (open int, err error) {
	err = in.askAll(ctx, in.toEach(question{Forget: true}), func(a *answer) bool {
		open += a.Forgotten
		return true
	})
	return open, err
}

func (in *Instance) toEach(q question) map[int]question {
	questions := map[int]question{}
	for p := range in.partitions {
		questions[p] = q
	}
	return questions
}

// forget brings the assembler up to date with the tombstones.
func (o *owner) forget(ctx context.Context) (open int, err error) {
	err = o.backoff("reading the tombstones").Do(ctx, func() error {
		_, err := o.in.config.Bus.Tombstones(ctx)
		return err
	})
	open, _ = o.asm.Forget()
	return open, err
}
