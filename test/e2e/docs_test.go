package e2e_test

import (
	"io/fs"
	"os"
	"os/exec"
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
	for page, text := range projectFiles(t, ".md") {
		for _, match := range fence.FindAllStringSubmatch(text, -1) {
			found = true
			visit(page, match[1])
		}
	}
	if !found {
		t.Fatal("the manual has no block of", language)
	}
}

func TestGoInTheManualIsCodeThatCompiles(t *testing.T) {
	t.Parallel()
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var code strings.Builder
	for _, text := range projectFiles(t, ".go") {
		code.WriteString(squeeze(text))
	}
	eachBlock(t, "go", func(page, block string) {
		for piece := range strings.SplitSeq(block, "// ...") {
			if !strings.Contains(code.String(), squeeze(piece)) {
				t.Errorf("%s: no Go file has\n%s", page, piece)
			}
		}
	})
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

// A command that names another machine, or never ends, is only parsed. The rest
// run against a service, where they may not find their examples' ids and files.
func TestCommandsInTheManualRun(t *testing.T) {
	t.Parallel()
	s, dir := startIncident(t), t.TempDir()
	command := regexp.MustCompile(`(?m)^ *(?:\$ )?(?:bin/)?(traces|replay|assembler)( [^\n]*?)?(?: +[|<>&#].*)?$`)
	substitution, onlyParsed := regexp.MustCompile(`\$\(.*?\)|\$\w+`), regexp.MustCompile(`^assembler|://|:/|--follow| -f|^traces (hook|erase)`)
	eachBlock(t, "(?:sh|console)", func(page, block string) {
		for _, match := range command.FindAllStringSubmatch(strings.ReplaceAll(block, "\\\n", ""), -1) {
			words, err := exec.Command("sh", "-f", "-c", `printf '%s\0' . `+substitution.ReplaceAllString(match[2], "x")).Output()
			testkit.Must(t, err)
			args := strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00")[1:]
			if onlyParsed.MatchString(match[1] + match[2]) {
				args = append(args, "--help")
			}
			cmd := rig.Command(t, "cmd/"+match[1], args...)
			cmd.Dir, cmd.Env = dir, append(cmd.Env, "SPANLOOM_SERVER="+s.URL, "SPANLOOM_NATS="+s.NATS)
			if out := rig.Run(t, cmd, nil); out.Code != 0 && out.Code != 1 {
				t.Errorf("%s: %s\n%s", page, match[0], out.Stderr)
			}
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
