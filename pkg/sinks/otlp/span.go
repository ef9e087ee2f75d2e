package otlp

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spanloom/spanloom/internal/dialect"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Limits on a span that was too large.
const (
	shrunkValueBytes = 256
	shrunkListLen    = 64
)

// encoder writes spans as protobuf.
type encoder struct {
	otlpwire.Writer
	profile   profile
	content   Content
	shrinking bool
	items     []item
	own       events.Attrs // Those of the span in hand, which beat the ones that we derive.
	ownKeys   uint64       // Has the bit of each of their keys, which spares most searches.
	common    []byte       // The attributes that the spans of commonOf share.
	commonOf  *trace.Result
}

// exportedID keeps a placeholder from taking the id of the span that it stands
// for: some back ends would ignore the real one if it came later.
func exportedID(s *trace.Span) events.SpanID {
	if s.Flags.Has(trace.Placeholder) {
		return derivedID(s, "placeholder")
	}
	return s.ID
}

func derivedID(s *trace.Span, purpose string) events.SpanID {
	sum := sha256.Sum256(slices.Concat(s.Trace[:], s.ID[:], []byte(purpose)))
	return events.SpanID(sum[:8])
}

// place returns the service, environment and instance of a span, or else of its trace.
func (it *item) place() [3]string {
	s, r := it.span(), it.result
	return [3]string{cmp.Or(s.Service, r.Service, r.Agent, "unknown_service"), cmp.Or(s.Environment, r.Environment), cmp.Or(s.Instance, r.Instance)}
}

// sameOrigin reports whether two spans have one resource and one scope.
func sameOrigin(a, b *item) bool {
	x, y := a.span().OTel, b.span().OTel
	if x == nil || y == nil {
		return x == y && a.place() == b.place()
	}
	return x.Scope == y.Scope && x.ScopeVersion == y.ScopeVersion && x.ScopeSchema == y.ScopeSchema &&
		x.ResourceSchema == y.ResourceSchema && slices.Equal(x.Resource, y.Resource) && slices.Equal(x.ScopeAttrs, y.ScopeAttrs)
}

func (e *encoder) resource(it *item) {
	start := e.Begin(otlpwire.GroupOwner)
	if o := it.span().OTel; o != nil {
		e.attrs(otlpwire.ResourceAttrs, o.Resource, nil)
		e.End(start)
		e.Text(otlpwire.GroupSchema, o.ResourceSchema)
		return
	}
	place := it.place()
	for i, key := range []string{"service.name", "deployment.environment.name", "service.instance.id"} {
		if place[i] != "" {
			e.attr(otlpwire.ResourceAttrs, events.String(key, place[i]))
		}
	}
	e.End(start)
}

func (e *encoder) scope(it *item) {
	o := cmp.Or(it.span().OTel, &events.OTel{Scope: userAgent})
	start := e.Begin(otlpwire.GroupOwner)
	e.Text(otlpwire.ScopeName, o.Scope)
	e.Text(otlpwire.ScopeVersion, o.ScopeVersion)
	e.attrs(otlpwire.ScopeAttrs, o.ScopeAttrs, nil)
	e.End(start)
	e.Text(otlpwire.GroupSchema, o.ScopeSchema)
}

func (e *encoder) span(it *item) {
	s := it.span()
	start := e.Begin(otlpwire.GroupList)
	e.Bytes(otlpwire.SpanTrace, it.result.ID[:])
	if it.isAmendment() {
		e.amendment(it)
	} else {
		e.whole(it)
	}
	e.status(s)
	e.End(start)
}

func (e *encoder) whole(it *item) {
	s := it.span()
	body := e.allowed(s.Body)
	otel := events.OTel{Kind: conventionOf(s.Type).kind}
	if body.OTel != nil {
		otel = *body.OTel
	} else {
		otel.Name = spanName(s)
	}
	parent := it.parent
	if remote := s.RemoteParent; parent.IsZero() && !remote.IsZero() {
		if e.profile.needsRoot {
			otel.Links = append(slices.Clip(otel.Links), events.OTelLink{Trace: it.result.ID, Span: remote})
		} else {
			parent, otel.Flags = remote, otel.Flags|otlpwire.FlagKnowsRemote|otlpwire.FlagRemote
		}
	}
	e.head(exportedID(s), parent, &otel, s.Start, s.End)

	if e.setOwn(body.Attrs); !it.counts && slices.ContainsFunc(e.own, isUsage) {
		e.setOwn(slices.DeleteFunc(slices.Clone(e.own), isUsage))
	}
	e.attrs(otlpwire.SpanAttrs, e.own, &body)
	e.describe(it)
	e.putCount("spanloom.input_chars", body.InputSize)
	e.putCount("spanloom.output_chars", body.OutputSize)
	if s.OTel == nil {
		e.payloads(s, &body)
	}
	for _, ev := range shortened(e, otel.Events) {
		e.event(ev, &body)
	}
	for _, note := range shortened(e, s.Annotations) {
		e.annotation(note)
	}
	for _, link := range shortened(e, otel.Links) {
		start := e.Begin(otlpwire.SpanLinks)
		e.Bytes(otlpwire.LinkTrace, link.Trace[:])
		e.Bytes(otlpwire.LinkSpan, link.Span[:])
		e.Text(otlpwire.LinkState, link.TraceState)
		e.attrs(otlpwire.LinkAttrs, link.Attrs, nil)
		e.End(start)
	}
}

