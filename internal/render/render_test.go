package render

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// printed returns the lines that draw prints, and fails the test if one is too wide.
func printed(t *testing.T, width int, draw func(*Printer)) []string {
	t.Helper()
	var out strings.Builder
	p, err := Flags{Width: width, Zone: "UTC"}.Printer(&out)
	testkit.Must(t, err)
	draw(p)
	testkit.Must(t, p.Flush())
	lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
	for _, line := range lines {
		if ansi.StringWidth(line) > width {
			t.Fatalf("wider than %d:\n%s", width, line)
		}
	}
	return lines
}

// turn returns n spans, of which one fails and one deletes.
func turn(n int, parent func(int) int) *answer.Trace {
	t := trace.Trace{Spans: make([]trace.Span, n)}
	for i := range t.Spans {
		t.Spans[i] = trace.Span{
			ID: events.ParseSpanID(strconv.Itoa(i)), Parent: events.ParseSpanID(strconv.Itoa(parent(i))), Type: events.Tool,
			Name: "step-" + strconv.Itoa(i), Status: events.OK, Start: events.Time(i) * 1e9, End: events.Time(i+1) * 1e9,
		}
	}
	t.Spans[0].Parent, t.Spans[0].Type, t.Spans[0].End = events.SpanID{}, events.Turn, events.Time(n)*1e9
	t.Spans[n/2].Status, t.Spans[n/2].Error = events.Error, "disk full"
	t.Spans[n/3].Risk, t.Spans[n/3].Attrs = events.Destructive, events.Attrs{events.String(events.AttrTarget, "orders_2026")}
	t.Status, t.Kept, t.Reason = events.OK, true, "error"
	t.Tally()
	return new(answer.NewTrace(&t, pricing.Default().Meter()))
}

func TestHugeTreesStayReadable(t *testing.T) {
	const n = 10_000
	for shape, parent := range map[string]func(int) int{
		"wide":    func(int) int { return 0 },
		"deep":    func(i int) int { return i - 1 },
		"bushy":   func(i int) int { return (i - 1) / 3 },
		"looping": func(i int) int { return min(i%4, 1) * (i - i%4) },
	} {
		for _, width := range []int{80, 160} {
			t.Run(fmt.Sprint(shape, width), func(t *testing.T) {
				huge := turn(n, parent)
				lines := printed(t, width, func(p *Printer) { p.Trace(huge, TreeOptions{}) })
				text := strings.Join(lines, "\n")
				t.Log("\n" + text)
				accounted := 0
				for _, line := range lines {
					var hidden int
					if _, err := fmt.Sscanf(strings.ReplaceAll(strings.TrimSpace(line), ",", ""), "⋮ %d more", &hidden); err == nil {
						accounted += hidden
					} else if strings.Contains(line, "━") {
						accounted++
					}
				}
				if len(lines) > 150 || accounted != n {
					t.Errorf("%d lines account for %d spans", len(lines), accounted)
				}
				for _, want := range []string{"step-5000", "disk full", "step-3333", "destructive: orders_2026", "--all"} {
					if !strings.Contains(text, want) {
						t.Errorf("%q is not shown", want)
					}
				}
			})
		}
	}
	if lines := printed(t, 80, func(p *Printer) { p.Trace(turn(1000, func(i int) int { return i - 1 }), TreeOptions{All: true}) }); len(lines) < 1000 {
		t.Errorf("with All, %d lines", len(lines))
	}
}

func TestTablesGiveWayInOrder(t *testing.T) {
	columns := []Column{{Title: "ID"}, {Title: "NAME", Min: 10}, {Title: "EXTRA", Drop: 2}, {Title: "TARGET", Min: 8, Drop: 1, Spill: true}}
	rows := []Row{
		NewRow(Plain.Of("0123456789abcdef"), Plain.Of("고객지원-상담원"), Plain.Of("0123456789"), Plain.Of("/var/backups/old")),
		NewRow(Plain.Of("1"), Plain.Of("b"), Plain.Of("x"), Plain.Of("/tmp")),
	}
	for width, want := range map[int]string{
		80: `
ID                NAME             EXTRA       TARGET
0123456789abcdef  고객지원-상담원  0123456789  /var/backups/old
1                 b                x           /tmp`,
		40: `
ID                NAME        TARGET
0123456789abcdef  고객지원-…
  └ /var/backups/old
1                 b           /tmp`,
	} {
		if got := "\n" + strings.Join(printed(t, width, func(p *Printer) { p.Table(columns, rows) }), "\n"); got != want {
			t.Errorf("at %d columns:%s\nwant:%s", width, got, want)
		}
	}
}

