package wire

import (
	"fmt"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/tinylib/msgp/msgp"
)

// Below this size, compression saves less than its header costs.
const minPacked = 128

var scratch = sync.Pool{New: func() any { return new(packer) }}

type packer struct {
	plain  Codec
	packed []byte
}

// Pack writes one array as a field. If that makes it smaller, the field is
// instead a bin that holds the array in Snappy's block format.
func (c *Codec) Pack(write func(*Codec)) {
	p := scratch.Get().(*packer)
	defer scratch.Put(p)
	p.plain = *Writer(p.plain.buf[:0])
	write(&p.plain)
	plain := p.plain.buf
	if len(plain) >= minPacked {
		p.packed = s2.EncodeSnappy(p.packed[:cap(p.packed)], plain)
		if len(p.packed) < len(plain) {
			c.Binary(&p.packed)
			return
		}
	}
	c.PutRaw(plain)
}

// An Unpacker keeps no more than this for the next field.
const maxSpare = 64 << 10

// Unpacker reads fields that Pack wrote and Raw read, each into the memory of the one before.
type Unpacker struct {
	codec Codec
	spare []byte
}

// Unpack returns a reader for a field. It refuses one that would grow past limit bytes, before
// allocating. The reader, and the strings that it reads, are valid until the next call.
func (u *Unpacker) Unpack(field []byte, limit int) *Codec {
	c := &u.codec
	if *c = *Reader(field); field == nil {
		c.at.next = 0
	}
	if c.Next() != msgp.BinType {
		return c
	}
	var packed []byte
	c.Binary(&packed)
	if n, err := s2.DecodedLen(packed); err == nil && n > limit {
		c.Fail(fmt.Errorf("%d bytes after decompression is over the limit of %d", n, limit))
		return c
	}
	plain, err := s2.Decode(u.spare, packed)
	if err != nil {
		c.Fail(fmt.Errorf("decompress: %w", err))
		return c
	}
	if *c = *Reader(plain); cap(plain) <= maxSpare {
		u.spare = plain
	}
	return c
}

// Keep leaves the strings that have been read valid for ever.
func (u *Unpacker) Keep() { u.spare = nil }

// UnpackedSize returns how many bytes Unpack would make of a field.
func UnpackedSize(field []byte) int {
	if msgp.NextType(field) != msgp.BinType {
		return len(field)
	}
	packed, _, _ := msgp.ReadBytesZC(field) // Unpack reports what is wrong with it.
	n, _ := s2.DecodedLen(packed)
	return n
}

// Packed moves a compressed field in either direction.
func (c *Codec) Packed(limit int, fields func(*Codec)) {
	if !c.reading {
		c.Pack(fields)
		return
	}
	inner := new(Unpacker).Unpack(c.Raw(), limit)
	fields(inner)
	c.Fail(inner.err)
}
