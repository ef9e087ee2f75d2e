package answer

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Stats describes a set of turns.
type Stats struct {
	when.Window
	Figures
	// Statuses counts turns by their root's status. An ok turn with a failed span is among Errors too.
	Statuses   map[events.Status]int `json:"statuses"`
	Usage      events.Usage          `json:"usage"`
	Loops      []Loop                `json:"worst_loops"`
	Tools      []Outcomes            `json:"tools"`
	Models     []Outcomes            `json:"models"`
	Retrievals Outcomes              `json:"retrievals"`
	Events     int                   `json:"events"`
	Untagged   int                   `json:"untagged_events"` // Those that came without a trace id.
	Lost       int                   `json:"lost_events"`
	Step       time.Duration         `json:"step_ns"`
	Series     []Point               `json:"series"`
}

// Figures are what is given both in total and over time.
type Figures struct {
	Turns  int `json:"turns"`
	Errors int `json:"errors"` // Error traces.
	// ErrorRate leaves out incomplete turns that show no failure. It is nil if no turn is left.
	ErrorRate  *float64                   `json:"error_rate"`
	Tokens     int64                      `json:"tokens"`
	Latency    Percentiles[time.Duration] `json:"latency_ns"` // Of turns whose root finished.
	Iterations Percentiles[int32]         `json:"iterations"` // Of turns that report any.
}

// Point is one step of a series.
type Point struct {
	Start events.Time `json:"start"`
	Figures
}

// Loop is a turn with many iterations.
type Loop struct {
	Trace      events.TraceID `json:"trace_id"`
	Agent      string         `json:"agent"`
	Iterations int            `json:"iterations"`
	Status     events.Status  `json:"status"`
}

// Outcomes sums the calls to a tool or a model, or the retrievals.
type Outcomes struct {
	Name string `json:"name,omitzero"`
	trace.Calls
	// SuccessRate leaves out interrupted calls. It is nil if no call is left.
	SuccessRate *float64      `json:"success_rate"`
	Streamed    int           `json:"streamed,omitzero"`       // Calls that reported a first token.
	FirstToken  time.Duration `json:"first_token_ns,omitzero"` // The sum over those.
}

const (
	worstLoops = 5
	maxPoints  = 48
	maxSamples = 20_000_000 // Exact percentiles take some 50 bytes a turn.
)

// ErrTooManyTurns says that a Census is full.
var ErrTooManyTurns = errors.New("statistics cover at most 20 million turns: narrow them with since, until or a filter")

// Census adds up summaries for Stats. Its zero value is ready to use.
type Census struct {
	stats         Stats
	statuses      [math.MaxUint8 + 1]int
	tools, models map[string]*Outcomes
	samples       [][]sample // In blocks, so that growing copies nothing.
}

type sample struct {
	at         events.Time
	latency    time.Duration
	tokens     int64
	iterations int32
	status     events.Status
	isError    bool
}

const sampleBlock = 4096

// Add counts a turn.
func (c *Census) Add(s *trace.Summary) error {
	if c.stats.Turns%sampleBlock == 0 {
		if c.stats.Turns >= maxSamples {
			return ErrTooManyTurns
		}
		c.samples = append(c.samples, make([]sample, 0, sampleBlock))
	}
	block := &c.samples[len(c.samples)-1]
	*block = append(*block, sample{s.When(), s.Duration(), s.Usage.Input.N() + s.Usage.Output.N(), int32(s.Iterations), s.Status, s.IsError()})
	c.statuses[s.Status]++
	t := &c.stats
	t.Turns++
	t.Usage = t.Usage.Add(s.Usage)
	t.Events, t.Untagged, t.Lost = t.Events+s.Events, t.Untagged+s.Untagged, t.Lost+s.Lost
	t.Retrievals.add(&s.Retrievals)
	for i := range s.Tools {
		named(&c.tools, s.Tools[i].Name).add(&s.Tools[i].Calls)
	}
	for i := range s.Models {
		m := &s.Models[i]
		o := named(&c.models, m.Model)
		o.add(&m.Calls)
		o.Streamed, o.FirstToken = o.Streamed+m.Streamed, o.FirstToken+m.FirstToken
	}
	if loop := (Loop{s.ID, s.Agent, s.Iterations, s.Status}); loop.Iterations > 1 &&
		(len(t.Loops) < worstLoops || compareLoops(loop, t.Loops[worstLoops-1]) < 0) {
		loop.Agent = strings.Clone(loop.Agent)
		at, _ := slices.BinarySearchFunc(t.Loops, loop, compareLoops)
		t.Loops = slices.Insert(t.Loops, at, loop)[:min(len(t.Loops)+1, worstLoops)]
	}
	return nil
}

