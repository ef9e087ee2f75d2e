package tracer

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
)

// form says what the sender has yet to do to a payload. Strings cannot change,
// so even quoting and counting them is left until they are off the caller.
type form uint8

const (
	asJSON  form = iota
	toQuote      // Plain text.
	toCount      // Text of which only the size is wanted.
)

func (f form) settle(payload *events.JSON, size *int) {
	switch f {
	case toQuote:
		*payload = events.Quote(string(*payload))
	case toCount:
		*payload, *size = "", utf8.RuneCountInString(string(*payload))
	}
}

func (n *node) settlePayloads() {
	n.input.settle(&n.Inputs, &n.InputSize)
	n.output.settle(&n.Outputs, &n.OutputSize)
	n.input, n.output = asJSON, asJSON
}

// payloadPolicy knows ahead which payloads the capture policy keeps, so that the others are never copied.
type payloadPolicy struct {
	inputs, outputs [events.Custom + 1]bool
	maxBytes        int
}

func newPayloadPolicy(capture redact.Capture, maxBytes int) payloadPolicy {
	p := payloadPolicy{maxBytes: maxBytes}
	for typ := events.Turn; typ <= events.Custom; typ++ {
		probe := events.Event{Head: events.Head{Kind: kinds[typ].opens, Type: typ}, Body: events.Body{Inputs: "0", Outputs: "0"}}
		capture.Apply(&probe)
		p.inputs[typ], p.outputs[typ] = probe.Inputs != "", probe.Outputs != ""
	}
	return p
}

// Above this, text that will be dropped is counted at once rather than held in the queue.
const maxHeldToCount = 16 << 10

// take returns a snapshot of v, or only its size in characters if it is not to be kept.
func (p *payloadPolicy) take(v any, keep bool) (payload events.JSON, size int, f form) {
	w := snapshot{}
	if keep {
		w.room = p.maxBytes
	}
	var text string
	switch v := v.(type) {
	case nil:
		return "", 0, asJSON
	case string:
		text, f = v, toQuote
	case events.JSON:
		text = string(v)
	case json.RawMessage:
		w.add(v)
		return w.text, w.chars, asJSON
	case []byte:
		w.add(v)
		if text, f = string(w.text), toQuote; text == "" {
			return "", w.chars, asJSON
		}
	default:
		w = marshal(v, w.room)
		return w.text, w.chars, asJSON
	}
	switch {
	case keep && len(text) <= p.maxBytes:
		return events.JSON(text), 0, f
	case len(text) <= min(maxHeldToCount, p.maxBytes):
		return events.JSON(text), 0, toCount
	}
	return "", utf8.RuneCountInString(text), asJSON
}

// snapshot holds a copy of a text if there is room for it, and else its size.
type snapshot struct {
	room  int
	text  events.JSON
	chars int
}

func (s *snapshot) add(p []byte) {
	if len(p) <= s.room {
		s.text = events.JSON(p)
		return
	}
	for range string(p) { // utf8.RuneCount would copy p.
		s.chars++
	}
}

// Write takes a json.Encoder's only write: the value and a newline.
func (s *snapshot) Write(p []byte) (int, error) {
	s.add(p[:len(p)-1])
	return len(p), nil
}

func marshal(v any, room int) (result snapshot) {
	// The cause is left out: it could quote the value, in a form that masking would not know.
	defer func() {
		if recover() != nil || result.text == "" && result.chars == 0 {
			result.text = events.Quote(fmt.Sprintf("(a %T that cannot be marshalled)", v))
		}
	}()
	w := &snapshot{room: room}
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v)
	return *w
}

// JSONAttr returns an attribute that holds v as JSON, for a list or an object.
func JSONAttr(key string, v any) events.Attr {
	return events.FromJSON(key, marshal(v, events.MaxUnpacked).text)
}

// shrink frees an event of whatever makes it larger than limit, so that it cannot push the others out of the queue.
func (n *node) shrink(limit int) {
	size := n.Size()
	short := limit / 32
	for _, s := range append(n.Texts(), &n.Error, &n.ErrorType) {
		if len(*s) > short {
			*s = strings.Clone((*s)[:short])
		}
	}
	if len(n.Inputs)+len(n.Outputs) > limit/2 {
		toCount.settle(&n.Inputs, &n.InputSize)
		toCount.settle(&n.Outputs, &n.OutputSize)
		n.input, n.output = asJSON, asJSON
	}
	attrs, room := events.Attrs{events.Int(events.AttrCut, size)}, limit/4
	for _, a := range n.Attrs {
		if size := attrBytes + len(a.Key) + len(a.Value.String()); size <= min(short, room) {
			attrs, room = append(attrs, a), room-size
		}
	}
	n.Attrs = attrs
}
