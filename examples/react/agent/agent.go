// Package agent is a ReAct loop traced with the Spanloom SDK: ask the model,
// run the tools that it asks for, and ask again until it answers.
//
// The context is all that ties the spans together, so the tree comes out right
// for tools that run side by side and for agents that call agents.
package agent

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/decision"
	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

const maxIterations = 10

// Agent is a model with instructions and tools.
type Agent struct {
	Name         string
	Instructions string
	Model        Model
	Tools        []Tool
	// CompactAt is the size of a prompt, in tokens, past which the conversation is summarised.
	CompactAt int
	// Gate, if set, is asked before each destructive call.
	Gate *decision.Gate
}

// Tool is something that a model can call.
type Tool struct {
	Name, Description string
	Parameters        []string // Each is a required string.
	Run               func(ctx context.Context, args map[string]string) (string, error)
}

// Turn works on a user's task. It is one trace.
func (a *Agent) Turn(ctx context.Context, t *tracer.Tracer, session, user, task string) (string, error) {
	ctx, turn := t.StartTurn(ctx, tracer.Turn{Agent: a.Name, Session: session, User: user, Input: task})
	answer, err := a.loop(ctx, task)
	turn.SetOutput(answer)
	turn.End(err)
	return answer, err
}

// AsTool lets another agent delegate to this one, within its own trace.
func (a *Agent) AsTool(description string) Tool {
	return Tool{"ask_" + a.Name, description, []string{"question"}, func(ctx context.Context, args map[string]string) (string, error) {
		op := tracer.Op{Type: events.Subagent, Name: a.Name, Input: args["question"]}
		return tracer.Run(ctx, op, func(ctx context.Context) (string, error) { return a.loop(ctx, args["question"]) })
	}}
}

func (a *Agent) loop(ctx context.Context, task string) (string, error) {
	history := []Message{{Role: "system", Content: a.Instructions + "\n\n" + decision.Prompt}, {Role: "user", Content: task}}
	for n := 1; n <= maxIterations; n++ {
		reply, results, err := a.iterate(ctx, n, history)
		if err != nil || len(results) == 0 {
			return reply.Content, err
		}
		if n > 1 && reply.PromptTokens > a.CompactAt {
			if history, err = a.compact(ctx, n, history); err != nil {
				return "", err
			}
		}
		history = slices.Concat(history, []Message{reply.Message}, results)
	}
	return "", fmt.Errorf("no answer after %d iterations", maxIterations)
}

// iterate asks the model once, and makes its calls in parallel.
func (a *Agent) iterate(ctx context.Context, n int, history []Message) (reply Reply, results []Message, err error) {
	ctx, iteration := tracer.StartIteration(ctx, n)
	defer func() { iteration.End(err) }()

	if reply, err = a.Model.Ask(llm.WithCaller(ctx, a.Name, "reasoning"), history, a.Tools); err != nil {
		return reply, nil, err
	}
	calls := make([]decision.Call, len(reply.ToolCalls))
	for i, c := range reply.ToolCalls {
		calls[i] = decision.Call{ID: c.ID, Name: c.Function.Name, Arguments: c.Function.Arguments}
	}
	decision.Assign(reply.Content, calls)

	results = make([]Message, len(calls))
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(func() {
			result, err := decision.Run(ctx, a.Gate, call, func(ctx context.Context) (string, error) { return a.use(ctx, call) })
			if err != nil { // The model may find another way. The span has failed either way, which keeps the trace.
				result = "error: " + err.Error()
			}
			results[i] = Message{Role: "tool", ToolCallID: call.ID, Content: result}
		})
	}
	running.Wait()
	return reply, results, ctx.Err()
}

func (a *Agent) use(ctx context.Context, call decision.Call) (string, error) {
	i := slices.IndexFunc(a.Tools, func(t Tool) bool { return t.Name == call.Name })
	if i < 0 {
		return "", fmt.Errorf("there is no tool %q", call.Name)
	}
	var args map[string]string
	if err := json.Unmarshal([]byte(call.Arguments), &args); err != nil {
		return "", fmt.Errorf("arguments: %w", err)
	}
	return a.Tools[i].Run(ctx, args)
}

// compact replaces all that follows the instructions and the task with a summary.
func (a *Agent) compact(ctx context.Context, n int, history []Message) ([]Message, error) {
	op := tracer.Op{Type: events.Compaction, Name: "auto", Iteration: n}
	summary, err := tracer.Run(ctx, op, func(ctx context.Context) (string, error) {
		ask := append(slices.Clip(history), Message{Role: "user", Content: "Summarise your findings so far."})
		reply, err := a.Model.Ask(llm.WithCaller(ctx, a.Name, "compaction"), ask, nil)
		return reply.Content, err
	})
	return append(history[:2:2], Message{Role: "assistant", Content: summary}), err
}
