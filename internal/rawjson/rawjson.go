// Package rawjson steps through JSON text without copying it, for
// the packages that agents link and that therefore do without a JSON parser.
// On text that is not Valid its results mean nothing, but it never fails.
package rawjson

import (
	"bytes"
	"encoding/json"
	"iter"
	"strings"
	"time"
)

// End returns the end of the value that begins at i, or at the latest the end of s.
func End(s string, i int) int {
	for depth := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			i = closingQuote(s, i)
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		default:
			if depth == 0 {
				for i++; i < len(s) && s[i] > ' ' && s[i] != ',' && s[i] != '}' && s[i] != ']'; {
					i++
				}
				return i
			}
		}
		if depth <= 0 {
			return min(i+1, len(s))
		}
	}
	return len(s)
}

func closingQuote(s string, i int) int {
	for i = plainEnd(s, i+1); i < len(s) && s[i] != '"'; i = plainEnd(s, i+1) {
		if s[i] == '\\' {
			i++
		}
	}
	return min(i, len(s))
}

// Members yields the keys and values of an object, or the items of an array
// with empty keys, as they are written, quotes included.
func Members(s string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		i := Skip(s, 0)
		if i == len(s) || s[i] != '{' && s[i] != '[' {
			return
		}
		isObject := s[i] == '{'
		for i = Skip(s, i+1); i < len(s) && s[i] != '}' && s[i] != ']'; {
			key := ""
			if isObject {
				key = s[i:End(s, i)]
				i = Skip(s, i+len(key))
			}
			end := End(s, i)
			if !yield(key, s[i:end]) {
				return
			}
			i = Skip(s, end)
		}
	}
}

// Skip passes over white space and separators.
func Skip(s string, i int) int {
	for i < len(s) && (s[i] <= ' ' || s[i] == ',' || s[i] == ':') {
		i++
	}
	return i
}

// Text returns what a string holds, and any other value as it is written.
func Text(value string) string {
	if len(value) < 2 || value[0] != '"' {
		return value
	}
	if !strings.Contains(value, `\`) {
		return value[1 : len(value)-1]
	}
	return string(AppendText(nil, value[1:len(value)-1], "\uFFFD"))
}

// OneLine returns valid JSON without the white space around it, and compacted if it has line breaks.
func OneLine(s string) string {
	s = strings.TrimSpace(s)
	if strings.IndexByte(s, '\n') < 0 && strings.IndexByte(s, '\r') < 0 {
		return s
	}
	var line bytes.Buffer
	_ = json.Compact(&line, []byte(s))
	return line.String()
}

// Time reads RFC 3339, and the forms of it that databases and strftime write: with a space, or no colon in the zone.
func Time(text string) (time.Time, error) {
	text = strings.ToUpper(strings.Replace(text, " ", "T", 1))
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		return time.Parse("2006-01-02T15:04:05Z0700", text)
	}
	return t, nil
}
