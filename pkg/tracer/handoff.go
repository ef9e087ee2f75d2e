package tracer

import (
	"cmp"
	"context"
	"encoding/hex"
	"net/url"
	"strings"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// Tags that WriteTags adds to events.TagTraceID and events.TagParentSpanID.
const (
	tagSession = "spanloom.session"
	tagKey     = "spanloom.key" // Only for a trace that is not logged under its session.
)

const (
	stateKey   = "spanloom"
	baggageKey = "session.id"
	// Servers refuse long headers, and W3C lets them drop what is past these limits.
	maxBaggageSession = 4096
	maxStateBytes     = 512
	maxStateMembers   = 32
)

// Header is an http.Header or a nats.Header.
type Header interface {
	~map[string][]string
	Set(key, value string)
}

// Inject hands the span in ctx to another process, as W3C traceparent, tracestate
// and baggage. The other side may use Continue or any OpenTelemetry SDK.
func Inject[H Header](ctx context.Context, h H) {
	s := FromContext(ctx)
	if s == nil || h == nil {
		return
	}
	tr := s.trace
	tr.shared.Store(true)
	state, baggage := cmp.Or(field(h, "tracestate"), tr.state), field(h, "baggage")
	replace(h, "traceparent", "00-"+tr.id.String()+"-"+s.id.String()+"-01") // Always sampled: the verdict comes at the tail.
	members := withMember(state, stateKey, tr.to.key)
	replace(h, "tracestate", strings.Join(members[:min(len(members), maxStateMembers)], ","))
	if session := url.PathEscape(tr.to.session); len(session) <= maxBaggageSession {
		replace(h, "baggage", strings.Join(withMember(baggage, baggageKey, session), ","))
	}
}

// Continue begins a subagent in the trace that the headers of a request or
// message name, in the session that they name if any. If they name no trace it is StartTurn.
// Headers choose where events go, so take them only from callers you trust.
func (t *Tracer) Continue(ctx context.Context, h map[string][]string, turn Turn, attrs ...events.Attr) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	id, parent := parseTraceparent(field(h, "traceparent"))
	if id.IsZero() || parent.IsZero() {
		return t.StartTurn(ctx, turn, attrs...)
	}
	value, _, _ := strings.Cut(member(field(h, "baggage"), baggageKey), ";")
	if session, _ := url.PathUnescape(strings.TrimSpace(value)); session != "" {
		turn.Session = session
	}
	state := field(h, "tracestate")
	key := member(state, stateKey)
	if !bus.ValidKey(key) {
		key = bus.TraceKey(id)
	}
	tr := t.newTrace(id, key, &turn)
	if len(state) <= maxStateBytes {
		tr.state = state
	}
	return Start(tr.under(ctx, parent), Op{Type: events.Subagent, Name: cmp.Or(turn.Name, tr.source.Agent), Input: turn.Input}, attrs...)
}

// under returns a context whose span is one that was started elsewhere.
func (tr *trace) under(ctx context.Context, parent events.SpanID) context.Context {
	return (*spanContext)(&Span{outer: orBackground(ctx), trace: tr, id: parent, remote: true, ended: true})
}

// WriteTags puts the span in ctx into a map of metadata tags, for code that passes
// metadata rather than a context. It leaves other tags alone, and returns the map, which it makes if need be.
func WriteTags(ctx context.Context, tags map[string]string) map[string]string {
	s := FromContext(ctx)
	if s == nil {
		return tags
	}
	if tags == nil {
		tags = map[string]string{}
	}
	tr := s.trace
	tr.shared.Store(true)
	tags[events.TagTraceID], tags[events.TagParentSpanID], tags[tagSession] = tr.id.String(), s.id.String(), tr.to.session
	if delete(tags, tagKey); tr.to.key != bus.Key(tr.to.session) {
		tags[tagKey] = tr.to.key
	}
	return tags
}

// ReadTags returns a context within the span that tags name, or ctx if they name no trace.
// The session is for tags that lack one, as those of other frameworks do.
func (t *Tracer) ReadTags(ctx context.Context, tags map[string]string, session string) context.Context {
	if t == nil || tags[events.TagTraceID] == "" {
		return ctx
	}
	id, key := events.ParseTraceID(tags[events.TagTraceID]), tags[tagKey]
	if !bus.ValidKey(key) {
		key = ""
	}
	tr := t.newTrace(id, key, &Turn{Session: cmp.Or(tags[tagSession], session)})
	parent := id.Root()
	if tag := tags[events.TagParentSpanID]; tag != tags[events.TagTraceID] { // Some frameworks give the root its trace's id.
		parent = cmp.Or(events.ParseSpanID(tag), parent)
	}
	return tr.under(ctx, parent)
}

// parseTraceparent returns zero ids for a header that is not valid.
func parseTraceparent(header string) (id events.TraceID, parent events.SpanID) {
	parts := strings.SplitN(strings.TrimSpace(header), "-", 5)
	// A later version may add fields.
	if len(parts) < 4 || parts[0] == "ff" || parts[0] == "00" && len(parts) > 4 {
		return id, parent
	}
	for i, digits := range [...]int{2, 32, 16, 2} {
		if _, err := hex.DecodeString(parts[i]); err != nil || len(parts[i]) != digits {
			return id, parent
		}
	}
	return events.ParseTraceID(parts[1]), events.ParseSpanID(parts[2])
}

// field returns a header's values as one list. NATS keeps the case of names, and senders differ in it.
func field(h map[string][]string, name string) string {
	for key, values := range h {
		if strings.EqualFold(key, name) {
			return strings.Join(values, ",")
		}
	}
	return ""
}

func replace[H Header](h H, name, value string) {
	for key := range h {
		if strings.EqualFold(key, name) {
			delete(h, key)
		}
	}
	h.Set(name, value)
}

// member returns the value of key in a list of key=value.
func member(list, key string) string {
	for m := range strings.SplitSeq(list, ",") {
		if k, v, _ := strings.Cut(m, "="); strings.TrimSpace(k) == key {
			return strings.TrimSpace(v)
		}
	}
	return ""
}

// withMember returns key=value, and then the list's other members.
func withMember(list, key, value string) []string {
	members := []string{key + "=" + value}
	for m := range strings.SplitSeq(list, ",") {
		if k, _, ok := strings.Cut(m, "="); ok && strings.TrimSpace(k) != key {
			members = append(members, strings.TrimSpace(m))
		}
	}
	return members
}
