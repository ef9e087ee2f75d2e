// Package otlpin receives OTLP traces, over HTTP and gRPC or from files, and
// turns each span into one event of the kind Whole.
package otlpin

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/spanloom/spanloom/internal/dialect"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/pkg/events"
)

// PartialError says that some spans of a request can never be taken. The others come with it.
type PartialError struct {
	Rejected int
	Reason   string // Of the first.
}

func (e *PartialError) Error() string {
	return fmt.Sprintf("spans rejected: %d; the first because %s", e.Rejected, e.Reason)
}

// A request may grow to this many times its size in memory, beyond an allowance.
// Each span carries its resource, so a small request could otherwise become a huge one.
const (
	maxGrowth       = 8
	growthAllowance = 64 << 20
	maxDecoded      = 256 << 20
	maxList         = 16 * events.MaxAttrs // Far above what masking leaves of a list.
)

var errTooLarge = errors.New("the request holds too many spans or attributes to decode in bounded memory: send smaller batches")

// decoder reads one ExportTraceServiceRequest.
type decoder struct {
	otlpwire.Reader
	*workspace
	partial PartialError
	budget  int
	owed    int // Spent, and not yet added to the share.
}

// decode returns the events of a request, which they point into. With a *PartialError it returns the good ones.
func decode(request []byte, w *workspace) ([]events.Event, error) {
	d := decoder{budget: min(growthAllowance+maxGrowth*len(request), maxDecoded), workspace: w}
	spans := d.count(request, otlpwire.RequestResources, otlpwire.GroupList, otlpwire.GroupList)
	if d.spend(spans * int(unsafe.Sizeof(events.Event{})+unsafe.Sizeof(events.OTel{}))); d.Err != nil {
		return nil, d.Err
	}
	d.events, d.otels = slices.Grow(d.events, spans), slices.Grow(d.otels, spans)[:spans]
	for f := d.Fields(request); f.Next(); {
		if f.Num == otlpwire.RequestResources {
			d.resourceSpans(f.Bytes)
		}
	}
	switch {
	case d.Err != nil:
		return nil, d.Err
	case d.partial.Rejected > 0:
		return d.events, new(d.partial)
	}
	return d.events, nil
}

// count returns how many fields lie at a path of field numbers.
func (d *decoder) count(message []byte, path ...int) (n int) {
	for f := d.Fields(message); f.Next(); {
		if int(f.Num) != path[0] {
			continue
		}
		if len(path) == 1 {
			n++
		} else {
			n += d.count(f.Bytes, path[1:]...)
		}
	}
	return n
}

func (d *decoder) spend(bytes int) {
	d.budget, d.owed = d.budget-bytes, d.owed+bytes
	switch {
	case d.budget < 0:
		d.Err = errTooLarge
	case d.owed >= 64<<10:
		d.Err, d.owed = cmp.Or(d.Err, d.share.Grow(d.owed)), 0
	}
}

// group returns the resource or scope of a list, and its schema. They may come after the list.
func (d *decoder) group(message []byte) (owner []byte, schema string) {
	for f := d.Fields(message); f.Next(); {
		switch f.Num {
		case otlpwire.GroupOwner:
			owner = f.Bytes
		case otlpwire.GroupSchema:
			schema = f.Text()
		}
	}
	return owner, schema
}

func (d *decoder) resourceSpans(message []byte) {
	resource, schema := d.group(message)
	shared := events.OTel{ResourceSchema: schema}
	for f := d.Fields(resource); f.Next(); {
		if f.Num == otlpwire.ResourceAttrs {
			d.addAttrs(&shared.Resource, &f)
		}
	}
	reader := dialect.NewReader(shared.Resource)
	for f := d.Fields(message); f.Next(); {
		if f.Num == otlpwire.GroupList {
			d.scopeSpans(f.Bytes, shared, len(resource)+len(schema), reader)
		}
	}
}

func (d *decoder) scopeSpans(message []byte, shared events.OTel, sharedBytes int, reader *dialect.Reader) {
	scope, schema := d.group(message)
	shared.ScopeSchema = schema
	for f := d.Fields(scope); f.Next(); {
		switch f.Num {
		case otlpwire.ScopeName:
			shared.Scope = f.Text()
		case otlpwire.ScopeVersion:
			shared.ScopeVersion = f.Text()
		case otlpwire.ScopeAttrs:
			d.addAttrs(&shared.ScopeAttrs, &f)
		}
	}
	for f := d.Fields(message); f.Next(); {
		if f.Num != otlpwire.GroupList {
			continue
		}
		d.spend(sharedBytes + len(scope) + len(schema))
		n := len(d.events)
		d.events, d.otels[n] = d.events[:n+1], shared
		e := &d.events[n]
		e.Kind, e.OTel = events.Whole, &d.otels[n]
		if reason := d.span(f.Bytes, e, reader); reason != "" {
			*e, d.events = events.Event{}, d.events[:n]
			if d.partial.Rejected++; d.partial.Rejected == 1 {
				d.partial.Reason = reason
			}
		}
	}
}

