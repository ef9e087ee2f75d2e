package pricing

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

const sample = `date: 2026-01-01
prices:
  - {model: m-1.5, aliases: [m-latest], input: 10, output: 30, cache_read: 1, cache_write: 12.5}
  - {model: m-1.5, from: 2026-06-01, input: 5, output: 15}
  - {model: roomy, input: 1, output: 2, long: {above: 1000, input: 2, output: 4}}
  - {model: newer, from: 2026-06-01, input: 1, output: 1}
  - {model: embed, input: 1, output: 0}
  - {model: local, input: 0, output: 0}
`

const unknown = -1

var spring, summer = events.At(time.Date(2026, 5, 31, 23, 59, 59, 0, time.UTC)), events.At(time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC))

func meter(t testing.TB) *Meter {
	table, err := parse([]byte(sample))
	testkit.Must(t, err)
	return table.Meter()
}

func calls(model string, n int, input, output, read, written int64) *trace.ModelCalls {
	return &trace.ModelCalls{ModelKey: trace.ModelKey{Model: model}, Calls: trace.Calls{Calls: n}, Usage: events.Usage{
		Input: events.Counted(input), Output: events.Counted(output), CacheRead: events.Counted(read), CacheWrite: events.Counted(written),
	}}
}

func TestPrices(t *testing.T) {
	oneSilent := calls("m-1.5", 2, 1000, 0, 0, 0)
	oneSilent.NoUsage = 1
	for name, c := range map[string]struct {
		calls    *trace.ModelCalls
		at       events.Time
		usd      float64
		unpriced int
	}{
		"the cache within the input":       {calls("m-1.5", 1, 1000, 0, 900, 0), spring, 0.0019, 0},
		"the cache apart from the input":   {calls("m-1.5", 1, 100, 0, 900, 0), spring, 0.0019, 0},
		"every kind of token":              {calls("m-1.5", 1, 1000, 100, 400, 200), spring, 0.0099, 0},
		"after a change of price":          {calls("m-1.5", 1, 1000, 100, 400, 200), summer, 0.0065, 0},
		"at the edge of a tier":            {calls("roomy", 2, 2000, 1000, 0, 0), spring, 0.004, 0},
		"a token past it":                  {calls("roomy", 2, 2001, 1000, 0, 0), spring, 0.008002, 0},
		"an embedding has no output":       {calls("embed", 1, 1000, unknown, unknown, unknown), spring, 0.001, 0},
		"a model that is free":             {calls("local", 1, 1000, 100, 0, 0), spring, 0, 0},
		"more than 64 bits of picodollars": {calls("m-1.5", 1, 1<<50, 0, 0, 0), spring, (1 << 50) / 1e5, 0},
		"one call of two without usage":    {oneSilent, spring, 0.01, 1},
		"a stream cut before its output":   {calls("m-1.5", 1, 1000, unknown, 0, 0), spring, 0.01, 1},
		"no usage":                         {calls("m-1.5", 3, unknown, unknown, unknown, unknown), spring, unknown, 3},
		"no price":                         {calls("other", 2, 1000, 100, 0, 0), spring, unknown, 2},
		"no price yet":                     {calls("newer", 1, 1000, 100, 0, 0), spring, unknown, 1},
	} {
		bill := meter(t).Calls(c.calls, c.at)
		got, usd := bill.Money(), float64(unknown)
		if got.USD != nil {
			usd = *got.USD
		}
		if math.Abs(usd-c.usd) > 1e-12*math.Abs(c.usd) || got.Unpriced != c.unpriced {
			t.Errorf("%s: $%v with %d unpriced, want $%v with %d", name, usd, got.Unpriced, c.usd, c.unpriced)
		}
	}
}

func TestSummariesTellEveryShippedTierApart(t *testing.T) {
	for model, history := range Default().models {
		for _, p := range *history {
			if p.longAbove > 0 && !slices.Contains(trace.LongContexts[:], p.longAbove) {
				t.Errorf("%s has a tier above %d, which trace.LongContexts lacks", model, p.longAbove)
			}
		}
	}
}

