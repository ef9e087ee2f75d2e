package sampling_test

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

func Example() {
	sampler, _ := sampling.New(sampling.Config{Rate: 0, Keep: []sampling.Rule{{Name: "loops", When: "iterations > 20"}}}, nil)
	for _, totals := range []trace.Totals{{Iterations: 3}, {Iterations: 30}, {ErrorCount: 1}} {
		fmt.Println(sampler.Judge(&trace.Trace{Summary: trace.Summary{Totals: totals}}, nil).Reason)
	}
	// Output:
	// sampled-out
	// rule:loops
	// error
}

func TestWeightsAddUpToTheTurns(t *testing.T) {
	sampler, _ := sampling.New(sampling.Config{Rate: 0.1, Agents: map[string]float64{"chatty": 0.02}}, nil)
	for agent, weight := range map[string]float64{"other": 10, "chatty": 50} {
		const turns = 100_000
		sum := 0.0
		for i := range turns {
			v := sampler.Judge(&trace.Trace{Summary: trace.Summary{ID: events.ParseTraceID(strconv.Itoa(i)), Agent: agent}}, nil)
			if sum += v.Weight; v.Kept && v.Weight != weight {
				t.Fatalf("%s has weight %v", agent, v.Weight)
			}
		}
		if math.Abs(sum/turns-1) > 0.06 {
			t.Errorf("the weights of %s add up to %v", agent, sum)
		}
	}
}

func TestConditions(t *testing.T) {
	turn := &trace.Trace{
		Summary: trace.Summary{Agent: "ops", End: events.Time(time.Minute), Totals: trace.Totals{
			Iterations: 7, Risk: events.Write, Usage: events.Usage{Input: events.Counted(900), Output: events.Counted(200)},
			Tools: []trace.ToolCalls{{Name: "Bash"}}, Models: []trace.ModelCalls{{ModelKey: trace.ModelKey{Model: "m"}}},
		}},
		Spans: []trace.Span{{Body: events.Body{Attrs: events.Attrs{events.String("tenant", "acme"), events.Int("retries", 3)}}}},
	}
	for expression, want := range map[string]bool{
		`"Bash" in tools`: true, `"Read" in tools`: false, `"m" in models`: true, `risk == "write"`: true, `agent != "ops"`: false,
		`latency > duration("30s")`: true, `latency > duration("2m")`: false, `tokens > 1000`: true, `input_tokens > 1000`: false,
		`cost > 0.5`: true, `cost > 2`: false, `iterations >= 7`: true, `"acme" in attr("tenant")`: true, `any(attr("retries"), # > 3)`: false,
		`any(attr("tenant"), # > 3)`: true, // It fails on the data, which must not lose the trace.
	} {
		condition, err := sampling.Compile(expression, func(*trace.Summary) float64 { return 1 })
		if err != nil {
			t.Fatal(err)
		}
		loaded := false
		if got := condition.Match(turn, func() { loaded = true }); got != want || loaded != strings.Contains(expression, "attr") {
			t.Errorf("%s is %v, and loaded payloads: %v", expression, got, loaded)
		}
	}
}

func TestBadSettingsNameTheirCause(t *testing.T) {
	for want, cfg := range map[string]sampling.Config{
		"from 0 to 1":       {Rate: 10},
		"NaN":               {Rate: math.NaN()},
		`agent "a"`:         {Agents: map[string]float64{"a": -1}},
		"has no name":       {Keep: []sampling.Rule{{When: "true"}}},
		"unknown name tool": {Keep: []sampling.Rule{{Name: "r", When: `tool == "x"`}}},
		"expected bool":     {Keep: []sampling.Rule{{Name: "r", When: `tokens`}}},
	} {
		if _, err := sampling.New(cfg, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
