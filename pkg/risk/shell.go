package risk

import (
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
)

// command is one simple command of a script.
type command struct {
	words []string
	stdin string // A here-document, or what echo pipes in.
}

// lexer splits a script into commands, as far as quoting and operators go.
type lexer struct {
	*finding
	rest     string
	current  command
	redirect string // The operator that the next word belongs to.
	hereEnd  string // The delimiter of a here-document that begins on the next line.
	waiting  []command
}

const (
	maxDepth = 6    // Scripts within scripts are followed this deep.
	maxWords = 4096 // Of a command or of SQL, held at once.
)

func (f *finding) shell(script string) {
	if f.depth >= maxDepth {
		f.unknown = true
		return
	}
	f.depth++
	l := lexer{finding: f, rest: script + "\n"}
	for l.rest != "" {
		l.step()
	}
	l.endLine()
	f.depth--
}

func (l *lexer) step() {
	switch c := l.rest[0]; c {
	case ' ', '\t', '\r':
		l.rest = l.rest[1:]
	case '#':
		l.rest = l.rest[max(strings.IndexByte(l.rest, '\n'), 1):]
	case '\n':
		l.rest = l.rest[1:]
		l.endLine()
	case ';', '&', '|', '(', ')', '`':
		piped := l.current.words
		l.rest = l.rest[1:]
		if l.endCommand(); c == '|' && len(piped) > 1 && (piped[0] == "echo" || piped[0] == "printf") {
			l.current.stdin = piped[len(piped)-1]
		}
	case '<', '>':
		after := strings.TrimLeft(l.rest, "<>&|-")
		l.redirect, l.rest = l.rest[:len(l.rest)-len(after)], after
	default:
		l.take(l.word())
	}
}

func (l *lexer) take(word string) {
	operator := l.redirect
	l.redirect = ""
	switch {
	case operator == "<<<":
		l.current.stdin = word
	case strings.HasPrefix(operator, "<<"):
		l.hereEnd = word
	case operator == ">" || operator == ">>" || operator == ">|":
		if !strings.HasPrefix(word, "/dev/") {
			l.note(events.Write, word)
		}
	case operator == "" && word != "" && (len(word) > 1 || !strings.HasPrefix(l.rest, ">")): // Not the 2 of 2>.
		if len(l.current.words) < maxWords {
			l.current.words = append(l.current.words, word)
		}
	}
}

// byteSet does what strings.IndexAny does, without building its set for every word.
type byteSet [256]bool

var shellStops, sqlStops = setOf(" \t\r\n;&|()`<>'\"\\"), setOf(" \t\r\n;(),'/")

func setOf(members string) *byteSet {
	var set byteSet
	for _, c := range []byte(members) {
		set[c] = true
	}
	return &set
}

func (set *byteSet) index(s string) int {
	for i := range len(s) {
		if set[s[i]] {
			return i
		}
	}
	return -1
}

func (l *lexer) word() string {
	var word strings.Builder
	for l.rest != "" {
		n := shellStops.index(l.rest)
		if n < 0 {
			word.WriteString(l.rest)
			l.rest = ""
			break
		}
		plain, c, after := l.rest[:n], l.rest[n], l.rest[n+1:]
		switch c {
		case '\'':
			var quoted string
			quoted, l.rest, _ = strings.Cut(after, "'")
			word.WriteString(plain + quoted)
		case '"':
			word.WriteString(plain + l.doubleQuoted(after))
		case '\\':
			escaped := after[:min(1, len(after))]
			word.WriteString(plain + strings.TrimSuffix(escaped, "\n"))
			l.rest = after[len(escaped):]
		default:
			l.rest = l.rest[n:]
			return word.String() + plain
		}
	}
	return word.String()
}

func (l *lexer) doubleQuoted(s string) string {
	end := 0
	for ; end < len(s) && s[end] != '"'; end++ {
		if s[end] == '\\' {
			end++
		}
	}
	text := strings.ReplaceAll(s[:min(end, len(s))], `\"`, `"`)
	l.rest = s[min(end+1, len(s)):]
	if _, inner, found := strings.Cut(text, "$("); found {
		l.shell(inner[:max(strings.LastIndexByte(inner, ')'), 0)])
	}
	return text
}

func (l *lexer) endCommand() {
	if l.hereEnd != "" && len(l.waiting) < maxWords {
		l.waiting = append(l.waiting, l.current)
	} else {
		l.command(l.current)
	}
	l.current, l.redirect = command{}, ""
}

// endLine gives a here-document to the command that asked for it, and does not run it as commands.
func (l *lexer) endLine() {
	if l.endCommand(); l.hereEnd == "" {
		return
	}
	body, size := l.rest, 0
	for line := range strings.Lines(body) {
		if l.rest = l.rest[len(line):]; strings.TrimSpace(line) == l.hereEnd {
			break
		}
		size += len(line)
	}
	l.waiting[0].stdin = body[:size]
	for _, c := range l.waiting {
		l.command(c)
	}
	l.hereEnd, l.waiting = "", nil
}
