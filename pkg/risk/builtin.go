package risk

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

// index turns lists of words into a look-up of the list that each is in.
func index[T comparable](lists map[T]string) map[string]T {
	m := map[string]T{}
	for value, words := range lists {
		for word := range strings.FieldsSeq(words) {
			m[word] = value
		}
	}
	return m
}

// verbs rates the words of tools' names, and subcommands.
var verbs = index(map[events.Risk]string{
	events.Destructive: "delete del remove rm rmi rmdir drop purge prune destroy truncate erase wipe unlink terminate uninstall flushall flushdb",
	events.Write: "write edit create update upsert insert append replace patch put post save move mv rename copy cp upload " +
		"mkdir apply deploy push commit merge send",
	events.Read: "read get list ls view show search find grep glob fetch lookup describe inspect status logs log diff head",
})

// language is what a tool's name says that it runs.
type language uint8

const (
	shellTool language = iota + 1
	sqlTool
	noEffect
)

var languages = index(map[language]string{
	shellTool: "bash sh zsh shell powershell terminal cmd command exec",
	sqlTool:   "sql db database postgres postgresql psql mysql sqlite bigquery snowflake query execute",
	noEffect:  "todo plan",
})

// The usual names of a target, the most telling first.
var targetNames = []string{
	"file_path", "filePath", "notebook_path", "path", "paths", "file", "files", "filename", "directory", "dir",
	"target", "destination", "url", "uri", "table", "collection", "resource", "key", "bucket", "id", "name",
}

// arguments holds, as raw JSON, the arguments that the table looks at.
type arguments struct{ command, sql, query, patch, action, named string }

func readArguments(args string) (a arguments) {
	best := len(targetNames) + 1
	for key, value := range rawjson.Members(args) {
		switch key = rawjson.Text(key); key {
		case "command", "cmd", "script":
			a.command = value
		case "sql", "statement":
			a.sql = value
		case "query":
			a.query = value
		case "patch", "input", "diff":
			a.patch = value
		case "action", "operation", "method":
			a.action = value
		default:
			rank := slices.Index(targetNames, key)
			if rank < 0 && (strings.HasSuffix(key, "_id") || strings.HasSuffix(key, "Id")) {
				rank = len(targetNames)
			}
			if rank >= 0 && rank < best && value != "null" && !strings.HasPrefix(value, "{") {
				a.named, best = value, rank
			}
		}
	}
	if strings.HasPrefix(args, `"`) { // One nameless argument.
		a.query, a.patch = args, args
	}
	return a
}

func (a arguments) target() string {
	if strings.HasPrefix(a.named, "[") {
		return strings.Join(items(a.named), " ")
	}
	return rawjson.Text(a.named)
}

func items(array string) (list []string) {
	for _, item := range rawjson.Members(array) {
		list = append(list, rawjson.Text(item))
	}
	return list
}

func builtin(tool, args string) (events.Risk, string) {
	if i := strings.LastIndex(tool, "__"); i >= 0 && strings.HasPrefix(tool, "mcp__") {
		tool = tool[i+2:] // A server's name is no verb.
	}
	byName, runs := readName(tool)
	if runs == noEffect {
		return 0, ""
	}
	a := readArguments(args)
	var f finding
	switch {
	case strings.Contains(a.patch, patchStart):
		f.patch(rawjson.Text(a.patch))
	case strings.Contains(a.command, patchStart) && runs != shellTool:
		f.patch(rawjson.Text(a.command))
	case a.sql != "", a.query != "" && runs == sqlTool:
		f.sql(rawjson.Text(cmp.Or(a.sql, a.query)))
	case strings.HasPrefix(a.command, "["):
		f.command(command{words: items(a.command)})
	case runs == shellTool, a.command != "" && (a.named == "" || strings.Contains(a.command, " ")):
		f.shell(rawjson.Text(cmp.Or(a.command, a.query, a.patch)))
	case a.action != "" || a.command != "":
		if risk, _ := readName(rawjson.Text(cmp.Or(a.action, a.command))); risk != 0 && byName != events.Destructive {
			byName = risk
		}
	}
	if f.risk == events.Read && f.unknown {
		f = finding{}
	}
	if f.risk >= byName && len(f.targets) > 0 {
		return f.risk, strings.Join(f.targets, " ")
	}
	if byName = max(byName, f.risk); byName == 0 {
		return 0, ""
	}
	return byName, a.target()
}

// readName goes by the first verb of a name, so get_delete_marker reads, and by any after "and".
func readName(name string) (risk events.Risk, runs language) {
	wantVerb := true
	for word := range wordsOf(name) {
		var buf [16]byte
		lower := buf[:copy(buf[:], word)]
		for i := range lower {
			lower[i] |= 0x20
		}
		if verb := verbs[string(lower)]; verb != 0 && wantVerb {
			risk, wantVerb = max(risk, verb), false
		}
		if l := languages[string(lower)]; l != 0 && (runs == 0 || l == shellTool) && (l != noEffect || risk == 0) {
			runs = l
		}
		wantVerb = wantVerb || string(lower) == "and" || string(lower) == "or"
	}
	return risk, runs
}

// wordsOf splits a name in snake, kebab or camel case.
func wordsOf(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := 0; i < len(name); {
			from := i
			for i < len(name) && name[i] >= 'A' && name[i] <= 'Z' {
				i++
			}
			for i < len(name) && name[i] >= 'a' && name[i] <= 'z' {
				i++
			}
			if i == from {
				i++
			} else if !yield(name[from:i]) {
				return
			}
		}
	}
}

// finding gathers the worst that a script does, and to what.
type finding struct {
	risk    events.Risk
	targets []string
	unknown bool // Part of the script is unrated, so it cannot be said only to read.
	depth   int
}

const maxTargets = 16

func (f *finding) note(risk events.Risk, targets ...string) {
	if risk > f.risk {
		f.risk, f.targets = risk, nil
	}
	for _, target := range targets {
		if risk == f.risk && target != "" && len(f.targets) < maxTargets && !slices.Contains(f.targets, target) {
			f.targets = append(f.targets, target)
		}
	}
}

const patchStart = "*** Begin Patch"

// patch reads the format of apply_patch.
func (f *finding) patch(text string) {
	f.note(events.Write)
	for line := range strings.Lines(text) {
		switch action, file, _ := strings.Cut(strings.TrimRight(line, "\r\n"), ": "); action {
		case "*** Delete File":
			f.note(events.Destructive, file)
		case "*** Add File", "*** Update File", "*** Move to":
			f.note(events.Write, file)
		}
	}
}
