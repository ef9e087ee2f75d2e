// Package workload makes seeded agent turns for tests and benchmarks. Any turn
// can be made again from the seed and its number, so a checker needs no record of what was sent.
package workload

import (
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
)

// The shape of a turn: the root, and in each iteration one model call and two tools.
const (
	Iterations      = 4
	SpansPerTurn    = 1 + 4*Iterations
	TurnsPerSession = 5
	// Sends is how many parts Turn.Parts has: one ends as each model call begins, and one ends the turn.
	Sends = Iterations + 1
)

// Workload describes a run of turns.
type Workload struct {
	Seed       uint64
	ErrorShare float64 // Of turns that have one failed span.
	Content    int     // Bytes of captured text on each model call.
}

// Turn is one turn's events, and what a pipeline must make of them.
type Turn struct {
	ID      events.TraceID
	Session string
	Events  []events.Event
	Failed  bool
	Usage   events.Usage
}

var (
	agents = []string{"ops-bot", "support", "coder", "researcher"}
	models = []string{"gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5"}
	tools  = []string{"read_file", "search", "run_query", "http_get", "list_dir", "grep"}
	words  = strings.Fields(`account address backlog balance billing branch budget cache channel cluster column config
		cursor customer deploy device digest export feature filter folder gateway handler health import incident index
		invoice latency ledger limit message metric module network order owner packet partner payload policy queue quota
		record region release replica report request review route schema search service shard status storage stream
		summary table tenant ticket timeout update upload vendor version volume window worker`)
)

// ID returns the trace id of turn n.
func (w Workload) ID(n int) events.TraceID {
	var id events.TraceID
	r := rand.NewPCG(w.Seed, uint64(n))
	binary.BigEndian.PutUint64(id[:], r.Uint64())
	binary.BigEndian.PutUint64(id[8:], r.Uint64())
	return id
}

// Session returns the session of turn n.
func (w Workload) Session(n int) string {
	return "s-" + strconv.FormatUint(w.Seed, 36) + "-" + strconv.Itoa(n/TurnsPerSession)
}

// Turn returns turn n, starting at a time.
func (w Workload) Turn(n int, start time.Time) Turn {
	g := generator{
		Turn: Turn{ID: w.ID(n), Session: w.Session(n), Events: make([]events.Event, 0, 2*SpansPerTurn)},
		rand: rand.New(rand.NewPCG(^w.Seed, uint64(n))), now: events.At(start),
	}
	session := n / TurnsPerSession
	g.source = &events.Source{
		Agent: agents[session%len(agents)], User: "user-" + strconv.Itoa(session%1000),
		Service: "agents", Environment: "production", Instance: "agents-" + strconv.Itoa(session%32),
	}
	failing := -1
	if g.Failed = g.rand.Float64() < w.ErrorShare; g.Failed {
		failing = g.rand.IntN(2 * Iterations)
	}

	root := g.ID.Root()
	g.open(events.Head{Kind: events.OnStart, Span: root, Name: g.source.Agent}).InputSize = 20 + g.rand.IntN(400)
	for i := 1; i <= Iterations; i++ {
		iteration := g.open(events.Head{Kind: events.IterationStarted, Parent: root, Iteration: i}).Span
		g.modelCall(iteration, i, w.Content)
		for j := range 2 {
			g.toolCall(iteration, i, failing == 2*(i-1)+j)
		}
		g.add(events.Head{Kind: events.IterationCompleted, Span: iteration})
	}
	g.add(events.Head{Kind: events.OnStop, Span: root, Count: SpansPerTurn}).OutputSize = 50 + g.rand.IntN(900)
	return g.Turn
}

// Parts splits the events where an agent would wait for its model.
func (t *Turn) Parts() (parts [][]events.Event) {
	from := 0
	for i := range t.Events {
		if t.Events[i].Kind == events.LLMStarted || i == len(t.Events)-1 {
			parts, from = append(parts, t.Events[from:i+1]), i+1
		}
	}
	return parts
}

type generator struct {
	Turn
	rand   *rand.Rand
	now    events.Time
	source *events.Source
}

func (g *generator) add(h events.Head) *events.Event {
	g.now = g.now.Add(time.Duration(20_000 + g.rand.IntN(2_000_000)))
	h.Time, h.Trace, h.Source = g.now, g.ID, g.source
	g.Events = append(g.Events, events.Event{Session: g.Session, Head: h})
	return &g.Events[len(g.Events)-1]
}

// open starts a span with ten attributes.
func (g *generator) open(h events.Head) *events.Event {
	if h.Span.IsZero() {
		binary.BigEndian.PutUint64(h.Span[:], g.rand.Uint64())
	}
	e := g.add(h)
	e.Attrs = events.Attrs{
		events.String("tenant", "tenant-"+g.source.User[len("user-"):]), events.String("region", "eu-west-1"),
		events.String("release", "2027.01.2"), events.String("queue", g.word()), events.String("topic", g.word()),
		events.Int("attempt", 1), events.Int("priority", g.rand.IntN(10)), events.Int("context_messages", g.rand.IntN(200)),
		events.Float("temperature", 0.2), events.Bool("cached", g.rand.IntN(2) == 0),
	}
	return e
}

func (g *generator) modelCall(parent events.SpanID, iteration, content int) {
	start := g.open(events.Head{
		Kind: events.LLMStarted, Parent: parent, Iteration: iteration, Model: models[g.rand.IntN(len(models))], Provider: "openai", Feature: "react-loop",
	})
	input := int64(500 + g.rand.IntN(8000))
	if content > 0 {
		start.Inputs = events.Quote(g.text(content * 3 / 4))
	} else {
		start.InputSize = int(4 * input)
	}
	usage := events.Usage{Input: events.Counted(input), Output: events.Counted(int64(20 + g.rand.IntN(600))), CacheRead: events.Counted(input / 2)}
	g.Usage = g.Usage.Add(usage)
	finish := g.add(events.Head{Kind: events.LLMFinished, Span: start.Span, Usage: usage})
	if content > 0 {
		finish.Outputs = events.Quote(g.text(content / 4))
	} else {
		finish.OutputSize = int(4 * usage.Output.N())
	}
}

func (g *generator) toolCall(parent events.SpanID, iteration int, fails bool) {
	start := g.open(events.Head{
		Kind: events.PreTool, Parent: parent, Iteration: iteration, Name: tools[g.rand.IntN(len(tools))], CallID: "call_" + strconv.FormatUint(g.rand.Uint64(), 36),
	})
	start.Inputs = events.JSON(`{"path":"/srv/` + g.word() + "/" + g.word() + "-" + strconv.Itoa(g.rand.IntN(1e6)) + `.txt","limit":` +
		strconv.Itoa(g.rand.IntN(500)) + `,"query":"` + g.text(190) + `"}`)
	finish := g.add(events.Head{Kind: events.PostTool, Span: start.Span})
	if finish.OutputSize = g.rand.IntN(5000); fails {
		finish.Status, finish.Error, finish.ErrorType = events.Error, "upstream refused: "+g.text(40), "upstream"
	}
}

func (g *generator) word() string { return words[g.rand.IntN(len(words))] }

func (g *generator) text(size int) string {
	var b strings.Builder
	for b.Grow(size + 16); b.Len() < size; b.WriteByte(' ') {
		if g.rand.IntN(8) == 0 {
			b.WriteString(strconv.Itoa(g.rand.IntN(1e5)))
		} else {
			b.WriteString(g.word())
		}
	}
	return b.String()[:size]
}
