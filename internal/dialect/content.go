package dialect

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
)

// An attribute whose value moved to a span's inputs or outputs leaves one of
// these in its place, holding its key, so that an exporter can put it back.
const (
	AttrInputsFrom  = "spanloom.inputs_from"
	AttrOutputsFrom = "spanloom.outputs_from"
)

// DetailsEvent is the span event in which the GenAI conventions carry content.
const DetailsEvent = "gen_ai.client.inference.operation.details"

func takePayload(a *events.Attr, marker string) events.JSON {
	if a == nil {
		return ""
	}
	v := a.Value
	*a = events.String(marker, a.Key)
	if v.Type() == events.BytesType && utf8.ValidString(v.String()) {
		v = events.String("", v.String()).Value // As base64, its secrets would get past masking.
	}
	if v.Type() == events.StringType && isDocument(v.String()) {
		return events.JSON(v.String())
	}
	return v.JSON()
}

func isDocument(s string) bool { return s != "" && (s[0] == '{' || s[0] == '[') && rawjson.Valid(s) }

// Restore returns a itself, or if it marks where a payload of b was, that payload as text under its old key.
func Restore(a events.Attr, b *events.Body) events.Attr {
	switch a.Key {
	case AttrInputsFrom:
		return events.String(a.Value.String(), PayloadText(b.Inputs))
	case AttrOutputsFrom:
		return events.String(a.Value.String(), PayloadText(b.Outputs))
	}
	return a
}

// PayloadText returns a JSON string without its quotes, and other JSON as it stands.
func PayloadText(payload events.JSON) string {
	return rawjson.Text(string(payload))
}

// WithoutContent returns b without prompts, arguments and results, in whichever
// dialect it holds them. Their sizes stay. It changes nothing that b shares.
func WithoutContent(b events.Body) events.Body {
	b.InputSize = max(b.InputSize, utf8.RuneCountInString(string(b.Inputs)))
	b.OutputSize = max(b.OutputSize, utf8.RuneCountInString(string(b.Outputs)))
	b.Inputs, b.Outputs, b.Attrs = "", "", withoutContent(b.Attrs)
	if b.OTel != nil && len(b.OTel.Events) > 0 {
		otel := *b.OTel
		otel.Events = nil
		for _, ev := range b.OTel.Events {
			if !contentEvents[ev.Name] {
				ev.Attrs = withoutContent(ev.Attrs)
				otel.Events = append(otel.Events, ev)
			}
		}
		b.OTel = &otel
	}
	return b
}

func withoutContent(attrs events.Attrs) events.Attrs {
	first := slices.IndexFunc(attrs, isContent)
	if first < 0 {
		return attrs
	}
	kept := append(make(events.Attrs, 0, len(attrs)-1), attrs[:first]...)
	for _, a := range attrs[first+1:] {
		if !isContent(a) {
			kept = append(kept, a)
		}
	}
	return kept
}

func isContent(a events.Attr) bool {
	switch a.Key {
	case AttrInputsFrom, AttrOutputsFrom, events.AttrTarget: // A target is taken from the arguments.
		return true
	case "gen_ai.prompt.name", "gen_ai.prompt.version": // Labels among the old conventions' content.
		return false
	}
	if t := a.Value.Type(); t == events.StringType || t == events.JSONType {
		// No table knows every library, and these endings mean content in all of them.
		switch a.Key[strings.LastIndexAny(a.Key, "._")+1:] {
		case "prompt", "prompts", "completion", "completions", "messages", "documents", "arguments":
			return true
		}
	}
	return contentKeys.covers(a.Key)
}
