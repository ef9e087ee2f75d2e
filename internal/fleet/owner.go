package fleet

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/assembler"
)

const (
	// A record costs the same for one result as for a hundred, so a busy partition commits this often.
	commitEvery = 100 * time.Millisecond
	parkedTick  = 10 * time.Second
	// More results than this are committed without waiting for the tick.
	commitResults = 1024
	parallelReads = 4
	// How long a stopping owner goes on trying to commit. Failing that, its successor only has more to read again.
	handOverTime = 3 * time.Second
)

// owner assembles one partition. One goroutine does it all, so the assembler needs no lock.
type owner struct {
	in        *Instance
	partition int
	log       *slog.Logger
	stop      context.CancelFunc
	box       *inbox
	made      time.Time

	chain  *commit.Chain
	asm    *assembler.Assembler
	cursor bus.Position
	taken  batch // What is left of it, while the assembler is congested.
	next   int   // Of taken's frames.
	saved  savepoint

	reading  int
	recalled chan *assembler.Recall
	asked    chan question

	active       atomic.Bool
	open, memory atomic.Int64
}

func newOwner(in *Instance, partition int, stop context.CancelFunc) *owner {
	return &owner{
		in: in, partition: partition, log: in.config.Log.With("partition", partition), stop: stop, made: time.Now(),
		box:      &inbox{wake: make(chan struct{}, 1)},
		recalled: make(chan *assembler.Recall), asked: make(chan question, 64),
	}
}

func (o *owner) state() PartitionState {
	lag := o.in.reader.lag(o.box)
	if !o.active.Load() { // So that a claim which is stuck shows.
		lag = time.Since(o.made)
	}
	return PartitionState{o.partition, int(o.open.Load()), int(o.memory.Load()), lag}
}

func (o *owner) backoff(what string) *retry.Backoff {
	return &retry.Backoff{Max: 250 * time.Millisecond, Log: o.log, What: what}
}

// run owns the partition until stopping ends, or another owner claims it.
func (o *owner) run(stopping context.Context) {
	// Work outlives the request to stop, so that a commit under way is not cut short.
	ctx, cancel := context.WithCancel(context.WithoutCancel(stopping))
	defer cancel()
	defer context.AfterFunc(stopping, func() { time.AfterFunc(handOverTime, cancel) })()

	if o.claim(stopping) != nil { // It gives up only when it is stopped.
		return
	}
	switch err := o.serve(ctx, stopping.Done()); {
	case errors.Is(err, commit.ErrFenced):
		o.log.Warn("lost the partition to another assembler")
		retry.Sleep(stopping, beatEvery) // Lets its heartbeat arrive before we think of claiming again.
	case err != nil:
		o.log.Warn("left the partition without a last commit", "error", err)
	}
}

func (o *owner) claim(ctx context.Context) error {
	backoff, began := o.backoff("claiming the partition"), time.Now()
	err := backoff.Do(ctx, func() (err error) {
		o.chain, err = commit.Claim(ctx, commit.NewStore(o.in.config.Bus, o.partition), o.backoff("committing"))
		return err
	})
	if err != nil {
		return err
	}
	head := o.chain.Head()
	var asm *assembler.Assembler
	err = backoff.Do(ctx, func() (err error) {
		o.cursor = head.Snapshot.Cursor
		if asm, err = o.chain.Recover(ctx, o.in.config.Assembler); errors.Is(err, bus.ErrNoMessage) {
			o.log.Error("a part of the commit chain was deleted; assembling the log again from its beginning", "error", err)
			asm, o.cursor, o.saved.due, err = assembler.New(o.in.config.Assembler), bus.Position{}, true, nil
		}
		return err
	})
	if err != nil {
		return err
	}
	o.asm, o.saved.at = asm, time.Now()
	if _, err := o.forget(ctx); err != nil {
		return err
	}
	o.log.Debug("claimed the partition", "open", asm.OpenCount(), "took", time.Since(began))
	o.in.reader.mu.Lock()
	o.box.read, o.box.known = o.cursor, head.Cursor
	o.in.reader.mu.Unlock()
	return nil
}

