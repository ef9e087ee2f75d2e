package redact

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// This file finds the secrets that their own shape gives away.

type providerKey struct {
	prefix string
	body   class
	min    int // Bytes after the prefix.
}

// shortestKey is the length of the shortest of providerKeys.
const shortestKey = len("sk-") + 12

// providerKeys lists keys by the last byte but one of their prefix.
var providerKeys = func() (table [256][]providerKey) {
	add := func(body class, minLen int, prefixes string) {
		for prefix := range strings.FieldsSeq(prefixes) {
			c := prefix[len(prefix)-2]
			table[c] = append(table[c], providerKey{prefix, body, minLen})
		}
	}
	add(word, 12, "sk- sk_live_ sk_test_ rk_live_ rk_test_ xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp- github_pat_ glpat- whsec_ GOCSPX-")
	add(word, 24, "xai- pplx- nvapi- tvly- lsv2_ pcsk_ dop_v1_ dckr_pat_ lin_api_ AIza")
	add(word, 48, "pypi-")
	add(alnum, 16, "ghp_ gho_ ghu_ ghs_ ghr_ gsk_")
	add(alnum, 30, "hf_ npm_ r8_ sk_ shpat_ sbp_ ntn_ csk-")
	add(upper|digit, 16, "AKIA ASIA")
	add(word|dot, 24, "ya29. SG. hvs.")
	add(alnum|base64Mark, 20, "hooks.slack.com/services/")
	return table
}()

// prefixCue matches the ends of the prefixes that end in one of the separators.
func prefixCue(separators string) []string {
	cue := make([]string, 3)
	for _, keys := range providerKeys {
		for _, k := range keys {
			if end := k.prefix[len(k.prefix)-3:]; strings.Contains(separators, end[2:]) {
				cue[0], cue[1], cue[2] = cue[0]+end[:1], cue[1]+end[1:2], cue[2]+end[2:]
			}
		}
	}
	return cue
}

func hasKeyPrefix(s string) bool {
	for _, k := range providerKeys[s[len(s)-2]] {
		if from := len(s) - len(k.prefix); from >= 0 && s[from] == k.prefix[0] && s[from:] == k.prefix {
			return true
		}
	}
	return false
}

func findProviderKey(_ *Redactor, s string, at int) finding {
	for _, k := range providerKeys[s[at-1]] {
		from := at + 1 - len(k.prefix)
		if !strings.HasSuffix(s[:at+1], k.prefix) {
			continue
		}
		body := s[at+1 : k.body.skip(s[:min(at+64, len(s))], at+1)]
		// In the middle of a word, as in task-1234, it takes more to be a key.
		if len(body) >= k.min && looksRandom(body) && (beginsWord(s, from) || len(body) >= 40 && isMixed(body)) {
			return finding{from: from, to: dot.back(s, k.body.skip(s, at+1))}
		}
	}
	return finding{}
}

// beginsWord reports whether a word starts at i, which it also does after an escape such as \n or %20, or a terminal's colour.
func beginsWord(s string, i int) bool {
	if byteAt(s, i-1) == 'm' {
		if c := byteAt(s, digit.back(s, i-1)-1); c == '[' || c == ';' {
			return true
		}
	}
	return !alnum.at(s, i-1) || byteAt(s, i-2) == '\\' || byteAt(s, i-3) == '%' || i >= 6 && s[i-6:i-4] == `\u`
}

func isMixed(s string) bool { return upper.any(s) && lower.any(s) && digit.any(s) }

// looksRandom tells a generated value from a few words.
func looksRandom(s string) bool {
	run := 0
	for i := range len(s) {
		if run++; !letter.at(s, i) {
			run = 0
		}
		if digit.at(s, i) || run > 1 && upper.at(s, i) || run >= 16 {
			return true
		}
	}
	return false
}

func findBearer(_ *Redactor, s string, at int) finding {
	if at < 6 || !strings.EqualFold(s[at-6:at], "bearer") {
		return finding{}
	}
	from := blank.skip(s, at)
	to := from
	for (word|dot|base64Mark).at(s, to) || byteAt(s, to) == '~' || byteAt(s, to) == '=' {
		to++
	}
	if to = max(dot.back(s, to), from); to-from < 6 || to-from < 20 && !looksRandom(s[from:to]) {
		return finding{}
	}
	return finding{from: from, to: to}
}

func findJWT(_ *Redactor, s string, at int) finding {
	from := at - 2
	if !beginsWord(s, from) {
		return finding{}
	}
	if end := alnum.skip(s, at); end-from < 12 || byteAt(s, end) != '.' || !(word|dot).at(s, end+1) {
		return finding{}
	}
	return finding{from: from, to: dot.back(s, (word|dot).skip(s, at))}
}

