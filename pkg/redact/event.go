package redact

import (
	"slices"
	"strings"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

// Attributes that state what a Redactor left out.
const (
	attrFailed       = "spanloom.redaction_failed"
	attrDropped      = "spanloom.dropped_attributes"
	attrDroppedItems = "spanloom.dropped_events_and_links"
)

// maxItems bounds a list, and leaves room for what the pipeline adds to it.
const maxItems = events.MaxAttrs - 96

// Event masks and caps everything but the session, which is an address.
func (r *Redactor) Event(e *events.Event) {
	e.CallID = r.Identity(e.CallID)
	r.names((*string)(&e.Kind), &e.Name, &e.Model, &e.Provider, &e.Component, &e.Feature)
	e.Source = r.Source(e.Source)
	r.Body(&e.Body)
}

func (r *Redactor) names(texts ...*string) (changed bool) {
	for _, s := range texts {
		if *s != "" && (len(*s) > maxNameChars || !r.harmless(*s)) {
			changed = update(s, r.Name(*s)) || changed
		}
	}
	return changed
}

// Source returns s, or a masked copy of it.
func (r *Redactor) Source(s *events.Source) *events.Source {
	if s == nil {
		return nil
	}
	masked := *s
	masked.User = r.Identity(s.User)
	if r.names(masked.Texts()...); masked == *s {
		return s
	}
	return new(masked)
}

// Body masks and caps every field. Its payloads are valid JSON afterwards:
// one that was not becomes a string. One that was cut leaves its size.
func (r *Redactor) Body(b *events.Body) {
	if r.custom != nil {
		*b = r.customised(*b)
	}
	b.Inputs = r.payload(b.Inputs, &b.InputSize)
	b.Outputs = r.payload(b.Outputs, &b.OutputSize)
	if b.Error != "" {
		b.Error = r.capped(b.Error, r.maxChars)
	}
	r.names(&b.ErrorType)
	if o := b.OTel; o != nil {
		if lost := max(len(o.Events)-maxItems, 0) + max(len(o.Links)-maxItems, 0); lost > 0 {
			b.Attrs = append(events.Attrs{events.Int(attrDroppedItems, lost)}, b.Attrs...)
		}
		b.OTel = r.otel(o)
	}
	r.attrs(&b.Attrs)
}

func (r *Redactor) customised(b events.Body) (result events.Body) {
	result = events.Body{ErrorType: b.ErrorType, InputSize: b.InputSize, OutputSize: b.OutputSize}
	noteSize(b.Inputs, &result.InputSize)
	noteSize(b.Outputs, &result.OutputSize)
	result.Attrs = events.Attrs{events.Bool(attrFailed, true)}
	if b.Error != "" {
		result.Error = Mask
	}
	defer func() { _ = recover() }() // What it panicked with may quote the payload.
	if b.Attrs = slices.Clone(b.Attrs); b.OTel != nil {
		b.OTel = cloneOTel(*b.OTel)
	}
	if r.custom(&b) != nil {
		return result
	}
	return b
}

func cloneOTel(o events.OTel) *events.OTel {
	o.Resource, o.ScopeAttrs = slices.Clone(o.Resource), slices.Clone(o.ScopeAttrs)
	o.Events, o.Links = slices.Clone(o.Events), slices.Clone(o.Links)
	for i := range o.Events {
		o.Events[i].Attrs = slices.Clone(o.Events[i].Attrs)
	}
	for i := range o.Links {
		o.Links[i].Attrs = slices.Clone(o.Links[i].Attrs)
	}
	return &o
}

func (r *Redactor) payload(payload events.JSON, size *int) events.JSON {
	if payload == "" {
		return ""
	}
	masked := r.json(string(payload), public)
	if masked != string(payload) && (strings.Contains(masked, cutOpen) || strings.Contains(masked, blobLabel)) {
		noteSize(payload, size)
	}
	return events.JSON(masked)
}

func (r *Redactor) json(text string, level secrecy) string {
	return settle(Clean(text), func(text string) string {
		w := walker{r: r, text: text}
		masked, valid := w.run(level)
		if !valid {
			return string(events.Quote(text))
		}
		return cutJSON(rawjson.OneLine(masked), r.maxChars) // So that JSON Lines can carry it byte for byte.
	})
}

// attrs replaces a list with a masked copy if it needs one, and reports whether it did.
func (r *Redactor) attrs(list *events.Attrs) (changed bool) {
	as := *list
	if len(as) > maxItems {
		as, changed = append(as[:maxItems-1:maxItems-1], events.Int(attrDropped, len(as)-maxItems+1)), true
	}
	for i := range as {
		a := &as[i]
		level, known := r.recall(a.Key)
		if known && level == public && r.isPlain(a) {
			continue
		}
		key := a.Key
		if !known {
			key, level = r.learn(key)
		}
		masked := r.value(*a, level)
		if masked.Key = key; key != a.Key {
			masked = r.value(masked, r.secrecyOf(key)) // As the next stage will judge it.
		}
		if masked != *a {
			if !changed {
				as, changed = slices.Clone(as), true
			}
			as[i] = masked
		}
	}
	*list = as
	return changed
}

// isPlain is the quick test that most values pass.
func (r *Redactor) isPlain(a *events.Attr) bool {
	switch v := &a.Value; v.Type() {
	case events.IntType:
		return v.Int() < 1e13 // Too short for a card.
	case events.StringType:
		text := v.String()
		return len(text) <= r.maxChars && r.harmless(text)
	case events.BytesType, events.JSONType:
		return false
	}
	return true
}

func (r *Redactor) value(a events.Attr, level secrecy) events.Attr {
	typ := a.Value.Type()
	if typ == events.IntType && a.Value.Int() >= 1e13 && r.isCard(a.Key, a.Value.String()) {
		level = max(level, secret)
	}
	if typ == events.BoolType || level < secret && (typ == events.IntType || typ == events.FloatType) {
		return a
	}
	text := a.Value.String()
	switch {
	case typ == events.JSONType:
		if masked := r.json(string(a.Value.JSON()), level); masked != text {
			return events.FromJSON(a.Key, events.JSON(masked))
		}
		return a
	case !level.spares(text):
		return events.String(a.Key, r.hide(level, text))
	case typ == events.BytesType && len(text) > r.maxChars:
		return r.value(events.String(a.Key, describe("[binary, ", text)), level)
	case typ == events.BytesType:
		if masked := settle(text, func(s string) string { return r.mask(s, 0) }); masked != text {
			return r.value(events.Bytes(a.Key, []byte(masked)), level)
		}
		return a
	case level != public && hidden(text), r.isNumericID(a.Key, text) && len(text) <= r.maxChars:
		return a
	case len(text) > r.maxChars && holdsJSON(text) && text[0] != '"' && r.maxChars >= minShare && rawjson.Valid(text):
		text = r.json(text, public) // Back ends parse such attributes, so a cut must leave them JSON.
	}
	return events.String(a.Key, r.capped(text, r.maxChars))
}

func (r *Redactor) otel(o *events.OTel) *events.OTel {
	m := *o
	changed := r.names(&m.Name, &m.Scope, &m.ScopeVersion, &m.ScopeSchema, &m.ResourceSchema)
	changed = update(&m.TraceState, r.capped(m.TraceState, DefaultMaxChars)) || changed
	changed = r.attrs(&m.Resource) || changed
	changed = r.attrs(&m.ScopeAttrs) || changed
	changed = updateEach(&m.Events, func(e events.OTelEvent) (events.OTelEvent, bool) {
		name, attrs := update(&e.Name, r.Name(e.Name)), r.attrs(&e.Attrs)
		return e, name || attrs
	}) || changed
	changed = updateEach(&m.Links, func(l events.OTelLink) (events.OTelLink, bool) {
		state, attrs := update(&l.TraceState, r.capped(l.TraceState, DefaultMaxChars)), r.attrs(&l.Attrs)
		return l, state || attrs
	}) || changed
	if !changed {
		return o
	}
	return new(m)
}

func update(s *string, to string) (changed bool) {
	changed, *s = *s != to, to
	return changed
}

// updateEach bounds a list, and replaces it with a copy once edit changes an item.
func updateEach[T any](list *[]T, edit func(T) (T, bool)) (changed bool) {
	if len(*list) > maxItems {
		*list, changed = slices.Clone((*list)[:maxItems]), true
	}
	for i, item := range *list {
		if item, edited := edit(item); edited {
			if !changed {
				*list, changed = slices.Clone(*list), true
			}
			(*list)[i] = item
		}
	}
	return changed
}
