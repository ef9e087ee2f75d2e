package fleet

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	// An owner is woken for this much, rather than left to its next tick.
	wakeBytes = 1 << 20
	// What a message takes beside its data.
	messageBytes = 160
	// Partitions come and go in groups, and each change means a new consumer.
	regroupDelay = 20 * time.Millisecond
)

// reader reads all of an instance's partitions through one consumer, which
// costs the server far less than one each, and sorts the frames into inboxes.
type reader struct {
	config     *Config
	partitions int
	regroup    chan struct{}

	mu      sync.Mutex
	room    sync.Cond // Signalled when an inbox is emptied.
	inboxes map[int]*inbox
	bytes   int
	// The current consumer has delivered everything up to tip, and up to the log's time now.
	tip bus.Position
	now events.Time
}

// inbox is guarded by the reader's lock.
type inbox struct {
	batch
	read     bus.Position // Everything up to here has been put in.
	known    bus.Position // The furthest that any owner has read, which is where a rewind shows.
	followed bool         // The current consumer reads this partition.
	parked   bool         // Its owner wants waking for any frame.
	oldest   events.Time  // Of what its owner has yet to finish with.
	wake     chan struct{}
}

// batch is what an owner takes out: first the frames, then a break if there is one.
type batch struct {
	frames []bus.Message
	bytes  int
	broke  *bus.Break
	// The partition has nothing more up to here, and up to now unless that is zero.
	upTo bus.Position
	now  events.Time
}

func newReader(cfg *Config, partitions int) *reader {
	r := &reader{config: cfg, partitions: partitions, regroup: make(chan struct{}, 1), inboxes: map[int]*inbox{}}
	r.room.L = &r.mu
	return r
}

func (r *reader) add(partition int, box *inbox) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inboxes[partition] = box
	signal(r.regroup)
}

func (r *reader) remove(partition int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bytes -= r.inboxes[partition].bytes
	delete(r.inboxes, partition)
	r.room.Broadcast()
	signal(r.regroup)
}

// take empties an inbox. spare is the memory of the last batch's frames.
func (r *reader) take(box *inbox, spare []bus.Message) batch {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := box.batch
	if r.isCurrent(box) {
		box.read, taken.now = r.tip, r.now
	}
	taken.upTo = box.read
	if box.batch, box.parked, box.oldest = (batch{frames: spare[:0]}), false, 0; len(taken.frames) > 0 {
		box.oldest = taken.frames[0].Time
	}
	r.bytes -= taken.bytes
	r.room.Broadcast()
	return taken
}

// isCurrent is false while the consumer goes over old ground for the sake of another partition.
func (r *reader) isCurrent(box *inbox) bool { return box.followed && r.tip.Seq >= box.read.Seq }

// park asks for a wake-up at the next frame, and reports false if there already is one.
func (r *reader) park(box *inbox) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	box.parked = len(box.frames) == 0
	return box.parked
}

// lag goes by this machine's clock, so it is for people and never for timeouts.
func (r *reader) lag(box *inbox) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	reached := box.read.Time
	switch {
	case box.oldest != 0:
		reached = box.oldest
	case len(box.frames) > 0:
		reached = box.frames[0].Time
	case r.isCurrent(box):
		reached = r.now
	}
	if reached == 0 {
		return 0
	}
	return max(time.Since(reached.Time()), 0)
}

func (r *reader) run(ctx context.Context) {
	backoff := retry.Backoff{Max: 250 * time.Millisecond, Log: r.config.Log, What: "reading the log"}
	for ctx.Err() == nil {
		session, stop := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			select {
			case <-r.regroup:
				time.Sleep(regroupDelay)
			case <-session.Done():
			}
			stop()
			r.mu.Lock()
			defer r.mu.Unlock()
			r.room.Broadcast()
		})
		err := r.follow(session)
		failed := session.Err() == nil
		stop()
		watching.Wait()
		if failed {
			_ = backoff.Wait(ctx, err)
		}
	}
}

