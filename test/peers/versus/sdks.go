package main

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// call is an event with the arguments of both SDKs made ready, so that making them counts for neither.
type call struct {
	opens bool
	err   error
	name  string

	op    tracer.Op
	user  string
	own   []events.Attr
	usage events.Usage

	attrs []attribute.KeyValue
}

func newCall(e *events.Event) call {
	c := call{opens: bench.Opens(e), user: e.Source.User, own: e.Attrs, usage: e.Usage, op: tracer.Op{
		Type: e.Kind.Rule().Type, Name: e.Name, CallID: e.CallID, Iteration: e.Iteration, Model: e.Model, Provider: e.Provider, Feature: e.Feature,
	}}
	if e.Inputs != "" {
		c.op.Input = e.Inputs
	}
	if e.Status == events.Error {
		c.err = errors.New(e.Error)
	}
	name, attrs := bench.Conventional(e)
	c.name = name
	for _, a := range attrs {
		switch key, v := attribute.Key(a.Key), a.Value; v.Type() {
		case events.IntType:
			c.attrs = append(c.attrs, key.Int64(v.Int()))
		case events.FloatType:
			c.attrs = append(c.attrs, key.Float64(v.Float()))
		case events.BoolType:
			c.attrs = append(c.attrs, key.Bool(v.Bool()))
		default:
			c.attrs = append(c.attrs, key.String(v.String()))
		}
	}
	return c
}

// sdk is what an agent does with either SDK.
type sdk interface {
	startTurn(ctx context.Context, session string, c *call) (context.Context, events.TraceID)
	start(ctx context.Context, c *call) context.Context
	end(ctx context.Context, c *call)
	// span starts and ends a span with the call's attributes.
	span(ctx context.Context, c *call)
	// pace keeps an agent that never waits from overrunning the SDK's queue.
	pace(ctx context.Context) error
	flush(ctx context.Context) error
}

// spanloomSDK has its default settings, and so masks every event.
type spanloomSDK struct{ *tracer.Tracer }

func newSpanloomSDK(url string) (sdk, error) {
	t, err := tracer.New(tracer.Config{Bus: bus.Config{URL: url}, Service: "agents"})
	return spanloomSDK{t}, err
}

func (s spanloomSDK) startTurn(ctx context.Context, session string, c *call) (context.Context, events.TraceID) {
	ctx, span := s.StartTurn(ctx, tracer.Turn{Session: session, Agent: c.op.Name, User: c.user}, c.own...)
	return ctx, span.TraceID()
}

func (spanloomSDK) start(ctx context.Context, c *call) context.Context {
	ctx, _ = tracer.Start(ctx, c.op, c.own...)
	return ctx
}

func (spanloomSDK) end(ctx context.Context, c *call) {
	span := tracer.FromContext(ctx)
	if c.usage.Known() {
		span.SetUsage(c.usage)
	}
	span.End(c.err)
}

func (spanloomSDK) span(ctx context.Context, c *call) {
	_, span := tracer.Start(ctx, tracer.Op{Name: c.name}, c.own...)
	span.End(nil)
}

// pace also sends each part of a turn by itself, as the wait for a real model would.
func (s spanloomSDK) pace(ctx context.Context) error { return s.flush(ctx) }

func (s spanloomSDK) flush(ctx context.Context) error { return s.Flush(ctx) }

// otelSDK has its default batches, over gRPC without compression. It blocks where it would drop spans.
type otelSDK struct {
	tracer   trace.Tracer
	provider *sdktrace.TracerProvider
}

func newOTelSDK(ctx context.Context, address string) (sdk, error) {
	exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithEndpoint(address), otlptracegrpc.WithInsecure(), otlptracegrpc.WithTimeout(bench.Patience))
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(
		sdktrace.WithBatcher(exporter, sdktrace.WithBlocking()),
		sdktrace.WithResource(resource.NewSchemaless(attribute.String("service.name", "agents"))))
	return otelSDK{provider.Tracer("agent"), provider}, nil
}

var otelOff = otelSDK{tracer: noop.Tracer{}}

func (s otelSDK) startTurn(ctx context.Context, _ string, c *call) (context.Context, events.TraceID) {
	ctx = s.start(ctx, c)
	return ctx, events.TraceID(trace.SpanContextFromContext(ctx).TraceID())
}

func (s otelSDK) start(ctx context.Context, c *call) context.Context {
	ctx, _ = s.tracer.Start(ctx, c.name, trace.WithAttributes(c.attrs...))
	return ctx
}

func (otelSDK) end(ctx context.Context, c *call) {
	span := trace.SpanFromContext(ctx)
	span.SetAttributes(c.attrs...)
	if c.err != nil {
		span.SetStatus(codes.Error, c.err.Error())
	}
	span.End()
}

func (s otelSDK) span(ctx context.Context, c *call) {
	_, span := s.tracer.Start(ctx, c.name, trace.WithAttributes(c.attrs...))
	span.End()
}

func (otelSDK) pace(context.Context) error { return nil }

func (s otelSDK) flush(ctx context.Context) error { return s.provider.ForceFlush(ctx) }