func TestNamesOfOneModel(t *testing.T) {
	for model, names := range map[string][]string{
		"claude-sonnet-4-5": {"Claude-Sonnet-4.5", "claude-sonnet-4-5-20250929", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5@20250929", "claude-sonnet-4-5[1m]"},
		"gpt-4o":            {"openrouter/openai/gpt-4o", "gpt-4o-2024-08-06"},
		"gpt-4o-2024-05-13": {"azure/gpt-4o-2024-05-13"},
		"gemini-2.5-pro":    {"models/gemini-2.5-pro"},
	} {
		for _, name := range names {
			if got := Default().history(name); len(got) == 0 || &got[0] != &Default().history(model)[0] {
				t.Errorf("%s is not priced as %s", name, model)
			}
		}
	}
	for _, name := range []string{"gpt-4o-audio", "ft:gpt-4o:acme", "ollama/gpt-4o", ""} {
		if Default().history(name) != nil {
			t.Errorf("%q took another model's price", name)
		}
	}
}

func TestAChangeIsLaidToItsCause(t *testing.T) {
	m := meter(t)
	before := m.Calls(calls("m-1.5", 10, 10_000, 1000, 0, 0), spring)
	for name, c := range map[string]struct {
		after Bill
		want  Change
	}{
		"calls":  {m.Calls(calls("m-1.5", 20, 20_000, 2000, 0, 0), spring), Change{Total: 0.13, Calls: 0.13}},
		"tokens": {m.Calls(calls("m-1.5", 10, 30_000, 1000, 0, 0), spring), Change{Total: 0.2, Tokens: 0.2}},
		"cache":  {m.Calls(calls("m-1.5", 10, 10_000, 1000, 10_000, 0), spring), Change{Total: -0.09, Cache: -0.09}},
		"prices": {m.Calls(calls("m-1.5", 10, 10_000, 1000, 0, 0), summer), Change{Total: -0.065, Prices: -0.065}},
		"none":   {Bill{}, Change{Total: -0.13, Calls: -0.13}},
	} {
		g, w := Compare(&before, &c.after), c.want
		if math.Abs(g.Total-w.Total)+math.Abs(g.Calls-w.Calls)+math.Abs(g.Tokens-w.Tokens)+math.Abs(g.Cache-w.Cache)+math.Abs(g.Prices-w.Prices) > 1e-9 {
			t.Errorf("%s: %+v, want %+v", name, g, w)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.Int64Range(unknown, 1e7)
		bill := func() Bill {
			return m.Calls(calls("m-1.5", rapid.IntRange(0, 50).Draw(t, "calls"), count.Draw(t, "in"), count.Draw(t, "out"), count.Draw(t, "read"), count.Draw(t, "written")), spring)
		}
		c := Compare(new(bill()), new(bill()))
		if size := math.Abs(c.Calls) + math.Abs(c.Tokens) + 1; !(math.Abs(c.Calls+c.Tokens+c.Cache+c.Prices-c.Total) < 1e-9*size) {
			t.Fatalf("the parts of %+v do not add up", c)
		}
	})
}

func TestBadTablesNameTheirCause(t *testing.T) {
	const head = "prices:\n  - {model: a, input: 1, output: 1}\n"
	for text, cause := range map[string]string{
		"":                                                             `no "prices"`,
		head + "  - {model: b, input: 1}":                              `line 3: "input" and "output" are required`,
		head + "  - {input: 1, output: 1}":                             `line 3: "model" is required`,
		head + "  - {model: b, inptu: 1}":                              `line 3: unknown key "inptu"`,
		head + "  - {model: b, input: $3}":                             "line 3: this is text",
		head + "  - {model: b, input: 2,50}":                           `line 3: unknown key "50"`,
		head + "---\n" + head:                                          "a second document",
		head + "  - {model: A, input: 2, output: 1}":                   "already has a price",
		head + "  - {model: b, input: 0.000003, output: 1}":            "for a million tokens",
		head + "  - {model: b, input: -1, output: 1}":                  "is no price",
		head + "  - {model: b, input: 1, output: 1, from: 01/02/2026}": "such as 2026-03-13",
		head + "  - {model: b, input: 1, output: 1, aliases: [a]}":     "already names another",
		head + "  - {model: b, input: 1, output: 1, long: {input: 2}}": `needs "above"`,
		"prices:\n  - {model: a, aliases: [b], input: 1, output: 1}\n  - {model: b, input: 9, output: 9}": "already has a price",
	} {
		if _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: %v, want %q", text, err, cause)
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add([]byte(sample))
	f.Fuzz(func(t *testing.T, text []byte) {
		table, err := parse(text)
		if err != nil {
			return
		}
		for model := range table.models {
			if bill := table.Meter().Calls(calls(model, 1, 1e6, 1e6, 0, 0), summer); !(bill.USD() >= 0 && bill.USD() <= 2e6) {
				t.Errorf("%s costs $%v", model, bill.USD())
			}
		}
	})
}
