package agent

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

// This line is all the tracing that model calls need. An official client takes it as an option.
var client = llm.Client()

// Model is a small client of the chat completions API.
type Model struct{ URL, Name string }

// Message is one entry of a conversation.
type Message struct {
	Role       string     `json:"role,omitzero"`
	Content    string     `json:"content"`
	ToolCalls  []ToolCall `json:"tool_calls,omitzero"`
	ToolCallID string     `json:"tool_call_id,omitzero"`
}

// ToolCall is a model's request to run a tool.
type ToolCall struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function Function `json:"function"`
}

// Function names a tool, and gives its arguments as JSON.
type Function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

// Reply is a model's message, and the size of the prompt that it answers.
type Reply struct {
	Message
	PromptTokens int
}

type object = map[string]any

// Ask streams the model's next message.
func (m Model) Ask(ctx context.Context, history []Message, tools []Tool) (Reply, error) {
	request := object{"model": m.Name, "messages": history, "stream": true, "stream_options": object{"include_usage": true}}
	if len(tools) > 0 {
		request["tools"] = schemas(tools)
	}
	body, err := json.Marshal(request)
	if err != nil {
		return Reply{}, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, m.URL+"/chat/completions", bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return Reply{}, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return Reply{}, fmt.Errorf("the model answered %s", resp.Status)
	}
	return readStream(resp.Body)
}

func schemas(tools []Tool) (list []object) {
	for _, t := range tools {
		properties := object{}
		for _, name := range t.Parameters {
			properties[name] = object{"type": "string"}
		}
		parameters := object{"type": "object", "properties": properties, "required": t.Parameters}
		list = append(list, object{"type": "function", "function": object{"name": t.Name, "description": t.Description, "parameters": parameters}})
	}
	return list
}

func readStream(body io.Reader) (Reply, error) {
	reply := Reply{Message: Message{Role: "assistant"}}
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		data, ok := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if !ok {
			continue
		}
		if string(data) == "[DONE]" {
			return reply, nil
		}
		var chunk struct {
			Choices []struct{ Delta Message }
			Usage   struct {
				PromptTokens int `json:"prompt_tokens"`
			}
		}
		if err := json.Unmarshal(data, &chunk); err != nil {
			return Reply{}, err
		}
		reply.PromptTokens = max(reply.PromptTokens, chunk.Usage.PromptTokens)
		for _, choice := range chunk.Choices {
			reply.add(choice.Delta)
		}
	}
	return Reply{}, errors.Join(errors.New("the model's answer broke off"), lines.Err())
}

func (m *Message) add(delta Message) {
	m.Content += delta.Content
	for _, c := range delta.ToolCalls {
		if last := len(m.ToolCalls) - 1; c.ID == "" && last >= 0 {
			m.ToolCalls[last].Function.Arguments += c.Function.Arguments
		} else {
			m.ToolCalls = append(m.ToolCalls, c)
		}
	}
}