func (e *encoder) setOwn(attrs events.Attrs) {
	e.own, e.ownKeys = attrs, 0
	for i := range attrs {
		e.ownKeys |= keyBit(attrs[i].Key)
	}
}

func keyBit(key string) uint64 { return 1 << (len(key) % 64) }

func isUsage(a events.Attr) bool { return dialect.IsUsage(a.Key) }

// amendment writes a span's new outcome as a child, because some back ends never replace a span.
func (e *encoder) amendment(it *item) {
	s := it.span()
	otel := events.OTel{Name: "amended: " + s.Status.String(), Kind: otlpwire.KindInternal}
	e.head(derivedID(s, "revision "+strconv.Itoa(it.result.Revision)), s.ID, &otel, s.End, s.End)
	e.setOwn(nil)
	e.putText("spanloom.amends", s.ID.String())
	if it.counts && s.Usage.Known() {
		e.putText(keyOpenInferenceKind, conventionOf(s.Type).openInference)
		e.putText("gen_ai.request.model", s.Model)
		e.usage(standardUsage, s.Usage)
	} else {
		e.putText(keyOpenInferenceKind, conventionOf(events.Custom).openInference)
	}
	e.describeTrace(it)
}

func (e *encoder) head(id, parent events.SpanID, o *events.OTel, start, end events.Time) {
	e.Bytes(otlpwire.SpanID, id[:])
	e.Text(otlpwire.SpanState, o.TraceState)
	if !parent.IsZero() {
		e.Bytes(otlpwire.SpanParent, parent[:])
	}
	e.Text(otlpwire.SpanName, o.Name)
	e.Varint(otlpwire.SpanKind, uint64(o.Kind))
	e.Fixed64(otlpwire.SpanStart, uint64(max(start, 0)))
	e.Fixed64(otlpwire.SpanEnd, uint64(max(end, 0)))
	if o.Flags != 0 {
		e.Fixed32(otlpwire.SpanFlags, o.Flags)
	}
}

func failed(s *trace.Span) bool { return s.Status == events.Error || s.Status == events.Abandoned }

func (e *encoder) status(s *trace.Span) {
	start := e.Begin(otlpwire.SpanStatus)
	switch {
	case failed(s):
		message := s.Error
		if s.Status == events.Abandoned {
			message = cmp.Or(message, "the agent went silent while this was running")
		}
		e.Text(otlpwire.StatusMessage, message)
		e.Varint(otlpwire.StatusCode, otlpwire.CodeError)
	case s.OTel != nil && s.OTel.StatusCode == otlpwire.CodeOK:
		e.Varint(otlpwire.StatusCode, otlpwire.CodeOK)
	}
	e.End(start)
}

func (e *encoder) annotation(note trace.Annotation) {
	body := e.allowed(note.Body)
	attrs := slices.Clip(body.Attrs)
	for _, a := range []events.Attr{
		events.String("spanloom.name", note.Name),
		events.String("error.type", body.ErrorType),
		events.String("error.message", body.Error),
		events.String("input.value", dialect.PayloadText(body.Inputs)),
		events.String("output.value", dialect.PayloadText(body.Outputs)),
	} {
		if a.Value.String() != "" {
			attrs = append(attrs, a)
		}
	}
	e.event(events.OTelEvent{Time: note.Time, Name: string(note.Kind), Attrs: attrs}, nil)
}

func (e *encoder) event(ev events.OTelEvent, body *events.Body) {
	start := e.Begin(otlpwire.SpanEvents)
	e.Fixed64(otlpwire.EventTime, uint64(max(ev.Time, 0)))
	e.Text(otlpwire.EventName, ev.Name)
	e.attrs(otlpwire.EventAttrs, ev.Attrs, body)
	e.End(start)
}

// allowed returns what may leave of a body.
func (e *encoder) allowed(b events.Body) events.Body {
	if e.content == ContentOff {
		return dialect.WithoutContent(b)
	}
	return b
}

// attrs writes a list, with the payloads of body back in the places that they were taken from.
func (e *encoder) attrs(num protowire.Number, list events.Attrs, body *events.Body) {
	for _, a := range shortened(e, list) {
		if body != nil && e.content != ContentOff {
			a = dialect.Restore(a, body)
		}
		e.attr(num, a)
	}
}

func (e *encoder) attr(num protowire.Number, a events.Attr) {
	if e.shrinking {
		if text := a.Value.String(); len(text) > shrunkValueBytes {
			a = events.String(a.Key, fmt.Sprintf("[%d bytes, sha256 %x]", len(text), sha256.Sum256([]byte(text))))
		}
	}
	e.Attr(num, a)
}

func shortened[S ~[]T, T any](e *encoder, list S) S {
	if e.shrinking {
		return list[:min(len(list), shrunkListLen)]
	}
	return list
}
