package events

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tinylib/msgp/msgp"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/internal/wire"
)

// Attr is a named value.
type Attr struct {
	Key   string
	Value Value
}

// Attrs is a list of attributes. In JSON it is an object.
type Attrs []Attr

// ValueType tells which accessor of a Value applies.
type ValueType uint8

// Value types.
const (
	StringType ValueType = iota
	IntType
	FloatType
	BoolType
	BytesType
	JSONType // An array, an object, null, or an integer beyond 64 bits.
)

// Value is an immutable attribute value. The zero Value is the empty string.
type Value struct {
	typ  ValueType
	num  uint64
	text string
}

// String returns a text attribute.
func String(key, v string) Attr { return Attr{key, Value{text: v}} }

// Int returns an integer attribute.
func Int[T ~int | ~int32 | ~int64](key string, v T) Attr {
	return Attr{key, Value{typ: IntType, num: uint64(v)}}
}

// Float returns a floating-point attribute.
func Float(key string, v float64) Attr {
	return Attr{key, Value{typ: FloatType, num: math.Float64bits(v)}}
}

// Bool returns a true-or-false attribute.
func Bool(key string, v bool) Attr {
	a := Attr{key, Value{typ: BoolType}}
	if v {
		a.Value.num = 1
	}
	return a
}

// Bytes returns an attribute that holds a copy of v.
func Bytes(key string, v []byte) Attr { return Attr{key, Value{typ: BytesType, text: string(v)}} }

// FromJSON returns an attribute of the type that v has: text, a number, a
// truth value, or else JSON as it stands.
func FromJSON(key string, v JSON) Attr {
	s := string(v)
	switch {
	case s == "true" || s == "false":
		return Bool(key, s == "true")
	case strings.HasPrefix(s, `"`):
		if len(s) > 1 && !strings.Contains(s, `\`) {
			return String(key, s[1:len(s)-1])
		}
		var text string
		if json.Unmarshal([]byte(s), &text) == nil {
			return String(key, text)
		}
	case s == "" || s[0] != '-' && (s[0] < '0' || s[0] > '9'):
	case strings.ContainsAny(s, ".eE"):
		if f, err := strconv.ParseFloat(s, 64); err == nil {
			return Float(key, f)
		}
	default:
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return Int(key, n)
		}
	}
	return Attr{key, Value{typ: JSONType, text: s}}
}

// Type returns the value's type.
func (v Value) Type() ValueType { return v.typ }

// Int returns the number of an IntType value.
func (v Value) Int() int64 { return int64(v.num) }

// Float returns the number of a FloatType value.
func (v Value) Float() float64 { return math.Float64frombits(v.num) }

// Bool returns the truth of a BoolType value.
func (v Value) Bool() bool { return v.num != 0 }

// Equal reports whether v and w have the same type and content.
func (v Value) Equal(w Value) bool { return v == w }

// String returns any value as text: strings, bytes and JSON as they are.
func (v Value) String() string {
	switch v.typ {
	case IntType:
		return strconv.FormatInt(v.Int(), 10)
	case FloatType:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case BoolType:
		return strconv.FormatBool(v.Bool())
	default:
		return v.text
	}
}

// JSON returns the value as JSON. Bytes become base64; a float stays a float, or text if JSON has no word for it.
func (v Value) JSON() JSON {
	s := v.String()
	switch {
	case v.typ == BytesType:
		return Quote(base64.StdEncoding.EncodeToString([]byte(s)))
	case v.typ == StringType, v.typ == FloatType && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return Quote(s)
	case v.typ == FloatType && !strings.ContainsAny(s, ".e"):
		return JSON(s + ".0")
	case s == "":
		return "null"
	}
	return JSON(s)
}

// Quote returns s as a JSON string.
func Quote(s string) JSON { return JSON(rawjson.AppendQuoted(make([]byte, 0, len(s)+2), s)) }

// Get returns the last value under key.
func (as Attrs) Get(key string) (Value, bool) {
	for i := range slices.Backward(as) {
		if as[i].Key == key {
			return as[i].Value, true
		}
	}
	return Value{}, false
}

// MarshalJSON writes an object in the list's order.
func (as Attrs) MarshalJSON() ([]byte, error) {
	b := append(make([]byte, 0, 32*len(as)+2), '{')
	for i := range as {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(rawjson.AppendQuoted(b, as[i].Key), ':')
		if v := &as[i].Value; v.typ == StringType {
			b = rawjson.AppendQuoted(b, v.text)
		} else {
			b = append(b, v.JSON()...)
		}
	}
	return append(b, '}'), nil
}

// UnmarshalJSON reads an object and keeps its order.
func (as *Attrs) UnmarshalJSON(text []byte) error {
	dec := json.NewDecoder(bytes.NewReader(text))
	if open, err := dec.Token(); err != nil || open != nil && open != json.Delim('{') {
		return errors.New("attributes must be an object")
	}
	for dec.More() {
		key, err := dec.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := dec.Decode(&value); err != nil {
			return err
		}
		name, _ := key.(string)
		*as = append(*as, FromJSON(name, JSON(value)))
	}
	return nil
}

// fields lists the wire form: a list of [key, value] pairs.
func (as *Attrs) fields(c *wire.Codec) {
	if c.Reading() {
		wire.List(c, (*[]Attr)(as), MaxAttrs, (*Attr).read)
	} else if !c.Absent(len(*as) == 0) {
		wire.Put(c, appendAttrs, *as)
	}
}

// appendAttrs goes round the codec: attributes are most of a span's fields, and none of a pair is ever left out.
func appendAttrs(buf []byte, as Attrs) []byte {
	const arrayOfOne, arrayOfTwo = 0x91, 0x92
	buf = msgp.AppendArrayHeader(buf, uint32(len(as)))
	for i := range as {
		buf = msgp.AppendString(append(buf, arrayOfTwo), as[i].Key)
		switch v := &as[i].Value; v.typ {
		case StringType:
			buf = msgp.AppendString(buf, v.text)
		case IntType:
			buf = msgp.AppendInt64(buf, v.Int())
		case FloatType:
			buf = msgp.AppendFloat64(buf, v.Float())
		case BoolType:
			buf = msgp.AppendBool(buf, v.Bool())
		case BytesType:
			buf = msgp.AppendBytes(buf, msgp.UnsafeBytes(v.text))
		case JSONType:
			buf = msgp.AppendString(append(buf, arrayOfOne), v.text)
		}
	}
	return buf
}

func (a *Attr) read(c *wire.Codec) {
	r := c.Begin()
	c.String(&a.Key)
	a.Value = readValue(c)
	c.End(r)
}

func readValue(c *wire.Codec) (v Value) {
	switch c.Next() {
	case msgp.IntType, msgp.UintType:
		var n int64
		wire.Int(c, &n)
		return Int("", n).Value
	case msgp.Float32Type, msgp.Float64Type:
		var f float64
		c.Float(&f)
		return Float("", f).Value
	case msgp.BoolType:
		var b bool
		c.Bool(&b)
		return Bool("", b).Value
	case msgp.BinType:
		var b []byte
		c.Binary(&b)
		return Bytes("", b).Value
	case msgp.ArrayType:
		v.typ = JSONType
		r := c.Begin()
		c.String(&v.text)
		c.End(r)
	default:
		c.String(&v.text)
	}
	return v
}
