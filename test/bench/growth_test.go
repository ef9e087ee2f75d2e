//go:build linux

package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
)

func TestAPartOfGrowthFillsItsCells(t *testing.T) {
	var out strings.Builder
	testkit.Must(t, run(t.Context(), []string{"-bin", binDir(t), "-turns", "20", "-only", "^(in/JSON|out/JSON Lines)/deep", "growth"}, &out))
	if rows := regexp.MustCompile(`\| (In by JSON|Out to JSON Lines) \| \**\d+ ms`).FindAllString(out.String(), -1); len(rows) != 2 {
		t.Errorf("want a row for each experiment in:\n%s", &out)
	}
}
