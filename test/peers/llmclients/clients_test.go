// Package llmclients checks the LLM transport beneath the official client libraries.
package llmclients

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	anthropicoption "github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"

	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

// It looks like no secret, so masking cannot hide that a header was recorded.
const apiKey = "plainwords"

type clients struct {
	openai    openai.Client
	anthropic anthropic.Client
}

// serve answers the nth request with the nth handler.
func serve(t *testing.T, handlers ...http.HandlerFunc) *clients {
	var n atomic.Int32
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		testkit.Must(t, json.NewDecoder(r.Body).Decode(new(any)))
		handlers[n.Add(1)-1](w, r)
	}))
	t.Cleanup(s.Close)
	return &clients{
		openai.NewClient(option.WithHTTPClient(llm.Client()), option.WithBaseURL(s.URL+"/v1"), option.WithAPIKey(apiKey)),
		anthropic.NewClient(anthropicoption.WithHTTPClient(llm.Client()), anthropicoption.WithBaseURL(s.URL), anthropicoption.WithAPIKey(apiKey)),
	}
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After-Ms", "1")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func stream(data ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, d := range data {
			var e struct{ Type string }
			if json.Unmarshal([]byte(d), &e) == nil && e.Type != "" {
				fmt.Fprintf(w, "event: %s\n", e.Type)
			}
			fmt.Fprintf(w, "data: %s\n\n", d)
			w.(http.Flusher).Flush()
		}
	}
}

var (
	chatParams     = openai.ChatCompletionNewParams{Model: "m", Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("q")}}
	responseParams = responses.ResponseNewParams{Model: "m", Input: responses.ResponseNewParamsInputUnion{OfString: openai.String("q")}}
	messageParams  = anthropic.MessageNewParams{Model: "m", MaxTokens: 99, Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock("q"))}}
)

func (c *clients) chat(ctx context.Context) (string, error) {
	r, err := c.openai.Chat.Completions.New(ctx, chatParams)
	if err != nil {
		return "", err
	}
	return r.Choices[0].Message.Content, nil
}

func (c *clients) chatStream(ctx context.Context) (text string, err error) {
	s := c.openai.Chat.Completions.NewStreaming(ctx, chatParams)
	for s.Next() {
		for _, choice := range s.Current().Choices {
			text += choice.Delta.Content
		}
	}
	return text, s.Err()
}

func (c *clients) response(ctx context.Context) (string, error) {
	r, err := c.openai.Responses.New(ctx, responseParams)
	if err != nil {
		return "", err
	}
	return r.OutputText(), nil
}

func (c *clients) responseStream(ctx context.Context) (text string, err error) {
	s := c.openai.Responses.NewStreaming(ctx, responseParams)
	for s.Next() {
		if e := s.Current(); e.Type == "response.output_text.delta" {
			text += e.AsResponseOutputTextDelta().Delta
		}
	}
	return text, s.Err()
}

func (c *clients) message(ctx context.Context) (string, error) {
	r, err := c.anthropic.Messages.New(ctx, messageParams)
	if err != nil {
		return "", err
	}
	return r.Content[0].Text, nil
}

func (c *clients) messageStream(ctx context.Context) (text string, err error) {
	s := c.anthropic.Messages.NewStreaming(ctx, messageParams)
	for s.Next() {
		text += s.Current().Delta.Text
	}
	return text, s.Err()
}

