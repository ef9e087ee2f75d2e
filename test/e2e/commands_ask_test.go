package e2e_test

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// turnsOf names the turns of startIncident that a page lists.
func turnsOf(page answer.Page) string {
	var names []string
	for i := range page.Traces {
		for _, name := range []string{"monday", "friday", "refund", "notes"} {
			if events.ParseTraceID(name) == page.Traces[i].ID {
				names = append(names, name)
			}
		}
	}
	return strings.Join(names, " ")
}

func commandsFilter(t *testing.T, s *rig.Service) {
	user := regexp.MustCompile(`"user":"([^"]+@[^"]+)"`).FindStringSubmatch(incidentEvents(t))[1]
	for flags, want := range map[string]string{
		"":                    "refund friday notes monday",
		"--agent 고객지원":        "refund",
		"--service notes":     "notes",
		"--environment test":  "",
		"--user " + user:      "refund", // It is stored as a pseudonym.
		"--session 상담-7731":   "refund",
		"--status error":      "refund",
		"--no-kept":           "notes",
		"--tool write_note":   "notes",
		"--model local-llama": "notes",
		"--risk destructive":  "friday",
		"--min-duration 8s":   "refund friday",
		"--min-tokens 5000":   "friday notes",
		"--min-cost $0.01":    "friday",

		"--text RUNBOOK-NOWHERE":                           "",
		"--text Who":                                       "",
		"--text Who --log":                                 "notes",
		"--attr agent.decision.target=orders_2024":         "friday",
		"--attr agent.decision.risk=write --log":           "refund notes",
		"--around 2025-11-07T11:14 --zone Asia/Seoul":      "friday",
		"--since 2025-11-06 --until 2025-11-07 --zone UTC": "notes",
	} {
		if got := turnsOf(ask[answer.Page](t, s, strings.Fields("find "+flags)...)); got != want {
			t.Errorf("find %s: %q, want %q", flags, got, want)
		}
	}
}

func commandsPage(t *testing.T, s *rig.Service) {
	for line, want := range map[string]string{"ls": "refund friday notes monday", "find --text orders_2024 --log": "friday notes"} {
		var all answer.Page
		for cursor := new(""); cursor != nil; {
			page := ask[answer.Page](t, s, append(strings.Fields(line), "--limit", "1", "--cursor="+*cursor)...)
			if all.Traces, cursor = append(all.Traces, page.Traces...), page.Next; len(page.Traces) > 1 {
				t.Errorf("%s gave %d turns", line, len(page.Traces))
			}
		}
		if got := turnsOf(all); got != want {
			t.Errorf("%s by pages: %q, want %q", line, got, want)
		}
	}
	wantText(t, s.Traces("cost", "--limit", "1").OK(t), "total is of all 4 rows", "--cursor=1")
	if cost := ask[answer.Cost](t, s, "cost", "--limit", "1", "--all"); len(cost.Rows) != 4 || cost.Next != nil {
		t.Errorf("--all gave %d rows", len(cost.Rows))
	}
}

func commandsAdvise(t *testing.T, s *rig.Service) {
	for _, id := range []string{"abcdef01000000000000000000000001", "abcdef01000000000000000000000002"} {
		postTurn(s, id, `"kind":"on_start"`, `"kind":"on_stop"`)
		s.Await(id, nil)
	}
	for line, want := range map[string]string{
		"show nowhere":                       "Try: `traces ls`",
		"show ..":                            "no trace or span",
		"show abcdef":                        "give more digits",
		"show friday nowhere":                "Try: `traces show TRACE`",
		"why nowhere":                        "Try: --trace",
		"explain nowhere":                    "Try: `traces ls`",
		"keep cleanup-41":                    "Try: --session",
		"keep --session nowhere":             "no turn of the session",
		"touched cleanup":                    "no turn of the session",
		"touched":                            "name a session",
		"ls --since 01/02":                   "such as 2h",
		"ls --zone Mars":                     "Try: UTC",
		"ls --status failed":                 "Try: traces ls --help",
		"ls --cursor=nonsense":               "cursor",
		"ls --limit 0":                       "Try: --all",
		"sttus":                              `did you mean`,
		"erase --yes":                        "either --session or --user",
		"erase --session notes-9":            "Try: --dry-run",
		"consumers rm nowhere":               "Try: `traces consumers`",
		"ls --server " + child.FreeAddress(): "Try: start `assembler`",
	} {
		out := s.Traces(strings.Fields(line)...)
		if wantText(t, out.Stderr, want); out.Code == 0 || out.Stdout != "" {
			t.Errorf("%s: exit code %d, and printed %q", line, out.Code, out.Stdout)
		}
	}
}

