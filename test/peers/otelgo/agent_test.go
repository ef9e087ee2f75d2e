package otelgo

// The agent in this file knows only OpenTelemetry and OpenAI's client.

import (
	"context"
	"errors"
	"net/http"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

var (
	propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	forecasts  = map[string]string{`{"city":"Oslo"}`: "snow"}
)

type agent struct {
	*sdktrace.TracerProvider
	model openai.Client
}

func newAgent(ctx context.Context, collector, model string) (*agent, error) {
	exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(collector), otlptracegrpc.WithInsecure(), otlptracegrpc.WithCompressor("gzip"))
	if err != nil {
		return nil, err
	}
	return &agent{
		sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "weather-api")))),
		openai.NewClient(option.WithBaseURL(model), option.WithAPIKey("none")),
	}, nil
}

func (a *agent) within(ctx context.Context, operation, name string, work func(context.Context, trace.Span) error, attrs ...attribute.KeyValue) error {
	ctx, span := a.Tracer("weather").Start(ctx, operation+" "+name, trace.WithAttributes(append(attrs, attribute.String("gen_ai.operation.name", operation))...))
	defer span.End()
	err := work(ctx, span)
	if err != nil {
		span.RecordError(err)
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}

// serve is answer for a caller in another process.
func (a *agent) serve(h http.Header, city string) error {
	return a.answer(propagator.Extract(context.Background(), propagation.HeaderCarrier(h)), city)
}

func (a *agent) answer(ctx context.Context, city string, attrs ...attribute.KeyValue) error {
	return a.within(ctx, "invoke_agent", "weather", func(ctx context.Context, _ trace.Span) error {
		history := []openai.ChatCompletionMessageParamUnion{openai.UserMessage(city)}
		for {
			reply, err := a.chat(ctx, history)
			if err != nil || len(reply.ToolCalls) == 0 {
				return err
			}
			call := reply.ToolCalls[0]
			forecast, err := a.use(ctx, call)
			if err != nil {
				return err
			}
			history = append(history, reply.ToParam(), openai.ToolMessage(forecast, call.ID))
		}
	}, append(attrs, attribute.String("gen_ai.agent.name", "weather"))...)
}

func (a *agent) chat(ctx context.Context, history []openai.ChatCompletionMessageParamUnion) (reply openai.ChatCompletionMessage, err error) {
	err = a.within(ctx, "chat", "m", func(ctx context.Context, span trace.Span) error {
		r, err := a.model.Chat.Completions.New(ctx, openai.ChatCompletionNewParams{Model: "m", Messages: history})
		if err != nil {
			return err
		}
		reply = r.Choices[0].Message
		span.SetAttributes(attribute.Int64("gen_ai.usage.input_tokens", r.Usage.PromptTokens), attribute.Int64("gen_ai.usage.output_tokens", r.Usage.CompletionTokens))
		return nil
	}, attribute.String("gen_ai.request.model", "m"), attribute.String("gen_ai.provider.name", "openai"))
	return reply, err
}

func (a *agent) use(ctx context.Context, call openai.ChatCompletionMessageToolCallUnion) (forecast string, err error) {
	err = a.within(ctx, "execute_tool", call.Function.Name, func(context.Context, trace.Span) error {
		if forecast = forecasts[call.Function.Arguments]; forecast == "" {
			return errors.New("no such city")
		}
		return nil
	}, attribute.String("gen_ai.tool.name", call.Function.Name), attribute.String("gen_ai.tool.call.id", call.ID),
		attribute.String("gen_ai.tool.call.arguments", call.Function.Arguments))
	return forecast, err
}
