package core

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Position is a turn's place in every listing, which runs from the greatest down.
type Position struct {
	When events.Time
	ID   events.TraceID
}

// PositionOf returns a turn's place.
func PositionOf(s *trace.Summary) Position { return Position{s.When(), s.ID} }

// Compare orders by time, then by id.
func (p Position) Compare(q Position) int {
	if p.When != q.When {
		return cmp.Compare(p.When, q.When)
	}
	return bytes.Compare(p.ID[:], q.ID[:])
}

func (p Position) cursor() string {
	return base64.RawURLEncoding.EncodeToString(append(binary.BigEndian.AppendUint64(nil, uint64(p.When)), p.ID[:]...))
}

func parseCursor(cursor string) (Position, error) {
	b, err := base64.RawURLEncoding.DecodeString(cursor)
	if err != nil || len(b) != 8+len(events.TraceID{}) {
		return Position{}, fmt.Errorf("%w: the cursor is not one that a listing gave", sinks.ErrBadQuery)
	}
	return Position{events.Time(binary.BigEndian.Uint64(b)), events.TraceID(b[8:])}, nil
}

// Pager picks one page from rows that are offered in any order. Once it has a
// page, its From rises to the time below which no row can get in.
type Pager struct {
	*Filter
	Below Position // The page lies below this.

	limit int
	best  []*trace.Summary // In order, and at most one more than limit: that one proves a next page.
	spare *trace.Summary
}

// NewPager checks a query.
func NewPager(q sinks.Query) (*Pager, error) {
	f, err := NewFilter(q)
	if err != nil {
		return nil, err
	}
	p := &Pager{Filter: f, Below: Position{When: math.MaxInt64}, limit: min(q.Limit, sinks.MaxLimit)}
	if p.limit <= 0 {
		p.limit = sinks.DefaultLimit
	}
	if q.Cursor != "" {
		if p.Below, err = parseCursor(q.Cursor); err != nil {
			return nil, err
		}
		p.To = min(p.To, p.Below.When)
	}
	return p, nil
}

// Missing returns how many more matches fill the page. A back end that offers rows in order stops at 0.
func (p *Pager) Missing() int { return p.limit + 1 - len(p.best) }

// Offer considers a row, and may keep it. Of two rows at one position, the first counts.
func (p *Pager) Offer(row Row) error {
	if p.spare == nil {
		p.spare = new(trace.Summary)
	}
	var place int
	ok, err := p.match(row, p.spare, func(s *trace.Summary) bool {
		at, repeat := PositionOf(s), false
		place, repeat = slices.BinarySearchFunc(p.best, at, func(s *trace.Summary, at Position) int { return at.Compare(PositionOf(s)) })
		return !repeat && place <= p.limit && at.Compare(p.Below) < 0
	})
	if !ok {
		return err
	}
	p.best, p.spare = slices.Insert(p.best, place, p.spare), nil
	if p.Missing() <= 0 {
		p.best = p.best[:p.limit+1]
		p.From = p.best[p.limit].When()
	}
	return nil
}

// Page returns the best of what was offered.
func (p *Pager) Page() sinks.Page {
	page := sinks.Page{Summaries: make([]trace.Summary, min(len(p.best), p.limit))}
	for i := range page.Summaries {
		page.Summaries[i] = *p.best[i]
	}
	if p.Missing() == 0 {
		page.Next = PositionOf(p.best[p.limit-1]).cursor()
	}
	return page
}
