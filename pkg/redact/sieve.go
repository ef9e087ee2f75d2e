package redact

import "strings"

// class is a set of kinds of byte.
type class uint16

const (
	lower class = 1 << iota
	upper
	digit
	hexDigit
	joiner     // - and _
	dot        // .
	base64Mark // + and /
	blank      // Space and tab.
	valueEnd   // What no unquoted value holds.
	jsonSpace

	letter = lower | upper
	alnum  = letter | digit
	word   = alnum | joiner
)

const (
	lowers = "abcdefghijklmnopqrstuvwxyz"
	digits = "0123456789"
)

var classes = func() (table [256]class) {
	for c, members := range map[class]string{
		lower: lowers, upper: strings.ToUpper(lowers), digit: digits, hexDigit: digits + "abcdef",
		joiner: "-_", dot: ".", base64Mark: "+/", blank: " \t", valueEnd: byteRange(0, ' ') + "\"'`",
		jsonSpace: " \t\r\n",
	} {
		for _, b := range []byte(members) {
			table[b] |= c
		}
	}
	return table
}()

func byteRange(first, last int) string {
	var b []byte
	for c := first; c <= last; c++ {
		b = append(b, byte(c))
	}
	return string(b)
}

// at reports whether s has a byte of the class at i, which may be out of range.
func (c class) at(s string, i int) bool { return uint(i) < uint(len(s)) && classes[s[i]]&c != 0 }

// skip returns the end of the run that starts at i.
func (c class) skip(s string, i int) int {
	for i < len(s) && classes[s[i]]&c != 0 {
		i++
	}
	return i
}

// until returns the first byte of the class from i on, or the end of s.
func (c class) until(s string, i int) int {
	for i < len(s) && classes[s[i]]&c == 0 {
		i++
	}
	return i
}

// back returns the start of the run that ends before i.
func (c class) back(s string, i int) int {
	for i > 0 && classes[s[i-1]]&c != 0 {
		i--
	}
	return i
}

// all reports whether s is not empty and holds only bytes of the class.
func (c class) all(s string) bool { return s != "" && c.skip(s, 0) == len(s) }

// any reports whether s holds a byte of the class.
func (c class) any(s string) bool { return c.until(s, 0) < len(s) }

// byteAt returns s[i], or 0 if i is out of range.
func byteAt(s string, i int) byte {
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

// sieve looks for many short cues at once, at one table look-up a byte. It is
// the shift-and algorithm: each position of each cue has a bit of the state,
// which is set while the text so far matches the cue up to there.
type sieve struct {
	table        [256]uint64
	starts, ends uint64
	used         int
}

// add takes the bytes allowed at each position of a cue, and returns the bit that signals a match.
func (v *sieve) add(cue ...string) uint64 {
	if v.used+len(cue) > 64 {
		panic("redact: the sieve is full")
	}
	v.starts |= 1 << v.used
	for _, allowed := range cue {
		for _, b := range []byte(allowed) {
			v.table[b] |= 1 << v.used
		}
		v.used++
	}
	v.ends |= 1 << (v.used - 1)
	return 1 << (v.used - 1)
}

// with returns a copy that has one more cue.
func (v *sieve) with(cue ...string) sieve {
	more := *v
	more.add(cue...)
	return more
}

// next returns the last byte of the first cue from i on, or the end of s, and the state to go on with.
//
// Until a cue has matched, no bit shifts onto a start. So a step can add the starts, which
// takes one instruction with the shift, and only every fourth step needs to look for a match.
func (v *sieve) next(s string, i int, state uint64) (int, uint64) {
	starts, ends := v.starts, v.ends
	state &^= ends
	rest := s[min(i, len(s)):]
	for ; len(rest) > 4; rest = rest[4:] {
		a := (2*state + starts) & v.table[rest[0]]
		b := (2*a + starts) & v.table[rest[1]]
		c := (2*b + starts) & v.table[rest[2]]
		d := (2*c + starts) & v.table[rest[3]]
		if (a|b|c|d)&ends != 0 {
			break
		}
		state = d
	}
	for i = len(s) - len(rest); i < len(s); i++ {
		if state = (2*state + starts) & v.table[s[i]]; state&ends != 0 {
			break
		}
	}
	return i, state
}

// matches returns the bits of all cues in s. It suits short text, where stopping early saves nothing.
func (v *sieve) matches(s string) (hits uint64) {
	var state uint64
	for _, c := range []byte(s) {
		state = (state<<1 | v.starts) & v.table[c]
		hits |= state
	}
	return hits & v.ends
}

// anyCase returns the cue that matches text in either case.
func anyCase(text string) (cue []string) {
	for _, c := range text {
		cue = append(cue, string(c)+strings.ToUpper(string(c)))
	}
	return cue
}