func (o *owner) serve(ctx context.Context, stopping <-chan struct{}) error {
	stopAnswering, err := o.listen()
	if err != nil {
		return err
	}
	defer stopAnswering()
	o.in.reader.add(o.partition, o.box)
	defer o.in.reader.remove(o.partition)
	var reads sync.WaitGroup
	defer reads.Wait()
	readCtx, stopReads := context.WithCancel(ctx)
	defer stopReads()
	o.active.Store(true)
	defer o.active.Store(false)

	tick, parked := time.NewTimer(commitEvery), false
	defer tick.Stop()
	for {
		var q *question
		due := parked // After a quiet spell, the first result goes out at once.
		select {
		case <-stopping:
			return o.commit(ctx, true)
		case <-tick.C:
			due = true
		case <-o.box.wake:
		case recall := <-o.recalled:
			o.reading--
			o.asm.Complete(recall)
		case asked := <-o.asked:
			q, due = &asked, true
		}
		o.tend()
		frames, err := o.fold(ctx)
		if err == nil && q != nil && q.Forget {
			q.forgotten, err = o.forget(ctx)
			o.saved.due = true
		}
		if err == nil && due {
			o.open.Store(int64(o.asm.OpenCount()))
			o.memory.Store(int64(o.asm.Memory()))
			err = o.commit(ctx, o.snapshotDue())
		}
		if err != nil {
			return err
		}
		o.startReads(readCtx, &reads)
		if q != nil {
			o.answer(q)
		}
		if due {
			if parked = frames == 0 && o.asm.OpenCount() == 0 && o.in.reader.park(o.box); parked {
				tick.Reset(retry.UntilNext(parkedTick))
			} else {
				tick.Reset(retry.UntilNext(commitEvery)) // With all other owners, so that the sinks get one batch.
			}
		}
	}
}

// fold gives the assembler what the reader has for it, and returns how many frames that was.
func (o *owner) fold(ctx context.Context) (frames int, err error) {
	if o.next == len(o.taken.frames) {
		clear(o.taken.frames)
		o.taken, o.next = o.in.reader.take(o.box, o.taken.frames), 0
	}
	for ; ; frames++ {
		if o.asm.Pending() >= commitResults {
			if err := o.commit(ctx, false); err != nil {
				return frames, err
			}
		}
		if o.next == len(o.taken.frames) {
			break
		}
		if o.asm.Congested() {
			return frames, nil
		}
		m := o.taken.frames[o.next]
		o.asm.Step(m)
		o.cursor = m.Position
		o.saved.bytes += len(m.Data) + messageBytes
		o.next++
	}
	broke := o.taken.broke
	if broke != nil && broke.Rewound {
		o.asm.Rewind(broke.Resume.Seq)
		o.chain.Rewind(broke.Resume)
	}
	o.cursor = o.taken.upTo
	if o.asm.Skip(o.cursor.Seq); broke != nil {
		// To a stale owner, whom the commit fences off, ordinary trimming looks like a gap.
		if err = o.commit(ctx, true); err == nil || broke.Rewound {
			o.log.Error("the log does not go on from where this partition stopped; events may be lost", "break", broke)
			o.in.config.Broke(broke)
		}
		if err != nil {
			return frames, err
		}
	}
	if o.taken.now != 0 && !o.asm.Congested() {
		o.asm.Advance(o.taken.now)
	}
	return frames, nil
}

// tend applies what has changed around the partition.
func (o *owner) tend() {
	if sampler := o.in.sampler.Load(); sampler != nil {
		o.asm.SetSampler(sampler)
	}
	o.asm.SetMemory(o.in.config.Assembler.Memory / int(o.in.owned.Load()))
}

func (o *owner) startReads(ctx context.Context, reads *sync.WaitGroup) {
	for o.reading < parallelReads {
		recall := o.asm.NextRecall()
		if recall == nil {
			return
		}
		o.reading++
		reads.Go(func() {
			// Shared by all partitions, so that large traces which close together are read in turn.
			size := min(int64(recall.Size()), o.in.recallBytes)
			if o.in.recalling.Acquire(ctx, size) != nil {
				return
			}
			defer o.in.recalling.Release(size)
			read := func() error { return recall.Read(ctx, o.in.config.Bus) }
			if o.backoff("reading a trace back from the log").Do(ctx, read) == nil {
				select {
				case o.recalled <- recall:
				case <-ctx.Done():
				}
			}
		})
	}
}
