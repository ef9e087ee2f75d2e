// Package when reads times as people type them.
package when

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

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

func parse(text string, now time.Time) (time.Time, bool) {
	text = strings.ToLower(strings.TrimSpace(text))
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
	for back := range 7 {
		day := now.AddDate(0, 0, -back)
		if strings.EqualFold(word, day.Weekday().String()) || back == 0 && word == "today" || back == 1 && word == "yesterday" {
			return onDay(day, clock)
		}
	}
	text = strings.ToUpper(strings.Replace(text, " ", "t", 1))
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

func onDay(day time.Time, clock string) (time.Time, bool) {
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if c, err := time.Parse(layout, clock); err == nil {
			return time.Date(day.Year(), day.Month(), day.Day(), c.Hour(), c.Minute(), c.Second(), c.Nanosecond(), day.Location()), true
		}
	}
	return time.Time{}, false
}

// Duration reads what time.ParseDuration does, and days and weeks such as 3d and 2w. It refuses negative ones.
func Duration(text string) (time.Duration, error) {
	for suffix, unit := range map[string]time.Duration{"d": 24 * time.Hour, "w": 7 * 24 * time.Hour} {
		if digits, ok := strings.CutSuffix(text, suffix); ok {
			if n, err := strconv.ParseFloat(digits, 64); err == nil && n >= 0 && n*float64(unit) < 1<<62 {
				return time.Duration(n * float64(unit)), nil
			}
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%.40q is not a duration such as 500ms, 90s, 2h or 3d", text)
	}
	return d, nil
}
