package render

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// acts reports whether a character would do something to a terminal or to the
// order of a line, or hide text in it, rather than be shown.
func acts(r rune) bool {
	const joiner, nonJoiner = '\u200d', '\u200c' // Emoji and Persian are spelt with them.
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && r != joiner && r != nonJoiner
}

// narrow reports whether a character is printable ASCII or one that trees are drawn with. Each takes one column.
func narrow(r rune) bool { return ' ' <= r && r <= '~' || '─' <= r && r <= '╿' || r == '·' }

// Text writes out the characters that a terminal would obey, as \x1b, \r or \u202e.
// Everything that a Printer prints passes through it.
func Text(s string) string {
	return replaceActing(s, func(r rune) string {
		return strings.Trim(strconv.QuoteRuneToASCII(r), "'")
	})
}

// replaceActing also repairs invalid UTF-8.
func replaceActing(s string, with func(rune) string) string {
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, "\ufffd")
	}
	var b strings.Builder
	copied := 0
	for i, r := range s {
		if !narrow(r) && acts(r) {
			b.WriteString(s[copied:i])
			b.WriteString(with(r))
			copied = i + utf8.RuneLen(r)
		}
	}
	if copied == 0 {
		return s
	}
	b.WriteString(s[copied:])
	return b.String()
}

// JSON returns a writer for whole JSON values. It escapes what JSON lets
// stand and a terminal would obey, which leaves each value the same.
func JSON(w io.Writer) io.Writer { return jsonWriter{w} }

// WriteJSON writes a value on one line, through JSON.
func WriteJSON(w io.Writer, value any) error {
	enc := json.NewEncoder(JSON(w))
	enc.SetEscapeHTML(false)
	return enc.Encode(value)
}

type jsonWriter struct{ w io.Writer }

func (j jsonWriter) Write(value []byte) (int, error) {
	if !slices.ContainsFunc(value, func(c byte) bool { return c > '~' }) {
		return j.w.Write(value)
	}
	_, err := io.WriteString(j.w, replaceActing(string(value), func(r rune) string {
		if r < ' ' { // Inside a string, the encoder has escaped these.
			return string(r)
		}
		if high, low := utf16.EncodeRune(r); high != unicode.ReplacementChar {
			return fmt.Sprintf(`\u%04x\u%04x`, high, low)
		}
		return fmt.Sprintf(`\u%04x`, r)
	}))
	return len(value), err
}
