package redact

import (
	"strings"

	"github.com/spanloom/spanloom/internal/rawjson"
)

// This file finds the secrets in free text that a name before them gives away.

// findAssignment handles NAME=value and name: value, as shells, headers, URLs,
// YAML, source code and broken JSON write them.
func findAssignment(r *Redactor, s string, at int) finding {
	nameEnd := blank.back(s, at)
	quotedName := false
	for nameEnd > 0 && strings.IndexByte(`"'\]`, s[nameEnd-1]) >= 0 {
		nameEnd, quotedName = nameEnd-1, true
	}
	nameEnd = len(strings.TrimRight(s[:nameEnd], "*`")) // Markdown.
	nameStart := (word | dot).back(s, nameEnd)
	if nameEnd-nameStart == 3 && byteAt(s, nameStart-1) == ' ' && strings.EqualFold(s[nameStart:nameEnd], "key") {
		nameStart = word.back(s, nameStart-1) // As in "API key".
	}
	name := s[nameStart:nameEnd]
	level := r.secrecyOf(name)
	if c := byteAt(s, nameStart-1); name == "sig" && (c == '&' || c == '?') { // Azure's signed URLs.
		level = max(level, secret)
	}
	label := ""
	if isValueName(name) {
		label = labelOf(s[:nameStart])
		level = max(level, r.secrecyOf(label))
	}
	if level == public || byteAt(s, at+1) == s[at] { // == and :: assign nothing.
		return finding{}
	}
	from := at + 1
	if c := byteAt(s, from); c == '=' || c == '>' {
		from++
	} else if strings.HasPrefix(s[from:], "** ") {
		from += len("**")
	}
	tight := s[at] == '=' && nameEnd == at
	if !tight || from > at+1 {
		from = blank.skip(s, from)
	}
	f, bare := value(s, from)
	ownLine := false // As in YAML, where a value may have spaces.
	if bare && s[at] == ':' && f.to > f.from {
		if block, ok := yamlBlock(s, f); ok {
			return judged(s, block, level)
		}
		if ownLine = byteAt(s, blank.back(s, nameStart)-1) == '\n'; ownLine && label != "" {
			return judged(s, finding{from: f.from, to: yamlEnd(s, f.to)}, level)
		}
	}
	if rest := s[f.to:]; bare && s[at] == ':' && (strings.HasPrefix(rest, ` = "`) || strings.HasPrefix(rest, ` = '`)) { // That was its type.
		f, bare = value(s, f.to+len(" = "))
	}
	if bare && hasSuffixFold(name, "cookie") && strings.Contains(s[f.from:f.to], "=") {
		for strings.HasPrefix(s[f.to:], "; ") {
			f.to = bareEnd(s, f.to+2)
		}
	}
	if text := s[f.from:f.to]; bare && !tight && !quotedName && !looksRandom(text) && (letter | dot).all(text) {
		// A word after a colon is as likely prose, unless it stands as a setting would.
		indent := (blank | joiner).back(s, nameStart)
		if !endsValue(s, f.to) || hasSuffixFold(name, "token") && len(name) <= 6 && indent > 0 && s[indent-1] != '\n' {
			return finding{}
		}
	}
	if f = judged(s, f, level); ownLine && bare && f.to > f.from && blank.at(s, f.to) && !hidden(s[f.from:f.to]) {
		f.to = yamlEnd(s, f.to)
	}
	return f
}

// findFlag handles --name value.
func findFlag(r *Redactor, s string, at int) finding {
	if word.at(s, at-3) {
		return finding{}
	}
	end := word.skip(s, at)
	if byteAt(s, end) != ' ' || byteAt(s, end+1) == '-' {
		return finding{}
	}
	level := r.flagSecrecy(s[at:end])
	if isValueName(s[at:end]) {
		level = max(level, r.secrecyOf(labelOf(s[:at])))
	}
	if level == public {
		return finding{}
	}
	f, bare := value(s, end+1)
	if text := s[f.from:f.to]; bare && letter.all(text) && len(text) < 7 && !endsValue(s, f.to) { // "Pass --token to log in."
		return finding{}
	}
	return judged(s, f, level)
}

// flagSecrecy judges the word that follows --name.
func (r *Redactor) flagSecrecy(name string) secrecy {
	if !word.all(name) || strings.HasSuffix(name, "-stdin") || strings.HasPrefix(name, "no-") {
		return public
	}
	return r.secrecyOf(name)
}

// findPasswordFlag handles -p, after the programs for which it is no port or path.
func findPasswordFlag(_ *Redactor, s string, at int) finding {
	const reach = 160
	command := s[max(at-reach, 0):at]
	command = command[strings.LastIndexAny(command, ";|&\n")+1:]
	from := at + 1
	switch spaced := byteAt(s, from) == ' '; {
	case strings.HasSuffix(command, "sshpass -"), spaced && strings.Contains(command, " login "):
		from = blank.skip(s, from)
	case spaced, !strings.Contains(command, "mysql") && !strings.Contains(command, "mariadb"), strings.Contains(command, " run "):
		return finding{}
	}
	f, _ := value(s, from)
	return judged(s, f, secret)
}