func commandsSeeRunning(t *testing.T, s *rig.Service) {
	postTurn(s, "stuck", `"kind":"on_start","agent":"mover"`,
		`"kind":"pre_tool","call_id":"call_move","name":"move","inputs":{"to":"C:\\tmp\\caf\u00e9"},"attributes":{"agent.decision.risk":"write"}`)
	var open answer.Open
	testkit.Eventually(t, func() error {
		if open = ask[answer.Open](t, s, "ps"); len(open.Turns) != 1 || len(open.Spans) != 2 {
			return fmt.Errorf("running: %+v", open)
		}
		return nil
	})
	if turn := open.Turns[0]; turn.State != answer.Alive || turn.Innermost.Name != "move" || turn.InnermostFor <= 0 {
		t.Errorf("running: %+v", turn)
	}
	id := events.ParseTraceID("stuck").String()
	wantText(t, s.Traces("ps", "--width", "80").OK(t), id[:12], "mover", "alive", "tool move")
	wantText(t, s.Traces("show", id[:6]).OK(t), "running for", "complete so far", "tool move")
	wantText(t, s.Traces("why", "call_move").OK(t), "running", "write")
	wantText(t, s.Traces("touched", "--target", `c:\tmp\café`).OK(t), answer.MayHaveHappened)
	wantText(t, s.Traces("explain", "stuck").OK(t), "still open")
	wantText(t, s.Traces("keep", "stuck").OK(t), "will be held when it ends")

	postTurn(s, "stuck", `"kind":"post_tool","call_id":"call_move"`, `"kind":"on_stop"`)
	if ended := s.Await("stuck", nil); !ended.Held || len(ended.Spans) != 2 {
		t.Errorf("once it had ended: %+v", ended.Summary)
	}
	wantText(t, s.Traces("touched", "stuck").OK(t), answer.Done)
	wantText(t, s.Traces("ps").OK(t), "Nothing is running.")
}

func commandsKeep(t *testing.T, s *rig.Service) {
	if before := s.Await("notes", nil); before.Kept || len(before.Spans) > 0 {
		t.Fatalf("before: %+v", before.Summary)
	}
	wantText(t, s.Traces("keep", "notes").OK(t), "rescued from the log")
	if after := s.Await("notes", nil); !after.Held || len(after.Spans) != 4 {
		t.Errorf("as keep returned: %+v", after.Summary)
	}
	for range 2 {
		kept := ask[answer.Keeping](t, s, "keep", "--session", "cleanup-41").Turns
		if len(kept) != 2 || kept[0].Outcome != answer.Held || kept[1].Outcome != answer.Held {
			t.Errorf("the session: %+v", kept)
		}
	}
	wantText(t, s.Traces("explain", "friday").OK(t), "past retention")
}

func commandsPrice(t *testing.T, s *rig.Service) {
	for id, c := range map[string]struct {
		usages []string
		usd    float64 // 0 is unknown.
		text   string
	}{
		// The model costs $10 for a million tokens, and $1 from the cache.
		"inclusive": {[]string{`{"input":1000,"cache_read":900,"output":0}`}, 0.0019, "$0.0019"},
		"exclusive": {[]string{`{"input":100,"cache_read":900,"output":0}`}, 0.0019, "larger than the whole"},
		"streamed":  {[]string{`null`}, 0, "unknown (1 call unpriced)"},
		"mixed":     {[]string{`null`, `{"input":1000,"output":0}`}, 0.01, "≥$0.0100 (1 call unpriced)"},
		// Above 272,000 tokens a call, it costs $20.
		"tiers": {[]string{`{"input":100000,"output":0}`, `{"input":300000,"output":0}`}, 7, "$7.00"},
	} {
		turn := []string{`"kind":"on_start"`}
		for i, usage := range c.usages {
			turn = append(turn, fmt.Sprintf(`"kind":"llm_started","span_id":"m%d","model":"gpt-6-astra"`, i),
				fmt.Sprintf(`"kind":"llm_finished","span_id":"m%d","outputs":"Done.","usage":%s`, i, usage))
		}
		postTurn(s, id, append(turn, `"kind":"on_stop"`)...)
		t.Run(id, func(t *testing.T) {
			t.Parallel()
			s.Await(id, nil)
			total := ask[answer.Cost](t, s, "cost", "--session", id).Total
			unpriced := strings.Count(strings.Join(c.usages, ""), "null")
			if (total.USD == nil) != (c.usd == 0) || total.USD != nil && math.Abs(*total.USD-c.usd) > 1e-12 || total.Unpriced != unpriced {
				t.Errorf("%+v, want $%v with %d unpriced", total, c.usd, unpriced)
			}
			wantText(t, s.Traces("show", id).OK(t), c.text)
		})
	}
}

