package importer

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/spanloom/spanloom/internal/importer/report"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
)

// run imports a file with a clock that starts at now. It returns each event's kind and trace, but for the ends of input.
func run(t *testing.T, file string, now events.Time) (read []string, result report.Import) {
	t.Helper()
	im := New(Config{
		Now: func() events.Time { now++; return now },
		Accept: func(_ context.Context, list []events.Event, _ bool) error {
			for _, e := range list {
				if e.Kind != events.EndOfInput {
					read = append(read, fmt.Sprintln(e.Kind, e.Trace))
				}
			}
			return nil
		},
	})
	testkit.Must(t, im.Read(t.Context(), "file", strings.NewReader(file)))
	result, err := im.Close(t.Context())
	testkit.Must(t, err)
	return read, result
}

var records = []string{
	`{"session":"s","kind":"on_start"}`,
	`{"cwd":"/","session_id":"h","hook_event_name":"Stop"}`,
	`{"type":"ExecutionCompleted","ts":1800000000000,"sessionId":"a"}`,
	`{"resourceLogs":[]}`,
	`{"batches":[{"instrumentationLibrarySpans":[{"spans":[{"traceId":"5b8aa5a2d2c872e8321cf37308d69df2","spanId":"051581bf3cb55c13"}]}]}]}`,
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	clean := strings.Join(records, "\n")
	want, _ := run(t, clean, 1)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprint(w, clean)
	testkit.Must(t, w.Close())
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	testkit.Must(t, err)
	for name, file := range map[string]string{
		"Windows": "\uFEFF" + strings.Join(records, "\r\n\r\n"), "UTF-16": utf16, "gzip": zipped.String(), "joined": strings.Join(records, ""),
		"an array": "[\n  " + strings.Join(records, ",\n  ") + "\n]\n", "indented": strings.ReplaceAll(clean, `,"`, ",\n  \""),
		"rotated under its writer": "\x00\x00\x00\x00" + clean,
	} {
		// The clock differs too, and the traces must not.
		if got, result := run(t, file, 1000); fmt.Sprint(got) != fmt.Sprint(want) || result.Events != 4 || result.Bad != 0 {
			t.Errorf("%s: %q and %+v, want %q", name, got, result, want)
		}
	}
	if _, result := run(t, zipped.String()[:zipped.Len()-12], 1); result.Bad != 1 || !strings.Contains(result.Problems[0].Cause, "cannot be read") {
		t.Errorf("a gzip file that was cut short: %+v", result)
	}
}

func TestUnknownHooksAreNamedOnce(t *testing.T) {
	var file strings.Builder
	for _, name := range []string{"PreTooUse", "Stop", "PreTooUse", "FileChanged"} {
		fmt.Fprintf(&file, `{"session_id":"h","hook_event_name":%q}`, name)
	}
	if _, result := run(t, file.String(), 1); result.Events != 1 || result.Bad != 0 || fmt.Sprint(result.IgnoredHooks) != "[PreTooUse FileChanged]" {
		t.Errorf("%+v", result)
	}
}

func TestABinaryFileIsCalledOne(t *testing.T) {
	if _, result := run(t, "\n\x1e\x0cservice.name\x12", 1); result.Bad != 1 || !strings.Contains(result.Problems[0].Cause, "binary") {
		t.Errorf("%+v", result)
	}
}

func TestProblemsAreCountedAndTheFirstListed(t *testing.T) {
	_, result := run(t, strings.Repeat(`{"name":"other"}`+"\n", 2*maxProblems)+records[0], 1)
	if last := result.Problems[len(result.Problems)-1]; result.Bad != 2*maxProblems || result.Events != 1 || last.Line != maxProblems || !strings.Contains(last.Cause, "neither") {
		t.Errorf("%d bad, %d events, and last %+v", result.Bad, result.Events, last)
	}
}

func FuzzImport(f *testing.F) {
	f.Add(strings.Join(records, "\n"))
	f.Fuzz(func(t *testing.T, file string) {
		first, _ := run(t, file, 1)
		if second, _ := run(t, file, 1e18); fmt.Sprint(first) != fmt.Sprint(second) {
			t.Fatalf("a second import differs:\n%q\n%q", first, second)
		}
	})
}
