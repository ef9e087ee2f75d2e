// Package eventjson is the JSON form of an event, which POST /v1/events reads
// and replay writes. It stands apart so that agents do not link a JSON parser.
package eventjson

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

// Parse reads one event. Without a time of its own it gets received and the
// mark Stamped. Fields and tags that it does not know become attributes.
// Errors name the field and never repeat its value, which is not yet masked.
func Parse(text []byte, received events.Time) (events.Event, error) {
	own := string(text)
	if err := rawjson.Check(own); err != nil {
		return events.Event{}, err
	}
	object := gjson.Parse(own)
	if !object.IsObject() {
		return events.Event{}, errors.New("an event must be a JSON object")
	}
	p := parser{Event: events.Event{Head: events.Head{Source: new(events.Source)}}}
	if err := each(object, p.field); err != nil {
		return events.Event{}, err
	}
	if err := p.quoted.restore(&p.Event); err != nil {
		return events.Event{}, err
	}
	if p.Time == 0 {
		p.Time, p.Marks = received, p.Marks|events.Stamped
	}
	p.resolveIDs()
	if p.Status == 0 && p.Error != "" {
		p.Status = events.Error
	}
	return p.Event, p.check()
}

// maxAttrs bounds memory. It is far above what masking leaves of an event's attributes.
const maxAttrs = 16 * events.MaxAttrs

type parser struct {
	events.Event
	trace, span, parent string
	traceTag, parentTag string
	quoted              quotedTypes
}

func (p *parser) field(key string, v gjson.Result) error {
	if dst := p.textField(key); dst != nil {
		return readText(v, dst)
	}
	if dst := p.numberField(key); dst != nil {
		return readWhole(v, dst)
	}
	if mark, ok := marks[key]; ok {
		if !v.IsBool() {
			return errors.New("must be true or false")
		}
		if v.Bool() {
			p.Marks |= mark
		}
		return nil
	}
	switch key {
	case "time":
		return readTime(v, &p.Time)
	case "type":
		return readName(v, &p.Type)
	case "origin":
		return readName(v, &p.Source.Origin)
	case "status":
		if readName(v, &p.Status) != nil || p.Status > events.Error {
			return errors.New("must be ok, error or interrupted")
		}
	case "error":
		if v.Type != gjson.False { // A structured error keeps its JSON as text.
			p.Error = v.String()
		}
	case "inputs":
		p.Inputs = events.JSON(v.Raw)
	case "outputs":
		p.Outputs = events.JSON(v.Raw)
	case "duration_ms":
		return readMillis(v, &p.Duration)
	case "first_token_ms":
		return readMillis(v, &p.FirstToken)
	case "usage":
		return each(v, p.tokens)
	case "tags":
		return each(v, p.tag)
	case "attributes":
		return eachMember(v, p.attribute)
	case "otel":
		if len(v.Raw) > events.MaxUnpacked/2 || strings.Count(v.Raw, "{") > maxAttrs {
			return errors.New("is larger than a frame can hold")
		}
		if json.Unmarshal([]byte(v.Raw), &p.OTel) != nil {
			return errors.New("must be an object as replay writes it")
		}
	case "quoted_types":
		if strings.Count(v.Raw, ":") > maxAttrs || json.Unmarshal([]byte(v.Raw), &p.quoted) != nil {
			return errors.New("must be an object as replay writes it")
		}
	default:
		return p.attribute(key, v)
	}
	return nil
}

// Rated marks a tool call whose risk is settled, so that the gateway's table
// does not change an event that replay printed. The gateway clears it: it is no part of a frame.
const Rated events.Marks = 1 << 7

var marks = map[string]events.Marks{"stamped": events.Stamped, "background": events.Background, "remote": events.Remote, "rated": Rated}

func (p *parser) textField(key string) *string {
	switch key {
	case "session":
		return &p.Session
	case "kind":
		return (*string)(&p.Kind)
	case "trace_id":
		return &p.trace
	case "span_id":
		return &p.span
	case "parent_span_id":
		return &p.parent
	case "call_id":
		return &p.CallID
	case "name":
		return &p.Name
	case "model":
		return &p.Model
	case "provider":
		return &p.Provider
	case "component":
		return &p.Component
	case "feature":
		return &p.Feature
	case "error_type":
		return &p.ErrorType
	case "agent":
		return &p.Source.Agent
	case "user":
		return &p.Source.User
	case "service":
		return &p.Source.Service
	case "environment":
		return &p.Source.Environment
	case "instance":
		return &p.Source.Instance
	case "runtime":
		return &p.Source.Runtime
	}
	return nil
}

func (p *parser) numberField(key string) *int {
	switch key {
	case "iteration":
		return &p.Iteration
	case "count":
		return &p.Count
	case "input_chars":
		return &p.InputSize
	case "output_chars":
		return &p.OutputSize
	}
	return nil
}

func (p *parser) tokens(key string, v gjson.Result) error {
	var dst *events.Tokens
	switch key {
	case "input":
		dst = &p.Usage.Input
	case "output":
		dst = &p.Usage.Output
	case "cache_read":
		dst = &p.Usage.CacheRead
	case "cache_write":
		dst = &p.Usage.CacheWrite
	case "reasoning":
		dst = &p.Usage.Reasoning
	case "total": // Follows from the others.
		return nil
	default: // A provider's own name may count differently, so guessing could misprice it.
		return errors.New("is not one of input, output, cache_read, cache_write, reasoning")
	}
	return dst.UnmarshalJSON([]byte(unquoted(v).Raw))
}

