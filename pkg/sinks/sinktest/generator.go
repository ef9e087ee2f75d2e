package sinktest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// SpansPerTurn is the size of a generated turn: the root, and four iterations with a model call and two tools each.
const SpansPerTurn = 17

// Epoch is when the log takes a generator's first turn, by default.
var Epoch = events.At(time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC))

// Names that generated turns use.
var (
	Agents = []string{"ops-bot", "support", "reviewer", "researcher"}
	Tools  = []string{"Read", "Grep", "Edit", "Bash", "WebFetch", "sql_query"}
	Models = []string{"gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5"}
)

// Generator makes realistic results: about ten attributes a span, 250 bytes of
// arguments a tool, five turns a session, and a failed tool in one turn of 50.
// Turns that fail are always kept. The same seed gives the same turns at any rate.
type Generator struct {
	Seed uint64
	Rate float64       // The share of healthy turns that are kept.
	Gap  time.Duration // Between turns reaching the log. Default 10 ms.
	From events.Time   // When the log takes the first turn. Default Epoch.

	made uint64
}

// Batch returns the next n results.
func (g *Generator) Batch(n int) []trace.Result {
	results := make([]trace.Result, n)
	for i := range results {
		results[i] = g.Turn(g.made)
		g.made++
	}
	return results
}

// Turn returns the result that comes nth, from 0.
func (g *Generator) Turn(n uint64) trace.Result {
	r := rand.New(rand.NewPCG(g.Seed, n*0x9e3779b97f4a7c15))
	logged := cmp.Or(g.From, Epoch).Add(time.Duration(n) * cmp.Or(g.Gap, 10*time.Millisecond))
	session := n / 5
	source := &events.Source{
		Agent: Agents[session%uint64(len(Agents))], User: "user-" + strconv.FormatUint(session%5000, 10),
		Service: "agents-" + strconv.FormatUint(session%3, 10), Environment: "production", Instance: "pod-" + strconv.FormatUint(session%16, 10),
	}
	t := trace.Trace{Summary: trace.Summary{
		Session: fmt.Sprintf("session-%d-%08d", g.Seed, session), Name: source.Agent, Status: events.OK,
		Agent: source.Agent, User: source.User, Service: source.Service, Environment: source.Environment, Instance: source.Instance,
		Events: 2 * SpansPerTurn, Revision: 1, Log: trace.Range{First: 10*n + 1, Last: 10*n + 5}, Logged: logged,
	}}
	t.Key = t.Session
	binary.BigEndian.PutUint64(t.ID[:], r.Uint64())
	binary.BigEndian.PutUint64(t.ID[8:], r.Uint64())
	addSpans(&t, r, source)

	chance := r.Float64()
	if r.IntN(50) == 0 {
		failed := &t.Spans[4*(1+r.IntN(4))]
		failed.Status, failed.Error, failed.ErrorType = events.Error, "exit status 1", "exit_error"
		t.Error, t.Verdict = failed.Error, trace.Verdict{Kept: true, Reason: "error", Weight: 1}
	} else if t.Reason = "rate"; chance < g.Rate {
		t.Kept, t.Weight = true, 1/g.Rate
	}
	if t.Tally(); !t.Kept {
		t.Spans = nil
	}
	for i := range t.Spans {
		describe(&t.Spans[i], r)
	}
	return trace.Result{Trace: t}
}

func addSpans(t *trace.Trace, r *rand.Rand, source *events.Source) {
	t.Start = t.Logged.Add(-time.Duration(12_000+r.IntN(20_000)) * time.Millisecond)
	t.Spans = make([]trace.Span, 0, SpansPerTurn)
	now := t.Start
	add := func(parent *trace.Span, kind events.SpanType, name string, longest time.Duration) *trace.Span {
		s := trace.Span{Trace: t.ID, ID: t.ID.Root(), Type: kind, Name: name, Start: now, Status: events.OK, Log: t.Log, Source: source}
		if parent != nil {
			binary.BigEndian.PutUint64(s.ID[:], r.Uint64())
			s.Parent, s.Iteration = parent.ID, parent.Iteration
		}
		now = now.Add(time.Microsecond + time.Duration(r.Int64N(int64(longest))))
		s.End = now
		t.Spans = append(t.Spans, s)
		return &t.Spans[len(t.Spans)-1]
	}
	root := add(nil, events.Turn, t.Name, time.Millisecond)
	model := Models[r.IntN(len(Models))]
	for i := range 4 {
		iteration := add(root, events.Iteration, "iteration", time.Millisecond)
		iteration.Iteration = i + 1
		call := add(iteration, events.LLM, model, 2*time.Second)
		call.Model, call.Provider, call.Component = model, "gateway", "planner"
		call.Usage = events.Usage{Input: events.Counted(1000 + r.Int64N(4000)), Output: events.Counted(r.Int64N(500)), CacheRead: events.Counted(r.Int64N(1000))}
		for range 2 {
			tool := add(iteration, events.Tool, Tools[r.IntN(len(Tools))], 400*time.Millisecond)
			tool.Risk = events.Read
		}
		iteration.End = now
	}
	root.End, t.End = now, now
}

var words = []string{
	"config", "deploy", "invoice", "cluster", "retry", "customer", "schema", "billing", "latency", "rollback", "index", "queue",
	"replica", "ticket", "refund", "search", "report", "account", "release", "migration", "backup", "region", "policy", "handler",
}

func describe(s *trace.Span, r *rand.Rand) {
	word := func() string { return words[r.IntN(len(words))] }
	s.Attrs = events.Attrs{
		events.String("app.version", "2.14.1"), events.String("app.region", "eu-west-1"), events.String("app.tier", "standard"),
		events.String("app.team", "platform"), events.String("app.step", s.Type.String()), events.String("app.topic", word()),
		events.Int("app.attempt", 1+r.IntN(2)), events.Bool("app.cached", r.IntN(2) == 0), events.Int("app.queue_depth", r.IntN(100)),
		events.String("app.request_id", strconv.FormatUint(r.Uint64(), 16)),
	}
	if s.Type == events.Tool {
		s.CallID = "call_" + strconv.FormatUint(r.Uint64(), 36)
		inputs := fmt.Appendf(nil, `{"path":"/srv/%s/%s-%d.go","limit":%d,"query":"`, word(), word(), r.IntN(1e6), r.IntN(500))
		for len(inputs) < 244 {
			inputs = append(append(inputs, word()...), ' ')
		}
		s.Inputs, s.OutputSize = events.JSON(inputs)+`"}`, r.IntN(20_000)
	}
}
