// Package pricing turns tokens into money, from a dated table that ships with
// the product and can be replaced. What it cannot price it counts, and never calls free.
package pricing

import (
	_ "embed"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/unicode/norm"

	"github.com/spanloom/spanloom/internal/yamlfile"
	"github.com/spanloom/spanloom/pkg/events"
)

//go:embed prices.yaml
var shipped []byte

// Table holds prices by model. It never changes, so it is safe for concurrent use.
type Table struct {
	Date   string // When the prices were taken, if the table says.
	models map[string]*[]price
}

// price holds from a time until the next one of its model does.
type price struct {
	from        events.Time
	usual, long rates
	longAbove   int64 // Input tokens of a call; 0 if there is no such tier.
}

// rates are in picodollars a token, so that sums are whole numbers.
type rates struct{ input, output, cacheRead, cacheWrite uint64 }

// Default returns the table that ships.
var Default = sync.OnceValue(func() *Table {
	table, err := parse(shipped)
	if err != nil {
		panic(err)
	}
	return table
})

// Load reads a table from a YAML or JSON file. Without a path it returns the one that ships.
func Load(path string) (*Table, error) {
	if path == "" {
		return Default(), nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("price table: %w", err)
	}
	table, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("price table %s: %w", path, err)
	}
	return table, nil
}

type file struct {
	Date   string
	Prices []entry
}

type entry struct {
	Model   string
	Aliases []string
	From    string
	Dollars dollars `yaml:",inline"`
	Long    *tier
}

type tier struct {
	Above   int64
	Dollars dollars `yaml:",inline"`
}

type dollars struct {
	Input, Output *float64
	CacheRead     *float64 `yaml:"cache_read"`
	CacheWrite    *float64 `yaml:"cache_write"`
}

func parse(text []byte) (*Table, error) {
	var f file
	if err := yamlfile.Decode(text, &f); err != nil {
		return nil, err
	}
	if len(f.Prices) == 0 {
		return nil, errors.New(`it has no "prices"`)
	}
	var places struct{ Prices []yaml.Node }
	if err := yaml.Unmarshal(text, &places); err != nil {
		return nil, err
	}
	t := &Table{Date: f.Date, models: map[string]*[]price{}}
	for _, node := range places.Prices {
		var e entry
		err := node.Decode(&e)
		if err == nil {
			err = t.add(&e)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", node.Line, err)
		}
	}
	return t, nil
}

func (t *Table) add(e *entry) (err error) {
	if e.Model = strings.TrimSpace(e.Model); e.Model == "" {
		return errors.New(`"model" is required`)
	}
	p := price{from: math.MinInt64}
	if e.From != "" {
		day, err := time.Parse(time.DateOnly, e.From)
		if err != nil || day.Year() < 1970 || day.Year() > 2261 {
			return errors.New(`"from" must be a date such as 2026-03-13`)
		}
		p.from = events.At(day)
	}
	if p.usual, err = e.Dollars.rates(); err != nil {
		return err
	}
	if e.Long != nil {
		if p.longAbove = e.Long.Above; p.longAbove <= 0 {
			return errors.New(`"long" needs "above", a number of input tokens`)
		}
		if p.long, err = e.Long.Dollars.rates(); err != nil {
			return err
		}
	}
	history := t.models[fold(e.Model)]
	if history == nil {
		history = new([]price)
	}
	at, repeated := slices.BinarySearchFunc(*history, p, comparePrices)
	if repeated {
		return fmt.Errorf("%s already has a price from that date", e.Model)
	}
	*history = slices.Insert(*history, at, p)
	for _, name := range append(e.Aliases, e.Model) {
		if other := t.models[fold(name)]; other != nil && other != history {
			return fmt.Errorf("the alias %s already names another model", name)
		}
		t.models[fold(name)] = history
	}
	return nil
}

func comparePrices(a, b price) int { return a.from.Time().Compare(b.from.Time()) }

func (d *dollars) rates() (rates, error) {
	if d.Input == nil || d.Output == nil {
		return rates{}, errors.New(`"input" and "output" are required, in dollars for a million tokens`)
	}
	var pico [4]uint64
	for i, usd := range []*float64{d.Input, d.Output, d.CacheRead, d.CacheWrite} {
		if usd == nil { // A provider without a price for its cache charges as for any input.
			usd = d.Input
		}
		if !(*usd == 0 || *usd >= 1e-4 && *usd <= 1e6) {
			return rates{}, fmt.Errorf("%v is no price: give dollars for a million tokens, 0 or from 0.0001 to 1000000", *usd)
		}
		pico[i] = uint64(math.Round(*usd * 1e6))
	}
	return rates{pico[0], pico[1], pico[2], pico[3]}, nil
}

// fold makes claude-sonnet-4.5 and Claude-Sonnet-4-5 one name.
func fold(name string) string {
	return strings.ReplaceAll(strings.ToLower(norm.NFC.String(name)), ".", "-")
}

// decorations are what routers and clouds put around a model's name, in the
// order that they come off. Nothing else does: gpt-4o-mini is not gpt-4o.
var decorations = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`^((us|eu|apac|global|openrouter|azure|bedrock|vertex_ai|models|anthropic|openai|google|gemini|x-ai|xai|mistral|mistralai)[/:.])+`),
		regexp.MustCompile(`(-v\d+:\d+|\[1m\])$`),
		regexp.MustCompile(`[-@](20\d{6}|20\d\d-\d\d-\d\d)$`),
	}
})

// history returns a model's prices, oldest first.
func (t *Table) history(model string) []price {
	name := strings.ToLower(model)
	found := t.models[fold(name)]
	for _, decoration := range decorations() {
		if found == nil {
			name = decoration.ReplaceAllString(name, "")
			found = t.models[fold(name)]
		}
	}
	if found == nil {
		return nil
	}
	return *found
}
