// Package otlptest helps to test OTLP in and out against the official protobuf types.
package otlptest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Request is an ExportTraceServiceRequest.
type Request = collector.ExportTraceServiceRequest

// NewRequest returns a request with one resource and one scope.
func NewRequest(resource []*commonpb.KeyValue, scope string, spans ...*tracepb.Span) *Request {
	return &Request{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource:   &resourcepb.Resource{Attributes: resource},
		ScopeSpans: []*tracepb.ScopeSpans{{Scope: &commonpb.InstrumentationScope{Name: scope}, Spans: spans}},
	}}}
}

// NewSpan returns span number id of one trace, under parent unless that is 0.
func NewSpan(id, parent byte, name string, pairs ...any) *tracepb.Span {
	s := &tracepb.Span{
		TraceId: []byte("0123456789abcdef"), SpanId: []byte{7: id}, Name: name, Attributes: Attrs(pairs...),
		StartTimeUnixNano: 1.7e18 + uint64(id), EndTimeUnixNano: 1.7e18 + 1e9,
	}
	if parent != 0 {
		s.ParentSpanId = []byte{7: parent}
	}
	return s
}

// Attrs returns the attributes of alternating keys and values.
func Attrs(pairs ...any) []*commonpb.KeyValue {
	var list []*commonpb.KeyValue
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, &commonpb.KeyValue{Key: pair[0].(string), Value: value(pair[1])})
	}
	return list
}

func value(v any) *commonpb.AnyValue {
	var to commonpb.AnyValue
	switch v := v.(type) {
	case string:
		to.Value = &commonpb.AnyValue_StringValue{StringValue: v}
	case bool:
		to.Value = &commonpb.AnyValue_BoolValue{BoolValue: v}
	case int:
		to.Value = &commonpb.AnyValue_IntValue{IntValue: int64(v)}
	case float64:
		to.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: v}
	case []byte:
		to.Value = &commonpb.AnyValue_BytesValue{BytesValue: v}
	case []*commonpb.KeyValue:
		to.Value = &commonpb.AnyValue_KvlistValue{KvlistValue: &commonpb.KeyValueList{Values: v}}
	case []any:
		var list commonpb.ArrayValue
		for _, item := range v {
			list.Values = append(list.Values, value(item))
		}
		to.Value = &commonpb.AnyValue_ArrayValue{ArrayValue: &list}
	}
	return &to
}

// Map returns attributes as the Go values that Attrs takes, with maps as maps.
func Map(attrs []*commonpb.KeyValue) map[string]any {
	m := map[string]any{}
	for _, a := range attrs {
		m[a.GetKey()] = plain(a.GetValue())
	}
	return m
}

func plain(v *commonpb.AnyValue) any {
	switch v := v.GetValue().(type) {
	case *commonpb.AnyValue_StringValue:
		return v.StringValue
	case *commonpb.AnyValue_BoolValue:
		return v.BoolValue
	case *commonpb.AnyValue_IntValue:
		return int(v.IntValue)
	case *commonpb.AnyValue_DoubleValue:
		return v.DoubleValue
	case *commonpb.AnyValue_BytesValue:
		return v.BytesValue
	case *commonpb.AnyValue_KvlistValue:
		return Map(v.KvlistValue.GetValues())
	case *commonpb.AnyValue_ArrayValue:
		list := []any{}
		for _, item := range v.ArrayValue.GetValues() {
			list = append(list, plain(item))
		}
		return list
	}
	return nil
}

// Assemble returns the traces of events, each sent in a frame of its own.
func Assemble(t testing.TB, list []events.Event) []trace.Trace {
	t.Helper()
	replay := assembler.NewReplay(assembler.Config{})
	for i, e := range list {
		testkit.Must(t, replay.Add(bus.Message{
			Position: bus.Position{Seq: uint64(i + 1), Time: 1.8e18},
			Subject:  "spanloom.events.0." + bus.TraceKey(e.Trace),
			Data:     events.Encode(list[i : i+1])[0],
		}))
	}
	return slices.Collect(replay.Traces(0))
}

// Outline draws a tree with each span's type, name and status, and the tokens that it adds to the total.
func Outline(spans []trace.Span) string {
	var tree trace.Tree
	tree.Read(spans)
	var b strings.Builder
	for _, i := range tree.Order {
		for p := tree.Parent[i]; p >= 0; p = tree.Parent[p] {
			b.WriteString("  ")
		}
		s := &spans[i]
		fmt.Fprintf(&b, "%v %s %v", s.Type, s.Name, s.Status)
		if s.Counted && s.Usage.Known() {
			fmt.Fprintf(&b, " %d/%d", s.Usage.Input.N(), s.Usage.Output.N())
		}
		b.WriteByte('\n')
	}
	return b.String()
}
