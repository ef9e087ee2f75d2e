package e2e_test

import (
	"encoding/hex"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
)

// inPage returns the n matches of a pattern in a page of the manual.
func inPage(t *testing.T, page, pattern string, n int) [][]string {
	t.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	testkit.Must(t, err)
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1)
	if len(matches) != n {
		t.Fatalf("%s has %d matches of %s, want %d", page, len(matches), pattern, n)
	}
	return matches
}

func TestTheVectorsOfTheWireFormat(t *testing.T) {
	for _, vector := range inPage(t, "wire-format.md", "(?s)```vector\n(.*?)\n\n(.*?)```", 3) {
		frame, err := hex.DecodeString(strings.ReplaceAll(vector[1], "\n", ""))
		testkit.Must(t, err)
		list, err := events.Decode(frame)
		testkit.Must(t, err)
		var got strings.Builder
		for i := range list {
			testkit.Must(t, eventjson.Write(&got, &list[i]))
		}
		if got.String() != vector[2] {
			t.Errorf("got\n%swant\n%s", &got, vector[2])
		}
	}
	for _, row := range inPage(t, "wire-format.md", "(?m)^\\| `(.+)` \\| `(\\w{32})` \\| `(\\w{16})` \\|$", 4) {
		if trace, span := events.ParseTraceID(row[1]), events.ParseSpanID(row[1]); trace.String() != row[2] || span.String() != row[3] {
			t.Errorf("%s gives %s and %s", row[1], trace, span)
		}
	}
	for _, row := range inPage(t, "wire-format.md", "(?m)^\\| `([^`]+)` \\| `([^`]+)` \\|$", 3) {
		if key := bus.Key(row[1]); key != row[2] {
			t.Errorf("%s has the key %s", row[1], key)
		}
	}
}

func TestTheEventsOfTheManualMakeATrace(t *testing.T) {
	t.Parallel()
	s := rig.Start(t)
	for _, line := range inPage(t, "events.md", `(?m)^\{"session".*$`, 8) {
		s.Post(line[0])
	}
	wantOutline(t, otlptest.Outline(s.Await("t-1", nil).Spans), "turn ops-bot ok\n  iteration iteration 1 ok\n    llm gpt-4o ok 1200/340\n    tool Read error")
}
