package program

import (
	"os"
	"regexp"
	"testing"
)

func TestVersionNamesTheReleaseAndTheCommit(t *testing.T) {
	for module, want := range map[string]string{
		"(devel)":                                    release,
		"v0.0.0-20270104141800-b10701f12345":         release + "+b10701f12345",
		"v0.1.1-0.20270104141800-b10701f12345+dirty": release + "+b10701f12345.dirty",
		"v0.2.0": "0.2.0",
	} {
		if got := versionOf(module); got != want {
			t.Errorf("%s gives %s, want %s", module, got, want)
		}
	}
	changelog, err := os.ReadFile("../../CHANGELOG.md")
	if newest := regexp.MustCompile(`\d+\.\d+\.\d+`).Find(changelog); string(newest) != release {
		t.Errorf("the changelog begins with %q, and the programs say %s (%v)", newest, release, err)
	}
}