// One answer in each dialect: 1,000 tokens in, of which 900 were cached, and 50 out, of which 20 were reasoning.
const (
	chatUsage    = `{"prompt_tokens":1000,"completion_tokens":50,"total_tokens":1050,"prompt_tokens_details":{"cached_tokens":900},"completion_tokens_details":{"reasoning_tokens":20}}`
	chatCalls    = `[{"index":0,"id":"c1","type":"function","function":{"name":"read","arguments":"{}"}}]`
	chatBody     = `{"id":"r1","model":"m-2027","choices":[{"message":{"role":"assistant","content":"Hello","tool_calls":` + chatCalls + `},"finish_reason":"tool_calls"}],"usage":` + chatUsage + `}`
	chatChunk    = `{"id":"r1","model":"m-2027","choices":[{"delta":{"content":"Hel"},"finish_reason":null}],"usage":null}`
	responseCall = `{"type":"function_call","id":"fc1","call_id":"c1","name":"read","arguments":"{}"}`
	responseBody = `{"id":"r1","model":"m-2027","status":"completed","error":null,"output":[{"type":"message","content":[{"type":"output_text","text":"Hello"}]},` + responseCall + `],` +
		`"usage":{"input_tokens":1000,"output_tokens":50,"total_tokens":1050,"input_tokens_details":{"cached_tokens":900},"output_tokens_details":{"reasoning_tokens":20}}}`
	messageCall = `{"type":"tool_use","id":"c1","name":"read","input":{}}`
	messageBody = `{"id":"r1","type":"message","model":"m-2027","content":[{"type":"text","text":"Hello"},` + messageCall + `],"stop_reason":"tool_use",` +
		`"usage":{"input_tokens":100,"cache_read_input_tokens":900,"output_tokens":50,"output_tokens_details":{"thinking_tokens":20}}}`
	messageStart = `{"type":"message_start","message":{"id":"r1","model":"m-2027","content":[],"stop_reason":null,"usage":{"input_tokens":100,"cache_read_input_tokens":900,"output_tokens":1}}}`
	messageChunk = `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"Hel"}}`
)

type call func(*clients, context.Context) (string, error)

func TestEveryEndpointGivesTheSameSpan(t *testing.T) {
	r := tt.Start(t, tracer.Config{Capture: redact.Full})
	for name, c := range map[string]struct {
		call             call
		server           http.HandlerFunc
		provider, finish string
	}{
		"chat": {(*clients).chat, reply(200, chatBody), "openai", "tool_calls"},
		"chat stream": {(*clients).chatStream, stream(
			chatChunk, `{"choices":[{"delta":{"content":"lo"}}]}`, `{"choices":[{"delta":{"tool_calls":`+chatCalls+`}}]}`,
			`{"choices":[{"delta":{},"finish_reason":"tool_calls"}]}`, `{"choices":[],"usage":`+chatUsage+`}`, "[DONE]",
		), "openai", "tool_calls"},
		"response": {(*clients).response, reply(200, responseBody), "openai", "tool_calls"},
		"response stream": {(*clients).responseStream, stream(
			`{"type":"response.created","response":{"id":"r1","model":"m-2027"}}`, `{"type":"response.output_text.delta","delta":"Hello"}`,
			`{"type":"response.output_item.added","item":`+responseCall+`}`, `{"type":"response.completed","response":`+responseBody+`}`,
		), "openai", "tool_calls"},
		"message": {(*clients).message, reply(200, messageBody), "anthropic", "tool_use"},
		"message stream": {(*clients).messageStream, stream(
			messageStart, `{"type":"ping"}`, `{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}`,
			messageChunk, strings.Replace(messageChunk, "Hel", "lo", 1), `{"type":"content_block_start","index":1,"content_block":`+messageCall+`}`,
			`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":50,"output_tokens_details":{"thinking_tokens":20}}}`, `{"type":"message_stop"}`,
		), "anthropic", "tool_use"},
	} {
		t.Run(name, func(t *testing.T) {
			tree := r.Turn(func(ctx context.Context) {
				text, err := c.call(serve(t, c.server), ctx)
				testkit.Must(t, err)
				tt.Equal(t, "what the client got", text, "Hello")
			})
			tree.T = t
			tree.Is("turn:agent[llm:m-2027]")
			s := tree.Span("m-2027")
			tt.Equal(t, "who was asked", tt.Attr(s, llm.AttrRequestModel), "m")
			usage, _ := json.Marshal(s.Usage)
			tt.Equal(t, "usage", string(usage), `{"input":1000,"output":50,"cache_read":900,"reasoning":20}`)
			tt.Equal(t, "who answered", s.Provider+" "+s.Model+" "+tt.Attr(s, llm.AttrResponseID), c.provider+" m-2027 r1")
			tt.Equal(t, "finish", tt.Attr(s, llm.AttrFinishReasons), `["`+c.finish+`"]`)
			tt.Equal(t, "tool calls", tt.Attr(s, llm.AttrToolCalls), `[{"id":"c1","name":"read"}]`)
			tt.Equal(t, "output", s.Outputs, `"Hello"`)
			tt.Equal(t, "has a first token", s.FirstToken > 0, strings.HasSuffix(name, "stream"))
			tt.Equal(t, "holds the key", strings.Contains(fmt.Sprint(tree.Trace), apiKey), false)
		})
	}
}

