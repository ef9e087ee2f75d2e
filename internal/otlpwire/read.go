package otlpwire

import (
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/tinylib/msgp/msgp"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spanloom/spanloom/pkg/events"
)

// Reader keeps the first error met in any message of a request. Strings that
// it returns point into the request, which must not change afterwards.
type Reader struct {
	Err  error
	json []byte
}

// Fields steps through a message. A field that has the wrong wire type reads as empty.
type Fields struct {
	Num   protowire.Number
	Int   uint64 // Of a varint or fixed-width field.
	Bytes []byte // Of a string, bytes or message field.

	rest []byte
	err  *error
}

// Fields begins a message.
func (r *Reader) Fields(message []byte) Fields { return Fields{rest: message, err: &r.Err} }

// Text returns the field as a string.
func (f *Fields) Text() string { return msgp.UnsafeString(f.Bytes) }

// Next moves to the next field. It returns false at the end, and after any error.
func (f *Fields) Next() bool {
	b := f.rest
	if end := shortField(b); end > 0 {
		f.Num, f.Int, f.Bytes, f.rest = protowire.Number(b[0]>>3), 0, b[2:end], b[end:]
		return *f.err == nil
	}
	return len(b) > 0 && *f.err == nil && f.next()
}

// shortField returns the end of the first field if, like most, it is a string
// or message with one byte each of tag and length. Otherwise it returns 0.
func shortField(b []byte) int {
	if len(b) >= 2 && b[0]&0x87 == byte(protowire.BytesType) && b[0] > 7 && b[1] < 0x80 && int(b[1]) <= len(b)-2 {
		return 2 + int(b[1])
	}
	return 0
}

func (f *Fields) next() bool {
	num, typ, n := protowire.ConsumeTag(f.rest)
	if n > 0 {
		b := f.rest[n:]
		f.Num, f.Int, f.Bytes = num, 0, nil
		switch typ {
		case protowire.BytesType:
			f.Bytes, n = protowire.ConsumeBytes(b)
		case protowire.VarintType:
			f.Int, n = protowire.ConsumeVarint(b)
		case protowire.Fixed64Type:
			f.Int, n = protowire.ConsumeFixed64(b)
		case protowire.Fixed32Type:
			var v uint32
			v, n = protowire.ConsumeFixed32(b)
			f.Int = uint64(v)
		default:
			n = protowire.ConsumeFieldValue(num, typ, b)
		}
		if n > 0 {
			f.rest = b[n:]
			return true
		}
	}
	*f.err = fmt.Errorf("malformed protobuf: %w", protowire.ParseError(n))
	return false
}

// ErrTooDeep is the error for a value that nests past MaxDepth.
var ErrTooDeep = errors.New("an attribute nests arrays and maps more than 32 deep")

// Attrs appends the KeyValue at which f stands, and while list has room for them, those that follow it directly.
// It must have room for one. An array, a map or an empty value becomes JSON.
func (r *Reader) Attrs(list events.Attrs, f *Fields) events.Attrs {
	for message, rest := f.Bytes, f.rest; ; {
		list = list[:len(list)+1]
		if a := &list[len(list)-1]; !shortAttr(a, message) {
			*a = r.attr(message)
		}
		end := shortField(rest)
		if end == 0 || protowire.Number(rest[0]>>3) != f.Num || len(list) == cap(list) {
			f.rest = rest
			return list
		}
		message, rest = rest[2:end], rest[end:]
	}
}

// shortAttr reads what most attributes are, and most of a request: a short key with a short string or a number.
func shortAttr(a *events.Attr, message []byte) bool {
	end := shortField(message)
	if end == 0 || message[0]>>3 != AttrKey || !isOnly(message[end:], AttrValue) || len(message) < end+4 {
		return false
	}
	a.Key = msgp.UnsafeString(message[2:end])
	switch tag, v := uint64(message[end+2]), message[end+3:]; tag {
	case protowire.EncodeTag(ValueString, protowire.BytesType):
		a.Value = events.String("", msgp.UnsafeString(v[1:])).Value
		return int(v[0]) == len(v)-1
	case protowire.EncodeTag(ValueInt, protowire.VarintType):
		n, size := protowire.ConsumeVarint(v)
		a.Value = events.Int("", int64(n)).Value
		return size > 0
	case protowire.EncodeTag(ValueBool, protowire.VarintType):
		a.Value = events.Bool("", v[0] == 1).Value
		return v[0] <= 1
	case protowire.EncodeTag(ValueDouble, protowire.Fixed64Type):
		n, size := protowire.ConsumeFixed64(v)
		a.Value = events.Float("", math.Float64frombits(n)).Value
		return size > 0
	}
	return false
}

func (r *Reader) attr(message []byte) events.Attr {
	key, value := r.pair(message)
	if f, ok := r.choice(value); ok {
		if a, ok := scalar(key, &f); ok {
			return a
		}
	}
	r.json = r.appendJSON(r.json[:0], value, 0)
	return events.FromJSON(key, events.JSON(r.json))
}

// isOnly reports whether b is one short field with this number.
func isOnly(b []byte, num byte) bool { return len(b) > 0 && shortField(b) == len(b) && b[0]>>3 == num }

func (r *Reader) pair(message []byte) (key string, value []byte) {
	f := r.Fields(message)
	for f.Next() {
		switch f.Num {
		case AttrKey:
			key = f.Text()
		case AttrValue:
			value = f.Bytes
		}
	}
	return key, value
}

// choice returns the field that an AnyValue has set.
func (r *Reader) choice(value []byte) (f Fields, ok bool) {
	for f = r.Fields(value); f.Next(); {
		if f.Num <= ValueBytes {
			return f, true
		}
	}
	return f, false
}

func scalar(key string, f *Fields) (events.Attr, bool) {
	switch f.Num {
	case ValueString:
		return events.String(key, f.Text()), true
	case ValueBool:
		return events.Bool(key, f.Int != 0), true
	case ValueInt:
		return events.Int(key, int64(f.Int)), true
	case ValueDouble:
		return events.Float(key, math.Float64frombits(f.Int)), true
	case ValueBytes:
		return events.Bytes(key, f.Bytes), true
	}
	return events.Attr{}, false
}

func (r *Reader) appendJSON(b, value []byte, depth int) []byte {
	f, ok := r.choice(value)
	if !ok {
		return append(b, "null"...)
	}
	if f.Num == ValueBytes && utf8.Valid(f.Bytes) {
		f.Num = ValueString // JSON has no bytes, and as base64 their secrets would get past masking.
	}
	if a, ok := scalar("", &f); ok {
		return append(b, a.Value.JSON()...)
	}
	if depth == MaxDepth {
		r.Err = ErrTooDeep
		return b
	}
	brackets := "[]"
	if f.Num == ValueMap {
		brackets = "{}"
	}
	b = append(b, brackets[0])
	first := len(b)
	for list := r.Fields(f.Bytes); list.Next(); {
		if list.Num != ListValues {
			continue
		}
		if len(b) > first {
			b = append(b, ',')
		}
		item := list.Bytes
		if f.Num == ValueMap {
			var key string
			key, item = r.pair(item)
			b = append(append(b, events.Quote(key)...), ':')
		}
		b = r.appendJSON(b, item, depth+1)
	}
	return append(b, brackets[1])
}
