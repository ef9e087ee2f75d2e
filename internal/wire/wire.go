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
	"slices"

	"github.com/tinylib/msgp/msgp"
)

// The first bytes of the forms that are common enough to be read in place. The library reads the rest.
const (
	fixArrayByte = 0x90
	fixStrByte   = 0xa0
	nilByte      = 0xc0
	bin8Byte     = 0xc4
	array16Byte  = 0xdc
)

// Codec moves fields to or from a buffer. After the first error, every field reads as absent.
type Codec struct {
	buf     []byte
	pos     int // Reading: the offset of the next field.
	at      Record
	err     error
	reading bool
}

// Record is the codec's place in a record, held by the caller from Begin to End.
// It has no more than four fields, so that it travels in registers.
type Record struct {
	// next is, reading, how many fields are left, and writing, the number of the next one, from 1.
	next int
	used int // Writing: fields up to the last that is not zero.
	head int // Writing: offset of the array header.
	end  int // Writing: offset after the last field that is not zero.
}

// Writer returns a codec that appends to buf.
func Writer(buf []byte) *Codec { return &Codec{buf: buf, at: Record{next: 1}} }

// Reader returns a codec that reads one value from data into zero-valued fields.
// The strings and byte slices it reads point into data, which must never change afterwards.
func Reader(data []byte) *Codec { return &Codec{buf: data, reading: true, at: Record{next: 1}} }

// Reading reports whether the codec fills fields rather than writes them.
func (c *Codec) Reading() bool { return c.reading }

// Bytes returns what was written.
func (c *Codec) Bytes() []byte { return c.buf }

// Err returns the first error met while reading.
func (c *Codec) Err() error { return c.err }

// Fail stops a reader with err, unless it is nil or the reader has already failed.
func (c *Codec) Fail(err error) {
	if err != nil && c.err == nil {
		c.err, c.buf, c.pos = err, nil, 0
	}
}

// Begin enters a record.
func (c *Codec) Begin() Record {
	if c.reading {
		n := c.arrayLen()
		outer := Record{next: c.at.next}
		c.at.next = n
		return outer
	}
	outer := c.at
	c.at = Record{next: 1, head: len(c.buf)}
	c.buf = append(c.buf, array16Byte, 0, 0)
	return outer
}

// End leaves the record that Begin entered.
func (c *Codec) End(outer Record) {
	if c.reading {
		for c.at.next > 0 {
			c.Raw()
		}
		c.at.next = outer.next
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
	c.buf = c.buf[:inner.end]
	c.wrote()
}

// Done reports whether a reader has reached the end of its record, so that the fields to come are all absent.
func (c *Codec) Done() bool { return c.at.next == 0 }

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
		c.wrote()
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
	outer := c.at.next
	for c.at.next = n; c.at.next > 0 && c.err == nil; {
		list = slices.Grow(list, 1)[:len(list)+1]
		clear(list[len(list)-1:])
		fields(&list[len(list)-1], c)
	}
	c.at.next, *items = outer, list
}

// Optional moves a record that may be absent.
func Optional[T any](c *Codec, v **T, fields func(*T, *Codec)) {
	if c.Absent(*v == nil) {
		return
	}
	if c.reading {
		*v = new(T)
	}
	fields(*v, c)
}

// Absent moves the next field if it is absent, which for a writer is when its value is zero, and reports whether it was.
func (c *Codec) Absent(zero bool) bool {
	if !c.reading {
		if zero {
			c.putNil()
		}
		return zero
	}
	if c.at.next > 0 && c.pos < len(c.buf) && c.buf[c.pos] != nilByte {
		return false
	}
	c.lead()
	return true
}

// Next returns the type of the field that is about to be read.
func (c *Codec) Next() msgp.Type {
	if c.at.next == 0 || c.err != nil {
		return msgp.NilType
	}
	return msgp.NextType(c.rest())
}

// Raw reads the next field without decoding it. It returns nil for an absent field.
func (c *Codec) Raw() []byte {
	if c.lead() == nilByte {
		return nil
	}
	from := c.pos
	if c.advance(msgp.Skip(c.rest())); c.err != nil {
		return nil
	}
	return c.buf[from:c.pos]
}

// PutRaw writes a field that is already msgpack.
func (c *Codec) PutRaw(field []byte) { c.put(append(c.buf, field...)) }

// lead steps to the next field and returns its first byte. For a field that is absent it returns nilByte, and has passed it.
func (c *Codec) lead() byte {
	if c.at.next == 0 {
		return nilByte
	}
	if c.pos >= len(c.buf) {
		c.stop()
		return nilByte
	}
	c.at.next--
	lead := c.buf[c.pos]
	if lead == nilByte {
		c.pos++
	}
	return lead
}

func (c *Codec) stop() {
	if c.at.next = 0; c.err == nil {
		c.err = msgp.ErrShortBytes
	}
}

// rest returns what is left to read, for the library.
func (c *Codec) rest() []byte { return c.buf[c.pos:] }

// advance takes the library's word for how far it has read.
func (c *Codec) advance(rest []byte, err error) {
	c.pos = len(c.buf) - len(rest)
	c.Fail(err)
}

func (c *Codec) arrayLen() int {
	switch lead := c.lead(); {
	case lead == nilByte:
		return 0
	case lead == array16Byte && c.pos+3 <= len(c.buf):
		c.pos += 3
		return int(binary.BigEndian.Uint16(c.buf[c.pos-2:]))
	case lead&0xf0 == fixArrayByte:
		c.pos++
		return int(lead & 0x0f)
	}
	n, rest, err := msgp.ReadArrayHeaderBytes(c.rest())
	c.advance(rest, err)
	return int(n)
}

func (c *Codec) put(buf []byte) {
	c.buf = buf
	c.wrote()
}

// wrote counts a field that is not zero.
func (c *Codec) wrote() {
	c.at.used, c.at.end = c.at.next, len(c.buf)
	c.at.next++
}

func (c *Codec) putNil() {
	c.buf = append(c.buf, nilByte)
	c.at.next++
}
