package when

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
)

// monday is 02:30 on the day after the clocks went back.
func monday(t testing.TB) time.Time {
	zone, err := time.LoadLocation("America/New_York")
	testkit.Must(t, err)
	return time.Date(2026, 11, 2, 2, 30, 0, 0, zone)
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := monday(t)
	for want, texts := range map[string][]string{
		"2026-11-02T02:30:00-05:00": {"now", " NOW ", "0"},
		"2026-11-02T00:30:00-05:00": {"2h", "-2h", "2h ago", "2 hours ago", "120 min", "1h60m", "12:30am"},
		"2026-10-31T15:30:00-04:00": {"1d12h", "1.5d", "1 day 12 hours"},
		"2026-11-02T02:14:00-05:00": {"02:14", "2:14", "2:14 AM", "today 02:14", "mon 02:14:00", "07:14 UTC", "11-02 02:14:00", "2026-11-02 02:14:00 EST", "2026-11-02T07:14:00Z", "2026-11-02 16:14+09:00", "2026-11-02T16:14:00+0900"},
		"2026-11-01T15:00:00-05:00": {"15:00", "3pm", "yesterday 3pm", "Sunday 15:00"},
		"2026-11-01T00:00:00-04:00": {"yesterday", "sunday", "2026-11-01", "11-01"},
		"2026-11-01T01:30:00-05:00": {"2026-11-01 01:30 EST"}, // That hour came twice.
		"2026-11-01T01:30:00-04:00": {"2026-11-01 01:30 EDT"},
		"2026-10-27T00:00:00-04:00": {"tuesday"},
		"2025-12-24T18:00:00-05:00": {"12-24 18:00:00"},
	} {
		for _, text := range texts {
			w, err := Flags{Since: text}.Window(now)
			if got := w.Since.Time().In(now.Location()).Format(time.RFC3339); err != nil || got != want {
				t.Errorf("%q is %s, %v; want %s", text, got, err, want)
			}
		}
	}
}

func TestWhatIsAmbiguousOrNoTimeIsRefused(t *testing.T) {
	for _, text := range []string{"5", "01/02/2026", "02:14 CST", "25:00", "2026-02-30", "soon", "3 months", "1969-12-31", "9999-01-01", "99999999w", "NaNd", " ", "friday noonish"} {
		if w, err := (Flags{Since: text}).Window(monday(t)); err == nil || !strings.Contains(err.Error(), "such as 2h") {
			t.Errorf("%q gave %v, %v", text, w, err)
		}
	}
}

func TestWindows(t *testing.T) {
	now := monday(t)
	at := func(d time.Duration) events.Time { return events.At(now.Add(d)) }
	for flags, want := range map[Flags]Window{
		{}:                               {},
		{Around: "02:00"}:                {at(-45 * time.Minute), at(-15 * time.Minute)},
		{Since: "02:00", Until: "03:00"}: {at(-30 * time.Minute), at(30 * time.Minute)},
		{Since: "23:30", Until: "01:30"}: {at(-3 * time.Hour), at(-time.Hour)},
		{Until: "1h"}:                    {Until: at(-time.Hour)},
	} {
		if got, err := flags.Window(now); err != nil || got != want {
			t.Errorf("%+v is %v, %v; want %v", flags, got, err, want)
		}
	}
	for _, flags := range []Flags{{Since: "1h", Until: "2h"}, {Since: "1h", Around: "2h"}} {
		if _, err := flags.Window(now); err == nil {
			t.Errorf("%+v was taken", flags)
		}
	}
	if w := (Window{10, 20}); !w.Contains(10) || w.Contains(20) || w.Contains(9) {
		t.Error("a window must have its start and not its end")
	}
}

func FuzzWindow(f *testing.F) {
	f.Add("yesterday 3pm", "1d12h")
	f.Add("2026-11-01 01:30 EDT", "02:14")
	now := monday(f)
	f.Fuzz(func(t *testing.T, since, until string) {
		w, err := Flags{Since: since, Until: until}.Window(now)
		if err == nil && (w.Since < 0 || w.Until < 0 || (since != "") != (w.Since != 0) || w.Until != 0 && w.Until < w.Since) {
			t.Errorf("%q to %q is %+v", since, until, w)
		}
	})
}
