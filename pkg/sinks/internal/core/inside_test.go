package core

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
)

func FuzzClueNeverHidesAMention(f *testing.F) {
	f.Add(`"a\/B \"c\"\td"`, `a/b "c"`)
	f.Add(`{"k":"\u0041İ"}`, "ai")
	f.Add("\"5 \u212a\"", "5 k")
	f.Add(`["\b`, "\b")
	f.Fuzz(func(t *testing.T, inputs, text string) {
		lower := strings.ToLower(text)
		if sinks.Mentions(events.JSON(inputs), lower) && json.Valid([]byte(inputs)) && !clueOf(lower).mayBeIn([]byte(inputs), new([]byte)) {
			t.Errorf("%q mentions %q, but has no clue of it", inputs, text)
		}
	})
}