func TestTheStatusOfALargeFleetFitsAScreen(t *testing.T) {
	report := status.Report{Ready: true, Problems: []string{"sink-39 is 39m0s behind"}, Log: &status.Stream{Messages: 1, Last: 1}, Results: &status.Stream{}}
	for i := range 40 {
		report.Instances = append(report.Instances, status.Instance{ID: "assembler-7d9f8b6c5d-" + strconv.Itoa(i), Version: "v0.0.0-20261102120000-0123456789ab"})
		report.Consumers = append(report.Consumers, consumer.Info{Name: "sink-" + strconv.Itoa(i), Of: "results", Lag: time.Duration(i) * time.Minute})
	}
	lines := printed(t, 80, func(p *Printer) { p.Status(&report) })
	if text := strings.Join(lines, "\n"); len(lines) > 24 || !strings.Contains(text, "39m00s") || !strings.Contains(text, "And 34 instances") {
		t.Errorf("%d lines:\n%s", len(lines), text)
	}
}

func TestValues(t *testing.T) {
	for _, c := range [][2]string{
		{Duration(950 * time.Microsecond), "950µs"}, {Duration(8400 * time.Millisecond), "8.4s"}, {Duration(62 * time.Minute), "1h02m"}, {Duration(50 * time.Hour), "2d02h"},
		{roundDuration(10 * time.Second), "10s"}, {roundDuration(2 * time.Hour), "2h"},
		{short(0), "0"}, {short(950), "950"}, {short(10_200), "10.2k"}, {short(3_400_000_000), "3.4B"},
		{money(pricing.Money{}), ""}, {money(pricing.Money{Unpriced: 1}), "?"}, {money(pricing.Money{USD: new(1234.5), Unpriced: 1}), "≥$1,234.50"},
		{dollars(0.00001), "<$0.0001"}, {percent(new(0.0001)), "<0.1%"}, {percent(new(0.9999)), ">99.9%"}, {percent(nil), "-"},
	} {
		if c[0] != c[1] {
			t.Errorf("%q, want %q", c[0], c[1])
		}
	}
}

func TestIDsAreLongEnoughToTellApart(t *testing.T) {
	ids := []events.SpanID{events.ParseSpanID("00000000001a0000"), events.ParseSpanID("00000000001b0000"), events.ParseSpanID("00000000001b0000")}
	if got := prefixes(spanDigits, ids, func(id *events.SpanID) events.SpanID { return *id })(ids[0]).text; got != "00000000001a" {
		t.Errorf("got %s", got)
	}
}

func FuzzTextStaysText(f *testing.F) {
	for _, seed := range []string{"\x1b[2J\x1b]0;title\a", "done\rfailed\nstatus      ok", "\u009b31m\u202egnp.exe\U000e0041", "\xff\x9b", "👩‍💻 고객"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		safe := func(s string) bool {
			return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) })
		}
		span := trace.Span{Type: events.Tool, Name: text, Body: events.Body{Error: text, Outputs: events.Quote(text), Attrs: events.Attrs{events.String(text, text)}}}
		statuses := 0
		for _, line := range printed(t, pipeWidth, func(p *Printer) { p.Span(&span) }) {
			if strings.HasPrefix(line, "status") {
				statuses++
			}
			if !safe(line) || statuses > 1 {
				t.Errorf("printed %q", line)
			}
		}
		var out strings.Builder
		var back string
		testkit.Must(t, WriteJSON(&out, text))
		testkit.Must(t, json.Unmarshal([]byte(out.String()), &back))
		if !safe(strings.TrimSpace(out.String())) || utf8.ValidString(text) && back != text {
			t.Errorf("%q was written as %q", text, out.String())
		}
	})
}
