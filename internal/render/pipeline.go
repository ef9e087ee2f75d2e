package render

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/erase"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
)

// onScreen is how many instances and how many consumers a status lists.
const onScreen = 6

// Status prints whether the pipeline is at fault, what it has seen of the agents, and then its parts.
func (p *Printer) Status(r *status.Report) {
	switch {
	case !r.Ready:
		p.Field("pipeline", Red.Of("not ready: events are not being accepted and assembled"))
	case len(r.Problems) > 0:
		p.Field("pipeline", Yellow.Of("taking events, with "+Count(len(r.Problems), "problem")))
	default:
		p.Field("pipeline", Green.Of("healthy: if a trace is missing, look at its agent"))
	}
	for _, problem := range r.Problems {
		p.Field("", Red.Of("· "+problem))
	}
	p.agents(r)
	if r.Log != nil {
		p.Field("log", Plain.Of(held(r.Log, Count(int(r.Log.Subjects), "subject"))))
	}
	if r.Results != nil {
		p.Field("results", Plain.Of(held(r.Results, "")))
	}
	if r.SetAside > 0 {
		p.Field("set aside", Yellow.Of(Count(int(r.SetAside), "message")+": see traces aside"))
	}
	p.Line()
	p.instances(r.Instances)
	if len(r.Consumers) > 0 {
		p.Line()
		slowest := slices.Clone(r.Consumers)
		slices.SortStableFunc(slowest, func(a, b consumer.Info) int { return cmp.Compare(b.Lag, a.Lag) })
		if p.Consumers(slowest[:min(len(slowest), onScreen)]); len(slowest) > onScreen {
			p.Notef("And %s with no more lag: see traces consumers.", Count(len(slowest)-onScreen, "consumer"))
		}
	}
}

func (p *Printer) agents(r *status.Report) {
	var sum status.Counts
	open := 0
	for i := range r.Instances {
		in := &r.Instances[i]
		open += in.Open()
		sum.Turns, sum.Errors, sum.Kept = sum.Turns+in.Turns, sum.Errors+in.Errors, sum.Kept+in.Kept
		sum.Lost, sum.Untagged = sum.Lost+in.Lost, sum.Untagged+in.Untagged
	}
	switch {
	case r.Log == nil:
	case r.Log.Last == 0:
		p.Field("last event", Yellow.Of("none: the log is empty"))
	default:
		p.Field("last event", Plain.Textf("%s ago, %s", Duration(r.Log.Idle), p.Time(r.Log.Last)))
	}
	p.Field("turns", Plain.Textf("%s open; since starting, %s closed, %s with errors, %s kept",
		number(open), humanize.Comma(sum.Turns), humanize.Comma(sum.Errors), humanize.Comma(sum.Kept)))
	var faults []Cell
	if sum.Lost > 0 {
		faults = append(faults, Yellow.Of("dropped "+Count(int(sum.Lost), "event")+" before sending"))
	}
	if sum.Untagged > 0 {
		faults = append(faults, Plain.Of("sent "+Count(int(sum.Untagged), "event")+" without a trace id"))
	}
	p.Field("agents", faults...)
}

// held says what a stream really holds, whatever retention would allow.
func held(s *status.Stream, subjects string) string {
	var window, limit, replicas string
	if s.Messages > 0 {
		window = "holds the last " + Duration(s.Window)
	}
	if s.Limit > 0 {
		limit = " of " + humanize.IBytes(uint64(s.Limit))
	}
	if s.Replicas > 1 {
		replicas = Count(s.Replicas, "replica")
	}
	return join(", ", window, humanize.IBytes(s.Bytes)+limit, subjects, replicas)
}

