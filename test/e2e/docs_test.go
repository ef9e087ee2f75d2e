package e2e_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
)

// projectFiles returns the text of the files with an extension, by path.
func projectFiles(t *testing.T, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	testkit.Must(t, filepath.WalkDir("../..", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && slices.Contains([]string{"node_modules", ".git", "dist"}, entry.Name()) {
			return fs.SkipDir
		}
		if err == nil && filepath.Ext(path) == extension {
			var text []byte
			text, err = os.ReadFile(path)
			files[path] = string(text)
		}
		return err
	}))
	return files
}

// eachBlock visits the manual's fenced blocks in a language, of which there must be some.
func eachBlock(t *testing.T, language string, visit func(page, block string)) {
	t.Helper()
	fence, found := regexp.MustCompile("(?ms)^ *```"+language+"\n(.*?)^ *```"), false
	pages := projectFiles(t, ".md")
	for _, page := range slices.Sorted(maps.Keys(pages)) {
		for _, match := range fence.FindAllStringSubmatch(pages[page], -1) {
			found = true
			visit(page, match[1])
		}
	}
	if !found {
		t.Fatal("the manual has no block of", language)
	}
}

func TestSettingsInTheManualAreValid(t *testing.T) {
	t.Parallel()
	variables := regexp.MustCompile(`\$\{(\w+)\}`)
	eachBlock(t, "yaml", func(page, block string) {
		if !strings.HasPrefix(block, "# spanloom.yaml") {
			return
		}
		cmd := rig.Command(t, "cmd/assembler", "--check", "--config", rig.File(t, "spanloom.yaml", block))
		for _, match := range variables.FindAllStringSubmatch(block, -1) {
			cmd.Env = append(cmd.Env, match[1]+"=0123456789abcdef0123456789abcdef")
		}
		if out := rig.Run(t, cmd, nil); out.Code != 0 {
			t.Errorf("%s: %s%s", page, out.Stderr, block)
		}
	})
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages := projectFiles(t, ".md")
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	anchor := func(title string) string {
		return strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(title), ""), " ", "-")
	}
	for page, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := page
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			_, err := os.Stat(target)
			headed := slices.ContainsFunc(heading.FindAllStringSubmatch(pages[target], -1), func(h []string) bool { return anchor(h[1]) == match[2] })
			if err != nil || match[2] != "" && !headed {
				t.Errorf("%s links to %s", page, match[0][1:])
			}
		}
	}
}
