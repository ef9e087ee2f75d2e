package otlpwire

import (
	"math"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spanloom/spanloom/pkg/events"
)

// Writer appends fields to Buf.
type Writer struct{ Buf []byte }

// Begin opens a nested message. Pass the result to End.
func (w *Writer) Begin(num protowire.Number) int {
	w.Buf = append(protowire.AppendTag(w.Buf, num, protowire.BytesType), 0)
	return len(w.Buf)
}

// End closes a nested message. Begin left one byte for its length; a long one is moved up.
func (w *Writer) End(start int) {
	size := len(w.Buf) - start
	if extra := protowire.SizeVarint(uint64(size)) - 1; extra > 0 {
		w.Buf = append(w.Buf, make([]byte, extra)...)
		copy(w.Buf[start+extra:], w.Buf[start:])
	}
	protowire.AppendVarint(w.Buf[:start-1], uint64(size))
}

// Varint writes an integer, an enum or a truth value.
func (w *Writer) Varint(num protowire.Number, v uint64) {
	w.Buf = protowire.AppendVarint(protowire.AppendTag(w.Buf, num, protowire.VarintType), v)
}

// Fixed64 writes a time or the bits of a double.
func (w *Writer) Fixed64(num protowire.Number, v uint64) {
	w.Buf = protowire.AppendFixed64(protowire.AppendTag(w.Buf, num, protowire.Fixed64Type), v)
}

// Fixed32 writes flags.
func (w *Writer) Fixed32(num protowire.Number, v uint32) {
	w.Buf = protowire.AppendFixed32(protowire.AppendTag(w.Buf, num, protowire.Fixed32Type), v)
}

// Bytes writes an id, or a message that is already encoded.
func (w *Writer) Bytes(num protowire.Number, v []byte) {
	w.Buf = protowire.AppendBytes(protowire.AppendTag(w.Buf, num, protowire.BytesType), v)
}

// Text writes a string unless it is empty.
func (w *Writer) Text(num protowire.Number, s string) {
	if s != "" {
		w.String(num, s)
	}
}

// String writes a string even if it is empty, as a choice in a oneof needs.
func (w *Writer) String(num protowire.Number, s string) {
	if !utf8.ValidString(s) { // Receivers refuse a whole request for one such string.
		s = strings.ToValidUTF8(s, "\uFFFD")
	}
	w.Buf = protowire.AppendString(protowire.AppendTag(w.Buf, num, protowire.BytesType), s)
}

// Attr writes a KeyValue. JSON becomes arrays and maps, and an integer beyond int64 its digits as a string.
func (w *Writer) Attr(num protowire.Number, a events.Attr) {
	short := false
	if utf8.ValidString(a.Key) {
		switch a.Value.Type() {
		case events.StringType:
			short = w.ShortText(num, a.Key, a.Value.String())
		case events.IntType:
			n := uint64(a.Value.Int())
			if short = w.shortHead(num, a.Key, 1+protowire.SizeVarint(n)); short {
				w.Varint(ValueInt, n)
			}
		}
	}
	if !short {
		w.attr(num, a, 0)
	}
}

const nested = byte(protowire.BytesType)

// ShortText writes what most attributes are, and most of a span: short, valid text. For
// any other it writes nothing and returns false. The key must be valid UTF-8.
func (w *Writer) ShortText(num protowire.Number, key, text string) bool {
	if !utf8.ValidString(text) || !w.shortHead(num, key, 2+len(text)) {
		return false
	}
	w.Buf = append(append(w.Buf, ValueString<<3|nested, byte(len(text))), text...)
	return true
}

// shortHead writes a KeyValue up to its AnyValue of size bytes, if every tag and length takes one byte.
func (w *Writer) shortHead(num protowire.Number, key string, size int) bool {
	const (
		framing = 4 // The tags and lengths of the key and the value.
		oneByte = 127
	)
	if num > oneByte>>3 || framing+len(key)+size > oneByte {
		return false
	}
	b := w.Buf
	b = append(b, byte(num)<<3|nested, byte(framing+len(key)+size), AttrKey<<3|nested, byte(len(key)))
	w.Buf = append(append(b, key...), AttrValue<<3|nested, byte(size))
	return true
}

func (w *Writer) attr(num protowire.Number, a events.Attr, depth int) {
	pair := w.Begin(num)
	w.String(AttrKey, a.Key)
	w.value(AttrValue, a.Value, depth)
	w.End(pair)
}

func (w *Writer) value(num protowire.Number, v events.Value, depth int) {
	value := w.Begin(num)
	switch v.Type() {
	case events.StringType:
		w.String(ValueString, v.String())
	case events.BoolType:
		w.Varint(ValueBool, protowire.EncodeBool(v.Bool()))
	case events.IntType:
		w.Varint(ValueInt, uint64(v.Int()))
	case events.FloatType:
		w.Fixed64(ValueDouble, math.Float64bits(v.Float()))
	case events.BytesType:
		w.Bytes(ValueBytes, []byte(v.String()))
	case events.JSONType:
		w.json(gjson.Parse(v.String()), depth)
	}
	w.End(value)
}

func (w *Writer) json(v gjson.Result, depth int) {
	switch {
	case v.Type == gjson.Null:
	case v.Type != gjson.JSON || depth == MaxDepth:
		w.String(ValueString, v.Raw)
	case v.IsArray():
		list := w.Begin(ValueArray)
		for _, item := range v.ForEach {
			w.value(ListValues, events.FromJSON("", events.JSON(item.Raw)).Value, depth+1)
		}
		w.End(list)
	default:
		list := w.Begin(ValueMap)
		for key, item := range v.ForEach {
			w.attr(ListValues, events.FromJSON(key.Str, events.JSON(item.Raw)), depth+1)
		}
		w.End(list)
	}
}