func commandsFindALongTurnsDelete(t *testing.T, s *rig.Service) {
	postTurn(s, "long", `"kind":"on_start","time":"2025-10-01T01:00:00Z"`,
		`"kind":"pre_tool","call_id":"c","name":"Bash","inputs":{"command":"rm ledger.db"},"time":"2025-10-01T02:14:00Z"`,
		`"kind":"post_tool","call_id":"c","time":"2025-10-01T02:14:01Z"`, `"kind":"on_stop","time":"2025-10-01T02:15:00Z"`)
	s.Await("long", nil)
	for around, want := range map[string]int{"2025-10-01T00:14:00Z": 0, "2025-10-01T02:14:00Z": 1, "2025-10-01T03:14:00Z": 0} {
		if got := ask[answer.Touched](t, s, "touched", "--target", "ledger", "--around", around).Calls; len(got) != want {
			t.Errorf("around %s, a long turn's delete gives %+v", around, got)
		}
	}
}

func commandsTakeOddTurns(t *testing.T, s *rig.Service) {
	postTurn(s, "backwards", `"kind":"on_start","time":"2025-11-01T10:00:01Z"`, `"kind":"on_stop","time":"2025-11-01T10:00:00Z"`)
	postTurn(s, "future", `"kind":"on_start","time":"2099-01-01T00:00:00Z"`, `"kind":"on_stop","time":"2099-01-01T00:00:01Z"`)
	s.Post(
		`{"session":"approval","trace_id":"paused","kind":"on_start","time":"2025-11-01T10:00:00Z"}`,
		`{"session":"approval","trace_id":"paused","kind":"pre_tool","call_id":"c","name":"pay","time":"2025-11-01T10:00:01Z"}`,
		`{"session":"approval","trace_id":"paused","kind":"post_tool","call_id":"c","status":"interrupted","time":"2025-11-01T10:00:02Z"}`,
		`{"session":"approval","trace_id":"paused","kind":"interrupted_at","time":"2025-11-01T10:00:02Z"}`,
		`{"session":"approval","trace_id":"resumed","kind":"on_start","time":"2025-11-01T11:00:00Z"}`,
		`{"session":"approval","trace_id":"resumed","kind":"on_stop","time":"2025-11-01T11:00:01Z"}`)
	const digits = `{"order":9007199254740993,"ledger":18446744073709551617}`
	postTurn(s, "digits", `"kind":"on_start"`, `"kind":"pre_tool","call_id":"call_big","name":"look","inputs":`+digits,
		`"kind":"post_tool","call_id":"call_big","error":"no"`, `"kind":"on_stop"`)
	for _, id := range []string{"backwards", "future", "paused", "resumed", "digits"} {
		s.Await(id, nil)
	}

	wantText(t, s.Traces("show", "backwards").OK(t), "ok after 0,", "a clock ran backwards")
	wantText(t, s.Traces("show", "backwards", "backwards", "--zone", "UTC").OK(t), "reported its end at 2025-11-01 10:00:00 UTC")
	wantText(t, s.Traces("show", "future", "--zone", "UTC").OK(t), "2099-01-01", "ahead of")
	if top := ask[answer.Page](t, s, "ls").Traces[0]; top.Session != "digits" {
		t.Errorf("the list begins with %s", top.Session)
	}
	if stats := ask[answer.Stats](t, s, "stats"); stats.Latency.Max > time.Hour || stats.Series[len(stats.Series)-1].Start.Time().After(time.Now()) {
		t.Errorf("a wrong clock has bent the figures: %+v", stats)
	}

	if stats := ask[answer.Stats](t, s, "stats", "--session", "approval"); stats.Turns != 2 || *stats.ErrorRate != 0 || stats.Tools[0].Errors != 0 {
		t.Errorf("a pause counts as a failure: %+v", stats)
	}
	if turns := ask[answer.Page](t, s, "ls", "--session", "approval").Traces; turns[0].Status != events.OK || turns[1].Status != events.Interrupted {
		t.Errorf("the session is %+v", turns)
	}

	for _, line := range []string{"show digits", "show digits --json", "show call_big", "why call_big", "find --text 18446744073709551617"} {
		wantText(t, s.Traces(strings.Fields(line)...).OK(t), digits)
	}
	if near := ask[answer.Page](t, s, "find", "--text", "9007199254740992", "--session", "digits"); len(near.Traces) > 0 {
		t.Error("a rounded number matched")
	}
}

