package redact

import "strings"

// This file finds the secrets in formats that part a name from its value by a space alone.

func findAfterKeyword(r *Redactor, s string, at int) finding {
	level, from := public, at
	switch start := word.back(s, at); s[start:at] {
	case "ENV": // A Dockerfile's ENV NAME value.
		from = word.skip(s, at+1)
		level = r.secrecyOf(s[at+1 : from])
	case "password":
		if endsInNetrcLogin(s[max(start-reach, 0):start]) {
			level = secret
		}
	}
	if level == public || !blank.at(s, from) {
		return finding{}
	}
	f, _ := value(s, blank.skip(s, from))
	return judged(s, f, level)
}

// endsInNetrcLogin reports whether s ends in "machine HOST login USER".
func endsInNetrcLogin(s string) bool {
	words := strings.Fields(s)
	n := len(words)
	return n >= 4 && strings.HasSuffix(words[n-4], "machine") && words[n-2] == "login"
}
