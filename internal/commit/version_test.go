package commit_test

import (
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/commit"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

func TestEachFormatRefusesALaterVersion(t *testing.T) {
	later := []byte{0x91, 99} // An array that begins with its version.
	_, frame := events.Decode(later)
	_, record := commit.Decode(later)
	_, snapshot := assembler.Restore(assembler.Config{}, later)
	_, summary := trace.DecodeSummary(later)
	for name, err := range map[string]error{"frame": frame, "commit record": record, "snapshot": snapshot, "summary": summary} {
		if err == nil || !strings.Contains(err.Error(), name+" has version 99 and this release reads up to 1: upgrade") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
