package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/pkg/events"
)

// Turns prints a listing, newest first, with the spans that matched under each turn.
func (p *Printer) Turns(turns []answer.Found) {
	if len(turns) == 0 {
		return
	}
	timeTitle, at := p.clock(turns[0].When(), turns[len(turns)-1].When())
	id := prefixes(traceDigits, turns, func(t *answer.Found) events.TraceID { return t.ID })
	rows := make([]Row, len(turns))
	for i := range turns {
		t := &turns[i]
		kept := Faint.Of("no")
		if t.Kept {
			kept = Plain.Of(t.Reason)
		}
		agent := Plain.Of(t.Agent)
		if t.Agent == "" { // As from many frameworks.
			agent = Faint.Of(wrapped("(", cmp.Or(t.Service, t.Name), ")"))
		}
		rows[i] = NewRow(id(t.ID), at(t.When()), turnStatus(&t.Summary.Summary), agent, Plain.Of(answer.Beginning(t.Session)),
			Plain.Of(t.User), Plain.Of(Duration(t.Duration())), Plain.Of(number(t.SpanCount)), Plain.Of(inOut(t.Usage)),
			Plain.Of(money(t.Money)), kept, Red.Of(t.Error))
		for _, m := range t.Matches {
			rows[i].Under = append(rows[i].Under, []Cell{
				Faint.Of("  └ "), Cyan.Of(m.ID.String() + "  "), statusCell(m.Status), Plain.Of("  " + join(" ", label(m.Type, m.Name), m.Target)),
			})
		}
		if more := t.MatchCount - len(t.Matches); more > 0 {
			rows[i].Under = append(rows[i].Under, []Cell{Faint.Of("    and " + Count(more, "more span"))})
		}
	}
	p.Table([]Column{
		{Title: "TRACE"}, {Title: timeTitle}, {Title: "STATUS"}, {Title: "AGENT", Min: 10}, {Title: "SESSION", Min: 12, Drop: 2},
		{Title: "USER", Min: 10, Drop: 7}, {Title: "TOOK", Right: true}, {Title: "SPANS", Right: true, Drop: 5}, {Title: "TOKENS", Right: true, Drop: 4},
		{Title: "COST", Right: true, Drop: 3}, {Title: "KEPT", Min: 11, Drop: 1}, {Title: "ERROR", Min: 20, Drop: 6},
	}, rows)
}

// Touched prints writes and deletes, newest first.
func (p *Printer) Touched(t *answer.Touched) {
	calls := slices.Clone(t.Calls)
	slices.SortStableFunc(calls, func(a, b answer.Touch) int { return cmp.Compare(b.Start, a.Start) })
	if len(calls) > 0 {
		p.touches(calls)
	}
	var unrated []string
	for _, tool := range slices.Sorted(maps.Keys(t.Unrated)) {
		unrated = append(unrated, tool+" ×"+number(t.Unrated[tool]))
	}
	if len(unrated) > 0 {
		p.Notef("These declare no risk, and may have written too: %s.", strings.Join(unrated, ", "))
	}
	if t.StoreBehind {
		p.Paragraph(Yellow.Of("The store is behind, so the latest turns may be missing: see traces status."))
	}
}

func (p *Printer) touches(calls []answer.Touch) {
	timeTitle, at := p.clock(calls[0].Start, calls[len(calls)-1].Start)
	id := prefixes(spanDigits, calls, func(c *answer.Touch) events.SpanID { return c.ID })
	turn := prefixes(traceDigits, calls, func(c *answer.Touch) events.TraceID { return c.Trace })
	rows := make([]Row, len(calls))
	for i, c := range calls {
		risk := Plain.Of(cmp.Or(c.Risk.String(), "unknown"))
		if c.Risk == events.Destructive {
			risk.style = Bold
		}
		outcome := map[string]Style{answer.Done: Green, answer.Failed: Red, answer.MayHaveHappened: Yellow}[c.Outcome]
		rows[i] = NewRow(id(c.ID), at(c.Start), risk, outcome.Of(c.Outcome), Plain.Of(c.Name), Bold.Of(c.Target),
			Plain.Of(join(" › ", append([]string{c.Agent}, c.Via...)...)), Plain.Of(answer.Beginning(c.Session)), turn(c.Trace), Plain.Of(c.User))
		if c.Error != "" {
			rows[i].Under = [][]Cell{{Red.Of("  ! " + c.Error)}}
		}
	}
	p.Table([]Column{
		{Title: "SPAN"}, {Title: timeTitle}, {Title: "RISK"}, {Title: "OUTCOME"}, {Title: "TOOL", Min: 14}, {Title: "TARGET", Min: 20, Drop: 1, Spill: true},
		{Title: "AGENT", Min: 12, Drop: 2}, {Title: "SESSION", Min: 12, Drop: 3}, {Title: "TRACE", Drop: 4}, {Title: "USER", Min: 10, Drop: 5},
	}, rows)
}

