package redact

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// finding is a stretch of text to hide. An empty one hides nothing, but the search goes on from its end.
type finding struct {
	from, to int
	hash     bool
}

// A detector is called where its cue ends. To keep the search linear, one that
// finds nothing must not read far past the next cue of its own kind.
type detector func(r *Redactor, s string, at int) finding

var (
	cues      sieve
	detectors [64]detector // By the bit that signals the cue.

	// These also stop at what needs repair, and at the end of a plain stretch of a JSON string.
	textCues, stringCues sieve

	keyPrefixCues uint64
)

func init() {
	on := func(find detector, cue ...string) uint64 {
		bit := cues.add(cue...)
		detectors[bits.TrailingZeros64(bit)] = find
		return bit
	}
	on(findURLPassword, ":", "/", "/")
	on(findAssignment, lowers+strings.ToUpper(lowers)+digits+"\"' \t]*`", ":=")
	on(findFlag, "-", "-", lowers)
	on(findUserFlag, " ", "-", "u", " ")
	on(findPasswordFlag, " ", "-", "p")
	on(findSQLPassword, "dDyY", " ", "'")
	on(findAfterKeyword, "Nr", "Vd", " ")
	on(findElement, lowers+strings.ToUpper(lowers), ">")
	on(findBearer, anyCase("rer ")...)
	on(findEmail, "@")
	on(findCard, "23456", digits, digits, digits, digits+" -", digits, digits, digits, digits, digits+" -", digits, digits)
	on(findJWT, "e", "y", "J")
	on(findPrivateKey, "-", "B", "E", "G")
	for _, separators := range []string{"-", "_", "./"} {
		keyPrefixCues |= on(findProviderKey, prefixCue(separators)...)
	}
	on(findProviderKey, "A", "KSI", "Iz", "Aa")
	textCues, stringCues = cues.with("\x00"+byteRange(0x80, 0xff)), cues.with(byteRange(0, 0x1f)+`"\`)
}

// harmless is the quick test that nearly every name passes.
func (r *Redactor) harmless(s string) bool {
	if len(r.patterns) > 0 || len(s) >= minBlob {
		return false
	}
	if len(s) < shortestKey {
		return textCues.matches(s)&^keyPrefixCues == 0
	}
	return textCues.first(s, 0) == len(s)
}

// first returns where the first cue from i on ends, or the end of s.
// The cues of keys' prefixes fit many a snake-case name, so it checks those itself.
func (v *sieve) first(s string, i int) int {
	for state := uint64(0); ; i++ {
		if i, state = v.next(s, i, state); i == len(s) || state&v.ends&^keyPrefixCues != 0 || hasKeyPrefix(s[:i+1]) {
			return i
		}
	}
}

// mask hides the secrets in s, which lies inside so many strings that hold JSON.
func (r *Redactor) mask(s string, nested int) string {
	if nested < maxNested && holdsJSON(s) {
		w := walker{r: r, text: s, nested: nested + 1}
		if masked, valid := w.run(public); valid {
			return masked
		}
	}
	body, _ := splitCut(s)
	masked := replaceBlobs(body)
	if !r.disabled {
		masked = r.replace(masked, r.findPatterns(masked, r.findSecrets(masked)))
	}
	if masked == body {
		return s
	}
	return masked + s[len(body):]
}

// maxFindings bounds memory. All that follows so many secrets in one text is hidden with them.
const maxFindings = 1 << 16

func (r *Redactor) findSecrets(s string) (found []finding) {
	var state uint64
	for at := 0; ; at++ {
		if at, state = cues.next(s, at, state); at >= len(s) {
			return found
		}
		for hits := state & cues.ends; hits != 0; hits &= hits - 1 {
			f := detectors[bits.TrailingZeros64(hits)](r, s, at)
			if !hidden(s[f.from:f.to]) {
				if len(found) == maxFindings {
					f = finding{from: f.from, to: len(s)}
				}
				found = append(found, f)
			}
			if f.to > at {
				if at, state = f.to-1, 0; byteAt(s, f.to) == '@' {
					at++ // A password and its host are no e-mail address.
				}
				break
			}
		}
	}
}

// findPatterns adds the matches of the configured patterns, which never see a mask.
func (r *Redactor) findPatterns(s string, found []finding) []finding {
	for from := 0; len(r.patterns) > 0 && from < len(s); {
		to, end := nextMask(s, from)
		for _, p := range r.patterns {
			for _, m := range p.FindAllStringIndex(s[from:to], maxFindings+1) {
				if len(found) >= maxFindings {
					// The patterns yet to be tried may match anywhere from here on.
					return append(found, finding{from: from, to: len(s)})
				}
				found = append(found, finding{from + m[0], from + m[1], p.hash})
			}
		}
		from = end
	}
	return found
}

// nextMask returns the bounds of the first mask or pseudonym from i on, or the end of s.
func nextMask(s string, i int) (from, to int) {
	for ; ; i++ {
		n := strings.Index(s[i:], "***")
		if n < 0 {
			return len(s), len(s)
		}
		if i += n; maskLen(s[i:]) > 0 {
			return i, i + maskLen(s[i:])
		}
	}
}

// replace hides the findings. Those that overlap become one, which is hashed only if a hashed one covers it.
func (r *Redactor) replace(s string, found []finding) string {
	if len(found) == 0 {
		return s
	}
	slices.SortFunc(found, func(a, b finding) int { return cmp.Or(a.from-b.from, b.to-a.to) })
	var b strings.Builder
	b.Grow(len(s) + len(Mask))
	done := 0
	for len(found) > 0 {
		f := found[0]
		for found = found[1:]; len(found) > 0 && found[0].from < f.to; found = found[1:] {
			if next := found[0]; next.to > f.to {
				f.to, f.hash = next.to, false
			} else if next.from == f.from && next.to == f.to {
				f.hash = f.hash || next.hash
			}
		}
		b.WriteString(s[done:f.from])
		if done = f.to; f.hash {
			b.WriteString(r.pseudonym(s[f.from:f.to]))
		} else {
			b.WriteString(Mask)
		}
	}
	b.WriteString(s[done:])
	return b.String()
}

// A run of base64 this long is a file, not something to read.
const minBlob = 1024

const blobLabel = "[base64, "

// replaceBlobs puts a size and a hash in place of each run of base64. It looks
// at one place in every minBlob bytes, since any such run covers one.
func replaceBlobs(s string) string {
	const alphabet = word | base64Mark
	var out []byte
	done := 0
	for i := minBlob - 1; i < len(s); i += minBlob {
		from, to := alphabet.back(s, i), alphabet.skip(s, i)
		run := s[from:to]
		if i = to; len(run) < minBlob || !strings.HasSuffix(s[:from], "base64,") && !isMixed(run) {
			continue
		}
		for end := to + 2; to < end && byteAt(s, to) == '='; {
			to++
		}
		out, done, i = append(append(out, s[done:from]...), describe(blobLabel, s[from:to])...), to, to
	}
	if out == nil {
		return s
	}
	return string(append(out, s[done:]...))
}

func describe(label, blob string) string {
	sum := sha256.Sum256([]byte(blob))
	return fmt.Sprintf("%s%d bytes, sha256 %x]", label, len(blob), sum[:16])
}
