package pricing

import (
	"math/bits"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Meter prices calls, and remembers what each model's name came to. It is not safe for concurrent use.
type Meter struct {
	table *Table
	seen  map[string][]price
}

// Meter returns a meter for one question.
func (t *Table) Meter() *Meter { return &Meter{t, map[string][]price{}} }

// Bill is a sum of calls. It holds only whole numbers, so the order of adding cannot change it.
type Bill struct {
	// Unpriced counts calls to a model without a price, and those whose usage is missing or partial.
	Unpriced int

	calls                     int // Those with tokens below.
	inputTokens, outputTokens int64
	input, output             amount
	uncached                  amount // What the input would have cost without a cache.
}

// Turn prices a turn's calls as of its start.
func (m *Meter) Turn(s *trace.Summary) (sum Bill) {
	for i := range s.Models {
		sum.Add(m.Calls(&s.Models[i], s.When()))
	}
	return sum
}

// Calls prices calls to one model as of a time.
func (m *Meter) Calls(c *trace.ModelCalls, at events.Time) Bill {
	u, reported := c.Usage, c.Calls.Calls-c.NoUsage
	p := m.price(c.Model, at)
	if p == nil || reported <= 0 || !u.Input.Known() && !u.Output.Known() {
		return Bill{Unpriced: c.Calls.Calls}
	}
	cached := u.CacheRead.N() + u.CacheWrite.N()
	fresh := u.Input.N() - cached
	if fresh < 0 { // The sender counted the cache apart from the input.
		fresh = u.Input.N()
	}
	b := Bill{Unpriced: c.NoUsage, calls: reported, inputTokens: fresh + cached, outputTokens: u.Output.N()}
	r := &p.usual
	// The mean call decides the tier. That is exact at each of trace.LongContexts, where a summary sums calls apart.
	if p.longAbove > 0 && float64(b.inputTokens)/float64(reported) > float64(p.longAbove) {
		r = &p.long
	}
	b.input = times(fresh, r.input).plus(times(u.CacheRead.N(), r.cacheRead)).plus(times(u.CacheWrite.N(), r.cacheWrite))
	b.output, b.uncached = times(b.outputTokens, r.output), times(b.inputTokens, r.input)
	if !u.Input.Known() || !u.Output.Known() && r.output > 0 {
		b.Unpriced = c.Calls.Calls
	}
	return b
}

func (m *Meter) price(model string, at events.Time) *price {
	history, ok := m.seen[model]
	if !ok {
		history = m.table.history(model)
		m.seen[strings.Clone(model)] = history
	}
	for i := range slices.Backward(history) {
		if history[i].from <= at {
			return &history[i]
		}
	}
	return nil
}

// Add adds other to b.
func (b *Bill) Add(other Bill) {
	b.Unpriced += other.Unpriced
	b.calls += other.calls
	b.inputTokens += other.inputTokens
	b.outputTokens += other.outputTokens
	b.input, b.output, b.uncached = b.input.plus(other.input), b.output.plus(other.output), b.uncached.plus(other.uncached)
}

// USD returns the cost of what could be priced.
func (b *Bill) USD() float64 { return b.input.plus(b.output).usd() }

// Money is a bill as the API gives it.
type Money struct {
	// USD is nil if nothing could be priced, and is a lower bound while Unpriced is not 0.
	USD      *float64 `json:"cost_usd"`
	Unpriced int      `json:"unpriced_calls"`
}

// Money returns the bill's total.
func (b *Bill) Money() Money {
	if b.calls == 0 || b.Unpriced > 0 && b.USD() == 0 {
		return Money{Unpriced: b.Unpriced}
	}
	return Money{new(b.USD()), b.Unpriced}
}

// Change splits the difference between two bills by cause. The parts add up to Total.
type Change struct {
	Total  float64 `json:"total_usd"`
	Calls  float64 `json:"calls_usd"`           // More or fewer calls.
	Tokens float64 `json:"tokens_per_call_usd"` // Larger or smaller ones.
	Cache  float64 `json:"cache_hits_usd"`      // More or less of the input from a cache.
	Prices float64 `json:"prices_usd"`          // Other prices, or another mix of models.
}

// Compare moves from before to after one cause at a time, in the order of Change's fields.
func Compare(before, after *Bill) Change {
	total := after.USD() - before.USD()
	if before.calls == 0 || after.calls == 0 {
		return Change{Total: total, Calls: total}
	}
	growth := float64(after.calls) / float64(before.calls)
	inputGrowth := ratio(float64(after.inputTokens), float64(before.inputTokens))
	output := before.output.usd() * ratio(float64(after.outputTokens), float64(before.outputTokens))
	withCalls := before.USD() * growth
	withTokens := before.input.usd()*inputGrowth + output
	withCache := before.uncached.usd()*inputGrowth*ratio(after.input.usd(), after.uncached.usd()) + output
	return Change{total, withCalls - before.USD(), withTokens - withCalls, withCache - withTokens, after.USD() - withCache}
}

// Add adds other to c.
func (c *Change) Add(other Change) {
	*c = Change{c.Total + other.Total, c.Calls + other.Calls, c.Tokens + other.Tokens, c.Cache + other.Cache, c.Prices + other.Prices}
}

func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// amount is picodollars in 128 bits: 64 would end at eighteen million dollars.
type amount struct{ hi, lo uint64 }

func times(tokens int64, rate uint64) (a amount) {
	a.hi, a.lo = bits.Mul64(uint64(tokens), rate)
	return a
}

func (a amount) plus(b amount) amount {
	lo, carry := bits.Add64(a.lo, b.lo, 0)
	return amount{a.hi + b.hi + carry, lo}
}

func (a amount) usd() float64 { return (float64(a.hi)*(1<<64) + float64(a.lo)) / 1e12 }