var states = []struct {
	answer.State
	style   Style
	meaning string
}{
	{answer.Alive, Green, "keepalives arrive, so the time is going to the span shown"},
	{answer.Silent, Red, "keepalives have stopped, so the agent is dead, frozen or cut off"},
	{answer.Asking, Yellow, "the span asked for permission, and waits for it or has had it"},
	{answer.Unknown, Plain, "hooks and OTLP send no keepalives, so silence proves nothing"},
}

// Running prints the open turns.
func (p *Printer) Running(turns []answer.Running) {
	id := prefixes(traceDigits, turns, func(t *answer.Running) events.TraceID { return t.ID })
	styles, seen := map[answer.State]Style{}, map[answer.State]bool{}
	for _, s := range states {
		styles[s.State] = s.style
	}
	rows := make([]Row, len(turns))
	for i := range turns {
		t := &turns[i]
		in, others := t.Innermost, ""
		if in.Type != events.Tool {
			in.Target = ""
		}
		if t.OpenLeaves > 1 {
			others = "(+" + number(t.OpenLeaves-1) + ")"
		}
		seen[t.State] = true
		rows[i] = NewRow(id(t.ID), Plain.Of(t.Agent), Plain.Of(answer.Beginning(t.Session)), Plain.Of(t.Instance), Plain.Of(Duration(t.Duration())),
			styles[t.State].Of(string(t.State)), Plain.Of(Duration(t.Silent)), Plain.Of(number(t.Iterations)), Plain.Of(inOut(t.Usage)),
			Plain.Of(Duration(t.InnermostFor)), Bold.Of(join(" ", label(in.Type, in.Name), others, in.Target)))
	}
	p.Table([]Column{
		{Title: "TRACE"}, {Title: "AGENT", Min: 10}, {Title: "SESSION", Min: 12, Drop: 2}, {Title: "INSTANCE", Min: 10, Drop: 3},
		{Title: "AGE", Right: true}, {Title: "STATE"}, {Title: "HEARD", Right: true}, {Title: "ITER", Right: true, Drop: 1},
		{Title: "TOKENS", Right: true, Drop: 4}, {Title: "FOR", Right: true}, {Title: "IN", Min: 18},
	}, rows)
	for _, s := range states {
		if seen[s.State] {
			p.Notef("%s: %s.", s.State, s.meaning)
		}
	}
}

// Keeping prints what came of a request to keep.
func (p *Printer) Keeping(k *answer.Keeping) {
	outcomes := map[answer.KeepOutcome]Cell{
		answer.Rescued:     Green.Of("rescued from the log, and held"),
		answer.RescuedPart: Yellow.Of("rescued in part: its first events are gone"),
		answer.Held:        Green.Of("was stored, and is now held"),
		answer.HeldAtEnd:   Cyan.Of("running: will be held when it ends"),
		answer.NotInLog:    Red.Of("not held: the log no longer has its events"),
	}
	id := prefixes(traceDigits, k.Turns, func(t *answer.Kept) events.TraceID { return t.Trace })
	rows := make([]Row, len(k.Turns))
	for i, t := range k.Turns {
		rows[i] = NewRow(id(t.Trace), Plain.Of(number(t.Spans)), outcomes[t.Outcome])
	}
	p.Table([]Column{{Title: "TRACE"}, {Title: "SPANS", Right: true}, {Title: "OUTCOME"}}, rows)
}
