package risk

import (
	"slices"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
)

var (
	statements = index(map[events.Risk]string{
		events.Destructive: "delete drop truncate",
		events.Write:       "insert update merge replace create alter grant revoke",
		events.Read:        "select show describe explain",
	})
	// What may stand between a statement's verb and its object.
	sqlFillers = strings.Fields("from into table database schema view index if not exists only or replace ignore unique temp temporary")
)

// sql rates each statement, and those nested in brackets, by its verb.
func (f *finding) sql(text string) {
	tokens, text := sqlTokens(make([]sqlToken, 0, 32), text)
	from := 0
	for ; text != ""; from = 1 { // A long script is rated in windows that overlap.
		to := len(tokens) - statementReach
		f.statements(tokens, from, to)
		tokens, text = sqlTokens(slices.Delete(tokens, 0, to-1), text)
	}
	f.statements(tokens, from, len(tokens))
}

// statementReach is how many words after its verb can bear on a statement.
const statementReach = 64

// statements rates those whose verbs lie in tokens[first:end].
func (f *finding) statements(tokens []sqlToken, first, end int) {
	for i := first; i < end; i++ {
		token := tokens[i]
		risk := statements[token.lower]
		if risk == 0 || i > 0 && !slices.Contains([]string{";", "(", ")"}, tokens[i-1].text) && tokens[i-1].lower != "analyze" {
			continue
		}
		rest := tokens[i+1 : min(i+statementReach, len(tokens))]
		if end := slices.IndexFunc(rest, is(";")); end >= 0 {
			rest = rest[:end]
		}
		switch {
		case len(rest) > 0 && rest[0].text == "(" && risk != events.Read: // A function, as in TRUNCATE(1.5, 0).
			continue
		case token.lower == "alter" && slices.ContainsFunc(rest, is("drop")):
			risk = events.Destructive
		case risk == events.Read:
			from := slices.IndexFunc(rest, is("from"))
			if from < 0 {
				from = len(rest)
			}
			rest = rest[from:]
		}
		for len(rest) > 0 && slices.Contains(sqlFillers, rest[0].lower) {
			rest = rest[1:]
		}
		if f.note(risk); len(rest) > 0 && rest[0].text != "(" {
			f.note(risk, unquoter.Replace(rest[0].text))
		}
	}
}

var unquoter = strings.NewReplacer(`"`, "", "`", "", "[", "", "]", "")

type sqlToken struct{ text, lower string }

func is(word string) func(sqlToken) bool { return func(t sqlToken) bool { return t.lower == word } }

// sqlTokens appends words, brackets and semicolons, without comments and literals, up to maxWords. It returns the text that is left.
func sqlTokens(tokens []sqlToken, s string) ([]sqlToken, string) {
	for s != "" && len(tokens) < maxWords {
		switch c := s[0]; {
		case strings.HasPrefix(s, "--"):
			_, s, _ = strings.Cut(s, "\n")
		case strings.HasPrefix(s, "/*"):
			_, s, _ = strings.Cut(s, "*/")
		case c == '\'':
			_, s, _ = strings.Cut(s[1:], "'")
		case c <= ' ' || c == ',':
			s = s[1:]
		default:
			n := sqlStops.index(s)
			if n < 0 {
				n = len(s)
			}
			n = max(n, 1)
			tokens, s = append(tokens, sqlToken{s[:n], strings.ToLower(s[:n])}), s[n:]
		}
	}
	return tokens, s
}