func TestEmbeddings(t *testing.T) {
	c := serve(t, reply(200, `{"data":[{"embedding":[0.1,0.2,0.3]}],"model":"e","usage":{"prompt_tokens":8,"total_tokens":8}}`))
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		_, err := c.openai.Embeddings.New(ctx, openai.EmbeddingNewParams{Model: "e", Input: openai.EmbeddingNewParamsInputUnion{OfString: openai.String("q")}})
		testkit.Must(t, err)
	})
	tree.Is("turn:agent[embedding:e]")
	tt.Equal(t, "tokens", tree.Usage.Input.N(), 8)
	tt.Equal(t, "dimensions", tt.Attr(tree.Span("e"), llm.AttrDimensions), "3")
}

func TestEachRetryIsASpan(t *testing.T) {
	r := tt.Start(t, tracer.Config{})
	busy := reply(429, `{"type":"error","error":{"type":"rate_limit_error","message":"Slow down"}}`)
	for body, call := range map[string]call{chatBody: (*clients).chat, messageBody: (*clients).message} {
		tree := r.Turn(func(ctx context.Context) {
			_, err := call(serve(t, busy, busy, reply(200, body)), ctx)
			testkit.Must(t, err)
		})
		tree.Is("turn:agent[llm:m!error llm:m!error llm:m-2027]")
		for i := 1; i <= 3; i++ {
			tt.Equal(t, "attempt", tt.Attr(&tree.Spans[i], tracer.AttrAttempt), fmt.Sprint(i))
		}
		tt.Equal(t, "failure", tree.Spans[1].ErrorType+" "+tree.Spans[1].Error, "rate_limit_error HTTP 429: Slow down")
	}
}

func TestClientStillSeesTheProvidersError(t *testing.T) {
	c := serve(t, reply(400, `{"error":{"code":"context_length_exceeded","message":"Too long"}}`))
	tree := tt.Start(t, tracer.Config{}).Turn(func(ctx context.Context) {
		_, err := c.chat(ctx)
		if refusal, ok := errors.AsType[*openai.Error](err); !ok || refusal.Message != "Too long" {
			t.Errorf("the client got %v", err)
		}
	})
	tt.Equal(t, "class", tree.Span("m").ErrorType, "context_length_exceeded")
}

// The server sends nothing more until the client has cancelled, so a transport that buffered would hang.
func TestCancelledStreamIsInterruptedWithWhatCame(t *testing.T) {
	stall := func(data ...string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			stream(data...)(w, r)
			<-r.Context().Done()
		}
	}
	c := serve(t, stall(chatChunk), stall(messageStart, messageChunk))
	tree := tt.Start(t, tracer.Config{Capture: redact.Full}).Turn(func(turn context.Context) {
		cut := func(cancel func(), next func() bool, chunks int) {
			for n := 1; next(); n++ {
				if n == chunks {
					cancel()
				}
			}
		}
		ctx, cancel := context.WithCancel(turn)
		cut(cancel, c.openai.Chat.Completions.NewStreaming(ctx, chatParams).Next, 1)
		ctx, cancel = context.WithCancel(turn)
		cut(cancel, c.anthropic.Messages.NewStreaming(ctx, messageParams).Next, 2)
	})
	tree.Is("turn:agent[llm:m-2027!interrupted llm:m-2027!interrupted]")
	tt.Equal(t, "partial outputs", tree.Spans[1].Outputs+tree.Spans[2].Outputs, `"Hel""Hel"`)
	tt.Equal(t, "errors", tree.ErrorCount, 0)
}
