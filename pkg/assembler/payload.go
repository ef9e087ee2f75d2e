package assembler

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// How much of the first failure's text a summary holds, in bytes.
const summaryErrorLen = 256

// loadPayloads decodes the events' bodies into the spans, and masks what publishers did not.
func (b *builder) loadPayloads() {
	if b.loaded {
		return
	}
	b.loaded = true
	spans := b.trace.Spans
	for i := range spans { // Tally has moved them.
		b.byID[spans[i].ID] = int32(i)
	}
	for _, it := range b.order {
		if it.frame.Keep(); it.node == none { // From here on the spans may outlive the builder.
			continue
		}
		s := &spans[b.byID[b.nodes[it.node].id]]
		body, err := it.frame.Body(int(it.index))
		if err != nil {
			s.Flags |= trace.BadPayload
			b.trace.Flags |= trace.BadPayload
		}
		if it.rule.Role == events.Annotates {
			s.Annotations = append(s.Annotations, b.annotation(it, body))
		} else {
			mergeBody(&s.Body, body, it == b.nodes[it.node].finish)
		}
		if it.Kind == events.PermissionDenied {
			s.ErrorType = cmp.Or(s.ErrorType, string(it.Kind))
		}
	}

	var raw, masked *events.Source
	var failed *trace.Span
	for i := range spans {
		s := &spans[i]
		if s.Source != raw {
			raw, masked = s.Source, b.redactor.Source(s.Source)
		}
		s.Source = masked
		b.maskSpan(s)
		if s.Status == events.Error && s.Error != "" && (failed == nil || s.End < failed.End) {
			failed = s
		}
	}
	if failed != nil {
		b.trace.Error = strings.ToValidUTF8(failed.Error[:min(len(failed.Error), summaryErrorLen)], "")
	}
}

func (b *builder) annotation(it *item, body *events.Body) trace.Annotation {
	a := trace.Annotation{Kind: events.Kind(b.redactor.Name(string(it.Kind))), Time: it.Time, Name: b.redactor.Name(it.Name), Body: *body}
	b.redactor.Body(&a.Body)
	return a
}

func (b *builder) maskSpan(s *trace.Span) {
	r := b.redactor
	for _, text := range [...]*string{&s.Name, &s.Model, &s.Provider, &s.Component, &s.Feature} {
		*text = b.maskName(*text)
	}
	s.CallID = r.Identity(s.CallID)
	if s.Risk != 0 {
		s.Attrs = mergeAttrs(s.Attrs, events.Attrs{events.String(events.AttrRisk, s.Risk.String())})
	}
	r.Body(&s.Body)
}

// mergeBody adds an event's body to a span's. The first to give a field wins,
// except that the outcome comes from the finish that decided it.
func mergeBody(to, from *events.Body, decisive bool) {
	if to.Inputs == "" && (from.Inputs != "" || to.InputSize == 0) {
		to.Inputs, to.InputSize = from.Inputs, from.InputSize
	}
	if (from.Outputs != "" || from.OutputSize != 0) && (to.Outputs == "" || decisive && from.Outputs != "") {
		to.Outputs, to.OutputSize = from.Outputs, from.OutputSize
	}
	if decisive {
		to.Error, to.ErrorType, to.OTel = cmp.Or(from.Error, to.Error), cmp.Or(from.ErrorType, to.ErrorType), cmp.Or(from.OTel, to.OTel)
	} else {
		to.Error, to.ErrorType, to.OTel = cmp.Or(to.Error, from.Error), cmp.Or(to.ErrorType, from.ErrorType), cmp.Or(to.OTel, from.OTel)
	}
	to.Attrs = mergeAttrs(to.Attrs, from.Attrs)
}

// mergeAttrs returns old with newer laid over it, and changes neither.
func mergeAttrs(old, newer events.Attrs) events.Attrs {
	if len(old) == 0 {
		return newer
	}
	if len(newer) == 0 {
		return old
	}
	replaced := func(a events.Attr) bool { _, ok := newer.Get(a.Key); return ok }
	if len(newer) > 32 {
		keys := make(map[string]bool, len(newer))
		for _, a := range newer {
			keys[a.Key] = true
		}
		replaced = func(a events.Attr) bool { return keys[a.Key] }
	}
	merged := append(make(events.Attrs, 0, len(old)+len(newer)), old...)
	merged = append(slices.DeleteFunc(merged, replaced), newer...)
	return merged[:min(len(merged), events.MaxAttrs)]
}
