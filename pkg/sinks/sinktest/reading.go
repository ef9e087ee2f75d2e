package sinktest

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

func returnsWhatWasWritten(f *fixture) {
	f.expect(0, sinks.Query{})
	f.write()
	generate := func() []trace.Result { return (&Generator{Seed: 1, Rate: 0.5}).Batch(20) }
	results := generate()
	f.write(results...)
	f.equal("results after Write", generate(), results)
	f.must(f.store().Write(f.Context(), []trace.Result{{}})) // Without an id, it is no turn.
	f.checkAll()
	f.absent(events.ParseTraceID("unknown"))
	f.expect(5, sinks.Query{Session: results[0].Session})
	f.expect(0, sinks.Query{Session: "unknown"})
}

func holdsASpanThatTookNoTime(f *fixture) {
	r := kept(1)[0]
	r.Spans[3].End = r.Spans[3].Start
	f.write(r)
	f.checkAll()
}

func sortsSpansByStart(f *fixture) {
	r := kept(1)[0]
	slices.Reverse(r.Spans)
	f.write(r)
	f.equal("trace", kept(1)[0].Trace, f.trace(r.ID))
}

func answersEveryQuery(f *fixture) {
	random := rand.New(rand.NewPCG(1, 1))
	results := (&Generator{Seed: 2, Rate: 0.15, Gap: 5 * time.Minute}).Batch(600)
	for i := range results {
		switch r := &results[i]; random.IntN(20) {
		case 0:
			r.Status, r.Flags = events.Abandoned, trace.Abandoned
		case 1:
			r.Status, r.Environment = events.Interrupted, "staging"
		case 2:
			r.Risk = events.Destructive
		case 3:
			r.Risk, r.Start = events.Write, r.Start.Add(-48*time.Hour)
		}
	}
	one := results[slices.IndexFunc(results, func(r trace.Result) bool { return r.Kept })]
	tool := one.Spans[3]
	request, _ := tool.Attrs.Get("app.request_id")
	depth, _ := tool.Attrs.Get("app.queue_depth")
	since, until := results[200].When(), results[400].When()
	random.Shuffle(300, func(i, j int) { results[i], results[j] = results[j], results[i] })
	for rest := results; len(rest) > 0; {
		n := min(1+random.IntN(40), len(rest))
		f.write(rest[:n]...)
		rest = rest[n:]
	}

	for _, q := range []sinks.Query{
		{}, {Since: since}, {Until: until}, {Since: since, Until: until, Limit: 33}, {Since: since, Until: since + 1},
		{TracePrefix: one.ID.String()}, {TracePrefix: one.ID.String()[:1]}, {TracePrefix: one.ID.String()[:3]},
		{TracePrefix: strings.ToUpper(one.ID.String()[:9])},
		{Session: one.Session, Limit: 2}, {Agent: Agents[1]}, {User: one.User}, {Service: one.Service}, {Environment: "staging"},
		{Status: events.OK, Limit: 300}, {Status: events.Error, Limit: 7}, {Status: events.Abandoned}, {Status: events.Interrupted},
		{Kept: new(true)}, {Kept: new(false), Limit: 300}, {Tool: Tools[0], Limit: 300}, {Model: Models[2]},
		{MinRisk: events.Write}, {MinRisk: events.Destructive}, {MinDuration: 7 * time.Second}, {MinTokens: 16_000},
		{Where: func(s *trace.Summary) bool { return s.Instance == "pod-3" }, Limit: 5},
		{Status: events.Error, Tool: Tools[3]}, {Agent: Agents[0], Model: Models[0], Kept: new(true), Since: since, Limit: 3},
		{SpanPrefix: tool.ID.String()}, {SpanPrefix: tool.ID.String()[:2]}, {SpanPrefix: tool.ID.String()[:4]}, {SpanPrefix: tool.ID.String()[:7]},
		{Attrs: map[string]string{"app.request_id": request.String()}},
		{Attrs: map[string]string{"app.queue_depth": depth.String(), "app.cached": "true"}, Limit: 4},
		{Text: "ROLLBACK refund Index"}, {Text: string(tool.Inputs[10:40]), Agent: one.Agent},
	} {
		if f.check(q) == 0 {
			f.Errorf("%+v matches nothing, so it tests little", q)
		}
	}
	for _, q := range []sinks.Query{
		{Since: until, Until: since}, {TracePrefix: "0123456789"}, {Agent: "ops"}, {Agent: one.User}, {Tool: "read"}, {Model: "gpt"},
		{Status: events.Incomplete}, {Session: one.Session, Agent: "nobody"}, {SpanPrefix: "0123456789abcdef"},
		{SpanPrefix: tool.ID.String(), Kept: new(false)}, {Attrs: map[string]string{"app.tier": "platform"}},
		{Attrs: map[string]string{"app.tier": ""}}, {Text: "eu-west-1"},
	} {
		f.expect(0, q)
	}
}

