package wire

import (
	"fmt"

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
		if c.present() {
			*v = T(c.readInt())
		}
	case *v == 0:
		c.putNil()
	default:
		c.put(msgp.AppendInt64(c.buf, int64(*v)))
	}
}

// Count moves an integer for which zero and absent differ.
func (c *Codec) Count(n *int64, known *bool) {
	switch {
	case c.reading:
		if c.present() {
			*n, *known = c.readInt(), true
		}
	case *known:
		c.put(msgp.AppendInt64(c.buf, *n))
	default:
		c.putNil()
	}
}

func (c *Codec) readInt() int64 {
	n, rest, err := msgp.ReadInt64Bytes(c.buf)
	c.advance(rest, err)
	return n
}

// String moves text.
func (c *Codec) String(v *string) {
	switch {
	case c.reading:
		if c.present() {
			s, rest, err := msgp.ReadStringZC(c.buf)
			c.advance(rest, err)
			*v = msgp.UnsafeString(s)
		}
	case *v == "":
		c.putNil()
	default:
		c.put(msgp.AppendString(c.buf, *v))
	}
}

// Binary moves a byte string.
func (c *Codec) Binary(v *[]byte) {
	switch {
	case c.reading:
		if c.present() {
			b, rest, err := msgp.ReadBytesZC(c.buf)
			c.advance(rest, err)
			*v = b
		}
	case len(*v) == 0:
		c.putNil()
	default:
		c.put(msgp.AppendBytes(c.buf, *v))
	}
}

// ID moves a byte string of fixed length.
func (c *Codec) ID(id []byte) {
	if c.reading {
		var b []byte
		c.Binary(&b)
		if len(b) != 0 && len(b) != len(id) {
			c.Fail(fmt.Errorf("id has %d bytes, want %d", len(b), len(id)))
		}
		copy(id, b)
		return
	}
	for _, b := range id {
		if b != 0 {
			c.put(msgp.AppendBytes(c.buf, id))
			return
		}
	}
	c.putNil()
}

// Bool moves a truth value.
func (c *Codec) Bool(v *bool) {
	switch {
	case c.reading:
		if c.present() {
			b, rest, err := msgp.ReadBoolBytes(c.buf)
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
		if c.present() {
			f, rest, err := msgp.ReadFloat64Bytes(c.buf)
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
