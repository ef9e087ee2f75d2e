package e2e_test

import (
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
)

const ownPrices = `prices:
  - {model: gpt-4o, input: 2, output: 8, cache_read: 1}
  - {model: gpt-4o-mini, input: 4, output: 16, cache_read: 2}
  - {model: claude-sonnet-4-5, input: 6, output: 24, cache_read: 3}
`

// handCount is what a workload's raw events add up to, with no help from the pipeline.
type handCount struct {
	lines                  []string // Each turn's events.
	events, failed         int
	calls, input, microUSD map[string]int64 // By model.
	tools                  map[string]int
	latencies              []time.Duration
}

func countByHand(t *testing.T, turns int) *handCount {
	c := &handCount{calls: map[string]int64{}, input: map[string]int64{}, microUSD: map[string]int64{}, tools: map[string]int{}}
	for n := range turns {
		turn := workload.Workload{Seed: 6, ErrorShare: 0.1}.Turn(n, time.Date(2026, 11, 2, 0, n, 0, 0, time.UTC))
		var text strings.Builder
		var model string
		for i := range turn.Events {
			e := &turn.Events[i]
			testkit.Must(t, eventjson.Write(&text, e))
			switch u := e.Usage; e.Kind {
			case events.LLMStarted:
				model = e.Model
			case events.LLMFinished:
				c.calls[model]++
				c.input[model] += u.Input.N()
				scale := map[string]int64{"gpt-4o": 1, "gpt-4o-mini": 2, "claude-sonnet-4-5": 3}[model]
				c.microUSD[model] += scale * (2*(u.Input.N()-u.CacheRead.N()) + u.CacheRead.N() + 8*u.Output.N())
			case events.PreTool:
				c.tools[e.Name]++
			}
		}
		if turn.Failed {
			c.failed++
		}
		c.lines, c.events = append(c.lines, text.String()), c.events+len(turn.Events)
		c.latencies = append(c.latencies, turn.Events[len(turn.Events)-1].Time.Sub(turn.Events[0].Time))
	}
	slices.Sort(c.latencies)
	return c
}

// check compares the commands' figures with the count, and returns all that they printed.
func (c *handCount) check(t *testing.T, s *rig.Service) string {
	t.Helper()
	cost, stats, turns := ask[answer.Cost](t, s, "cost"), ask[answer.Stats](t, s, "stats"), len(c.lines)
	calls, input, microUSD, tools := map[string]int64{}, map[string]int64{}, map[string]int64{}, map[string]int{}
	for _, row := range cost.Rows {
		calls[row.Key[0]], input[row.Key[0]], microUSD[row.Key[0]] = int64(row.Calls), row.Usage.Input.N(), int64(math.Round(*row.USD*1e6))
	}
	for _, tool := range stats.Tools {
		tools[tool.Name] = tool.Calls.Calls
	}
	if diff := cmp.Diff(
		[]any{c.calls, c.input, c.microUSD, c.tools, turns, c.failed, c.events, c.latencies[turns/2-1], c.latencies[turns*95/100-1], int32(workload.Iterations)},
		[]any{calls, input, microUSD, tools, stats.Turns, stats.Errors, stats.Events, stats.Latency.P50, stats.Latency.P95, stats.Iterations.P95},
	); diff != "" {
		t.Errorf("-counted +answered:\n%s", diff)
	}
	return s.Traces("cost", "--by", "agent,session,model", "--all", "--json").OK(t) + s.Traces("stats", "--json").OK(t)
}

// metricSum adds up the samples of a scrape whose name and labels match a pattern.
func metricSum(scrape, pattern string) (sum int) {
	for _, sample := range regexp.MustCompile(`(?m)^`+pattern+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(scrape, -1) {
		value, _ := strconv.ParseFloat(sample[1], 64)
		sum += int(value)
	}
	return sum
}

func scrapeMetrics(t *testing.T, s *rig.Service) string {
	_, text, err := s.Do(http.MethodGet, "/metrics", "")
	testkit.Must(t, err)
	return text
}

func (c *handCount) checkMetrics(t *testing.T, s *rig.Service) {
	turns := len(c.lines)
	kept, err := s.Summaries("kept=true")
	testkit.Must(t, err)
	s.Post(`{"session":"open","kind":"on_start"}`,
		`{"session":"open","kind":"iteration_started","iteration":64}`, `{"session":"open","kind":"iteration_started","iteration":65}`)
	want := map[string]int{
		`spanloom_events_total`:                                 c.events + 3,
		`spanloom_long_loop_iterations_total`:                   1,
		`spanloom_open_traces`:                                  1,
		`spanloom_traces_total\{kept="true".*`:                  len(kept),
		`spanloom_traces_total\{kept="false".*`:                 turns - len(kept),
		`spanloom_traces_total\{.*reason="error"\}`:             c.failed,
		`spanloom_error_traces_total`:                           c.failed,
		`spanloom_sink_results_total\{outcome="written".*`:      turns,
		`spanloom_turn_iterations_sum`:                          turns * workload.Iterations,
		`gen_ai_invoke_agent_duration_seconds_count`:            turns,
		`gen_ai_client_inference_duration_seconds_count`:        turns * workload.Iterations,
		`gen_ai_execute_tool_duration_seconds_count\{.*="ok"\}`: 2*turns*workload.Iterations - c.failed,

		`gen_ai_client_inference_usage_input_tokens_total\{.*="gpt-4o"\}`: int(c.input["gpt-4o"]),
	}
	testkit.Eventually(t, func() error {
		scrape, got := scrapeMetrics(t, s), map[string]int{}
		for pattern := range want {
			got[pattern] = metricSum(scrape, pattern)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("-counted +scraped:\n%s", diff)
		}
		return nil
	})
}

func TestTotalsAreExactAtAnySampleRate(t *testing.T) {
	t.Parallel()
	const turns = 200
	count := countByHand(t, turns)
	config := rig.File(t, "spanloom.yaml", "prices: "+strconv.Quote(rig.File(t, "prices.yaml", ownPrices)))
	var first string
	for _, rate := range []string{"1", "0", "0.1"} {
		s := rig.Start(t, "--sample-rate", rate, "--config", config)
		same := func(when string) {
			if printed := count.check(t, s); first == "" {
				first = printed
			} else if printed != first {
				t.Errorf("the figures differ at rate %s %s:\n%s", rate, when, cmp.Diff(first, printed))
			}
		}
		if rate != "0.1" {
			s.Post(count.lines...)
			s.AwaitSummaries("", turns)
			count.checkMetrics(t, s)
			same("")
			s.Kill()
			continue
		}
		all := strings.SplitAfter(strings.Join(count.lines, ""), "\n")
		s.Post(all[:len(all)/2+7]...) // It ends within a turn.
		s.Kill()
		s.Start()
		s.Post(all[len(all)/2+7:]...)
		s.AwaitSummaries("", turns)
		same("after a kill")
		s.Traces("import", rig.File(t, "events.jsonl", strings.Join(all, ""))).OK(t)
		same("after a second import")
	}
}