// findSQLPassword handles PASSWORD 'value' and IDENTIFIED BY 'value'.
func findSQLPassword(_ *Redactor, s string, at int) finding {
	if !hasSuffixFold(s[:at], "password ") && !hasSuffixFold(s[:at], "identified by ") || byteAt(s, at+1) == ' ' || byteAt(s, at+1) == ',' {
		return finding{}
	}
	f, _ := value(s, at)
	if byteAt(s, f.to) != '\'' { // The quote closed a prompt.
		return finding{}
	}
	return judged(s, f, secret)
}

// findElement handles <name>value</name>.
func findElement(r *Redactor, s string, at int) finding {
	start := (word | dot).back(s, at)
	if byteAt(s, start-1) != '<' {
		return finding{}
	}
	level := r.secrecyOf(s[start:at])
	if level == public {
		return finding{}
	}
	text, rest, _ := strings.Cut(s[at+1:], "<")
	if !strings.HasPrefix(rest, "/"+s[start:at]) {
		return finding{}
	}
	return judged(s, finding{from: at + 1, to: at + 1 + len(text)}, level)
}

// findUserFlag handles curl's -u user:password.
func findUserFlag(_ *Redactor, s string, at int) finding {
	if c := byteAt(s, at+1); c == '[' || c == '{' || c == '\\' {
		return finding{}
	}
	f, _ := value(s, at+1)
	user, password, found := strings.Cut(s[f.from:f.to], ":")
	if !found || digit.all(user) || user == password || strings.HasPrefix(password, "//") { // docker -u 1000:1000
		return finding{}
	}
	if password != "" && !strings.Contains(user, "@") && len(user) < 16 {
		f.from += len(user) + 1
	}
	return judged(s, f, secret)
}

func judged(s string, f finding, level secrecy) finding {
	text := s[f.from:f.to]
	switch text {
	case "true", "false", "null", "nil", "True", "False", "None", "undefined":
		return finding{}
	}
	if variable, ok := strings.CutPrefix(text, "$"); ok && (upper | digit | joiner).all(strings.Trim(variable, "{}")) {
		return finding{}
	}
	if level.spares(text) && !hidden(text) {
		return finding{}
	}
	f.hash = level == hashed
	return f
}

// value returns the bounds of the value at from, inside its quotes unless it is bare.
func value(s string, from int) (f finding, bare bool) {
	open := from
	for byteAt(s, open) == '\\' {
		open++
	}
	switch c := byteAt(s, open); c {
	case '"', '\'', '`':
		return finding{from: open + 1, to: closingQuote(s, open+1, c, open-from)}, false
	case '{', '[':
		return finding{from: from, to: rawjson.End(s, open)}, false
	}
	if isCall(s[:from], s[from:min(from+longestCall, len(s))]) {
		return finding{}, true
	}
	to := bareEnd(s, from)
	switch strings.ToLower(s[from:min(to, from+8)]) {
	case "bearer", "basic", "token", "digest", "apikey", "api-key":
		if next := blank.skip(s, to); next > to && next < len(s) && !valueEnd.at(s, next) {
			return finding{from: next, to: bareEnd(s, next)}, false
		}
	}
	if byteAt(s, to) == ')' && strings.Count(s[from:to], "(") > strings.Count(s[from:to], ")") {
		to++
	}
	return finding{from: from, to: to}, true
}

// longestCall keeps the search linear: nothing is hidden in a call, so the search comes back into it.
const longestCall = 96

// isCall reports whether s begins with code that fetches a secret.
func isCall(before, s string) bool {
	callee := s[:(letter|joiner|dot).skip(s, 0)]
	bracket := byteAt(s, len(callee))
	if callee == "" || bracket != '(' && bracket != '[' {
		return strings.HasPrefix(s, "$(")
	}
	to := max(bareEnd(s, 0), len(callee))
	oneWord := !dot.any(callee) && (upper.at(callee, 0) || lower.all(callee))
	switch c := byteAt(s, len(callee)+1); {
	case c == '"' || c == '\'':
		return true
	case strings.HasSuffix(before, "=") && upper.at(before, len(before)-2): // A variable of the environment.
		return false
	case oneWord && bracket == '(': // As likely a password, such as Word(123).
		return strings.HasSuffix(before, "= ") && !looksRandom(s[len(callee):to])
	}
	return to <= len(callee)+1 || byteAt(s, to) == ')' || !looksRandom(s[len(callee):to])
}

// closingQuote finds the end of quoted text whose opening quote had so many backslashes before it.
func closingQuote(s string, from int, quote byte, escapes int) int {
	run := 0
	for i := from; i < len(s); i++ {
		if s[i] == quote && run%(2*escapes+2) == escapes {
			return i - escapes
		}
		if s[i] == '\n' {
			return i
		}
		if run++; s[i] != '\\' {
			run = 0
		}
	}
	return len(s)
}

// bareEnd finds the end of an unquoted value: a space, a quote, or the next setting in a list.
func bareEnd(s string, from int) int {
	to := from
	for ; to < len(s) && !valueEnd.at(s, to); to++ {
		if c := s[to]; c == '&' || c == ';' || c == ',' {
			if end := (word | dot).skip(s, to+1); end > to+1 && byteAt(s, end) == '=' {
				break
			}
		}
	}
	return from + len(strings.TrimRight(s[from:to], `,;)]}\`))
}

// endsValue reports whether nothing but the end of a line or of a list item comes at i.
func endsValue(s string, i int) bool {
	i = blank.skip(s, i)
	return i == len(s) || strings.IndexByte("\r\n,;}#-\"'", s[i]) >= 0
}

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}