func compareLoops(a, b Loop) int {
	return cmp.Or(b.Iterations-a.Iterations, bytes.Compare(a.Trace[:], b.Trace[:]))
}

func named(byName *map[string]*Outcomes, name string) *Outcomes {
	o := (*byName)[name]
	if o == nil {
		if *byName == nil {
			*byName = map[string]*Outcomes{}
		}
		o = &Outcomes{Name: strings.Clone(name)}
		(*byName)[o.Name] = o
	}
	return o
}

func (o *Outcomes) add(c *trace.Calls) {
	o.Calls = trace.Calls{
		Calls: o.Calls.Calls + c.Calls, Errors: o.Errors + c.Errors, Interrupted: o.Interrupted + c.Interrupted,
		Latency: o.Latency + c.Latency, Slowest: max(o.Slowest, c.Slowest),
	}
}

func (o Outcomes) rated() Outcomes {
	ended := o.Calls.Calls - o.Interrupted
	o.SuccessRate = share(ended-o.Errors, ended)
	return o
}

// busiest lists the most called first.
func busiest(byName map[string]*Outcomes) []Outcomes {
	all := make([]Outcomes, 0, len(byName))
	for _, o := range byName {
		all = append(all, o.rated())
	}
	slices.SortFunc(all, func(a, b Outcomes) int { return cmp.Or(b.Calls.Calls-a.Calls.Calls, strings.Compare(a.Name, b.Name)) })
	return all
}

func share(part, whole int) *float64 {
	if whole == 0 {
		return nil
	}
	return new(float64(part) / float64(whole))
}

// Stats returns the figures. The series runs from the first turn to the last.
func (c *Census) Stats() Stats {
	stats := c.stats
	stats.Loops, stats.Tools, stats.Models, stats.Retrievals = list(stats.Loops), busiest(c.tools), busiest(c.models), stats.Retrievals.rated()
	stats.Statuses, stats.Series = map[events.Status]int{}, []Point{}
	for status, n := range c.statuses {
		if n > 0 {
			stats.Statuses[events.Status(status)] = n
		}
	}
	if stats.Turns == 0 {
		return stats
	}
	first, last := events.Time(math.MaxInt64), events.Time(0)
	c.each(func(s *sample) { first, last = min(first, max(s.at, 0)), max(last, s.at) })
	stats.Step = stepFor(last.Sub(first))
	first -= first % events.Time(stats.Step)
	steps := make([]population, last.Sub(first)/stats.Step+1)
	stepOf := func(s *sample) *population { return &steps[max(s.at, 0).Sub(first)/stats.Step] }
	c.each(func(s *sample) { stepOf(s).room++ })
	all := population{room: stats.Turns}
	c.each(func(s *sample) {
		all.add(s)
		stepOf(s).add(s)
	})
	stats.Figures = all.figures()
	for i := range steps {
		stats.Series = append(stats.Series, Point{first.Add(time.Duration(i) * stats.Step), steps[i].figures()})
	}
	return stats
}

func (c *Census) each(visit func(*sample)) {
	for _, block := range c.samples {
		for i := range block {
			visit(&block[i])
		}
	}
}

// stepFor returns a round step that covers span in at most maxPoints.
func stepFor(span time.Duration) time.Duration {
	const s, m, h, day = time.Second, time.Minute, time.Hour, 24 * time.Hour
	least := span/(maxPoints-1) + 1
	for _, step := range []time.Duration{s, 2 * s, 5 * s, 10 * s, 30 * s, m, 2 * m, 5 * m, 10 * m, 15 * m, 30 * m, h, 2 * h, 3 * h, 6 * h, 12 * h} {
		if step >= least {
			return step
		}
	}
	return (least + day - 1) / day * day
}

type population struct {
	Figures
	room       int // How many turns will be added.
	judged     int
	latencies  []time.Duration
	iterations []int32
}

func (p *population) add(s *sample) {
	if p.Turns++; p.Turns == 1 {
		p.latencies, p.iterations = make([]time.Duration, 0, p.room), make([]int32, 0, p.room)
	}
	p.Tokens += s.tokens
	if s.isError {
		p.Errors++
	}
	if s.isError || s.status != events.Incomplete {
		p.judged++
	}
	if s.status <= events.Error {
		p.latencies = append(p.latencies, s.latency)
	}
	if s.iterations > 0 {
		p.iterations = append(p.iterations, s.iterations)
	}
}

func (p *population) figures() Figures {
	p.ErrorRate, p.Latency, p.Iterations = share(p.Errors, p.judged), percentiles(p.latencies), percentiles(p.iterations)
	return p.Figures
}
