// Package fleet runs one assembler instance among any number: it shares the
// partitions with the others, reads the log for its own, and commits their results.
//
// Instances have no protocol between them. Heartbeats decide only who tries to
// own a partition; safety rests on the fence in package commit.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/sampling"
)

const (
	startTime     = time.Minute // Long enough for an election.
	streamsEvery  = 3 * time.Second
	settingsEvery = time.Minute
)

// Config sets up an instance.
type Config struct {
	Bus *bus.Bus // Its streams must exist.
	// ID is one subject token. An instance that restarts under the same ID takes its partitions back at once.
	ID        string
	Version   string
	Assembler assembler.Config // Its Memory is for all partitions together.
	// InboxBytes bounds the frames that have been read and not yet folded in.
	InboxBytes int
	Log        *slog.Logger

	// These are called from many goroutines, and must not block.
	Committed func(*assembler.Ready)
	Broke     func(*bus.Break)
	Patience  func() float64 // See bus.Reader.
	// Extra is sent along with heartbeats, for status.
	Extra func() any
}

// Instance is one assembler process's part of the fleet.
type Instance struct {
	config      Config
	layout      bus.Layout
	partitions  int
	reader      *reader
	recalling   *semaphore.Weighted
	recallBytes int64
	sampler     atomic.Pointer[sampling.Sampler]
	floors      atomic.Pointer[Floors]
	owned       atomic.Int64
	changed     chan struct{} // The members, or what they own, may have changed.

	mu       sync.Mutex
	owners   map[int]*owner
	peers    map[string]*peer
	self     Member
	lastBeat error // Nil while the bus takes writes.
}

// Floors are the sequence numbers up to which retention would like to trim.
type Floors struct{ Events, Traces uint64 }

// New returns an instance that owns nothing yet.
func New(ctx context.Context, cfg Config) (*Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	var layout bus.Layout
	err := (&retry.Backoff{Max: time.Second}).Do(ctx, func() (err error) { layout, err = cfg.Bus.Layout(ctx); return err })
	if err != nil {
		return nil, err
	}
	partitions := layout.Partitions
	in := &Instance{
		config: cfg, layout: layout, partitions: partitions, changed: make(chan struct{}, 1),
		owners: map[int]*owner{}, peers: map[string]*peer{}, lastBeat: errors.New("starting"),
	}
	in.recallBytes = int64(cmp.Or(cfg.Assembler.Memory, assembler.DefaultMemory) / 4)
	in.recalling = semaphore.NewWeighted(in.recallBytes)
	in.reader = newReader(&in.config, partitions)
	in.sampler.Store(cfg.Assembler.Sampler)
	in.floors.Store(&Floors{})
	return in, nil
}

// SetSampler changes the rules for the traces that close from now on.
func (in *Instance) SetSampler(s *sampling.Sampler) { in.sampler.Store(s) }

// Sampler returns the rules in force.
func (in *Instance) Sampler() *sampling.Sampler { return in.sampler.Load() }

// Release asks this instance's partitions to stop needing what lies before the floors.
func (in *Instance) Release(floors Floors) {
	if in.floors.Store(&floors); floors == (Floors{}) {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, o := range in.owners {
		signal(o.box.wake)
	}
}

// Run takes part in the fleet until ctx ends, and then hands its partitions over.
func (in *Instance) Run(ctx context.Context) error {
	stopListening, err := in.listen()
	if err != nil {
		return err
	}
	defer stopListening()
	var running sync.WaitGroup
	running.Go(func() { in.reader.run(ctx) })
	running.Go(func() { in.keepStreams(ctx) })

	beats := time.NewTicker(beatEvery)
	defer beats.Stop()
	joined, tick, every := false, false, beatEvery
	for ctx.Err() == nil {
		if in.beat(ctx, false) == nil {
			if tick {
				if next := in.agePeers(); next != every {
					every = next
					beats.Reset(every)
				}
			}
			if joined = joined || in.join(ctx) == nil; joined && in.rebalance(ctx, &running) {
				signal(in.changed)
			}
		}
		select {
		case <-ctx.Done():
		case <-in.changed:
			tick = false
		case <-beats.C:
			tick = true
		}
	}
	running.Wait()
	_ = in.beat(context.WithoutCancel(ctx), true) // Failing that, the others wait for the heartbeats to stop.
	return nil
}

// keepStreams makes anew any stream that has gone, as with a server that has lost its disk,
// and warns of one that somebody has changed so that it no longer fits.
func (in *Instance) keepStreams(ctx context.Context) {
	b, layout := in.config.Bus, in.layout
	backoff := retry.Backoff{Max: streamsEvery, Log: in.config.Log, What: "checking the streams"}
	for checked := time.Now(); retry.Tick(ctx, streamsEvery); {
		whole, err := b.Whole(ctx)
		if err != nil || whole && time.Since(checked) < settingsEvery {
			continue
		}
		if !whole {
			in.config.Log.Error("a stream of the pipeline has gone, with all that it held; making it anew")
		}
		checked = time.Now()
		_ = backoff.Do(ctx, func() error {
			if has, err := b.Layout(ctx); err == nil {
				layout.Replicas, layout.LogBytes = has.Replicas, has.LogBytes // An operator may change these.
			}
			return b.Setup(ctx, layout)
		})
	}
}

// rebalance starts and stops owners to match the assignment, and reports whether it started any.
func (in *Instance) rebalance(ctx context.Context, running *sync.WaitGroup) (started bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	members := append(slices.Collect(maps.Keys(in.peers)), in.config.ID)
	for p, member := range assign(members, in.partitions) {
		o := in.owners[p]
		switch {
		case o != nil && member != in.config.ID:
			o.stop()
		case o == nil && member == in.config.ID && !in.peerOwns(p):
			ctx, stop := context.WithCancel(ctx)
			o = newOwner(in, p, stop)
			in.owners[p], started = o, true
			in.owned.Add(1)
			running.Go(func() {
				defer stop()
				o.run(ctx)
				in.mu.Lock()
				defer in.mu.Unlock()
				delete(in.owners, p)
				in.owned.Add(-1)
				signal(in.changed)
			})
		}
	}
	return started
}

func (in *Instance) peerOwns(partition int) bool {
	for _, p := range in.peers {
		if slices.ContainsFunc(p.Partitions, func(s PartitionState) bool { return s.Partition == partition }) {
			return true
		}
	}
	return false
}

// Ready returns nil if the bus takes writes and every partition is being assembled, here or elsewhere.
func (in *Instance) Ready() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.lastBeat != nil {
		return fmt.Errorf("the bus takes no writes: %w", in.lastBeat)
	}
	for p := range in.partitions {
		if o := in.owners[p]; (o == nil || !o.active.Load()) && !in.peerOwns(p) {
			return fmt.Errorf("partition %d has no owner", p)
		}
	}
	return nil
}

// signal wakes whoever waits on a channel with room for one, without waiting itself.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
