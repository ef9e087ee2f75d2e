package redact

import (
	"strings"
	"sync"
	"unsafe"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	maxDepth  = 64 // Of arrays and objects. What lies deeper is cut.
	maxNested = 4  // Of JSON held in strings. What lies deeper is searched as text.
)

// walker checks and masks JSON text in one pass. It copies nothing until the
// first change, and never reads a number, so digits stay exact.
type walker struct {
	r      *Redactor
	text   string
	nested int
	at     int
	out    []byte // What stands for text[:done].
	done   int
}

func holdsJSON(s string) bool {
	switch first := byteAt(s, jsonSpace.skip(s, 0)); first {
	case '{', '[':
		return byteAt(s, jsonSpace.back(s, len(s))-1) == first+2 // Their closing brackets, in ASCII.
	case '"':
		return strings.Contains(s, `\`)
	}
	return false
}

func (w *walker) run(level secrecy) (masked string, valid bool) {
	if !w.value(level, "", 0) || jsonSpace.skip(w.text, w.at) < len(w.text) {
		return "", false
	}
	if w.out == nil {
		return w.text, true
	}
	return string(append(w.out, w.text[w.done:]...)), true
}

// put replaces what has been read since from with a string.
func (w *walker) put(from int, text string) {
	w.out, w.done = append(append(w.out, w.text[w.done:from]...), events.Quote(text)...), w.at
}

// peek skips white space and returns the next byte.
func (w *walker) peek() byte {
	w.at = jsonSpace.skip(w.text, w.at)
	return byteAt(w.text, w.at)
}

func (w *walker) value(level secrecy, key string, depth int) bool {
	c := w.peek()
	from := w.at
	switch c {
	case '"':
		return w.stringValue(level, key)
	case '{', '[':
		if depth < maxDepth && level < secret {
			return w.container(level, key, depth)
		}
		if w.at = rawjson.End(w.text, from); level < secret {
			w.put(from, cutMark(chars(w.text[from:w.at])))
			return true
		}
	case 't':
		return w.literal("true")
	case 'f':
		return w.literal("false")
	case 'n':
		return w.literal("null")
	default:
		if !w.number() {
			return false
		}
		if w.r.isCard(key, w.text[from:w.at]) {
			level = max(level, secret)
		}
	}
	if level >= secret {
		w.put(from, w.r.hide(level, w.text[from:w.at]))
	}
	return true
}

func (w *walker) container(level secrecy, key string, depth int) bool {
	closing := w.text[w.at] + 2
	if w.at++; w.peek() == closing {
		w.at++
		return true
	}
	label := "" // The name in {"name": "DB_PASSWORD", "value": "..."}.
	last := ""  // The item before, in an array.
	for {
		own := public
		if closing == '}' {
			var ok bool
			if key, own, ok = w.key(); !ok {
				return false
			}
			if key == "value" || key == "Value" {
				own = max(own, w.r.secrecyOf(strings.Trim(label, `" `)))
			}
		} else if w.peek(); !strings.HasPrefix(w.text[w.at:], `"-`) {
			own = w.r.secrecyAfter(last)
		}
		from := w.at
		if !w.value(max(level, own), key, depth+1) {
			return false
		}
		last = w.text[from:w.at]
		if (key == "name" || key == "key" || key == "Name" || key == "Key") && w.text[w.at-1] == '"' {
			label = w.text[from:w.at]
		}
		c := w.peek()
		if w.at++; c != ',' {
			return c == closing
		}
	}
}

// key reads a member's key and its colon, and returns the key as it is written.
func (w *walker) key() (raw string, level secrecy, ok bool) {
	if w.peek() != '"' {
		return "", 0, false
	}
	from := w.at
	raw, form := w.scanString()
	switch form {
	case broken:
		return "", 0, false
	case escaped:
		buf := unescape(raw)
		level = w.r.secrecyOf(buf.String())
		w.maskString(from, buf.String())
		buffers.Put(buf)
	case suspect:
		w.maskString(from, raw)
		fallthrough
	default:
		level = w.r.secrecyOf(raw)
	}
	ok = w.peek() == ':'
	w.at++
	return raw, level, ok
}

func (w *walker) stringValue(level secrecy, key string) bool {
	from := w.at
	text, form := w.scanString()
	switch form {
	case broken:
		return false
	case escaped:
		buf := unescape(text)
		defer buffers.Put(buf)
		text = buf.String()
	}
	if !level.spares(text) {
		w.put(from, w.r.hide(level, text))
	} else if form != plain && !w.r.isNumericID(key, text) {
		w.maskString(from, text)
	}
	return true
}

func (w *walker) maskString(from int, text string) {
	masked := text
	if w.nested == 0 { // Any deeper, \u0000 is just six characters of the outer string.
		masked = Clean(text)
	}
	if masked = w.r.mask(masked, w.nested); masked != text {
		w.put(from, masked)
	}
}

// stringForm says how much more work a string needs.
type stringForm uint8

const (
	plain   stringForm = iota // No escape and no cue.
	suspect                   // No escape.
	escaped
	broken
)

// scanString reads a string and returns what is between its quotes.
func (w *walker) scanString() (raw string, form stringForm) {
	s, from := w.text, w.at+1
	i := stringCues.first(s, from)
	if byteAt(s, i) != '"' || i-from >= minBlob || len(w.r.patterns) > 0 {
		form = suspect
	}
	end, hasEscape := i+1, false
	if byteAt(s, i) != '"' {
		if end, hasEscape = rawjson.StringEnd(s, i); end < 0 {
			return "", broken
		}
	}
	if w.at = end; hasEscape {
		form = escaped
	}
	return s[from : end-1], form
}

func (w *walker) literal(text string) bool {
	ok := strings.HasPrefix(w.text[w.at:], text)
	w.at += len(text)
	return ok
}

func (w *walker) number() bool {
	s := w.text
	if byteAt(s, w.at) == '-' {
		w.at++
	}
	if byteAt(s, w.at) == '0' {
		w.at++
	} else if !w.digits() {
		return false
	}
	if byteAt(s, w.at) == '.' {
		if w.at++; !w.digits() {
			return false
		}
	}
	if byteAt(s, w.at)|0x20 != 'e' {
		return true
	}
	if w.at++; byteAt(s, w.at) == '+' || byteAt(s, w.at) == '-' {
		w.at++
	}
	return w.digits()
}

func (w *walker) digits() bool {
	from := w.at
	w.at = digit.skip(w.text, from)
	return w.at > from
}

// buffer holds an unescaped string, so that searching one allocates nothing.
type buffer struct{ bytes []byte }

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// String is valid until the buffer goes back to the pool.
func (b *buffer) String() string { return unsafe.String(unsafe.SliceData(b.bytes), len(b.bytes)) }

// unescape decodes the inside of a valid JSON string. Half a surrogate pair becomes an invalid byte, for Clean to find.
func unescape(raw string) *buffer {
	buf := buffers.Get().(*buffer)
	buf.bytes = rawjson.AppendText(buf.bytes[:0], raw, "\xff")
	return buf
}
