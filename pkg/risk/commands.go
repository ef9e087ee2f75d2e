package risk

import (
	"path"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
)

// behaviour is how a program's arguments are to be read.
type behaviour uint8

const (
	deletes     behaviour = iota + 1 // Its operands.
	writes                           // Its operands.
	writesLast                       // Its last operand.
	reads                            // Or does nothing to speak of.
	wraps                            // Runs the command that follows.
	runsScript                       // Runs a script given as text.
	runsSQL                          // Runs statements given as text.
	subcommands                      // Says what it does in a verb.
)

var programs = index(map[behaviour]string{
	deletes:     "rm rmdir unlink shred truncate wipefs mkfs dropdb del rd remove-item",
	writes:      "touch mkdir tee mv",
	writesLast:  "cp ln chmod chown install rsync scp patch",
	reads:       "ls cat head tail grep rg wc stat file pwd echo printf cd which tree du df diff sort uniq cut tr jq test [ [[ true date sleep fi done }",
	wraps:       "sudo doas env time nohup nice timeout command exec xargs watch rtk if then else elif while until do ! {",
	runsScript:  "sh bash zsh dash pwsh powershell eval ssh",
	runsSQL:     "psql mysql mariadb sqlite3 duckdb clickhouse-client",
	subcommands: "kubectl oc helm docker podman terraform tofu pulumi aws gcloud gsutil az gh redis-cli nats",
})

func (f *finding) command(c command) {
	words := unwrap(c.words)
	if len(words) == 0 {
		return
	}
	name, args := programName(words[0]), words[1:]
	operands := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return isFlag(arg) || arg == "{}" })
	switch programs[name] {
	case deletes:
		f.note(events.Destructive, operands...)
	case writes:
		f.note(events.Write, operands...)
	case writesLast:
		if name == "rsync" && hasFlag(args, "--delete") {
			f.note(events.Destructive, last(operands))
		}
		f.note(events.Write, last(operands))
	case reads:
		f.note(events.Read)
	case runsScript:
		if name == "ssh" && len(operands) > 0 {
			args = args[slices.Index(args, operands[0])+1:]
		}
		f.shell(strings.Join(args, " ") + "\n" + c.stdin)
	case runsSQL:
		f.unknown = true // It may also run a file.
		for _, arg := range append(operands, c.stdin) {
			f.sql(arg)
		}
	case subcommands:
		f.subcommand(operands)
	default:
		f.special(name, args, operands, c.stdin)
	}
}

func programName(word string) string {
	name, _, _ := strings.Cut(strings.ToLower(path.Base(word)), ".") // As in mkfs.ext4 and git.exe.
	if strings.HasPrefix(word, "./") {
		return word
	}
	return name
}

// unwrap passes over assignments, and the programs that run another, with their options.
func unwrap(words []string) []string {
	for len(words) > 0 {
		switch word := words[0]; {
		case (word == "-u" || word == "-I" || word == "-g") && len(words) > 1:
			words = words[2:]
		case isFlag(word), strings.Contains(word, "="), word == "", word[0] >= '0' && word[0] <= '9', programs[programName(word)] == wraps:
			words = words[1:]
		default:
			return words
		}
	}
	return nil
}

func (f *finding) subcommand(operands []string) {
	for i, operand := range operands {
		verb, _, _ := strings.Cut(strings.ToLower(operand), "-") // As in aws ec2 terminate-instances.
		if risk := verbs[verb]; risk != 0 && i < 5 {
			f.note(risk, operands[i+1:]...)
			return
		}
		if verb == "run" || verb == "exec" {
			break
		}
	}
	f.unknown = true
	if i := slices.IndexFunc(operands, func(word string) bool { return programs[word] == deletes }); i >= 0 {
		f.note(events.Destructive, operands[i+1:]...) // In a container.
	}
}

// special rates the programs whose options decide what they do.
func (f *finding) special(name string, args, operands []string, stdin string) {
	switch name {
	case "git":
		f.git(args)
	case "find":
		exec := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-exec") })
		if hasFlag(args, "-delete") || exec >= 0 && exec+1 < len(args) && programs[programName(args[exec+1])] == deletes {
			f.note(events.Destructive, operands[:min(1, len(operands))]...)
		}
		f.note(events.Read)
		f.unknown = f.unknown || exec >= 0
	case "sed":
		if f.note(events.Read); hasFlag(args, "-i") || hasFlag(args, "--in-place") {
			f.note(events.Write, last(operands))
		}
	case "dd":
		for _, arg := range args {
			if file, ok := strings.CutPrefix(arg, "of="); ok && file != "/dev/null" {
				f.note(events.Destructive, file)
			}
		}
	case "curl":
		url := slices.IndexFunc(args, func(arg string) bool { return strings.Contains(arg, "://") })
		if f.unknown = true; url >= 0 && (slices.Contains(args, "DELETE") || slices.Contains(args, "-XDELETE")) {
			f.note(events.Destructive, args[url])
		}
	case "apply_patch":
		f.patch(last(operands) + stdin)
	default:
		f.unknown = true
	}
}

func (f *finding) git(args []string) {
	for len(args) > 1 && isFlag(args[0]) {
		if args[0] == "-C" || args[0] == "-c" {
			args = args[1:]
		}
		args = args[1:]
	}
	if len(args) == 0 {
		return
	}
	verb, args := args[0], args[1:]
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(args, word) })
	}
	switch {
	case verb == "rm" && !has("--cached"), verb == "clean" && !hasFlag(args, "-n") && !has("--dry-run"),
		verb == "reset" && has("--hard"), verb == "push" && (has("-f", "-d", "--delete") || hasFlag(args, "--force")),
		verb == "branch" && has("-D"), verb == "checkout" && has("--", ".", "-f"),
		verb == "restore" && !has("--staged"), verb == "stash" && has("drop", "clear"):
		f.note(events.Destructive, slices.DeleteFunc(slices.Clone(args), isFlag)...)
	case verbs[verb] == events.Read, verb == "blame":
		f.note(events.Read)
	case verbs[verb] == events.Write, slices.Contains([]string{"add", "rebase", "pull", "checkout", "switch", "reset", "revert"}, verb):
		f.note(events.Write)
	default:
		f.unknown = true
	}
}

func isFlag(arg string) bool { return strings.HasPrefix(arg, "-") }

func hasFlag(args []string, prefix string) bool {
	return slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, prefix) })
}

func last(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[len(list)-1]
}
