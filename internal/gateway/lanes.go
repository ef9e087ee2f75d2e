package gateway

import (
	"iter"
	"strings"
	"sync"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// lane is what the events of one frame have in common.
type lane struct {
	session string
	trace   events.TraceID // Of OTLP spans, which are filed by trace.
	key     string         // That such a span was handed.
}

func laneOf(e *events.Event) lane {
	if e.Source == nil || e.Source.Origin != events.OTLP || e.Trace.IsZero() {
		return lane{session: e.Session}
	}
	l := lane{trace: e.Trace}
	if e.OTel != nil && e.OTel.TraceState != "" {
		for member := range strings.SplitSeq(e.OTel.TraceState, ",") {
			if key, ok := strings.CutPrefix(strings.TrimSpace(member), "spanloom="); ok && bus.ValidKey(key) {
				l.key = key
				break
			}
		}
	}
	return l
}

// sorter groups events by lane, in memory that it uses again.
type sorter struct {
	lanes    []lane       // In the order in which they first appear.
	first    []int        // The first stretch of each.
	last     map[lane]int // The latest stretch of each.
	parts    []stretch
	gathered []events.Event
}

// stretch is events of one lane that lie together.
type stretch struct{ from, to, next int }

var sorters = sync.Pool{New: func() any { return &sorter{last: map[lane]int{}} }}

// byLane yields the events of each lane in their order. They may be copies, which are valid until the next lane.
func byLane(list []events.Event) iter.Seq2[lane, []events.Event] {
	return func(yield func(lane, []events.Event) bool) {
		s := sorters.Get().(*sorter)
		defer s.release()
		s.index(list)
		for i, l := range s.lanes {
			if !yield(l, s.gather(list, s.parts[s.first[i]])) {
				return
			}
		}
	}
}

func (s *sorter) index(list []events.Event) {
	var current lane
	for i := range list {
		l, n := laneOf(&list[i]), len(s.parts)
		if n > 0 && l == current {
			s.parts[n-1].to++
			continue
		}
		if earlier, ok := s.last[l]; ok {
			s.parts[earlier].next = n
		} else {
			s.lanes, s.first = append(s.lanes, l), append(s.first, n)
		}
		current, s.last[l], s.parts = l, n, append(s.parts, stretch{from: i, to: i + 1})
	}
}

func (s *sorter) gather(list []events.Event, part stretch) []events.Event {
	if part.next == 0 {
		return list[part.from:part.to]
	}
	clear(s.gathered)
	for s.gathered = s.gathered[:0]; ; part = s.parts[part.next] {
		if s.gathered = append(s.gathered, list[part.from:part.to]...); part.next == 0 {
			return s.gathered
		}
	}
}

func (s *sorter) release() {
	if len(s.parts) > 2*batchEvents || cap(s.gathered) > 2*batchEvents {
		return // Do not hold on to the room that a giant needed.
	}
	for _, l := range s.lanes {
		delete(s.last, l) // To clear it would take as long as for the largest request so far.
	}
	clear(s.lanes)
	clear(s.gathered)
	*s = sorter{s.lanes[:0], s.first[:0], s.last, s.parts[:0], s.gathered[:0]}
	sorters.Put(s)
}