func commandsShowText(t *testing.T, s *rig.Service) {
	const hostile = `"x\u001b[2J\u001b]0;t\u0007\r\u009b31m\u202ey"`
	turn := func(id string, end ...string) {
		lines := append([]string{
			`"kind":"on_start","agent":@,"user":@,"service":@,"inputs":@`,
			`"kind":"llm_started","span_id":"m","model":@,"feature":@`,
			`"kind":"llm_finished","span_id":"m","usage":{"input":1,"output":1}`,
			`"kind":"pre_tool","call_id":"c","name":@,"inputs":@,"attributes":{@:@,"agent.decision.risk":"destructive","agent.decision.target":@,"agent.decision.reason":@}`,
		}, end...)
		for i := range lines {
			lines[i] = strings.ReplaceAll(`{"session":@,"trace_id":"`+id+`",`+lines[i]+"}", "@", hostile)
		}
		s.Post(lines...)
	}
	turn("hostile", `"kind":"post_tool","call_id":"c","error":@,"error_type":@,"outputs":@`, `"kind":"on_stop"`)
	ended := s.Await("hostile", nil)
	call := ended.Spans[slices.IndexFunc(ended.Spans, func(s trace.Span) bool { return s.Type == events.Tool })].ID.String()
	turn("hostile-running")
	testkit.Eventually(t, func() error { return s.Get("/api/traces/hostile-running?log=true", new(trace.Trace)) })
	for _, args := range [][]string{
		{"ls"}, {"find", "--text", "2J"}, {"show", "hostile"}, {"show", "hostile", call}, {"why", call, "--trace", "hostile"}, {"touched", ended.Session}, {"ps"},
		{"cost", "--by", "model,agent,session"}, {"stats"}, {"explain", "hostile"}, {"erase", "--dry-run", "--session", ended.Session},
	} {
		for flag, shown := range map[string]string{"--width=160": `x\x1b[2J`, "--json": `x\u001b[2J`} {
			out := s.Traces(append(args, flag)...).OK(t)
			if wantText(t, out, shown); strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) {
				t.Errorf("%s %s printed %q", args[0], flag, out)
			}
		}
	}
}

func commandsTellOfTrimming(t *testing.T, s *rig.Service) {
	testkit.Must(t, s.Bus().Events().Trim(t.Context(), s.Await("future", nil).Log.Last+1))

	wantText(t, s.Traces("show", "future").OK(t), "only the summary is left")
	wantText(t, s.Traces("explain", "future").OK(t), "no longer has its events")
	wantText(t, s.Traces("touched", "future").OK(t), "1 turn could not be searched")
	wantText(t, s.Traces("find", "--session", "future", "--text", "x", "--log").OK(t), "1 turn could not be searched")
	wantText(t, s.Traces("keep", "future").Stderr, "nothing was kept")
	wantText(t, s.Traces("show", "refund").OK(t), "issue_refund", "complete")
}

func TestEveryCommandHasExamplesAndCompletes(t *testing.T) {
	t.Parallel()
	complete := func(line string) []string {
		cmd := rig.Command(t, "cmd/traces", "__complete")
		cmd.Env = append(cmd.Env, "COMP_LINE="+line+" --json", "COMP_POINT="+strconv.Itoa(len(line))) // The cursor need not be at the end.
		return strings.Fields(rig.Run(t, cmd, nil).OK(t))
	}
	commands := complete("traces ")
	for name := range strings.FieldsSeq("ls show import hook find why touched ps cost stats explain keep erase status aside consumers") {
		if !slices.Contains(commands, name) {
			t.Errorf("%s is not among %v", name, commands)
		}
	}
	for _, name := range commands {
		help := rig.Run(t, rig.Command(t, "cmd/traces", name, "--help"), nil).OK(t)
		if !regexp.MustCompile(`(?m)^ +traces ` + name + `\b`).MatchString(help) {
			t.Errorf("%s has no example:\n%s", name, help)
		}
	}
	for line, want := range map[string]string{
		"traces st": "stats status", "traces find --min-d": "--min-duration", "traces ls --status in": "interrupted incomplete",
		"traces consumers r": "rm", "traces --json cost --by f": "feature",
	} {
		if got := strings.Join(complete(line), " "); got != want {
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		wantText(t, rig.Run(t, rig.Command(t, "cmd/traces", "--completion", shell), nil).OK(t), "traces __complete")
	}
}
