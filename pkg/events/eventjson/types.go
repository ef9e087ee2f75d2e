package eventjson

import (
	"encoding/base64"
	"errors"
	"iter"
	"math"
	"strconv"

	"github.com/spanloom/spanloom/pkg/events"
)

// quotedTypes names the types of the attributes that JSON can hold only as
// text, by their position among all of an event's: bytes, and floats that are not finite.
type quotedTypes map[int]string

const quotedBytes, quotedFloat = "bytes", "float"

var errQuoted = errors.New(`"quoted_types" must be an object as replay writes it`)

// allAttrs numbers an event's own attributes, and then those of its resource, scope, span events and links.
func allAttrs(e *events.Event) iter.Seq2[int, *events.Attr] {
	lists := []events.Attrs{e.Attrs}
	if o := e.OTel; o != nil {
		lists = append(lists, o.Resource, o.ScopeAttrs)
		for _, ev := range o.Events {
			lists = append(lists, ev.Attrs)
		}
		for _, link := range o.Links {
			lists = append(lists, link.Attrs)
		}
	}
	return func(yield func(int, *events.Attr) bool) {
		n := 0
		for _, list := range lists {
			for i := range list {
				if !yield(n, &list[i]) {
					return
				}
				n++
			}
		}
	}
}

func quotedTypesOf(e *events.Event) quotedTypes {
	types := quotedTypes{}
	for n, a := range allAttrs(e) {
		switch v := a.Value; {
		case v.Type() == events.BytesType:
			types[n] = quotedBytes
		case v.Type() == events.FloatType && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
			types[n] = quotedFloat
		}
	}
	return types
}

func (types quotedTypes) restore(e *events.Event) error {
	if len(types) == 0 {
		return nil
	}
	for n, a := range allAttrs(e) {
		switch types[n] {
		case quotedBytes:
			b, err := base64.StdEncoding.DecodeString(a.Value.String())
			if err != nil {
				return errQuoted
			}
			*a = events.Bytes(a.Key, b)
		case quotedFloat:
			f, err := strconv.ParseFloat(a.Value.String(), 64)
			if err != nil {
				return errQuoted
			}
			*a = events.Float(a.Key, f)
		}
	}
	return nil
}
