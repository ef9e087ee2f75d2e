package redact

import (
	"slices"
	"strings"
)

// This file reads as much of YAML as it takes to find where a named secret lies.

// reach bounds each look back or ahead, which keeps the search linear.
const reach = 256

// isValueName reports whether a name says nothing itself, and leaves that to a label before it.
func isValueName(name string) bool {
	return name == "value" || name == "Value" || name == "--value" || name == "ParameterValue"
}

// labelOf returns the name that the end of s gives to a "value" that follows, as in
// Kubernetes' "name: DB_PASSWORD" and a command's "--name DB_PASSWORD", or nothing. The name may be up to two lines back.
func labelOf(s string) string {
	const quoting = "\"'\\ \t"
	s = s[max(len(s)-reach, 0):]
	for at, lines := len(s)-1, 0; at >= 0 && lines <= 2 && s[at] != '}'; at-- {
		switch s[at] {
		case '\n':
			lines++
		case ':', '=', ' ':
			if s[at] == ' ' && !word.at(s, at-1) {
				continue
			}
			before := strings.TrimRight(s[:at], quoting)
			name := before[word.back(before, len(before)):]
			switch {
			case s[at] == ' ' && !strings.HasPrefix(name, "--"):
			case slices.Contains([]string{"name", "key", "Name", "Key", "--name", "ParameterKey"}, name):
				label := strings.TrimLeft(s[at+1:], quoting)
				return label[:(word|dot|base64Mark).skip(label, 0)]
			case isValueName(name) && lines == 0: // On a line of its own, it may be the old value in a diff.
				return ""
			}
		}
	}
	return ""
}

// yamlEnd returns the end of an unquoted value that goes on at i: that of its line, or a comment.
func yamlEnd(s string, i int) int {
	for i < len(s) && s[i] != '\n' && s[i] != '\r' && !strings.HasPrefix(s[i:], " #") {
		i++
	}
	return blank.back(s, i)
}

// yamlBlock returns the indented lines that a value such as | or >- stands for.
func yamlBlock(s string, header finding) (block finding, ok bool) {
	if style := strings.TrimRight(s[header.from:header.to], "+-123456789"); style != "|" && style != ">" {
		return finding{}, false
	}
	from := blank.skip(s, header.to)
	if byteAt(s, from) == '#' {
		from += max(strings.IndexByte(s[from:min(from+reach, len(s))], '\n'), 0)
	}
	from = jsonSpace.skip(s, from)
	start := blank.back(s, from)
	if start == from || s[start-1] != '\n' {
		return finding{}, false
	}
	to, indent := from, from-start
	for line := range strings.Lines(s[start:]) {
		if text := strings.TrimRight(line, " \t\r\n"); text != "" {
			if blank.skip(line, 0) < indent {
				break
			}
			to = start + len(text)
		}
		start += len(line)
	}
	return finding{from: from, to: to}, true
}
