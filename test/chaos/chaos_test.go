//go:build linux && services

package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestServicesShortChaos(t *testing.T) {
	for name, o := range map[string]options{
		"cluster":  {faults: 5, only: "kill,freeze,stop,kill-leader,store-down"},
		"embedded": {faults: len(embeddedFaults), embedded: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			o.bin, o.seed, o.rate = filepath.Dir(rig.Binary(t, "cmd/assembler")), 1, 500
			if err := o.run(t.Context(), dir, t.Output()); err != nil {
				logs, _ := filepath.Glob(filepath.Join(dir, "assembler*.log"))
				for _, path := range logs {
					log, _ := os.ReadFile(path)
					t.Logf("%s:\n%s", filepath.Base(path), log)
				}
				t.Fatal(err)
			}
		})
	}
}
