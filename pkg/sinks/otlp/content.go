package otlp

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/internal/dialect"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// payloads writes the inputs and outputs of a span that did not come by OTLP.
func (e *encoder) payloads(s *trace.Span, body *events.Body) {
	c := conventionOf(s.Type)
	var structured events.Attrs
	for _, side := range [...]struct {
		key, plainKey, mimeKey string
		payload                events.JSON
	}{
		{c.input, keyInputValue, "input.mime_type", body.Inputs},
		{c.output, keyOutputValue, "output.mime_type", body.Outputs},
	} {
		if side.payload == "" {
			continue
		}
		shaped := side.payload
		switch side.key {
		case keyInputMessages:
			shaped = messages(side.payload, "user", "")
		case keyOutputMessages:
			shaped = messages(side.payload, "assistant", finishReason(s))
		}
		if e.content == ContentEvents {
			structured = append(structured, events.FromJSON(side.key, shaped))
			continue
		}
		e.putText(side.key, dialect.PayloadText(shaped))
		// Phoenix shows no other key as the input or output of a span that is not a model call.
		if e.profile.openInference && s.Type != events.LLM {
			if side.key != side.plainKey {
				e.putText(side.plainKey, dialect.PayloadText(side.payload))
			}
			if side.payload[0] != '"' {
				e.putText(side.mimeKey, "application/json")
			}
		}
	}
	if len(structured) > 0 {
		e.event(events.OTelEvent{Time: s.End, Name: dialect.DetailsEvent, Attrs: structured}, nil)
	}
}

func finishReason(s *trace.Span) string {
	if s.Status != events.OK {
		return "error"
	}
	reasons, _ := s.Attrs.Get("gen_ai.response.finish_reasons")
	return cmp.Or(gjson.Get(string(reasons.JSON()), "0").Str, "stop")
}

// message and part are the GenAI conventions' shapes.
type message struct {
	Role  string `json:"role"`
	Parts []any  `json:"parts"`
	// Phoenix drops every output message if one lacks this.
	FinishReason string `json:"finish_reason,omitzero"`
}

type part struct {
	Type      string      `json:"type"`
	Content   string      `json:"content,omitzero"`
	ID        string      `json:"id,omitzero"`
	Name      string      `json:"name,omitzero"`
	Arguments events.JSON `json:"arguments,omitzero"`
	Response  events.JSON `json:"response,omitzero"`
}

// messages puts a payload in the conventions' shape. It knows lists of chat
// messages, alone or in a request; anything else is the text of one message.
func messages(payload events.JSON, role, finish string) events.JSON {
	doc := gjson.Parse(string(payload))
	list := doc
	if inner := doc.Get("messages"); inner.IsArray() {
		list = inner
	}
	var shaped []message
	for _, m := range list.Array() {
		if m.Get("role").Type != gjson.String {
			shaped = nil
			break
		}
		shaped = append(shaped, message{m.Get("role").Str, partsOf(m), finish})
	}
	if shaped == nil {
		shaped = []message{{role, []any{textPart(doc)}, finish}}
	}
	var b strings.Builder
	enc := json.NewEncoder(&b)
	enc.SetEscapeHTML(false)
	if enc.Encode(shaped) != nil {
		return payload
	}
	return events.JSON(strings.TrimSpace(b.String()))
}

func partsOf(m gjson.Result) []any {
	parts := []any{}
	for _, p := range m.Get("parts").Array() {
		parts = append(parts, events.JSON(p.Raw))
	}
	if id := m.Get("tool_call_id"); id.Exists() {
		return append(parts, part{Type: "tool_call_response", ID: id.Str, Response: events.JSON(m.Get("content").Raw)})
	}
	for _, block := range m.Get("content").Array() {
		switch block.Get("type").Str {
		case "tool_use":
			parts = append(parts, toolCall(block, "name", "input"))
		case "tool_result":
			parts = append(parts, part{Type: "tool_call_response", ID: block.Get("tool_use_id").Str, Response: events.JSON(block.Get("content").Raw)})
		case "text":
			parts = append(parts, textPart(block.Get("text")))
		default:
			parts = append(parts, textPart(block))
		}
	}
	for _, call := range m.Get("tool_calls").Array() {
		parts = append(parts, toolCall(call, "function.name", "function.arguments"))
	}
	return parts
}

func textPart(v gjson.Result) part {
	return part{Type: "text", Content: dialect.PayloadText(events.JSON(v.Raw))}
}

func toolCall(call gjson.Result, name, arguments string) part {
	return part{Type: "tool_call", ID: call.Get("id").Str, Name: call.Get(name).Str, Arguments: events.JSON(call.Get(arguments).Raw)}
}
