package assembler_test

import (
	"fmt"
	"testing"

	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
)

func TestOpenSelectsBeforeItCutsTheListShort(t *testing.T) {
	p := newPipeline(t, assembler.Config{})
	for _, turn := range [][2]string{{events.TraceKeyPrefix + "0", "aa"}, {"early", "ab"}, {"late", "bb"}} {
		start := parseEvent(t, p, "0s on_start trace_id="+turn[1]+"000000000000000000000000000001")
		p.step(p.log.Append(turn[0], events.Encode([]events.Event{start})[0]))
	}
	for want, which := range map[string]assembler.Which{
		"aa of 3": {},
		"bb of 1": {IDs: []string{"cc", "bb00"}},
		"aa of 2": {IDs: []string{"a"}},
		"bb of 2": {Key: "late"},
	} {
		if list, total := p.asm.Open(which, 1); len(list) != 1 || fmt.Sprintf("%.2s of %d", list[0].ID, total) != want {
			t.Errorf("%+v: got %v of %d, want %s", which, list, total, want)
		}
	}
}
