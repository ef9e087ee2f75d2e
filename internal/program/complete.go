package program

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/kong"
)

// completeArg is how a shell asks a program for the words that can end the line in COMP_LINE.
const completeArg = "__complete"

type completionFlag string

// BeforeReset prints the shell's set-up, before kong can miss a required argument.
func (completionFlag) BeforeReset(app *kong.Kong, ctx *kong.Context, path *kong.Path) error {
	const bash = "complete -o default -C '%[1]s %[2]s' %[1]s\n"
	script, ok := map[any]string{
		completionFlag("bash"): bash,
		completionFlag("zsh"):  "autoload -U +X bashcompinit && bashcompinit\n" + bash,
		completionFlag("fish"): "complete -c %[1]s -a '(env COMP_LINE=(commandline -cp) %[1]s %[2]s)'\n",
	}[ctx.FlagValue(path.Flag)]
	if !ok {
		return errors.New("--completion must be bash, zsh or fish")
	}
	fmt.Fprintf(app.Stdout, script, app.Model.Name, completeArg)
	app.Exit(0)
	return nil
}

// beforeCursor cuts a line at the character that the shell names, if it names one.
func beforeCursor(line, point string) string {
	if at, err := strconv.ParseUint(point, 10, 16); err == nil && int(at) < utf8.RuneCountInString(line) {
		return string([]rune(line)[:at])
	}
	return line
}

func complete(w io.Writer, node *kong.Node, line string) {
	words := strings.Split(strings.ReplaceAll(line, "=", " "), " ")
	typed, before := words[len(words)-1], words[:len(words)-1]
	for _, word := range before {
		if i := slices.IndexFunc(node.Children, func(c *kong.Node) bool { return c.Name == word }); i >= 0 {
			node = node.Children[i]
		}
	}
	var choices []string
	for _, child := range node.Children {
		choices = append(choices, child.Name)
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if strings.HasPrefix(typed, "-") {
			if choices = append(choices, "--"+flag.Name); flag.Tag.Negatable != "" {
				choices = append(choices, "--no-"+flag.Name)
			}
		} else if flag.Enum != "" && len(before) > 0 && before[len(before)-1] == "--"+flag.Name {
			choices = flag.EnumSlice()
		}
	}
	for _, choice := range choices {
		if choice != "" && strings.HasPrefix(choice, typed) {
			fmt.Fprintln(w, choice)
		}
	}
}
