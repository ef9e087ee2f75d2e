// Package wire reads and writes the msgpack records that frames, commit
// records, snapshots and stored traces are made of.
//
// A record is an array of fields by position. A zero field is nil, zero fields
// at the end are left out, and a reader skips fields that it does not know, so
// a format grows by appending. One function lists a record's fields for both
// directions, which keeps its reader and writer from drifting apart:
//
//	func (p *point) fields(c *wire.Codec) {
//		r := c.Begin()
//		c.String(&p.name)
//		wire.Int(c, &p.x)
//		c.End(r)
//	}
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/tinylib/msgp/msgp"
)

const (
	nilByte     = 0xc0
	array16Byte = 0xdc
)

// Codec moves fields to or from a buffer. After the first error, every field reads as absent.
type Codec struct {
	buf     []byte
	err     error
	reading bool
	at      Record
}

// Record is the codec's place in a record, held by the caller from Begin to End.
type Record struct {
	left  int // Reading: fields not yet read.
	count int // Writing: fields written.
	used  int // Writing: fields up to the last that is not zero.
	head  int // Writing: offset of the array header.
	end   int // Writing: offset after the last field that is not zero.
}

// Writer returns a codec that appends to buf.
func Writer(buf []byte) *Codec { return &Codec{buf: buf} }

// Reader returns a codec that reads one value from data into zero-valued fields.
// The strings and byte slices it reads point into data, which must never change afterwards.
func Reader(data []byte) *Codec { return &Codec{buf: data, reading: true, at: Record{left: 1}} }

// Reading reports whether the codec fills fields rather than writes them.
func (c *Codec) Reading() bool { return c.reading }

// Bytes returns what was written.
func (c *Codec) Bytes() []byte { return c.buf }

// Err returns the first error met while reading.
func (c *Codec) Err() error { return c.err }

// Fail stops a reader with err, unless it is nil or the reader has already failed.
func (c *Codec) Fail(err error) {
	if err != nil && c.err == nil {
		c.err, c.buf = err, nil
	}
}

// Begin enters a record.
func (c *Codec) Begin() Record {
	if c.reading {
		n := c.arrayLen()
		outer := c.at
		c.at.left = n
		return outer
	}
	outer := c.at
	c.at = Record{head: len(c.buf)}
	c.buf = append(c.buf, array16Byte, 0, 0)
	return outer
}

// End leaves the record that Begin entered.
func (c *Codec) End(outer Record) {
	if c.reading {
		for c.at.left > 0 && c.err == nil {
			c.Raw()
		}
		c.at = outer
		return
	}
	inner := c.at
	c.at = outer
	if inner.used == 0 {
		c.buf = c.buf[:inner.head]
		c.putNil()
		return
	}
	binary.BigEndian.PutUint16(c.buf[inner.head+1:], uint16(inner.used))
	c.put(c.buf[:inner.end])
}

// Version writes current, or refuses data of a later version. what names the format in the error.
func (c *Codec) Version(what string, current int) {
	v := current
	if c.reading {
		v = 0
	}
	Int(c, &v)
	switch {
	case v > current:
		c.Fail(fmt.Errorf("%s has version %d and this release reads up to %d: upgrade", what, v, current))
	case v < 1:
		c.Fail(errors.New(what + " has no version"))
	}
}

// List moves a slice of at most limit items. It grows as items are read, so a
// length prefix alone allocates little. A reader reuses the capacity of *items.
func List[T any](c *Codec, items *[]T, limit int, fields func(*T, *Codec)) {
	if !c.reading {
		if len(*items) == 0 {
			c.putNil()
			return
		}
		c.buf = msgp.AppendArrayHeader(c.buf, uint32(len(*items)))
		outer := c.at
		for i := range *items {
			fields(&(*items)[i], c)
		}
		c.at = outer
		c.put(c.buf)
		return
	}
	n := c.arrayLen()
	if n > limit {
		c.Fail(fmt.Errorf("list of %d items is over the limit of %d", n, limit))
		return
	}
	list := (*items)[:0]
	if first := min(n, 512); cap(list) < first {
		list = make([]T, 0, first)
	}
	outer := c.at
	for c.at.left = n; c.at.left > 0 && c.err == nil; {
		var zero T
		list = append(list, zero)
		fields(&list[len(list)-1], c)
	}
	c.at, *items = outer, list
}

// Optional moves a record that may be absent.
func Optional[T any](c *Codec, v **T, fields func(*T, *Codec)) {
	switch {
	case c.reading && c.Next() == msgp.NilType:
		c.present()
	case c.reading:
		*v = new(T)
		fields(*v, c)
	case *v == nil:
		c.putNil()
	default:
		fields(*v, c)
	}
}

// Next returns the type of the field that is about to be read.
func (c *Codec) Next() msgp.Type {
	if c.at.left == 0 || c.err != nil {
		return msgp.NilType
	}
	return msgp.NextType(c.buf)
}

// Raw reads the next field without decoding it. It returns nil for an absent field.
func (c *Codec) Raw() []byte {
	if !c.present() {
		return nil
	}
	from := c.buf
	c.advance(msgp.Skip(from))
	return from[:len(from)-len(c.buf)]
}

// PutRaw writes a field that is already msgpack.
func (c *Codec) PutRaw(field []byte) { c.put(append(c.buf, field...)) }

// present steps to the next field and reports whether it holds a value to read.
func (c *Codec) present() bool {
	if c.at.left == 0 || c.err != nil {
		return false
	}
	c.at.left--
	if len(c.buf) > 0 && c.buf[0] == nilByte {
		c.buf = c.buf[1:]
		return false
	}
	return true
}

func (c *Codec) advance(rest []byte, err error) {
	if err != nil {
		c.Fail(err)
		return
	}
	c.buf = rest
}

func (c *Codec) arrayLen() int {
	if !c.present() {
		return 0
	}
	n, rest, err := msgp.ReadArrayHeaderBytes(c.buf)
	c.advance(rest, err)
	return int(n)
}

func (c *Codec) put(buf []byte) {
	c.buf = buf
	c.at.count++
	c.at.used, c.at.end = c.at.count, len(buf)
}

func (c *Codec) putNil() {
	c.buf = append(c.buf, nilByte)
	c.at.count++
}
