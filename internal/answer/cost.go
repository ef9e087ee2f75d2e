package answer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Cost is tokens and money by group, dearest first; in a comparison, largest change first.
type Cost struct {
	when.Window
	Before     *when.Window `json:"before,omitzero"` // What a comparison is against.
	By         []string     `json:"by"`
	PricesDate string       `json:"prices_date"`
	Rows       []CostRow    `json:"rows"`
	RowCount   int          `json:"row_count"` // On all pages.
	Total      CostRow      `json:"total"`     // Of all pages.
	// UnpricedModels are those that have unpriced calls.
	UnpricedModels []string `json:"unpriced_models"`
	Listing
}

// MaxCostRows is the largest page of a Cost. It is large because each page reads every turn again.
const MaxCostRows = 1_000_000

// CostRow is what one group spent.
type CostRow struct {
	Key []string `json:"key,omitzero"` // A value for each of Cost.By.
	Spending
	Before *Spending       `json:"before,omitzero"`
	Change *pricing.Change `json:"change,omitzero"`
}

// Spending sums model calls.
type Spending struct {
	Calls int          `json:"calls"`
	Usage events.Usage `json:"usage"`
	pricing.Money
}

type dimension func(*trace.Summary, *trace.ModelCalls) string

var dimensions = map[string]dimension{
	"model":       func(_ *trace.Summary, m *trace.ModelCalls) string { return m.Model },
	"provider":    func(_ *trace.Summary, m *trace.ModelCalls) string { return m.Provider },
	"component":   func(_ *trace.Summary, m *trace.ModelCalls) string { return m.Component },
	"feature":     func(_ *trace.Summary, m *trace.ModelCalls) string { return m.Feature },
	"agent":       func(s *trace.Summary, _ *trace.ModelCalls) string { return s.Agent },
	"service":     func(s *trace.Summary, _ *trace.ModelCalls) string { return s.Service },
	"environment": func(s *trace.Summary, _ *trace.ModelCalls) string { return s.Environment },
	"user":        func(s *trace.Summary, _ *trace.ModelCalls) string { return s.User },
	"session":     func(s *trace.Summary, _ *trace.ModelCalls) string { return s.Session },
}

// Ledger adds up summaries for a Cost.
type Ledger struct {
	// Model, if set, leaves out a turn's calls to other models.
	Model string

	by         []string
	dimensions []dimension
	table      *pricing.Table
	meter      *pricing.Meter
	groups     map[string]*group
	unpriced   map[string]bool
	key        []byte
}

type group struct {
	key         string
	now, before account
	rank        float64
}

type account struct {
	calls int
	usage events.Usage
	bill  pricing.Bill
}

// keyEnd ends each value in a group's key. No text in UTF-8 has this byte.
const keyEnd = "\xff"

// NewLedger returns a ledger that groups by the named dimensions.
func NewLedger(prices *pricing.Table, by []string) (*Ledger, error) {
	l := &Ledger{by: by, table: prices, meter: prices.Meter(), groups: map[string]*group{}, unpriced: map[string]bool{}}
	for i, name := range by {
		if dimensions[name] == nil || slices.Contains(by[:i], name) {
			return nil, fmt.Errorf("by must list, once each, some of %s", strings.Join(slices.Sorted(maps.Keys(dimensions)), ", "))
		}
		l.dimensions = append(l.dimensions, dimensions[name])
	}
	return l, nil
}

// Add counts a turn, in the window that is compared against if before is set.
func (l *Ledger) Add(s *trace.Summary, before bool) {
	for i := range s.Models {
		m := &s.Models[i]
		if l.Model != "" && m.Model != l.Model {
			continue
		}
		l.key = l.key[:0]
		for _, value := range l.dimensions {
			l.key = append(append(l.key, value(s, m)...), keyEnd...)
		}
		g := l.groups[string(l.key)]
		if g == nil {
			g = &group{key: string(l.key)}
			l.groups[g.key] = g
		}
		calls := account{m.Calls.Calls, m.Usage, l.meter.Calls(m, s.When())}
		if calls.bill.Unpriced > 0 && !l.unpriced[m.Model] {
			l.unpriced[strings.Clone(m.Model)] = true
		}
		if before {
			g.before.add(&calls)
		} else {
			g.now.add(&calls)
		}
	}
}

func (a *account) add(other *account) {
	a.calls += other.calls
	a.usage = a.usage.Add(other.usage)
	a.bill.Add(other.bill)
}

func (a *account) spending() Spending { return Spending{a.calls, a.usage, a.bill.Money()} }

// Cost returns limit rows from offset on, and the total of all.
func (l *Ledger) Cost(compare bool, offset, limit int) Cost {
	groups := slices.Collect(maps.Values(l.groups))
	for _, g := range groups {
		change := g.now.bill.USD() - g.before.bill.USD()
		g.rank = max(change, -change)
	}
	slices.SortFunc(groups, func(a, b *group) int {
		if a.rank != b.rank {
			return cmp.Compare(b.rank, a.rank)
		}
		return strings.Compare(a.key, b.key)
	})
	cost := Cost{
		By: l.by, PricesDate: l.table.Date, Rows: []CostRow{}, RowCount: len(groups),
		UnpricedModels: list(slices.Sorted(maps.Keys(l.unpriced))),
	}
	var total group
	var change pricing.Change
	for i, g := range groups {
		total.now.add(&g.now)
		total.before.add(&g.before)
		if compare {
			change.Add(pricing.Compare(&g.before.bill, &g.now.bill))
		}
		if i >= offset && i-offset < limit {
			row := g.row(compare)
			row.Key = strings.Split(strings.TrimSuffix(g.key, keyEnd), keyEnd)
			cost.Rows = append(cost.Rows, row)
		}
	}
	if cost.Total = total.row(compare); compare {
		cost.Total.Change = &change // So that each column adds up.
	}
	return cost
}

func (g *group) row(compare bool) CostRow {
	row := CostRow{Spending: g.now.spending()}
	if compare {
		row.Before, row.Change = new(g.before.spending()), new(pricing.Compare(&g.before.bill, &g.now.bill))
	}
	return row
}
