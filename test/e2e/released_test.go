package e2e_test

import (
	"archive/zip"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/trace"
)

var release = flag.String("release", "", "write testdata/released/NAME.zip with this build; an archive that exists is never changed")

// An archive must not expire, or time out, however old it is.
const forEver = "retention: {log: 0s, results: 0s, traces: 0s, notable: 0s}\n"

// Each archive is the data directory of a release: frames, commit records,
// snapshots, a tombstone and a store. Beside it is what that release showed of them.
func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	if *release != "" {
		writeRelease(t, "testdata/released/"+*release+".zip")
	}
	archives, _ := filepath.Glob("testdata/released/*.zip")
	if len(archives) == 0 {
		t.Fatal("no archive")
	}
	for _, path := range archives {
		archive, err := zip.OpenReader(path)
		testkit.Must(t, err)
		defer archive.Close()
		want, err := fs.ReadFile(archive, "shown.txt")
		testkit.Must(t, err)
		// The second store is new, so it is filled from the commit records.
		for _, store := range []string{"", "memory:"} {
			s := rig.New(t, "--sample-rate", "0", "--store="+store, "--config", rig.File(t, "spanloom.yaml", forEver))
			testkit.Must(t, os.CopyFS(s.Data, archive))
			s.Start()
			testkit.Eventually(t, func() error {
				if diff := cmp.Diff(string(want), shown(t, s)); diff != "" {
					return fmt.Errorf("%s with store %q: %s", path, store, diff)
				}
				return nil
			})
			s.Post(append(healthyTurn("erased", "back", "x"), healthyTurn("going-on", "open", "x")[2:]...)...)
			if got := s.Await("open", nil); got.SpanCount != 2 || got.Flags != 0 || got.Revision != 1 {
				t.Errorf("the turn that was open in the snapshot is %+v", got)
			}
			s.AwaitSummaries("", 5)
		}
	}
}

// shown spells out the facts, so that a later release may add to its JSON.
func shown(t *testing.T, s *rig.Service) string {
	t.Helper()
	var b strings.Builder
	for _, id := range []string{"monday", "friday", "refund", "notes"} {
		var got trace.Trace
		if s.Get("/api/traces/"+id, &got) != nil {
			continue
		}
		logged := strings.Count(s.Replay("--json", got.Session).OK(t), "\n")
		fmt.Fprintln(&b, got.ID, got.Session, logged, got.Agent, got.Status, got.Kept, got.Reason, got.SpanCount, got.Usage.Input.N(), len(got.Models), len(got.Tools))
		for _, span := range got.Spans {
			fmt.Fprintln(&b, span.ID, span.Parent, span.Type, span.Name, span.Start, span.End, span.Status, span.Error, span.Inputs, span.Outputs, span.Attrs)
		}
	}
	return b.String()
}

func writeRelease(t *testing.T, path string) {
	t.Helper()
	s := startIncident(t)
	s.Post(healthyTurn("going-on", "open", "x")[:2]...)
	s.Traces("erase", "--session", "erased", "--yes").OK(t)
	facts := shown(t, s)
	s.Stop()
	testkit.Must(t, os.WriteFile(filepath.Join(s.Data, "shown.txt"), []byte(facts), 0o600))
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o644)
	testkit.Must(t, err)
	archive := zip.NewWriter(file)
	testkit.Must(t, archive.AddFS(os.DirFS(s.Data)))
	testkit.Must(t, archive.Close())
	testkit.Must(t, file.Close())
}
