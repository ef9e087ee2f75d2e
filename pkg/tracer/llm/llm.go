// Package llm traces calls to models: those of any client that speaks the
// OpenAI or Anthropic API through a [Transport], and all others through [Call].
package llm

import (
	"cmp"
	"context"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// Attributes of a model's span, in every capture mode.
const (
	AttrToolCalls     = "spanloom.tool_calls"            // A JSON array of ToolCall.
	AttrFinishReasons = "gen_ai.response.finish_reasons" // A JSON array.
	AttrResponseID    = "gen_ai.response.id"
	AttrRequestModel  = "gen_ai.request.model"
	attrStream        = "gen_ai.request.stream"
	AttrDimensions    = "gen_ai.embeddings.dimension.count"
)

// Result is what a model answered. Leave out what is not known.
type Result struct {
	ID            string
	Model         string
	Usage         events.Usage
	FinishReasons []string
	ToolCalls     []ToolCall
	Output        any
}

// ToolCall is a call that a model asked for. Its ID is the CallID of the tool's span.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

func (r *Result) record(s *tracer.Span) {
	s.SetUsage(r.Usage)
	s.SetModel(r.Model)
	if r.ID != "" {
		s.Set(events.String(AttrResponseID, r.ID))
	}
	if len(r.FinishReasons) > 0 {
		s.Set(tracer.JSONAttr(AttrFinishReasons, r.FinishReasons))
	}
	if len(r.ToolCalls) > 0 {
		s.Set(tracer.JSONAttr(AttrToolCalls, r.ToolCalls))
	}
	if r.Output != nil {
		s.SetOutput(r.Output)
	}
}

// Call runs one request to a model within a span, and records what describe
// makes of a good answer. To stream, use FirstToken and AppendOutput of tracer.FromContext within call.
func Call[T any](ctx context.Context, op tracer.Op, call func(context.Context) (T, error), describe func(T) Result) (T, error) {
	var answer T
	op.Type = cmp.Or(op.Type, events.LLM)
	err := tracer.Do(ctx, attributed(ctx, op), func(ctx context.Context, s *tracer.Span) (err error) {
		if answer, err = call(ctx); err == nil && s != nil && describe != nil {
			result := describe(answer)
			result.record(s)
		}
		return err
	})
	return answer, err
}

// Embed runs a request for embeddings within a span. The vectors are not recorded, only their length.
func Embed[F float32 | float64](ctx context.Context, model string, texts []string, embed func(context.Context) ([][]F, events.Usage, error)) ([][]F, error) {
	var vectors [][]F
	op := tracer.Op{Type: events.Embedding, Model: model, Input: texts}
	err := tracer.Do(ctx, attributed(ctx, op), func(ctx context.Context, s *tracer.Span) (err error) {
		var usage events.Usage
		if vectors, usage, err = embed(ctx); len(vectors) > 0 {
			s.Set(events.Int(AttrDimensions, len(vectors[0])))
		}
		s.SetUsage(usage)
		return err
	})
	return vectors, err
}

type (
	callerKey struct{}
	caller    struct{ component, feature string }
)

// WithCaller says who makes the model calls within ctx and what for. Usage and cost are broken down by both.
func WithCaller(ctx context.Context, component, feature string) context.Context {
	if tracer.FromContext(ctx) == nil {
		return ctx
	}
	return context.WithValue(ctx, callerKey{}, caller{component, feature})
}

func attributed(ctx context.Context, op tracer.Op) tracer.Op {
	if ctx != nil {
		c, _ := ctx.Value(callerKey{}).(caller)
		op.Component, op.Feature = cmp.Or(op.Component, c.component), cmp.Or(op.Feature, c.feature)
	}
	return op
}
