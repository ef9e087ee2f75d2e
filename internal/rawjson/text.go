package rawjson

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

// Strings are most of any JSON here, so they are read eight bytes at a time.
const lowBits, highBits = 0x0101010101010101, 0x8080808080808080

func wordAt(s string, i int) uint64 { return binary.LittleEndian.Uint64([]byte(s[i : i+8])) }

// below sets the high bit of the first byte of a word that is less than c, and of none before it.
func below(word uint64, c byte) uint64 { return (word - lowBits*uint64(c)) &^ word & highBits }

// plainEnd returns the end of the bytes from i on that stand for themselves in a string.
func plainEnd(s string, i int) int {
	for ; i+8 <= len(s); i += 8 {
		w := wordAt(s, i)
		if stops := below(w, ' ') | below(w^lowBits*'"', 1) | below(w^lowBits*'\\', 1); stops != 0 {
			return i + bits.TrailingZeros64(stops)/8
		}
	}
	for i < len(s) && s[i] >= ' ' && s[i] != '"' && s[i] != '\\' {
		i++
	}
	return i
}

// escapes holds what each letter after a backslash stands for.
var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// StringEnd checks a string from i, which is inside it and in no escape. It returns
// the place after the closing quote, or -1, and whether there was an escape on the way.
func StringEnd(s string, i int) (end int, escaped bool) {
	for ; ; i, escaped = i+2, true {
		if i = plainEnd(s, i); at(s, i) == '"' {
			return i + 1, escaped
		}
		if at(s, i) != '\\' {
			return invalid, false
		}
		if escapes[at(s, i+1)] == 0 {
			if _, ok := CodeUnit(s[i:]); !ok {
				return invalid, false
			}
		}
	}
}

// AppendText appends what the inside of a string stands for, with half in place of each half of a surrogate pair that is alone.
func AppendText(dst []byte, inside, half string) []byte {
	dst = slices.Grow(dst, len(inside))
	for i := 0; i < len(inside); {
		if i+8 <= len(inside) {
			w := wordAt(inside, i)
			n := bits.TrailingZeros64(below(w^lowBits*'\\', 1)) / 8
			if dst, i = binary.LittleEndian.AppendUint64(dst, w)[:len(dst)+n], i+n; n == 8 {
				continue
			}
		}
		if inside[i] != '\\' {
			dst, i = append(dst, inside[i]), i+1
		} else if c := escapes[at(inside, i+1)]; c != 0 {
			dst, i = append(dst, c), i+2
		} else {
			dst, i = appendCodePoint(dst, inside, i, half)
		}
	}
	return dst
}

func appendCodePoint(dst []byte, s string, i int, half string) (_ []byte, end int) {
	const size = len(`\u0000`)
	c, ok := CodeUnit(s[i:])
	switch {
	case !ok:
		return append(dst, s[i]), i + 1
	case !utf16.IsSurrogate(c):
		return utf8.AppendRune(dst, c), i + size
	}
	low, _ := CodeUnit(s[i+size:])
	if c = utf16.DecodeRune(c, low); c == utf8.RuneError {
		return append(dst, half...), i + size
	}
	return utf8.AppendRune(dst, c), i + 2*size
}

// CodeUnit reads the \uXXXX that s may begin with.
func CodeUnit(s string) (rune, bool) {
	if len(s) < 6 || s[:2] != `\u` {
		return 0, false
	}
	n, err := strconv.ParseUint(s[2:6], 16, 16)
	return rune(n), err == nil
}

// AppendQuoted appends s as a JSON string, in which invalid UTF-8 becomes U+FFFD and HTML stays as it is.
func AppendQuoted(dst []byte, s string) []byte {
	if plainEnd(s, 0) == len(s) && isASCII(s) {
		return append(append(append(dst, '"'), s...), '"')
	}
	b := bytes.NewBuffer(dst)
	enc := json.NewEncoder(b)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(s) // A string always encodes.
	return b.Bytes()[:b.Len()-len("\n")]
}

func isASCII(s string) bool {
	var all byte
	for i := range len(s) {
		all |= s[i]
	}
	return all < utf8.RuneSelf
}
