// Package jsonstream splits a stream into its JSON objects, whether they come
// one a line, pretty-printed or in arrays, and finds its way on after a broken one.
package jsonstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge is the cause of an Error for a record that is over the Reader's limit.
var ErrTooLarge = errors.New("the object is over the limit")

// Error is a fault in one record. The stream can be read on after it.
type Error struct {
	Line int
	Item int // In an array, from 1.
	Err  error
}

func (e *Error) Error() string {
	if e.Item > 0 {
		return fmt.Sprintf("line %d, item %d: %v", e.Line, e.Item, e.Err)
	}
	return fmt.Sprintf("line %d: %v", e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Reader holds one record at a time in memory.
type Reader struct {
	src   io.Reader
	err   error // Of src.
	limit int

	buf    []byte
	at     int // In buf.
	line   int // Of at.
	indent int // Bytes between the start of the line and at.

	inArray bool
	item    int
	record  []byte
	first   int // The record's first line.
}

// NewReader returns a reader of records of at most limit bytes.
func NewReader(src io.Reader, limit int) *Reader {
	return &Reader{src: transform.NewReader(src, unicode.BOMOverride(transform.Nop)), limit: limit, line: 1}
}

// Next returns the text of the next object, which is valid until the next call.
// Its brackets match, but nothing else has been checked. After an *Error the
// caller may go on; any other error, io.EOF among them, is final.
func (r *Reader) Next() ([]byte, error) {
	r.record = nil
	c, ok := r.skipBetween()
	r.first = r.line
	if !ok {
		if r.inArray && errors.Is(r.err, io.EOF) {
			r.inArray = false
			return nil, r.Fault(errors.New("the input ends before the array does"))
		}
		return nil, r.err
	}
	r.item++
	if c != '{' {
		if binary := r.skipScalar(); binary {
			return nil, r.Fault(errors.New("binary data, such as protobuf or an archive, and not JSON text"))
		}
		return nil, r.Fault(errors.New("not a JSON object"))
	}
	n, lines, breaks, err := r.scan()
	if err == nil {
		r.record = r.buf[r.at : r.at+n]
		r.at, r.line, r.indent = r.at+n, r.line+lines, r.indent+n
		return r.record, nil
	}
	if r.at+n >= len(r.buf) && r.err != nil && !errors.Is(r.err, io.EOF) {
		return nil, r.err
	}
	// A line that was cut short swallows up to two good ones before that shows.
	if breaks > 2 || n > r.limit {
		r.at, r.line = r.at+n, r.line+lines
	}
	r.skipRemains()
	return nil, r.Fault(err)
}

// Fault places an error in the record that Next last read.
func (r *Reader) Fault(err error) *Error {
	fault := &Error{Line: r.first, Err: err}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		fault.Line += bytes.Count(r.record[:min(int(syntax.Offset), len(r.record))], []byte("\n"))
	}
	if r.inArray {
		fault.Item = r.item
	}
	return fault
}

// peek returns the byte n past the reader's place.
func (r *Reader) peek(n int) (byte, bool) {
	for r.at+n >= len(r.buf) {
		if r.err != nil {
			return 0, false
		}
		if r.at > 0 {
			r.buf, r.at = r.buf[:copy(r.buf, r.buf[r.at:])], 0
		}
		if len(r.buf) == cap(r.buf) {
			r.buf = slices.Grow(r.buf, max(len(r.buf), 4096))
		}
		var got int
		got, r.err = r.src.Read(r.buf[len(r.buf):cap(r.buf)])
		r.buf = r.buf[:len(r.buf)+got]
	}
	return r.buf[r.at+n], true
}

func (r *Reader) advance() {
	if r.indent++; r.buf[r.at] == '\n' {
		r.line, r.indent = r.line+1, 0
	}
	r.at++
}

// ahead returns the first byte from n on that is not white space, and where it is.
func (r *Reader) ahead(n int) (byte, int) {
	for ; n < r.limit; n++ {
		if c, ok := r.peek(n); !ok || !isSpace(c) {
			return c, n
		}
	}
	return 0, n
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// skipBetween passes over white space and the punctuation of an array.
func (r *Reader) skipBetween() (byte, bool) {
	const bom = "\uFEFF" // Joining files leaves these at the start of a line.
	for ; ; r.advance() {
		c, ok := r.peek(0)
		switch {
		case !ok:
			return 0, false
		case isSpace(c), c == ',', r.indent < len(bom) && c == bom[r.indent]:
		case c == 0: // A log that was truncated under its writer begins with these.
			r.indent = -1
		case c == ']' && r.inArray:
			r.inArray = false
		case c == '[' && !r.inArray:
			if next, _ := r.ahead(1); next != '{' && next != ']' {
				return c, true
			}
			r.inArray, r.item = true, 0
		default:
			return c, true
		}
	}
}

func (r *Reader) skipScalar() (binary bool) {
	for c, ok := r.peek(0); ok && c != '\n' && (!r.inArray || c != ',' && c != ']'); c, ok = r.peek(0) {
		binary = binary || c < ' ' && !isSpace(c) && c != '\x1b' // Colours are text.
		r.advance()
	}
	return binary
}

// skipRemains passes over the rest of the line, and the lines that a pretty-printer would have put in the same record.
func (r *Reader) skipRemains() {
	indent := r.indent
	for c, ok := r.peek(0); ok; c, ok = r.peek(0) {
		if r.advance(); c != '\n' {
			continue
		}
		for c, _ = r.peek(0); c == ' ' || c == '\t'; c, _ = r.peek(0) {
			r.advance()
		}
		if r.indent <= indent && c != '}' && c != '"' {
			return
		}
	}
}

var errCutShort = errors.New("not valid JSON: the object is cut short")

// Bytes that scan has to look at, inside a string and outside.
var inside, outside = [256]bool{'"': true, '\\': true, '\n': true}, [256]bool{'"': true, '\n': true, '{': true, '}': true}

// scan measures the object at the reader's place, or as much of it as makes sense.
// Of its line breaks, those with only white space between them count as one.
func (r *Reader) scan() (n, lines, breaks int, err error) {
	stops, depth := &outside, 0
	for {
		if n > r.limit {
			return min(n, len(r.buf)-r.at), lines, breaks, fmt.Errorf("%w of %s", ErrTooLarge, humanize.IBytes(uint64(r.limit)))
		}
		if _, ok := r.peek(n); !ok {
			return len(r.buf) - r.at, lines, breaks, errCutShort
		}
		text := r.buf[r.at:min(len(r.buf), r.at+r.limit+1)] // Where it gives up must not depend on how much has been read.
		for n < len(text) && !stops[text[n]] {
			n++
		}
		if n == len(text) {
			continue
		}
		switch text[n] {
		case '"':
			if stops == &outside {
				stops = &inside
			} else {
				stops = &outside
			}
		case '\\':
			if c, _ := r.peek(n + 1); c != '\n' {
				n++
			}
		case '{':
			depth++
		case '}':
			if depth--; depth == 0 && n < r.limit {
				return n + 1, lines, breaks, nil
			}
		case '\n':
			before := bytes.TrimRight(text[:n], " \t\r")
			last := before[len(before)-1]
			next, gap := r.ahead(n)
			if stops == &inside || next == '{' && last != ':' && last != '[' && last != ',' {
				return n, lines, breaks, errCutShort
			}
			lines, breaks = lines+bytes.Count(r.buf[r.at+n:r.at+gap], []byte("\n")), breaks+1
			n = max(gap-1, n)
		}
		n++
	}
}
