package sqlite

import (
	"context"
	"math"
	"slices"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/internal/core"
)

// Expire implements sinks.Store. Writes go on between its chunks, and reuse the pages that it frees.
func (s *Store) Expire(ctx context.Context, cutoffs sinks.Cutoffs) (total int, err error) {
	const zonesAtOnce = 8
	before := [...]int64{math.MinInt64, math.MinInt64}
	for class, cutoff := range core.Expiry(cutoffs) {
		before[class] = int64(cutoff)
	}
	var zones []int64
	err = s.view(ctx, func(c *conn) {
		for row := range c.rows("SELECT id FROM zones WHERE ordinary < ? OR notable < ?", before[core.Ordinary], before[core.Notable]) {
			zones = append(zones, row.int(0))
		}
	})
	if err != nil {
		return 0, err
	}
	for chunk := range slices.Chunk(zones, zonesAtOnce) {
		n := 0
		err := s.update(ctx, func(c *conn) {
			for _, zone := range chunk {
				n += c.expireZone(zone, before)
			}
		})
		if err != nil {
			return total, err
		}
		total += n
	}
	for more := true; more && err == nil; {
		err = s.update(ctx, func(c *conn) { more = c.shrinkIndex() })
	}
	return total, err
}

func (c *conn) expireZone(zone int64, before [2]int64) int {
	low, high := zone*zoneSize, (zone+1)*zoneSize-1
	n := c.exec("DELETE FROM turns WHERE seq BETWEEN ? AND ? AND logged < CASE class WHEN ? THEN ? WHEN ? THEN ? END",
		low, high, int64(core.Ordinary), before[core.Ordinary], int64(core.Notable), before[core.Notable])
	left := newZone()
	for row := range c.rows("SELECT class, min(at), max(at), min(logged) FROM turns WHERE seq BETWEEN ? AND ? GROUP BY class", low, high) {
		left.period, left.logged[row.int(0)] = left.join(period{row.int(1), row.int(2)}), row.int(3)
	}
	c.exec("DELETE FROM zones WHERE id = ?", zone)
	if left.period != never {
		c.widenZone(low, left)
	}
	return n
}

// shrinkIndex rewrites a segment that has lost half its turns, and reports
// whether there was one. What stays, such as errors and holds, joins a small
// segment before it, so that remnants do not pile up.
func (c *conn) shrinkIndex() bool {
	all := c.segments()
	i := slices.IndexFunc(all, func(s segment) bool { return 2*s.deleted >= s.turns })
	if i < 0 {
		return false
	}
	from := i
	if i > 0 && all[i].deleted < all[i].turns && all[i-1].entries < fullSegment && all[i].last-all[i-1].first <= maxOffset {
		from--
	}
	c.rewrite(all[from : i+1])
	return true
}