func (p *parser) tag(key string, v gjson.Result) error {
	switch key {
	case events.TagTraceID:
		return readText(v, &p.traceTag)
	case events.TagParentSpanID:
		return readText(v, &p.parentTag)
	}
	return p.attribute(key, v)
}

func (p *parser) attribute(key string, v gjson.Result) error {
	if key == events.AttrRisk && readName(v, &p.Risk) == nil {
		return nil
	}
	if len(p.Attrs) == maxAttrs {
		return fmt.Errorf("is past the limit of %d attributes", maxAttrs)
	}
	if p.Attrs == nil {
		p.Attrs = make(events.Attrs, 0, 8)
	}
	p.Attrs = append(p.Attrs, events.FromJSON(key, events.JSON(v.Raw)))
	return nil
}

func (p *parser) resolveIDs() {
	if p.trace == "" {
		p.trace = p.traceTag
	}
	if p.parent == "" {
		p.parent = p.parentTag
	}
	p.Kind, p.Trace = events.ParseKind(string(p.Kind)), events.ParseTraceID(p.trace)
	spanID := func(text string) events.SpanID {
		if text == p.trace {
			return p.Trace.Root()
		}
		return events.ParseSpanID(text)
	}
	p.Span, p.Parent = spanID(p.span), spanID(p.parent)
}

func (p *parser) check() error {
	rule := p.Kind.Rule()
	needsID := rule.Type == events.LLM || rule.Type == 0 && rule.Role != events.Annotates && rule.Role != events.Signals
	switch {
	case strings.TrimSpace(p.Session) == "" && (p.Source.Origin != events.OTLP || p.Trace.IsZero()):
		return errors.New(`"session" is required`)
	case len(p.Session) > events.MaxSessionLen:
		return fmt.Errorf(`"session" is over the limit of %d bytes`, events.MaxSessionLen)
	case p.Kind == "":
		return errors.New(`"kind" is required`)
	case needsID && p.Span.IsZero():
		return fmt.Errorf(`"span_id" is required for %s`, p.Kind)
	}
	return nil
}

// each visits the members of an object that are not null.
func each(object gjson.Result, visit func(string, gjson.Result) error) error {
	return eachMember(object, func(key string, v gjson.Result) error {
		if v.Type == gjson.Null {
			return nil
		}
		return visit(key, v)
	})
}

func eachMember(object gjson.Result, visit func(string, gjson.Result) error) (err error) {
	if !object.IsObject() {
		return errors.New("must be an object")
	}
	object.ForEach(func(key, v gjson.Result) bool {
		if err = visit(key.Str, v); err != nil {
			err = fmt.Errorf("%.24q %w", key.Str, err)
		}
		return err == nil
	})
	return err
}

// readText takes a number too, since ids are often written as numbers.
func readText(v gjson.Result, dst *string) error {
	switch v.Type {
	case gjson.String:
		*dst = v.Str
	case gjson.Number:
		*dst = v.Raw
	default:
		return errors.New("must be text")
	}
	return nil
}

func readName(v gjson.Result, dst encoding.TextUnmarshaler) error {
	if err := dst.UnmarshalText([]byte(v.String())); err != nil {
		return fmt.Errorf("is wrong: %w", err)
	}
	return nil
}

// unquoted returns the number that a string holds, as 64-bit integers are often written, or else v.
func unquoted(v gjson.Result) gjson.Result {
	if v.Type == gjson.String && rawjson.Valid(v.Str) {
		return gjson.Parse(v.Str)
	}
	return v
}

func readWhole(v gjson.Result, dst *int) error {
	if v = unquoted(v); v.Type != gjson.Number || v.Num < 0 || v.Num > math.MaxInt32 || v.Num != math.Trunc(v.Num) {
		return errors.New("must be a whole number, 0 or more")
	}
	*dst = int(v.Num)
	return nil
}

func readMillis(v gjson.Result, dst *time.Duration) error {
	if v = unquoted(v); v.Type != gjson.Number || math.Abs(v.Num) > math.MaxInt64/1e6 {
		return errors.New("must be a number of milliseconds")
	}
	*dst = time.Duration(math.Round(v.Num * 1e6))
	return nil
}

func readTime(v gjson.Result, dst *events.Time) error {
	t, err := rawjson.Time(v.Str)
	if err != nil {
		ms, err := strconv.ParseFloat(v.String(), 64)
		switch {
		case err != nil || math.IsNaN(ms):
			return errors.New("must be RFC 3339 with a zone, as in 2027-01-02T02:14:07Z, or epoch milliseconds")
		case ms >= 1e9 && ms < 1e10: // They would otherwise pass as a day in January 1970.
			return errors.New("looks like epoch seconds: give milliseconds or RFC 3339")
		}
		whole, fraction := math.Modf(max(min(ms, 1e15), -1e15))
		t = time.UnixMilli(int64(whole)).Add(time.Duration(math.Round(fraction*1e3)) * time.Microsecond)
	}
	if t.Year() < 1970 || t.Year() > 2261 {
		return errors.New("must lie between the years 1970 and 2261; a number is epoch milliseconds")
	}
	*dst = events.At(t)
	return nil
}
