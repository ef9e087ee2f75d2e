package otlpin

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"unicode"
	"unsafe"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

// Recognises reports whether a JSON value is OTLP. Logs and metrics count, and
// give no events, because a Collector writes all three to one file.
func Recognises(document gjson.Result) bool {
	if document.IsArray() {
		document = document.Get("0")
	}
	for key, value := range document.ForEach {
		if key.Str == "trace" && value.IsObject() {
			return value.Get("resourceSpans").IsArray() || value.Get("batches").IsArray()
		}
		if value.IsArray() && (requestJSON[key.Str].num != 0 || key.Str == "resourceLogs" || key.Str == "resourceMetrics") {
			return true
		}
	}
	return false
}

// ParseJSON returns the events of one JSON value: a request, an array of them,
// or a trace from Tempo. With a *PartialError it returns those of the good spans.
func ParseJSON(document []byte) ([]events.Event, error) {
	return decodeJSON(document, new(workspace))
}

// decodeJSON goes by way of protobuf, so that the two encodings cannot come to differ.
func decodeJSON(document []byte, w *workspace) ([]events.Event, error) {
	document = bytes.TrimPrefix(document, []byte("\uFEFF"))                         // A saved file may be posted as it is.
	t := transcoder{text: unsafe.String(unsafe.SliceData(document), len(document))} // Nothing of it outlives the call.
	if err := rawjson.Check(t.text); err != nil {
		return nil, err
	}
	t.Buf = slices.Grow(w.transcoded[:0], len(document)/2)
	if err := t.field(jsonField{message: requestJSON}, 0); err != nil {
		return nil, fmt.Errorf("not OTLP: %w", err)
	}
	if err := w.share.Grow(len(t.Buf)); err != nil {
		return nil, err
	}
	w.transcoded = t.Buf
	return decode(t.Buf, w)
}

// jsonMessage describes a message by the JSON names of its fields.
type jsonMessage map[string]jsonField

type jsonField struct {
	num     protowire.Number // Zero for a wrapper, whose fields are its parent's.
	scalar  scalar
	message jsonMessage
}

var requestJSON = describeRequest()

func describeRequest() jsonMessage {
	value, attr := jsonMessage{}, jsonMessage{}
	attr.with(jsonMessage{"key": {otlpwire.AttrKey, text, nil}, "value": {otlpwire.AttrValue, nil, value}})
	value.with(jsonMessage{
		"stringValue": {otlpwire.ValueString, text, nil},
		"boolValue":   {otlpwire.ValueBool, truth, nil},
		"intValue":    {otlpwire.ValueInt, integer, nil},
		"doubleValue": {otlpwire.ValueDouble, double, nil},
		"bytesValue":  {otlpwire.ValueBytes, binary, nil},
		"arrayValue":  {otlpwire.ValueArray, nil, jsonMessage{"values": {otlpwire.ListValues, nil, value}}},
		"kvlistValue": {otlpwire.ValueMap, nil, jsonMessage{"values": {otlpwire.ListValues, nil, attr}}},
	})
	span := jsonMessage{}.with(jsonMessage{
		"traceId":           {otlpwire.SpanTrace, id, nil},
		"spanId":            {otlpwire.SpanID, id, nil},
		"parentSpanId":      {otlpwire.SpanParent, id, nil},
		"traceState":        {otlpwire.SpanState, text, nil},
		"name":              {otlpwire.SpanName, text, nil},
		"kind":              {otlpwire.SpanKind, enum("SPAN_KIND_", "UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"), nil},
		"flags":             {otlpwire.SpanFlags, integer, nil},
		"startTimeUnixNano": {otlpwire.SpanStart, nanos, nil},
		"endTimeUnixNano":   {otlpwire.SpanEnd, nanos, nil},
		"attributes":        {otlpwire.SpanAttrs, nil, attr},
		"events": {otlpwire.SpanEvents, nil, jsonMessage{}.with(jsonMessage{
			"timeUnixNano": {otlpwire.EventTime, nanos, nil},
			"name":         {otlpwire.EventName, text, nil},
			"attributes":   {otlpwire.EventAttrs, nil, attr},
		})},
		"links": {otlpwire.SpanLinks, nil, jsonMessage{}.with(jsonMessage{
			"traceId":    {otlpwire.LinkTrace, id, nil},
			"spanId":     {otlpwire.LinkSpan, id, nil},
			"traceState": {otlpwire.LinkState, text, nil},
			"attributes": {otlpwire.LinkAttrs, nil, attr},
		})},
		"status": {otlpwire.SpanStatus, nil, jsonMessage{
			"message": {otlpwire.StatusMessage, text, nil},
			"code":    {otlpwire.StatusCode, enum("STATUS_CODE_", "UNSET", "OK", "ERROR"), nil},
		}},
	})
	scope := jsonField{otlpwire.GroupOwner, nil, jsonMessage{
		"name":       {otlpwire.ScopeName, text, nil},
		"version":    {otlpwire.ScopeVersion, text, nil},
		"attributes": {otlpwire.ScopeAttrs, nil, attr},
	}}
	schema := jsonField{otlpwire.GroupSchema, text, nil}
	scopes := jsonField{otlpwire.GroupList, nil, jsonMessage{}.with(jsonMessage{
		"scope": scope, "instrumentationLibrary": scope, "spans": {otlpwire.GroupList, nil, span}, "schemaUrl": schema,
	})}
	resources := jsonField{otlpwire.RequestResources, nil, jsonMessage{}.with(jsonMessage{
		"resource":   {otlpwire.GroupOwner, nil, jsonMessage{"attributes": {otlpwire.ResourceAttrs, nil, attr}}},
		"scopeSpans": scopes, "instrumentationLibrarySpans": scopes, "schemaUrl": schema,
	})}
	request := jsonMessage{"resourceSpans": resources, "batches": resources}
	return jsonMessage{"trace": {0, nil, request}}.with(request)
}

