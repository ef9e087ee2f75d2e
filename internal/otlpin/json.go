package otlpin

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/spanloom/spanloom/internal/otlpwire"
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
	if !json.Valid(document) {
		return nil, fmt.Errorf("not JSON: %w", json.Unmarshal(document, new(struct{})))
	}
	// By way of protobuf, so that the two encodings cannot come to differ.
	t := transcoder{otlpwire.Writer{Buf: make([]byte, 0, len(document)/2)}}
	if err := each(gjson.ParseBytes(document), func(request gjson.Result) error { return t.message(request, requestJSON, 0) }); err != nil {
		return nil, fmt.Errorf("not OTLP: %w", err)
	}
	return decode(t.Buf)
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

type transcoder struct{ otlpwire.Writer }

// maxMessageDepth lets the decoder be the one to refuse a value for its depth: a map takes three messages a level.
const maxMessageDepth = 3*otlpwire.MaxDepth + 12

func (t *transcoder) message(object gjson.Result, fields jsonMessage, depth int) (err error) {
	if !object.IsObject() {
		return errors.New("must be an object")
	}
	if depth > maxMessageDepth {
		return otlpwire.ErrTooDeep
	}
	object.ForEach(func(key, value gjson.Result) bool {
		field, known := fields[key.Str]
		switch {
		case !known || value.Type == gjson.Null:
		case field.scalar != nil:
			err = field.scalar(&t.Writer, field.num, value)
		case field.num == 0:
			err = t.message(value, field.message, depth+1)
		default:
			err = each(value, func(item gjson.Result) error {
				defer t.End(t.Begin(field.num))
				return t.message(item, field.message, depth+1)
			})
		}
		if err != nil && !errors.Is(err, otlpwire.ErrTooDeep) {
			err = fmt.Errorf("%s: %w", key.Str, err)
		}
		return err == nil
	})
	return err
}

// each visits the items of an array, or else the value itself.
func each(v gjson.Result, visit func(gjson.Result) error) (err error) {
	if !v.IsArray() {
		return visit(v)
	}
	v.ForEach(func(_, item gjson.Result) bool {
		err = visit(item)
		return err == nil
	})
	return err
}