func pagesThroughEqualTimes(f *fixture) {
	results := (&Generator{Seed: 3}).Batch(sinks.MaxLimit + 100)
	for i := range results {
		results[i].Start = Epoch.Add(-time.Duration(i % 2))
	}
	f.write(results[:700]...)
	f.write(results[700:]...)
	f.expect(len(results), sinks.Query{Limit: 275})
	f.expect(len(results), sinks.Query{Limit: 2 * sinks.MaxLimit})
	f.expect(len(results)/4, sinks.Query{Agent: Agents[0]})
	f.expect(5, sinks.Query{Session: results[0].Session, Limit: 1})
}

func refusesMalformedQueries(f *fixture) {
	for _, q := range []sinks.Query{{Cursor: "' OR 1=1"}, {Cursor: "AAAA"}, {TracePrefix: "%"}, {SpanPrefix: strings.Repeat("a", 18)}} {
		if _, err := f.store().Find(f.Context(), q); !errors.Is(err, sinks.ErrBadQuery) {
			f.Errorf("%+v: got error %v, want ErrBadQuery", q, err)
		}
	}
}

func scanStopsAtTheVisitorsError(f *fixture) {
	f.write((&Generator{}).Batch(100)...)
	enough, visits := errors.New("enough"), 0
	err := f.store().Scan(f.Context(), sinks.Query{}, func(s *trace.Summary) error {
		visits++
		f.trace(s.ID) // A visitor may use the store.
		return enough
	})
	if !errors.Is(err, enough) || visits != 1 {
		f.Fatalf("got error %v after %d visits", err, visits)
	}
}

func futureStartDoesNotTopTheList(f *fixture) {
	results := (&Generator{Rate: 1, Gap: time.Hour}).Batch(3)
	future := events.At(time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC))
	results[1].Start, results[1].End = future, future
	results[0].Start = events.At(time.Date(1969, 1, 1, 0, 0, 0, 0, time.UTC))
	f.write(results...)
	f.checkAll()
	f.expect(0, sinks.Query{Since: Epoch.Add(24 * time.Hour)})
	f.expire(2, sinks.Cutoffs{Ordinary: results[2].Logged, Notable: results[2].Logged})
}

func findsTextAsPeopleReadIt(f *fixture) {
	cases := []struct{ inputs, text string }{
		{`{"a":"\"","path":"C:\\Temp\\caf\u00c9.txt"}`, `c:\temp\café`},
		{`"make \u0026\u0026 rm"`, "make && rm"},
		{`"https:\/\/example.com\/A"`, "https://example.com/a"},
		{`"say \"one\"\ntwo"`, "\"one\"\ntwo"},
		{`"İSTANBUL"`, "istanbul"},
		{`"ПРИВЕТ"`, "привет"},
	}
	results := kept(len(cases) + 1)
	for i, c := range cases {
		results[i].Spans[3].Inputs = events.JSON(c.inputs)
	}
	f.write(results...)
	for i, c := range cases {
		page, err := f.store().Find(f.Context(), sinks.Query{Text: c.text})
		f.must(err)
		f.equal("found by "+c.text, []trace.Summary{results[i].Summary}, page.Summaries)
	}
}

// Awkward is text that a careless store would choke on, or take for something else.
var Awkward = []string{
	"nul\x00inside", "nul", `literal \u0000`, "raw \xff", "한국어"[:4], "한국어", "a.b", "a b", "a", "A", "*", ">", "%", "_",
	`'; DROP TABLE turns; --`, `" OR term NEAR(x*`, `{"$ne": null}`, "$where", "$1", `\`, `\ud800`,
	"9007199254740993", "9007199254740992", "18446744073709551617", "1e999999",
	strings.Repeat("s", 5000), strings.Repeat("s", 4999) + "t",
}

// AwkwardTurns returns a kept turn for each of Awkward, with that text in every field that takes text.
func AwkwardTurns() []trace.Result {
	results := kept(len(Awkward))
	for i, text := range Awkward {
		r := &results[i]
		r.Session, r.Name, r.Error, r.Reason, r.Key = text, text, text, text, text
		r.Agent, r.User, r.Service, r.Environment, r.Instance = text, text, text, text, text
		call, tool := &r.Spans[2], &r.Spans[3]
		call.Model, call.Provider, call.Component, call.Feature = text, text, text, text
		tool.Name, tool.CallID, tool.Source = text, text, &events.Source{Agent: text}
		tool.Body = events.Body{
			Error: text, ErrorType: text, Inputs: events.JSON(`{"arg":"<` + text + `>"}`), Outputs: events.JSON(text),
			Attrs: events.Attrs{events.String(text, text), events.Int("id", int64(9007199254740993+i)), events.FromJSON("big", "18446744073709551617")},
		}
		r.Tally()
	}
	return results
}

func textStaysText(f *fixture) {
	f.write(AwkwardTurns()...)
	f.checkAll()
	for _, text := range Awkward {
		f.expect(1, sinks.Query{Session: text})
		f.expect(1, sinks.Query{Attrs: map[string]string{text: text}})
		f.expect(1, sinks.Query{Agent: text, User: text, Service: text, Environment: text, Tool: text, Model: text, Text: "<" + text + ">"})
	}
	f.expect(1, sinks.Query{Attrs: map[string]string{"id": "9007199254740993", "big": "18446744073709551617"}})
	f.expect(0, sinks.Query{Attrs: map[string]string{"id": "9007199254740992"}})
	for _, text := range Awkward {
		f.erase(1, text)
	}
}
