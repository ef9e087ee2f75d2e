package sqlite

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Trace implements sinks.Reader.
func (s *Store) Trace(ctx context.Context, id events.TraceID) (trace.Trace, error) {
	var row core.Row
	err := s.view(ctx, func(c *conn) {
		f := finder{conn: c, segments: s.filters.attach(c, c.segments())}
		_, row = f.find(id)
	})
	if err != nil {
		return trace.Trace{}, err
	}
	return row.Decode()
}

// Find implements sinks.Reader.
func (s *Store) Find(ctx context.Context, q sinks.Query) (sinks.Page, error) {
	return core.Find(ctx, q, s.search)
}

// Scan implements sinks.Reader.
func (s *Store) Scan(ctx context.Context, q sinks.Query, visit func(*trace.Summary) error) error {
	return core.Scan(ctx, q, s.search, visit)
}

// finder finds turns by id.
type finder struct {
	*conn
	segments []segment
	skip     int // It begins so many segments from the newest, where it last had luck: repeats come in runs.
}

// find returns a turn and its sequence number, or zeros.
func (f *finder) find(id events.TraceID) (int64, core.Row) {
	whole := traceKey(id)
	for i, n := 0, len(f.segments); i < n; i++ {
		skip := (f.skip + i) % n
		s := &f.segments[n-1-skip]
		for _, e := range f.lookUp(s, whole) {
			seq := s.first + e.offset()
			if row, summary := f.turn(seq); summary != nil && summary.ID == id {
				f.skip = skip
				return seq, row
			}
		}
	}
	return 0, core.Row{}
}

// turn returns a row and its summary, which is nil if the row was deleted.
func (c *conn) turn(seq int64) (core.Row, *trace.Summary) {
	for r := range c.rows("SELECT summary, data FROM turns LEFT JOIN spans USING (seq) WHERE seq = ?", seq) {
		if summary, err := trace.DecodeSummary(r.bytes(0)); !c.fail(err) {
			return core.Row{Summary: r.bytes(0), Spans: r.bytes(1)}, &summary
		}
	}
	return core.Row{}, nil
}

// search visits the segments, and the zones in each, that reach latest first.
// Rows are written roughly in order of time, so a page soon rules out the rest.
func (s *Store) search(ctx context.Context, f *core.Filter, offer func(core.Row) error) error {
	keys := filterKeys(f)
	return s.view(ctx, func(c *conn) {
		segments := c.segments()
		if len(keys) > 0 {
			s.filters.attach(c, segments)
		}
		slices.SortFunc(segments, func(a, b segment) int { return cmp.Compare(b.latest, a.latest) })
		for _, s := range segments {
			if s.latest >= int64(f.From) && s.earliest <= int64(f.To) {
				c.searchSegment(&s, keys, f, offer)
			}
		}
	})
}

func filterKeys(f *core.Filter) (keys []key) {
	if f.Traces.Digits == 2*len(f.Traces.Low) {
		keys = append(keys, traceKey(events.TraceID(f.Traces.Low)))
	} else if term, ok := f.TracePrefixTerm(); ok {
		keys = append(keys, termKey(term))
	}
	for _, term := range f.Terms {
		keys = append(keys, termKey(term))
	}
	return keys
}

func (c *conn) searchSegment(s *segment, keys []key, f *core.Filter, offer func(core.Row) error) {
	const (
		selected = "SELECT summary, iif(?, (SELECT data FROM spans WHERE spans.seq = turns.seq)) FROM turns WHERE at BETWEEN ? AND ? AND seq "
		inRange  = selected + "BETWEEN ? AND ? ORDER BY seq DESC"
		inList   = selected + "IN (SELECT value FROM json_each(?)) ORDER BY seq DESC"
		zones    = "SELECT id, latest FROM zones WHERE id BETWEEN ? AND ? AND latest >= ? AND earliest <= ? ORDER BY latest DESC"
	)
	first, last := s.first, s.last
	seqs := c.having(s, keys)
	if len(keys) > 0 {
		if len(seqs) == 0 {
			return
		}
		first, last = seqs[0], seqs[len(seqs)-1]
	}
	for zone := range c.rows(zones, first/zoneSize, last/zoneSize, int64(f.From), int64(f.To)) {
		if zone.int(1) < int64(f.From) {
			return
		}
		low, high := max(first, zone.int(0)*zoneSize), min(last, (zone.int(0)+1)*zoneSize-1)
		rows := c.rows(inRange, f.InSpans, int64(f.From), int64(f.To), low, high)
		if len(keys) > 0 {
			from, _ := slices.BinarySearch(seqs, low)
			to, _ := slices.BinarySearch(seqs, high+1)
			if from == to {
				continue
			}
			rows = c.rows(inList, f.InSpans, int64(f.From), int64(f.To), jsonList(seqs[from:to]))
		}
		for row := range rows {
			c.fail(offer(core.Row{Summary: row.bytes(0), Spans: row.bytes(1)}))
		}
	}
}

// having returns the sequence numbers in a segment that have all the keys, in order.
func (c *conn) having(s *segment, keys []key) (seqs []int64) {
	for i, k := range keys {
		entries := c.lookUp(s, k)
		if i == 0 {
			for _, e := range entries {
				seqs = append(seqs, s.first+e.offset())
			}
		} else {
			seqs = slices.DeleteFunc(seqs, func(seq int64) bool {
				_, found := slices.BinarySearch(entries, k.at(seq-s.first))
				return !found
			})
		}
		if len(seqs) == 0 {
			break
		}
	}
	return seqs
}

func jsonList(numbers []int64) string {
	var list []byte
	for _, n := range numbers {
		list = strconv.AppendInt(append(list, ','), n, 10)
	}
	return "[" + string(list[1:]) + "]"
}