// with adds fields under their names, and in snake case, as protobuf's own printers can write them.
func (m jsonMessage) with(fields jsonMessage) jsonMessage {
	for name, field := range fields {
		var snake []rune
		for _, c := range name {
			if unicode.IsUpper(c) {
				snake = append(snake, '_')
			}
			snake = append(snake, unicode.ToLower(c))
		}
		m[name], m[string(snake)] = field, field
	}
	return m
}

// transcoder reads valid JSON in one pass.
type transcoder struct {
	otlpwire.Writer
	text string
	at   int
}

// maxMessageDepth lets the decoder be the one to refuse a value for its depth: a map takes three messages a level.
const maxMessageDepth = 3*otlpwire.MaxDepth + 12

// peek moves to the next key, value or closing bracket, and returns its first byte.
func (t *transcoder) peek() byte {
	t.at = rawjson.Skip(t.text, t.at)
	return t.text[t.at]
}

// take returns the value at which peek stopped.
func (t *transcoder) take() string {
	from := t.at
	t.at = rawjson.End(t.text, from)
	return t.text[from:t.at]
}

// field reads the value of a field that holds a message, or an array of them.
func (t *transcoder) field(field jsonField, depth int) (err error) {
	if t.peek() != '[' {
		return t.message(field, depth)
	}
	for t.at++; err == nil && t.peek() != ']'; {
		err = t.message(field, depth)
	}
	t.at++
	return err
}

func (t *transcoder) message(of jsonField, depth int) (err error) {
	if t.peek() != '{' {
		return errors.New("must be an object")
	}
	if depth > maxMessageDepth {
		return otlpwire.ErrTooDeep
	}
	if of.num != 0 {
		defer t.End(t.Begin(of.num))
	}
	for t.at++; t.peek() != '}'; {
		key := rawjson.Text(t.take())
		switch field, known := of.message[key]; {
		case t.peek() == 'n' || !known:
			t.take()
		case field.scalar != nil:
			err = field.scalar(&t.Writer, field.num, t.take())
		default:
			err = t.field(field, depth+1)
		}
		if errors.Is(err, otlpwire.ErrTooDeep) {
			return err
		} else if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	t.at++
	return nil
}