// span fills in e, or returns why the span cannot be taken.
func (d *decoder) span(message []byte, e *events.Event, reader *dialect.Reader) (reason string) {
	var traceID, spanID, parentID []byte
	var end events.Time
	o := e.OTel
	f := d.Fields(message) // Declared in the loop, it would be copied for every field.
	for f.Next() {
		switch f.Num {
		case otlpwire.SpanAttrs:
			d.addAttrs(&e.Attrs, &f)
		case otlpwire.SpanTrace:
			traceID = f.Bytes
		case otlpwire.SpanID:
			spanID = f.Bytes
		case otlpwire.SpanParent:
			parentID = f.Bytes
		case otlpwire.SpanState:
			o.TraceState = f.Text()
		case otlpwire.SpanName:
			o.Name = f.Text()
		case otlpwire.SpanKind:
			o.Kind = int(int32(f.Int))
		case otlpwire.SpanFlags:
			o.Flags = uint32(f.Int)
		case otlpwire.SpanStart:
			e.Time = timeOf(f.Int)
		case otlpwire.SpanEnd:
			end = timeOf(f.Int)
		case otlpwire.SpanEvents:
			o.Events = append(o.Events, d.event(f.Bytes))
		case otlpwire.SpanLinks:
			o.Links = append(o.Links, d.link(f.Bytes))
		case otlpwire.SpanStatus:
			o.StatusCode, e.Error = d.status(f.Bytes)
		}
		if len(o.Events)+len(o.Links) > maxList {
			d.Err = errTooLarge
		}
	}
	switch {
	case !setID(e.Trace[:], traceID) || e.Trace.IsZero():
		return "its trace id is not 16 bytes, or is all zeros"
	case !setID(e.Span[:], spanID) || e.Span.IsZero():
		return "its span id is not 8 bytes, or is all zeros"
	case !setID(e.Parent[:], parentID) && len(parentID) > 0:
		return "its parent span id is not 8 bytes"
	}
	if e.Time == 0 {
		e.Time = end
	} else if end != 0 {
		e.Duration = end.Sub(e.Time)
	}
	reader.Read(e)
	// The session is repaired here, so that it is filed under the id that users are shown.
	if e.Session = strings.ToValidUTF8(e.Session, "\uFFFD"); len(e.Session) > events.MaxSessionLen {
		return fmt.Sprintf("its session id is over the limit of %d bytes", events.MaxSessionLen)
	}
	if e.Type == events.Tool {
		d.leaveRoom(&e.Attrs)
	}
	if !e.Parent.IsZero() && mayBeRemote(e) {
		e.Marks |= events.Remote
	}
	return ""
}

func mayBeRemote(e *events.Event) bool {
	if e.OTel.Flags&otlpwire.FlagKnowsRemote != 0 {
		return e.OTel.Flags&otlpwire.FlagRemote != 0
	}
	return e.Type == events.Subagent || e.OTel.Kind == otlpwire.KindServer || e.OTel.Kind == otlpwire.KindConsumer
}

func setID(id, from []byte) bool { return len(from) == len(id) && copy(id, from) > 0 }

func timeOf(nanos uint64) events.Time { return events.Time(min(nanos, math.MaxInt64)) }

func (d *decoder) status(message []byte) (code int, text string) {
	for f := d.Fields(message); f.Next(); {
		switch f.Num {
		case otlpwire.StatusCode:
			code = int(int32(f.Int))
		case otlpwire.StatusMessage:
			text = f.Text()
		}
	}
	return code, text
}

func (d *decoder) event(message []byte) (ev events.OTelEvent) {
	d.spend(int(unsafe.Sizeof(ev)))
	for f := d.Fields(message); f.Next(); {
		switch f.Num {
		case otlpwire.EventTime:
			ev.Time = timeOf(f.Int)
		case otlpwire.EventName:
			ev.Name = f.Text()
		case otlpwire.EventAttrs:
			d.addAttrs(&ev.Attrs, &f)
		}
	}
	return ev
}

func (d *decoder) link(message []byte) (link events.OTelLink) {
	d.spend(int(unsafe.Sizeof(link)))
	for f := d.Fields(message); f.Next(); {
		switch f.Num {
		case otlpwire.LinkTrace:
			setID(link.Trace[:], f.Bytes)
		case otlpwire.LinkSpan:
			setID(link.Span[:], f.Bytes)
		case otlpwire.LinkState:
			link.TraceState = f.Text()
		case otlpwire.LinkAttrs:
			d.addAttrs(&link.Attrs, &f)
		}
	}
	return link
}

// addAttrs adds the KeyValues at which f stands to a list. A list grows in place while it is the last in the block.
func (d *decoder) addAttrs(list *events.Attrs, f *otlpwire.Fields) {
	n, used := len(*list), len(d.attrs)
	if n > 0 && !d.isLast(*list) { // The sender put other fields between the attributes.
		*list = d.Attrs(slices.Grow(*list, 1), f)
	} else {
		if used == cap(d.attrs) {
			d.attrs = append(make(events.Attrs, 0, 2*n+min(32+2*used, 1<<16)), *list...)
		}
		from := len(d.attrs) - n
		d.attrs = d.Attrs(d.attrs, f)
		*list = slices.Clip(d.attrs[from:])
	}
	if d.spend((len(*list) - n) * int(unsafe.Sizeof(events.Attr{}))); len(*list) > maxList {
		d.Err = errTooLarge
	}
}

func (d *decoder) isLast(list events.Attrs) bool {
	return &list[len(list)-1] == &d.attrs[len(d.attrs)-1]
}

// leaveRoom lets a call's risk and target be appended to its attributes without a copy.
func (d *decoder) leaveRoom(list *events.Attrs) {
	if n, used := len(*list), len(d.attrs); n > 0 && used+2 <= cap(d.attrs) && d.isLast(*list) {
		*list, d.attrs = d.attrs[used-n:used:used+2], d.attrs[:used+2]
	}
}
