package tracer

import (
	"sync"

	"github.com/spanloom/spanloom/pkg/events"
)

// node is an event in the queue.
type node struct {
	events.Event
	input, output form
	streamed      []byte // The output so far, until the span ends.
	unjudged      bool   // A tool call whose risk has yet to be derived.
	masked        bool   // It was masked when it was judged.
	lent          bool   // The sender may be judging it, so no one else may recycle it.

	source                 *events.Source // Taken out of the event once it is queued, to be masked once for all that share it.
	seq                    uint64
	bytes                  int
	lane                   *lane
	byAge, byLane, toJudge link[node]
}

// Most closing events have no attributes. If they shared a pool with the rest,
// every node would come to carry a list, and the queue would hold far fewer.
var (
	bareNodes = sync.Pool{New: func() any { return new(node) }}
	nodes     = sync.Pool{New: func() any {
		n := new(node)
		n.Attrs = make(events.Attrs, 0, usualAttrs)
		return n
	}}
)

// The room for attributes that a new node has, and the most that a recycled one keeps.
const usualAttrs, maxKeptAttrs = 12, 32

func newNode() *node { return nodes.Get().(*node) }

// newBareNode is for an event that will have no attributes.
func newBareNode() *node { return bareNodes.Get().(*node) }

func (n *node) recycle() {
	attrs := n.Attrs
	*n = node{}
	if cap(attrs) == 0 || cap(attrs) > maxKeptAttrs {
		bareNodes.Put(n)
		return
	}
	clear(attrs)
	n.Attrs = attrs[:0]
	nodes.Put(n)
}
