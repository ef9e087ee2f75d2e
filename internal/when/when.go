// Package when reads times as people type them.
package when

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/spanloom/spanloom/pkg/events"
)

// Window is a stretch of time that leaves out its end. A zero bound is no bound.
type Window struct {
	Since events.Time `json:"since,omitzero"`
	Until events.Time `json:"until,omitzero"`
}

// Contains reports whether t lies in the window.
func (w Window) Contains(t events.Time) bool {
	return (w.Since == 0 || t >= w.Since) && (w.Until == 0 || t < w.Until)
}

// Flags select a window. Embed them with `embed:""`.
type Flags struct {
	Since  string `group:"Time" placeholder:"TIME" help:"From this time: 2h, 3d, yesterday, monday, 02:14, '2027-01-02 02:14' or RFC 3339."`
	Until  string `group:"Time" placeholder:"TIME" help:"Before this time."`
	Around string `group:"Time" placeholder:"TIME" help:"Within 15 minutes of this time."`
}

const nearby = 15 * time.Minute

// Window reads the flags in the zone of now.
func (f Flags) Window(now time.Time) (Window, error) {
	var since, until, around time.Time
	for _, bound := range []struct {
		name, text string
		into       *time.Time
	}{{"since", f.Since, &since}, {"until", f.Until, &until}, {"around", f.Around, &around}} {
		if bound.text == "" {
			continue
		}
		t, ok := parse(bound.text, now)
		if !ok || t.Year() < 1970 || t.Year() > 2261 {
			return Window{}, fmt.Errorf("%s: %.40q is not a time from 1970 on, such as 2h, 3d, yesterday, 02:14, 2027-01-02 or 2027-01-02T02:14:07Z", bound.name, bound.text)
		}
		*bound.into = t
	}
	if f.Around != "" {
		if f.Since != "" || f.Until != "" {
			return Window{}, errors.New("around cannot be given with since or until")
		}
		since, until = around.Add(-nearby), around.Add(nearby)
	}
	if _, isClock := onDay(now, f.Until); isClock && !until.After(since) {
		until = until.AddDate(0, 0, 1) // From 02:00 to 03:00, typed at half past two.
	}
	if !until.IsZero() && !until.After(since) {
		return Window{}, errors.New("until must be later than since")
	}
	return Window{bound(since), bound(until)}, nil
}

func bound(t time.Time) events.Time {
	if t.IsZero() {
		return 0
	}
	return max(events.At(t), 1)
}

// parse takes a time that is not written in full for the latest such time.
func parse(text string, now time.Time) (time.Time, bool) {
	text = strings.Join(strings.Fields(strings.ToLower(text)), " ")
	text, now = cutZone(text, now)
	if text == "now" {
		return now, true
	}
	if d, err := Duration(strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")); err == nil {
		return now.Add(-d), true
	}
	if t, ok := onDay(now, text); ok {
		if t.After(now) {
			return onDay(now.AddDate(0, 0, -1), text)
		}
		return t, true
	}
	word, clock, hasClock := strings.Cut(text, " ")
	if !hasClock {
		clock = "00:00"
	}
	if day, ok := namedDay(word, now); ok {
		if t, ok := onDay(day, clock); ok {
			return t, true
		}
	}
	text = strings.ToUpper(strings.Replace(text, " ", "t", 1))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

// cutZone takes off a zone as the commands print it, so that their times can be pasted.
// Names such as CST stand for several zones, so only UTC and those of now's own zone are taken.
func cutZone(text string, now time.Time) (string, time.Time) {
	for _, t := range []time.Time{now.UTC(), now, now.AddDate(0, -4, 0), now.AddDate(0, -8, 0)} {
		name, offset := t.Zone()
		if rest, ok := strings.CutSuffix(text, " "+strings.ToLower(name)); ok {
			return rest, now.In(time.FixedZone(name, offset))
		}
	}
	return text, now
}

func namedDay(word string, now time.Time) (time.Time, bool) {
	for back := range 7 {
		day := now.AddDate(0, 0, -back)
		if name := strings.ToLower(day.Weekday().String()); word == name || word == name[:3] || back == 0 && word == "today" || back == 1 && word == "yesterday" {
			return day, true
		}
	}
	day, err := time.Parse(time.DateOnly, word)
	if err != nil {
		day, err = time.Parse(time.DateOnly, strconv.Itoa(now.Year())+"-"+word) // As a listing writes this year's.
		if day.YearDay() > now.YearDay() {
			day = day.AddDate(-1, 0, 0)
		}
	}
	return time.Date(day.Year(), day.Month(), day.Day(), 12, 0, 0, 0, now.Location()), err == nil
}

func onDay(day time.Time, clock string) (time.Time, bool) {
	clock = strings.NewReplacer(" am", "am", " pm", "pm").Replace(strings.ToLower(clock))
	for _, layout := range []string{"15:04", time.TimeOnly, "3pm", "3:04pm"} {
		if c, err := time.Parse(layout, clock); err == nil {
			return time.Date(day.Year(), day.Month(), day.Day(), c.Hour(), c.Minute(), c.Second(), c.Nanosecond(), day.Location()), true
		}
	}
	return time.Time{}, false
}

var units = sync.OnceValue(func() map[string]time.Duration {
	byName := map[string]time.Duration{}
	for unit, names := range map[time.Duration]string{
		time.Nanosecond: "ns", time.Microsecond: "us µs", time.Millisecond: "ms", time.Second: "s sec secs second seconds",
		time.Minute: "m min mins minute minutes", time.Hour: "h hr hrs hour hours", 24 * time.Hour: "d day days", 7 * 24 * time.Hour: "w week weeks",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name] = unit
		}
	}
	return byName
})

// Duration reads lengths such as 90s, 1.5h, 1d12h and 2 weeks.
func Duration(text string) (time.Duration, error) {
	var sum float64
	for rest := strings.TrimSpace(text); ; {
		afterNumber := strings.TrimLeft(rest, "0123456789.")
		n, err := strconv.ParseFloat(rest[:len(rest)-len(afterNumber)], 64)
		afterNumber = strings.TrimSpace(afterNumber)
		rest = strings.TrimLeftFunc(afterNumber, unicode.IsLetter)
		unit, known := units()[afterNumber[:len(afterNumber)-len(rest)]]
		if sum += n * float64(unit); err != nil || !known && text != "0" || sum >= 1<<62 {
			return 0, fmt.Errorf("%.40q is not a duration such as 500ms, 90s, 2h or 3d", text)
		}
		if rest = strings.TrimSpace(rest); rest == "" {
			return time.Duration(math.Round(sum)), nil
		}
	}
}
