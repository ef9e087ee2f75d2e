package ops

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/examples/react/agent"
)

const (
	thinking     = 15 * time.Millisecond
	charsInToken = 4
)

// model serves chat completions. It plays the first of its lines whose cue is in what it has just been told.
type model []line

type line struct {
	on         string
	say        string
	calls      []call
	overloaded bool
}

type call struct{ tool, arguments string }

type object = map[string]any

func (m model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct{ Messages []agent.Message }
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		refuse(w, http.StatusBadRequest, "invalid_request", err.Error())
		return
	}
	var known, news string // A provider would have cached all up to its own last message.
	for _, message := range request.Messages {
		if news += message.Content; message.Role == "assistant" {
			known, news = known+news, ""
		}
	}
	time.Sleep(thinking)
	switch i := slices.IndexFunc(m, func(l line) bool { return strings.Contains(news, l.on) }); {
	case i < 0:
		refuse(w, http.StatusBadRequest, "off_script", "The script has no answer to that")
	case m[i].overloaded:
		refuse(w, http.StatusServiceUnavailable, "overloaded", "The model is overloaded")
	default:
		m[i].play(w, len(known+news)/charsInToken, len(known)/charsInToken)
	}
}

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(object{"error": object{"code": code, "message": message}})
}

func (l line) play(w http.ResponseWriter, input, cached int) {
	w.Header().Set("Content-Type", "text/event-stream")
	send := func(chunk object) {
		data, _ := json.Marshal(chunk)
		fmt.Fprintf(w, "data: %s\n\n", data)
		_ = http.NewResponseController(w).Flush()
	}
	choose := func(choice object) { send(object{"choices": []object{choice}}) }

	finish, chars := "stop", len(l.say)
	for word := range strings.SplitAfterSeq(l.say, " ") {
		choose(object{"delta": agent.Message{Content: word}})
	}
	for _, c := range l.calls {
		asked := agent.ToolCall{ID: "call_" + rand.Text()[:8], Type: "function", Function: agent.Function{Name: c.tool, Arguments: c.arguments}}
		choose(object{"delta": agent.Message{ToolCalls: []agent.ToolCall{asked}}})
		finish, chars = "tool_calls", chars+len(c.tool+c.arguments)
	}
	choose(object{"finish_reason": finish})
	send(object{"usage": object{"prompt_tokens": input, "completion_tokens": chars / charsInToken, "prompt_tokens_details": object{"cached_tokens": cached}}})
	fmt.Fprint(w, "data: [DONE]\n\n")
}
