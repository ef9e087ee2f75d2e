package wire

import (
	"fmt"
	"math"
	"slices"

	"github.com/tinylib/msgp/msgp"
)

// Integer is any type that travels as a msgpack integer.
type Integer interface {
	~int | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Int moves an integer.
func Int[T Integer](c *Codec, v *T) {
	switch {
	case c.reading:
		if lead := c.lead(); lead <= math.MaxInt8 {
			*v = T(lead)
			c.pos++
		} else if lead != nilByte {
			*v = T(c.readInt())
		}
	case *v == 0:
		c.putNil()
	case uint64(*v) <= math.MaxInt8:
		c.buf = append(c.buf, byte(*v))
		c.wrote()
	default:
		c.put(msgp.AppendInt64(c.buf, int64(*v)))
	}
}

// Count moves an integer for which zero and absent differ.
func (c *Codec) Count(n *int64, known *bool) {
	switch {
	case c.reading:
		if c.lead() != nilByte {
			*n, *known = c.readInt(), true
		}
	case *known:
		c.put(msgp.AppendInt64(c.buf, *n))
	default:
		c.putNil()
	}
}

func (c *Codec) readInt() int64 {
	n, rest, err := msgp.ReadInt64Bytes(c.rest())
	c.advance(rest, err)
	return n
}

// String moves text.
func (c *Codec) String(v *string) {
	switch {
	case c.reading:
		lead := c.lead()
		if end := c.pos + 1 + int(lead&0x1f); lead&0xe0 == fixStrByte && end <= len(c.buf) {
			*v, c.pos = msgp.UnsafeString(c.buf[c.pos+1:end]), end
		} else if lead != nilByte {
			s, rest, err := msgp.ReadStringZC(c.rest())
			c.advance(rest, err)
			*v = msgp.UnsafeString(s)
		}
	case *v == "":
		c.putNil()
	default:
		c.PutString(*v)
	}
}

// PutString writes text, even if it is empty.
func (c *Codec) PutString(v string) {
	if len(v) <= 0x1f {
		c.buf = append(c.buf, fixStrByte|byte(len(v)))
		c.buf = append(c.buf, v...)
	} else {
		c.buf = msgp.AppendString(c.buf, v)
	}
	c.wrote()
}

// Binary moves a byte string.
func (c *Codec) Binary(v *[]byte) {
	switch {
	case c.reading:
		if c.lead() != nilByte {
			*v = c.readBinary()
		}
	case len(*v) == 0:
		c.putNil()
	default:
		c.put(msgp.AppendBytes(c.buf, *v))
	}
}

func (c *Codec) readBinary() []byte {
	b, rest, err := msgp.ReadBytesZC(c.rest())
	c.advance(rest, err)
	return b
}

// ID moves a byte string of fixed length, up to 255.
func (c *Codec) ID(id []byte) {
	if !c.reading {
		if slices.ContainsFunc(id, func(b byte) bool { return b != 0 }) {
			c.buf = append(c.buf, bin8Byte, byte(len(id)))
			c.put(append(c.buf, id...))
		} else {
			c.putNil()
		}
		return
	}
	lead := c.lead()
	if end := c.pos + 2 + len(id); lead == bin8Byte && end <= len(c.buf) && int(c.buf[c.pos+1]) == len(id) {
		copy(id, c.buf[c.pos+2:end])
		c.pos = end
	} else if lead != nilByte {
		b := c.readBinary()
		if copy(id, b); len(b) != 0 && len(b) != len(id) {
			c.Fail(fmt.Errorf("id has %d bytes, want %d", len(b), len(id)))
		}
	}
}

// Bool moves a truth value.
func (c *Codec) Bool(v *bool) {
	switch {
	case c.reading:
		if c.lead() != nilByte {
			b, rest, err := msgp.ReadBoolBytes(c.rest())
			c.advance(rest, err)
			*v = b
		}
	case *v:
		c.put(msgp.AppendBool(c.buf, true))
	default:
		c.putNil()
	}
}

// Float moves a floating-point number.
func (c *Codec) Float(v *float64) {
	switch {
	case c.reading:
		if c.lead() != nilByte {
			f, rest, err := msgp.ReadFloat64Bytes(c.rest())
			c.advance(rest, err)
			*v = f
		}
	case *v == 0:
		c.putNil()
	default:
		c.put(msgp.AppendFloat64(c.buf, *v))
	}
}

// Put writes one field with a msgp append function, zero or not.
func Put[T any](c *Codec, appendTo func([]byte, T) []byte, v T) { c.put(appendTo(c.buf, v)) }
