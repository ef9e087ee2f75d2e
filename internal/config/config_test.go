package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/spanloom/spanloom/internal/config"
)

func load(t *testing.T, text string) (*config.Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "spanloom.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(path)
	if err == nil {
		_, err = cfg.Parts()
	}
	return cfg, err
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const clean = "sampling:\n  rate: 0.25\nretention:\n  log: 2d\n  log_size: 1.5GiB\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": string(wide), "fenced": "---\n" + clean + "---\n",
	} {
		cfg, err := load(t, text)
		if err != nil {
			t.Fatal(name, err)
		}
		r := cfg.Retention
		if cfg.Sampling.Rate != 0.25 || time.Duration(r.Log) != 48*time.Hour || r.LogSize != 3<<29 || r.Traces != config.Default().Retention.Traces {
			t.Errorf("%s: %+v", name, cfg)
		}
	}
}

func TestMistakesAreRefusedWithTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"sampling:\n  rte: 1":    `line 2: unknown key "rte"`,
		"sampling:\n  rate: 10":  "line 2: sample rate 10 must be from 0 to 1",
		"sampling:\n  rate: 0,1": "line 2: this is text: write a number",
		"store: a\nstore: b":     "line 2: mapping key",
		"sampling:\n  keep:\n    - name: a\n      when: tokns > 1": "line 4: keep rule \"a\": unknown name tokns",
		"sampling:\n  keep:\n    - name: a":                        `line 3: a keep rule needs "name" and "when"`,
		"\nretention:\n  log: 7":                                   "line 3:",
		"limits:\n  memory: 1,5GB":                                 `line 2: "1,5GB" is not a size`,
		"limits:\n  memory: 512":                                   "line 2: 512 B is too small",
		"exporters:\n  - name: a":                                  `line 2: an exporter needs either`,
		"store: a\n---\nstore: b":                                  "line 2: a second document",
		"sampling:\n\trate: 1":                                     "line 2: a tab",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestAMisplacedSecretIsNotQuoted(t *testing.T) {
	if _, err := load(t, "exporters: hunter2"); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatal(err)
	}
}