// findPrivateKey hides a PEM block, and all that follows if its end is missing.
func findPrivateKey(_ *Redactor, s string, at int) finding {
	const dashes = "-----"
	label, _, closed := strings.Cut(s[at-2:min(at+64, len(s))], dashes)
	if !closed || !strings.HasPrefix(label, "BEGIN ") || !strings.Contains(label, "PRIVATE KEY") {
		return finding{}
	}
	_, rest, _ := strings.Cut(s[at:], dashes+"END ")
	_, rest, _ = strings.Cut(rest, dashes)
	return finding{from: len(strings.TrimRight(s[:at-2], "-")), to: len(s) - len(rest)}
}

func findURLPassword(_ *Redactor, s string, at int) finding {
	from, colon, end := at+1, -1, -1
	dotted := false // What follows the last @ is surely a host.
scan:
	for i := from; i < len(s) && (!valueEnd.at(s, i) || s[i] == '\''); i++ {
		switch s[i] {
		case ':':
			if strings.HasPrefix(s[i:], "://") {
				break scan
			}
			if dotted = end >= 0; colon < 0 {
				colon = i
			}
		case '.':
			dotted = end >= 0
		case '@':
			end, dotted = i, false
		case '/', '?', '#', ',':
			// These end the host, unless they stand in a password that nobody escaped.
			if colon < 0 || dotted || s[from] == '[' || digit.skip(s, colon+1) == i && i > colon+1 {
				break scan
			}
		}
	}
	const longestUser = 19 // Anything longer may be a token in the user's place.
	switch {
	case end < 0:
		return finding{}
	case colon < 0 || colon > end:
		if end-from <= longestUser {
			return finding{from: end + 1, to: end + 1} // Not an e-mail address either.
		}
	case colon-from <= longestUser && !strings.Contains(s[from:colon], "@"):
		from = colon + 1
	}
	return finding{from: from, to: end}
}

func findEmail(_ *Redactor, s string, at int) finding {
	from := at
	for {
		c, n := utf8.DecodeLastRuneInString(s[:from])
		// Longer characters belong to scripts that put no space before an address.
		if !(word|dot).at(s, from-1) && c != '+' && c != '%' && (n != 2 || !unicode.IsLetter(c)) {
			break
		}
		from -= n
	}
	to := (joiner | dot).back(s, (word|dot).skip(s, at+1))
	if from == at || to <= at || s[from:at] == "git" || strings.HasPrefix(s[to:], ":/") || strings.HasPrefix(s[to:], ":~") {
		return finding{}
	}
	first, rest, _ := strings.Cut(s[at+1:to], ".")
	last := rest[strings.LastIndexByte(rest, '.')+1:]
	isVersion := digit.all(strings.TrimPrefix(first, "v")) && digit.at(rest, 0)
	switch last {
	case "png", "jpg", "jpeg", "gif", "svg", "webp", "js", "json", "service", "socket", "timer": // logo@2x.png, getty@tty1.service
		return finding{}
	}
	if first == "" || len(last) < 2 || !letter.all(last) || isVersion {
		return finding{}
	}
	return finding{from: from, to: to}
}

const cardCueLen = 12

// findCard wants an issuer's prefix and length, a printed card's grouping and the Luhn check.
func findCard(_ *Redactor, s string, at int) finding {
	from := at + 1 - cardCueLen
	if !beginsWord(s, from) || byteAt(s, from-1) == '.' && digit.at(s, from-2) {
		return finding{}
	}
	layouts := [2]string{"0000000000000000", "0000 0000 0000 0000"}
	switch issuer := s[from : from+2]; {
	case issuer == "34" || issuer == "37":
		layouts = [2]string{"000000000000000", "0000 000000 00000"}
	case issuer == "30" || issuer == "36" || issuer == "38":
		layouts = [2]string{"00000000000000", "0000 000000 0000"}
	case issuer >= "22" && issuer <= "27", issuer == "35", issuer >= "40" && issuer <= "55", issuer >= "60" && issuer <= "65":
	default:
		return finding{}
	}
	for _, layout := range layouts {
		to := from + len(layout)
		if to <= len(s) && !alnum.at(s, to) && (byteAt(s, to) != '.' || !digit.at(s, to+1)) && passesLuhn(s[from:to], layout) {
			return finding{from: from, to: to}
		}
	}
	return finding{}
}

func passesLuhn(number, layout string) bool {
	sum, double := 0, false
	for i := len(number) - 1; i >= 0; i-- {
		switch c := number[i]; {
		case layout[i] == ' ' && (c == ' ' || c == '-'):
		case layout[i] == ' ' || !digit.at(number, i):
			return false
		case double:
			sum, double = sum+int("0246813579"[c-'0']-'0'), false
		default:
			sum, double = sum+int(c-'0'), true
		}
	}
	return sum%10 == 0
}
