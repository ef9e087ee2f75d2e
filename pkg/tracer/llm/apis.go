package llm

import (
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// api is one endpoint's dialect.
type api struct {
	path     string // How the URL ends.
	provider string
	typ      events.SpanType
	input    string // The request's field that holds the prompt.

	// Each reads into the answer: a whole response, an event of a stream, a usage object.
	document, event, usage func(*answer, gjson.Result)
}

var apis = []api{
	{"/chat/completions", "openai", events.LLM, "messages", (*answer).chat, (*answer).chat, (*answer).chatUsage},
	{"/responses", "openai", events.LLM, "input", (*answer).response, (*answer).responseEvent, (*answer).responseUsage},
	{"/embeddings", "openai", events.Embedding, "input", (*answer).embeddings, (*answer).embeddings, (*answer).chatUsage},
	{"/v1/messages", "anthropic", events.LLM, "messages", (*answer).message, (*answer).messageEvent, (*answer).messageUsage},
}

func apiOf(req *http.Request) *api {
	if req.Method != http.MethodPost || req.Body == nil || req.URL == nil {
		return nil
	}
	for i := range apis {
		if strings.HasSuffix(req.URL.Path, apis[i].path) {
			return &apis[i]
		}
	}
	return nil
}

// Lists that a server fills are kept to this length.
const maxListed = 256

// answer gathers a response as it arrives.
type answer struct {
	Result
	api      *api
	span     *tracer.Span
	uncached events.Tokens // Anthropic's own input figure.
	err      *apiError
	done     bool
}

func (a *answer) document(doc gjson.Result) {
	if a.failure(doc) {
		return
	}
	a.api.document(a, doc)
}

func (a *answer) event(data string) {
	if data == "[DONE]" {
		a.done = true
		return
	}
	a.api.event(a, gjson.Parse(data))
}

func (a *answer) failure(doc gjson.Result) bool {
	if e := doc.Get("error"); e.IsObject() || e.Str != "" {
		a.err, a.done = errorOf(doc, 0), true
		a.api.usage(a, doc.Get("usage"))
	}
	return a.err != nil
}

func (a *answer) identify(doc gjson.Result) {
	if a.ID == "" || a.Model == "" {
		// Copies, or the queued event would keep the whole document alive.
		a.ID, a.Model = strings.Clone(doc.Get("id").Str), strings.Clone(doc.Get("model").Str)
	}
}

func (a *answer) finish(reason string) {
	if reason != "" && len(a.FinishReasons) < maxListed {
		a.FinishReasons = append(a.FinishReasons, reason)
	}
}

// call takes a tool call. Later chunks of one have no name, or at some servers repeat it.
func (a *answer) call(id, name string) {
	c := ToolCall{ID: id, Name: name}
	if name != "" && len(a.ToolCalls) < maxListed && !slices.Contains(a.ToolCalls, c) {
		a.ToolCalls = append(a.ToolCalls, c)
	}
}

// chat reads a completion or a chunk of one. It runs for every token, so it passes over the text once.
func (a *answer) chat(doc gjson.Result) {
	a.identify(doc)
	for key, value := range doc.ForEach {
		switch key.Str {
		case "usage":
			a.chatUsage(value)
		case "error":
			a.failure(doc)
		case "choices":
			for _, choice := range value.ForEach {
				a.choice(choice)
			}
		}
	}
}

func (a *answer) choice(choice gjson.Result) {
	for key, value := range choice.ForEach {
		switch key.Str {
		case "finish_reason":
			a.finish(value.Str)
		case "message", "delta":
			if a.chatMessage(value) && key.Str == "delta" {
				a.span.FirstToken()
			}
		}
	}
}

func (a *answer) chatMessage(message gjson.Result) (hasContent bool) {
	for key, value := range message.ForEach {
		switch key.Str {
		case "content", "refusal":
			a.span.AppendOutput(value.Str)
			fallthrough
		case "reasoning", "reasoning_content":
			hasContent = hasContent || value.Str != ""
		case "tool_calls":
			for _, c := range value.ForEach {
				a.call(c.Get("id").Str, c.Get("function.name").Str+c.Get("custom.name").Str)
				hasContent = hasContent || c.IsObject()
			}
		}
	}
	return hasContent
}

func (a *answer) chatUsage(u gjson.Result) { a.openAIUsage(u, "prompt_tokens", "completion_tokens") }

func (a *answer) responseUsage(u gjson.Result) { a.openAIUsage(u, "input_tokens", "output_tokens") }

func (a *answer) openAIUsage(u gjson.Result, input, output string) {
	if !u.IsObject() {
		return
	}
	count(&a.Usage.Input, u, input)
	count(&a.Usage.Output, u, output)
	count(&a.Usage.CacheRead, u, input+"_details.cached_tokens")
	count(&a.Usage.CacheWrite, u, input+"_details.cache_write_tokens")
	count(&a.Usage.Reasoning, u, output+"_details.reasoning_tokens")
	// Some compatible servers leave reasoning out of the output, as their total shows.
	if all := a.Usage.Output.Add(a.Usage.Reasoning); u.Get("total_tokens").Int() == a.Usage.Input.N()+all.N() {
		a.Usage.Output = all
	}
}

func count(t *events.Tokens, usage gjson.Result, path string) {
	if n := usage.Get(path); n.Type == gjson.Number {
		*t = events.Counted(n.Int())
	}
}

func (a *answer) embeddings(doc gjson.Result) {
	a.identify(doc)
	a.chatUsage(doc.Get("usage"))
	if n := doc.Get("data.0.embedding.#").Int(); n > 0 {
		a.span.Set(events.Int(AttrDimensions, n))
	}
}

func (a *answer) response(doc gjson.Result) {
	for _, item := range doc.Get("output").ForEach {
		a.call(item.Get("call_id").Str, item.Get("name").Str)
		if item.Get("type").Str == "message" {
			for _, part := range item.Get("content").ForEach {
				a.span.AppendOutput(part.Get("text").Str + part.Get("refusal").Str)
			}
		}
	}
	a.responseEnd(doc)
}

// responseEnd gives a response the finish reason that a chat completion would have, since it has only a status.
func (a *answer) responseEnd(doc gjson.Result) {
	a.identify(doc)
	a.responseUsage(doc.Get("usage"))
	switch status := doc.Get("status").Str; {
	case status == "completed" && len(a.ToolCalls) > 0:
		a.finish("tool_calls")
	case status == "completed":
		a.finish("stop")
	default:
		a.finish(doc.Get("incomplete_details.reason").Str)
	}
	a.done = true
}

func (a *answer) responseEvent(e gjson.Result) {
	switch kind := e.Get("type").Str; kind {
	case "response.created":
		a.identify(e.Get("response"))
	case "response.output_text.delta", "response.refusal.delta":
		a.span.FirstToken()
		a.span.AppendOutput(e.Get("delta").Str)
	case "response.output_item.added":
		a.call(e.Get("item.call_id").Str, e.Get("item.name").Str)
	case "response.completed", "response.incomplete":
		a.responseEnd(e.Get("response"))
	case "response.failed":
		a.responseEnd(e.Get("response"))
		a.err = errorOf(e.Get("response"), 0)
	case "error":
		a.err, a.done = errorOf(e, 0), true
	default:
		if strings.HasSuffix(kind, ".delta") {
			a.span.FirstToken()
		}
	}
}

func (a *answer) message(doc gjson.Result) {
	a.identify(doc)
	a.messageUsage(doc.Get("usage"))
	a.finish(doc.Get("stop_reason").Str)
	for _, block := range doc.Get("content").ForEach {
		a.block(block)
	}
}

func (a *answer) block(block gjson.Result) {
	a.span.AppendOutput(block.Get("text").Str)
	if block.Get("type").Str == "tool_use" {
		a.call(block.Get("id").Str, block.Get("name").Str)
	}
}

func (a *answer) messageEvent(e gjson.Result) {
	switch e.Get("type").Str {
	case "message_start":
		a.message(e.Get("message"))
		a.Usage.Output = events.Tokens{} // A placeholder, which would pass for the total if the stream were cut.
	case "content_block_start":
		if a.block(e.Get("content_block")); len(a.ToolCalls) > 0 {
			a.span.FirstToken()
		}
	case "content_block_delta":
		a.span.FirstToken()
		a.span.AppendOutput(e.Get("delta.text").Str)
	case "message_delta":
		a.messageUsage(e.Get("usage"))
		a.finish(e.Get("delta.stop_reason").Str)
	case "message_stop":
		a.done = true
	case "error":
		a.err, a.done = errorOf(e, 0), true
	}
}

// messageUsage adds the cache to the input, since Anthropic leaves it out. Later figures replace earlier ones.
func (a *answer) messageUsage(u gjson.Result) {
	count(&a.uncached, u, "input_tokens")
	count(&a.Usage.Output, u, "output_tokens")
	count(&a.Usage.CacheRead, u, "cache_read_input_tokens")
	count(&a.Usage.CacheWrite, u, "cache_creation_input_tokens")
	count(&a.Usage.Reasoning, u, "output_tokens_details.thinking_tokens")
	a.Usage.Input = a.uncached.Add(a.Usage.CacheRead).Add(a.Usage.CacheWrite)
}