func (p *Printer) instances(all []status.Instance) {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b status.Instance) int { return cmp.Compare(b.Lag(), a.Lag()) })
	var rows []Row
	for i := range all[:min(len(all), onScreen)] {
		in, up := &all[i], ""
		if in.Started != 0 {
			up = Duration(max(events.At(p.Now).Sub(in.Started), 0))
		}
		rows = append(rows, NewRow(Plain.Of(in.ID), Plain.Of(up), Plain.Of(number(len(in.Partitions))), Plain.Of(number(in.Open())),
			Plain.Of(humanize.Comma(in.Events)), Plain.Of(Duration(in.Lag())), Plain.Of(in.Version)))
	}
	p.Table([]Column{
		{Title: "INSTANCE", Min: 20}, {Title: "UP", Right: true}, {Title: "PARTITIONS", Right: true}, {Title: "OPEN", Right: true},
		{Title: "EVENTS", Right: true, Drop: 1}, {Title: "LAG", Right: true}, {Title: "VERSION", Min: 12, Drop: 2},
	}, rows)
	if len(all) > onScreen {
		p.Notef("And %s with no more lag: --json has them all.", Count(len(all)-onScreen, "instance"))
	}
}

// Consumers prints how far behind each consumer is.
func (p *Printer) Consumers(list []consumer.Info) {
	rows := make([]Row, len(list))
	for i, c := range list {
		state := Green.Of("attached")
		if !c.Attached {
			state = Yellow.Of("away")
		}
		rows[i] = NewRow(Plain.Of(c.Name), Plain.Of(c.Of), state, Plain.Of(number(int(c.Pending))), Plain.Of(Duration(c.Lag)))
		if c.Gap != (consumer.Gap{}) {
			rows[i].Under = [][]Cell{{Red.Of("  ! fell behind retention at " + p.Time(c.Gap.From))}}
		}
	}
	p.Table([]Column{{Title: "CONSUMER"}, {Title: "OF", Drop: 1}, {Title: "STATE"}, {Title: "PENDING", Right: true}, {Title: "LAG", Right: true}}, rows)
}

// Aside prints what was passed over, newest first.
func (p *Printer) Aside(notes []bus.AsideNote) {
	if len(notes) == 0 {
		p.Paragraph(Plain.Of("Nothing has been set aside."))
		return
	}
	timeTitle, at := p.clock(notes[0].Time, notes[len(notes)-1].Time)
	rows := make([]Row, len(notes))
	for i, n := range notes {
		rows[i] = NewRow(at(n.Time), Plain.Of(n.By), Cyan.Of(n.ID), Plain.Of(n.Key), Red.Of(n.Reason))
	}
	p.Table([]Column{
		{Title: timeTitle}, {Title: "BY", Min: 12}, {Title: "MESSAGE OR TRACE"}, {Title: "KEY", Min: 12, Drop: 2}, {Title: "REASON", Min: 16, Drop: 1, Spill: true},
	}, rows)
}

// Receipt prints what an erasure did, or would do.
func (p *Printer) Receipt(r *erase.Receipt) {
	sessions, title := Count(len(r.Sessions), "session"), "ERASED"
	switch {
	case len(r.Sessions) == 0:
		p.Paragraph(Yellow.Of("No session of that user is on record, and only sessions can be erased."))
	case r.DryRun:
		title = "WOULD ERASE"
		p.Paragraph(Bold.Textf("A dry run, which changed nothing, for %s:", sessions))
	default:
		p.Paragraph(Bold.Textf("Erased %s, whose later events will be refused:", sessions))
	}
	if len(r.Sessions) > 0 {
		p.Paragraph(Plain.Of("  " + strings.Join(r.Sessions, ", ")))
		rows := make([]Row, len(r.Places))
		for i, place := range r.Places {
			rows[i] = NewRow(Plain.Of(place.Name), Plain.Of(Count(place.Count, place.Unit)))
		}
		p.Line()
		if p.Table([]Column{{Title: "PLACE"}, {Title: title}}, rows); r.Total() == 0 {
			p.Paragraph(Yellow.Of("Nothing was found. Was it erased before, or is the id mistyped?"))
		}
		if r.OtherUsersTurns > 0 {
			p.Paragraph(Yellow.Textf("That includes %s of other users, who shared these sessions.", Count(r.OtherUsersTurns, "turn")))
		}
	}
	if len(r.Pending)+len(r.Unreachable) > 0 {
		p.Line()
	}
	p.Field("lingers", bullets(Yellow, r.Pending)...)
	p.Field("not reached", bullets(Yellow, r.Unreachable)...)
}

func bullets(style Style, items []string) []Cell {
	cells := make([]Cell, len(items))
	for i, item := range items {
		cells[i] = style.Of("· " + item)
	}
	return cells
}