// follow reads the partitions that are here now, until that fails or ctx ends.
func (r *reader) follow(ctx context.Context) error {
	r.mu.Lock()
	select {
	case <-r.regroup: // This consumer already has that change.
	default:
	}
	boxes := make([]*inbox, r.partitions)
	var subjects []string
	for p, box := range r.inboxes {
		boxes[p], subjects = box, append(subjects, r.config.Bus.Logged(p, "*"))
	}
	r.mu.Unlock()
	switch len(subjects) {
	case 0:
		<-ctx.Done()
		return nil
	case r.partitions:
		subjects = nil // No filter is the server's fast path.
	}
	if err := r.checkAll(ctx, boxes); err != nil {
		return err
	}
	defer r.unfollow()
	return r.config.Bus.Events().Follow(ctx, r.start(boxes), bus.Reader{
		Subjects: subjects, Patience: r.config.Patience,
		Message: func(m bus.Message) error { return r.deliver(ctx, boxes, m) },
		CaughtUp: func(end bus.Position, now events.Time) error {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.tip, r.now = end, now
			return nil
		},
	})
}

// checkAll tells each owner if the log does not go on from where its partition stands.
func (r *reader) checkAll(ctx context.Context, boxes []*inbox) error {
	checked := map[bus.Position]error{} // Most stand at the same place.
	check := func(at bus.Position) (*bus.Break, error) {
		err, ok := checked[at]
		if !ok {
			err = r.config.Bus.Events().Check(ctx, at)
			checked[at] = err
		}
		if broke, ok := errors.AsType[*bus.Break](err); ok {
			return broke, nil
		}
		return nil, err
	}
	var found error
	for _, box := range boxes {
		if box == nil {
			continue
		}
		r.mu.Lock()
		read, known, pending := box.read, box.known, box.broke != nil
		r.mu.Unlock()
		if pending { // Frames from after the break must not join those from before it.
			found = errors.New("a partition has yet to act on a break in the log")
			continue
		}
		broke, err := check(read)
		if known.Seq > read.Seq && broke == nil && err == nil {
			if broke, err = check(known); broke != nil && !broke.Rewound {
				broke = nil
			}
		}
		if err != nil {
			return err
		}
		if broke != nil {
			r.mu.Lock()
			if box.broke, box.known = broke, (bus.Position{}); !broke.Rewound || broke.Resume.Seq < read.Seq {
				box.read = broke.Resume
			}
			r.mu.Unlock()
			signal(box.wake)
			found = broke
		}
	}
	return found
}

// start marks the partitions as followed, and returns where the one furthest behind stands.
func (r *reader) start(boxes []*inbox) bus.Position {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tip, r.now = bus.Position{Seq: bus.End}, 0
	for _, box := range boxes {
		if box != nil {
			if box.followed = true; box.read.Seq < r.tip.Seq {
				r.tip = box.read
			}
		}
	}
	return r.tip
}

func (r *reader) unfollow() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, box := range r.inboxes {
		if r.isCurrent(box) {
			box.read = r.tip
		}
		box.followed = false
	}
}

func (r *reader) deliver(ctx context.Context, boxes []*inbox, m bus.Message) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.bytes > r.config.InboxBytes && ctx.Err() == nil {
		for _, box := range r.inboxes {
			signal(box.wake)
		}
		r.room.Wait()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r.tip, r.now = m.Position, m.Time
	p := m.Partition()
	if p >= len(boxes) || boxes[p] == nil || boxes[p] != r.inboxes[p] || m.Seq <= boxes[p].read.Seq {
		return nil
	}
	box, size := boxes[p], len(m.Data)+messageBytes
	box.frames, box.read = append(box.frames, m), m.Position
	box.bytes += size
	r.bytes += size
	if box.parked || box.bytes >= wakeBytes {
		box.parked = false
		signal(box.wake)
	}
	return nil
}
