package events

import (
	"bytes"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/spanloom/spanloom/internal/wire"
)

// AttrCut is set on an event whose payload did not fit in a frame. It holds the payload's size in bytes.
const AttrCut = "spanloom.cut_bytes"

// Encode returns the frames that hold events, in order. The events must share
// a session of at most MaxSessionLen bytes. An event that is too large for a
// frame of its own loses its payload, and keeps its place, status and usage.
func Encode(events []Event) (frames [][]byte) {
	enc := encoders.Get().(*Encoder)
	defer encoders.Put(enc)
	for frame := range enc.Frames(events) {
		frames = append(frames, bytes.Clone(frame))
		enc.Reset()
	}
	return frames
}

var encoders = sync.Pool{New: func() any { return new(Encoder) }}

// Encoder makes frames in memory that it uses again. The zero Encoder is ready. It is not safe for concurrent use.
type Encoder struct {
	buf     []byte
	codec   wire.Codec
	sources sourceTable
}

// Frames yields what [Encode] returns. The frames are valid until Reset.
func (enc *Encoder) Frames(events []Event) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := events; len(rest) > 0; {
			n := min(len(rest), MaxFrameEvents)
			frame := enc.frame(rest[:n])
			for frame == nil && n > 1 {
				n /= 2
				frame = enc.frame(rest[:n])
			}
			if frame == nil {
				frame = enc.frame([]Event{rest[0].stripped()})
			}
			if rest = rest[n:]; !yield(frame) {
				return
			}
		}
	}
}

// Reset takes back the memory of the frames made so far, and keeps no more than a large frame needs.
func (enc *Encoder) Reset() {
	if enc.buf = enc.buf[:0]; cap(enc.buf) > 2*MaxFrameBytes {
		enc.buf = nil
	}
}

// frame returns nil if the events do not fit in one.
func (enc *Encoder) frame(events []Event) []byte {
	sources := &enc.sources
	defer sources.reset()
	size := 0
	for i := range events {
		if size += events[i].Size(); size > MaxUnpacked/2 || !events[i].listsFit() {
			return nil
		}
		sources.index(events[i].Source)
	}
	c := &enc.codec
	*c = *wire.Writer(enc.buf)
	r := c.Begin()
	c.Version("frame", frameVersion)
	c.String(&events[0].Session)
	wire.List(c, &sources.list, 0, (*Source).Fields)
	c.Pack(func(c *wire.Codec) {
		wire.List(c, &events, 0, func(e *Event, c *wire.Codec) {
			source := sources.index(e.Source)
			e.Head.fields(c, &source)
		})
	})
	c.Pack(func(c *wire.Codec) {
		wire.List(c, &events, 0, func(e *Event, c *wire.Codec) { e.Body.Fields(c) })
	})
	c.End(r)
	buf := c.Bytes()
	*c = wire.Codec{}
	frame := slices.Clip(buf[len(enc.buf):])
	if len(frame) > MaxFrameBytes {
		return nil
	}
	enc.buf = buf
	return frame
}

// sourceTable numbers the distinct sources of a frame.
type sourceTable struct {
	list      []Source
	last      *Source
	lastIndex uint32
}

func (t *sourceTable) reset() {
	clear(t.list)
	*t = sourceTable{list: t.list[:0]}
}

func (t *sourceTable) index(s *Source) uint32 {
	if s == nil {
		s = noSource
	}
	if s != t.last {
		i := slices.Index(t.list, *s)
		if i < 0 {
			i, t.list = len(t.list), append(t.list, *s)
		}
		t.last, t.lastIndex = s, uint32(i)
	}
	return t.lastIndex
}

// Size estimates the bytes that the event takes before compression.
func (e *Event) Size() int {
	n := 96 + len(e.Kind) + len(e.Name) + len(e.CallID) + len(e.Model) + len(e.Provider) + len(e.Component) + len(e.Feature) +
		len(e.Inputs) + len(e.Outputs) + len(e.Error) + len(e.ErrorType) + e.Attrs.size()
	if o := e.OTel; o != nil {
		n += 64 + len(o.Name) + len(o.TraceState) + len(o.Scope) + o.Resource.size() + o.ScopeAttrs.size()
		for _, ev := range o.Events {
			n += 16 + len(ev.Name) + ev.Attrs.size()
		}
		for _, link := range o.Links {
			n += 32 + len(link.TraceState) + link.Attrs.size()
		}
	}
	return n
}

func (as Attrs) size() int {
	n := 12 * len(as)
	for i := range as {
		n += len(as[i].Key) + len(as[i].Value.text)
	}
	return n
}

// listsFit reports whether a reader would accept the body's lists.
func (b *Body) listsFit() bool {
	longest := len(b.Attrs)
	if o := b.OTel; o != nil {
		longest = max(longest, len(o.Resource), len(o.ScopeAttrs), len(o.Events), len(o.Links))
		for _, ev := range o.Events {
			longest = max(longest, len(ev.Attrs))
		}
		for _, link := range o.Links {
			longest = max(longest, len(link.Attrs))
		}
	}
	return longest <= MaxAttrs
}

// stripped returns the event without what can be large.
func (e Event) stripped() Event {
	const shortText, fewAttrs = 1024, 128
	attrs := Attrs{Int(AttrCut, e.Size())}
	for _, a := range e.Attrs {
		if len(a.Key)+len(a.Value.text) <= shortText && len(attrs) < fewAttrs {
			attrs = append(attrs, a)
		}
	}
	e.Body = Body{
		Attrs: attrs, Error: e.Error, ErrorType: e.ErrorType,
		InputSize: max(e.InputSize, len(e.Inputs)), OutputSize: max(e.OutputSize, len(e.Outputs)),
	}
	var source Source
	if e.Source != nil {
		source = *e.Source
	}
	e.Source = &source
	texts := append(e.Head.Texts(), source.Texts()...)
	for _, s := range append(texts, &source.User, &e.Error, &e.ErrorType) {
		*s = strings.ToValidUTF8((*s)[:min(len(*s), shortText)], "")
	}
	return e
}

// Texts returns the head's free text, for code that treats all of it alike.
func (h *Head) Texts() []*string {
	return []*string{(*string)(&h.Kind), &h.Name, &h.CallID, &h.Model, &h.Provider, &h.Component, &h.Feature}
}

// Texts returns the source's free text apart from User, which is an identity.
func (s *Source) Texts() []*string {
	return []*string{&s.Agent, &s.Service, &s.Environment, &s.Instance, &s.Runtime}
}
