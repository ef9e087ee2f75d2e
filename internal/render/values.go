package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/internal/when"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

func (p *Printer) local(t events.Time) time.Time { return t.Time().In(p.Now.Location()) }

// Time writes a time in full, with its zone.
func (p *Printer) Time(t events.Time) string { return p.local(t).Format("2006-01-02 15:04:05 MST") }

// clock writes the times of a listing, and returns the title that names their
// zone. It leaves the date out when all of them are of today.
func (p *Printer) clock(newest, oldest events.Time) (title string, format func(events.Time) Cell) {
	layout := time.DateTime
	both := func(layout string) bool {
		now := p.Now.Format(layout)
		return p.local(newest).Format(layout) == now && p.local(oldest).Format(layout) == now
	}
	if both(time.DateOnly) {
		layout = time.TimeOnly
	} else if both("2006") {
		layout = "01-02 15:04:05"
	}
	zone := p.local(newest).Format("MST")
	return "TIME " + zone, func(t events.Time) Cell {
		if other := p.local(t).Format("MST"); other != zone { // The clocks changed in between.
			return Plain.Of(p.local(t).Format(layout + " MST"))
		}
		return Plain.Of(p.local(t).Format(layout))
	}
}

// Window describes a stretch of time.
func (p *Printer) Window(w when.Window) string {
	switch {
	case w.Since != 0 && w.Until != 0:
		return "from " + p.Time(w.Since) + " to " + p.Time(w.Until)
	case w.Since != 0:
		return "since " + p.Time(w.Since)
	case w.Until != 0:
		return "before " + p.Time(w.Until)
	}
	return "at any time"
}

// Duration writes a length of time to about three digits.
func Duration(d time.Duration) string {
	switch {
	case d == 0:
		return "0"
	case d < time.Millisecond:
		return fmt.Sprintf("%dµs", d.Microseconds())
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd%02dh", d/(24*time.Hour), d%(24*time.Hour)/time.Hour)
}

// roundDuration writes a whole number of one unit: 2h, not 2h00m.
func roundDuration(d time.Duration) string {
	return strings.NewReplacer(".0s", "s", "m00s", "m", "h00m", "h", "d00h", "d").Replace(Duration(d))
}

func mean(sum time.Duration, n int) string {
	if n == 0 {
		return ""
	}
	return Duration(sum / time.Duration(n))
}

func number(n int) string { return humanize.Comma(int64(n)) }

// Count writes a number of things: 1 turn, 1,200 turns.
func Count(n int, thing string) string { return number(n) + " " + english.PluralWord(n, thing, "") }

// short writes a count to about three digits: 950, 1.2k, 34.5M.
func short(n int64) string {
	value, prefix := humanize.ComputeSI(float64(n))
	if value >= 100 || prefix == "" {
		return strconv.FormatFloat(value, 'f', 0, 64) + prefix
	}
	return strconv.FormatFloat(value, 'f', 1, 64) + strings.Replace(prefix, "G", "B", 1)
}

func tokens(t events.Tokens, write func(int64) string) string {
	if !t.Known() {
		return "?"
	}
	return write(t.N())
}

// inOut writes usage for a listing.
func inOut(u events.Usage) string {
	if !u.Known() {
		return ""
	}
	return tokens(u.Input, short) + "→" + tokens(u.Output, short)
}

// usage writes usage in full.
func usage(u events.Usage) string {
	if !u.Known() {
		return ""
	}
	part := func(t events.Tokens, what string) string {
		if t.N() == 0 {
			return ""
		}
		return humanize.Comma(t.N()) + " " + what
	}
	return tokens(u.Input, humanize.Comma) + " in" + bracket(join(", ", part(u.CacheRead, "from cache"), part(u.CacheWrite, "to cache"))) +
		", " + tokens(u.Output, humanize.Comma) + " out" + bracket(part(u.Reasoning, "reasoning"))
}

// money writes ? for what is unknown, and ≥ before a sum that leaves calls out.
func money(m pricing.Money) string {
	switch {
	case m.USD == nil && m.Unpriced == 0:
		return ""
	case m.USD == nil:
		return "?"
	case m.Unpriced > 0:
		return "≥" + dollars(*m.USD)
	}
	return dollars(*m.USD)
}

func dollars(usd float64) string {
	switch {
	case usd == 0:
		return "$0"
	case usd < 0.00005:
		return "<$0.0001"
	case usd < 1:
		return fmt.Sprintf("$%.4f", usd)
	}
	return "$" + humanize.FormatFloat("#,###.##", usd)
}

func percent(share *float64) string {
	switch {
	case share == nil:
		return "-"
	case *share > 0 && *share < 0.0005:
		return "<0.1%"
	case *share < 1 && *share >= 0.9995:
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100**share)
}

func statusStyle(s events.Status) Style {
	switch s {
	case events.OK:
		return Green
	case events.Error, events.Abandoned:
		return Red
	case events.Running:
		return Cyan
	}
	return Yellow
}

func statusCell(s events.Status) Cell { return statusStyle(s).Of(s.String()) }

// turnStatus also tells of failures under a root that did not fail.
func turnStatus(s *trace.Summary) Cell {
	if s.ErrorCount > 0 && s.Status != events.Error {
		return Red.Textf("%s ✗%d", s.Status, s.ErrorCount)
	}
	return statusCell(s.Status)
}

// Digits of an id that a listing shows, unless it takes more to tell its ids apart.
const (
	traceDigits = 12
	spanDigits  = 8
)

// prefixes returns a function that shortens the ids of items.
func prefixes[T any, ID fmt.Stringer](digits int, items []T, idOf func(*T) ID) func(ID) Cell {
	ids := make([]string, len(items))
	for i := range items {
		ids[i] = idOf(&items[i]).String()
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	for i := 1; i < len(ids); i++ {
		for ids[i-1][:digits] == ids[i][:digits] {
			digits++
		}
	}
	return func(id ID) Cell { return Cyan.Of(id.String()[:digits]) }
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), separator)
}

func bracket(s string) string { return wrapped(" (", s, ")") }

// wrapped puts s between two texts, unless it is empty.
func wrapped(before, s, after string) string {
	if s == "" {
		return ""
	}
	return before + s + after
}

// label names a span as its type and name.
func label(typ events.SpanType, name string) string {
	if strings.HasPrefix(name, typ.String()+" ") || name == typ.String() || typ == events.Custom && name != "" {
		return name
	}
	return join(" ", typ.String(), name)
}
