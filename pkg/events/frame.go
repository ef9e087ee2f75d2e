package events

import (
	"errors"
	"fmt"

	"github.com/spanloom/spanloom/internal/wire"
)

// A frame is one NATS message: [version, session, sources, heads, bodies].
// Heads and bodies are parallel lists, compressed apart so that a turn can be
// summed up and sampled out without its payloads ever being decompressed.
const frameVersion = 1

// Limits of a frame.
const (
	MaxFrameBytes  = 1000 << 10 // Leaves room for headers under NATS's default of 1 MiB.
	MaxFrameEvents = 1024
	MaxUnpacked    = 16 << 20 // Of the heads, and of the bodies, after decompression.
	MaxAttrs       = 4096     // In one list.
	MaxSessionLen  = 16 << 10 // Bytes.
)

// Frame is a decoded message. Its bodies are decoded on first use. Its strings
// point into the message, which must not change. It is not safe for concurrent use.
type Frame struct {
	Session string
	Heads   []Head
	Size    int // Bytes, once decompressed.

	packedBodies []byte
	bodies       []Body
	bodiesErr    error

	// Memory that Peek reuses.
	codec    wire.Codec
	unpacker wire.Unpacker
	sources  []Source
}

var noSource = &Source{}

// Decode reads a message's heads into f, reusing the memory of f.Heads.
func (f *Frame) Decode(data []byte) error {
	defer f.Keep()
	return f.Peek(data)
}

// Keep leaves the strings and sources of the last Peek valid after the next.
func (f *Frame) Keep() {
	f.unpacker.Keep()
	f.sources = nil
}

// Peek is Decode without allocation. What the heads point to is overwritten by the next call, unless Keep comes first.
func (f *Frame) Peek(data []byte) error {
	f.Session, f.bodies, f.bodiesErr, f.codec = "", nil, nil, *wire.Reader(data)
	c := &f.codec
	r := c.Begin()
	c.Version("frame", frameVersion)
	c.String(&f.Session)
	wire.List(c, &f.sources, MaxFrameEvents, (*Source).Fields)
	packedHeads := c.Raw()
	heads := f.unpacker.Unpack(packedHeads, MaxUnpacked)
	wire.List(heads, &f.Heads, MaxFrameEvents, func(h *Head, c *wire.Codec) {
		var source uint32
		h.fields(c, &source)
		if h.Source = noSource; int(source) < len(f.sources) {
			h.Source = &f.sources[source]
		}
		c.Fail(h.check())
	})
	c.Fail(heads.Err())
	f.packedBodies = c.Raw()
	f.Size = wire.UnpackedSize(packedHeads) + wire.UnpackedSize(f.packedBodies)
	c.End(r)
	if len(f.Session) > MaxSessionLen {
		c.Fail(fmt.Errorf("session id is over the limit of %d bytes", MaxSessionLen))
	}
	if c.Err() != nil {
		f.Heads = f.Heads[:0]
		return fmt.Errorf("decode frame: %w", c.Err())
	}
	return nil
}

// Body returns the body that goes with Heads[i]. If the bodies cannot be
// decoded it returns an empty one beside the error.
func (f *Frame) Body(i int) (*Body, error) {
	if f.packedBodies != nil {
		c := new(wire.Unpacker).Unpack(f.packedBodies, MaxUnpacked)
		wire.List(c, &f.bodies, len(f.Heads), (*Body).Fields)
		if f.packedBodies = nil; c.Err() != nil {
			f.bodies, f.bodiesErr = nil, fmt.Errorf("decode frame's bodies: %w", c.Err())
		}
	}
	if i >= len(f.bodies) {
		return &Body{}, f.bodiesErr
	}
	return &f.bodies[i], nil
}

// Decode reads every event of a message.
func Decode(data []byte) ([]Event, error) {
	var f Frame
	if err := f.Decode(data); err != nil {
		return nil, err
	}
	list := make([]Event, len(f.Heads))
	for i := range list {
		body, err := f.Body(i)
		if err != nil {
			return nil, err
		}
		list[i] = Event{f.Session, f.Heads[i], *body}
	}
	return list, nil
}

// WithoutBodies returns a copy of a message that has decoded, in which every body is empty.
func WithoutBodies(data []byte) []byte {
	from := wire.Reader(data)
	from.Begin()
	fields := [...][]byte{from.Raw(), from.Raw(), from.Raw(), from.Raw()} // Up to the heads.
	const room = 8                                                        // For the array's header, and nils.
	to := wire.Writer(make([]byte, 0, len(fields[0])+len(fields[1])+len(fields[2])+len(fields[3])+room))
	r := to.Begin()
	for _, field := range fields {
		if !to.Absent(field == nil) {
			to.PutRaw(field)
		}
	}
	to.End(r)
	return to.Bytes()
}

// check settles the values that a newer or careless publisher may send.
func (h *Head) check() error {
	if h.Kind == "" {
		return errors.New("event has no kind")
	}
	h.Kind = ParseKind(string(h.Kind))
	h.Type, h.Status, h.Risk = min(h.Type, Custom), min(h.Status, Error), min(h.Risk, Destructive)
	return nil
}

func (h *Head) fields(c *wire.Codec, source *uint32) {
	r := c.Begin()
	c.String((*string)(&h.Kind))
	wire.Int(c, &h.Time)
	c.ID(h.Trace[:])
	c.ID(h.Span[:])
	if c.Done() { // As on most closing events.
		c.End(r)
		return
	}
	c.ID(h.Parent[:])
	wire.Int(c, source)
	wire.Int(c, &h.Iteration)
	wire.Int(c, &h.Type)
	wire.Int(c, &h.Status)
	c.String(&h.Name)
	c.String(&h.CallID)
	wire.Int(c, &h.Risk)
	wire.Int(c, &h.Marks)
	wire.Int(c, &h.Count)
	if !c.Done() { // Mostly for model calls.
		h.Usage.Fields(c)
		c.String(&h.Model)
		c.String(&h.Provider)
		c.String(&h.Component)
		c.String(&h.Feature)
		wire.Int(c, &h.FirstToken)
		wire.Int(c, &h.Duration)
	}
	c.End(r)
}

// Fields lists the wire form. It is for the other packages of this module.
func (b *Body) Fields(c *wire.Codec) {
	r := c.Begin()
	b.Attrs.fields(c)
	c.String((*string)(&b.Inputs))
	c.String((*string)(&b.Outputs))
	wire.Int(c, &b.InputSize)
	wire.Int(c, &b.OutputSize)
	c.String(&b.Error)
	c.String(&b.ErrorType)
	wire.Optional(c, &b.OTel, (*OTel).fields)
	c.End(r)
}

// Fields lists the wire form. It is for the other packages of this module.
func (s *Source) Fields(c *wire.Codec) {
	r := c.Begin()
	c.String(&s.Agent)
	c.String(&s.User)
	c.String(&s.Service)
	c.String(&s.Environment)
	c.String(&s.Instance)
	c.String(&s.Runtime)
	wire.Int(c, &s.Origin)
	c.End(r)
}
