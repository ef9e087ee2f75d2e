package growth

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/spanloom/spanloom/internal/bench"
)

// recordedID matches a trace's id, or a coding session's, up to its first four characters.
var recordedID = regexp.MustCompile(`("(?:traceId|session_id|prompt_id|turn_id)": ?")[^"]{4}`)

// recordings are files from real agents. They grow by copies under other ids, one for every 500 of the size.
func (s Suite) recordings() []experiment {
	dir := os.Getenv("SPANLOOM_RECORDINGS")
	return []experiment{{"commands", input{name: "recordings", grows: everything}, func(t *trial) {
		if t.leftOut = dir == ""; t.leftOut {
			t.err = errors.New("recordings, since SPANLOOM_RECORDINGS names no folder of hooks-* and otlp-* files")
		}
		if !t.start(bench.Options{}) {
			return
		}
		// The first copy tells what each must come to.
		copies := t.shape.Turns / s.Turns * max(s.Turns/500, 1)
		t.do(func() error {
			_, err := t.expect("", t.Program(t.ctx, "traces", "import", t.copyRecordings(dir, 0, 1)))
			return err
		})
		spans := t.sum(spanCount)
		t.command(Figure{What: "In by import"}, 1, "", "traces import FILE", t.copyRecordings(dir, 1, copies+1))
		t.expectSum("spans", spans*(copies+1), spanCount)

		t.ask(aPage, "trace_id", "traces ls --json")
		t.ask(everything, "traces", "traces find --json --text TEXT", "a text that no span has")
		t.ask(everything, "calls", "traces touched --json --target orders")
		t.ask(everything, "{", "traces cost --json")
		t.ask(everything, "{", "traces stats --json")
		t.replayAll("pre_tool")
	}}}
}

// copyRecordings returns a file with some numbered copies of them all.
func (t *trial) copyRecordings(dir string, from, to int) string {
	path := filepath.Join(t.Dir, "recordings.json")
	t.do(func() error {
		hooks, _ := filepath.Glob(filepath.Join(dir, "hooks-*"))
		otlp, _ := filepath.Glob(filepath.Join(dir, "otlp-*"))
		var all []byte
		for _, file := range append(hooks, otlp...) {
			recording, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			for n := from; n < to; n++ {
				all = append(append(all, recordedID.ReplaceAll(recording, fmt.Appendf(nil, "${1}%04x", n))...), '\n')
			}
		}
		if len(all) == 0 {
			return errors.New(dir + " has no file named hooks-* or otlp-*")
		}
		return os.WriteFile(path, all, 0o600)
	})
	return path
}
