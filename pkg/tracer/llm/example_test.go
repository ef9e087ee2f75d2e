package llm_test

import (
	"context"
	"fmt"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

type reply struct {
	Text    string
	In, Out int64
}

func generate(context.Context) (reply, error) { return reply{"Port 8080.", 12, 3}, nil }

func ExampleCall() {
	ctx := context.Background() // Within a turn.

	op := tracer.Op{Model: "local-7b", Provider: "ollama"}
	answer, err := llm.Call(ctx, op, generate, func(r reply) llm.Result {
		return llm.Result{Output: r.Text, Usage: events.Usage{Input: events.Counted(r.In), Output: events.Counted(r.Out)}}
	})
	fmt.Println(answer.Text, err)
	// Output: Port 8080. <nil>
}
