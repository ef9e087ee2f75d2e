package bench

import (
	"bytes"
	"context"
	"net/http"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
)

// AttrArguments holds the arguments of a tool call.
const AttrArguments = "gen_ai.tool.call.arguments"

// Opens reports whether an event of a workload starts a span. Every other one ends the innermost span.
func Opens(e *events.Event) bool { return e.Kind.Rule().Role == events.Opens }

// Conventional returns what an event tells OpenTelemetry, under its GenAI conventions: the
// name of a span that it starts, and attributes. Only the root says whose turn it is.
func Conventional(e *events.Event) (name string, attrs events.Attrs) {
	add := func(key, value string) { attrs = append(attrs, events.String(key, value)) }
	operation := func(operation, subject string) {
		name = operation + " " + subject
		add("gen_ai.operation.name", operation)
	}
	attrs = slices.Clone(e.Attrs)
	switch e.Kind {
	case events.OnStart:
		operation("invoke_agent", e.Name)
		add("gen_ai.agent.name", e.Name)
		add("gen_ai.conversation.id", e.Session)
		add("user.id", e.Source.User)
	case events.IterationStarted:
		name = "iteration"
	case events.LLMStarted:
		operation("chat", e.Model)
		add("gen_ai.request.model", e.Model)
		add("gen_ai.provider.name", e.Provider)
	case events.LLMFinished:
		attrs = append(attrs, events.Int("gen_ai.usage.input_tokens", e.Usage.Input.N()), events.Int("gen_ai.usage.output_tokens", e.Usage.Output.N()),
			events.Int("gen_ai.usage.cache_read.input_tokens", e.Usage.CacheRead.N()))
	case events.PreTool:
		operation("execute_tool", e.Name)
		add("gen_ai.tool.name", e.Name)
		add("gen_ai.tool.call.id", e.CallID)
		add(AttrArguments, string(e.Inputs))
	}
	if e.Status == events.Error {
		add("error.type", e.ErrorType)
	}
	return name, attrs
}

// OTLP encodes, as one request, the spans that end in the steps.
func OTLP(b *Batch, steps []Step) {
	var w otlpwire.Writer
	resource := w.Begin(otlpwire.RequestResources)
	owner := w.Begin(otlpwire.GroupOwner)
	w.Attr(otlpwire.ResourceAttrs, events.String("service.name", "agents"))
	w.End(owner)
	scope := w.Begin(otlpwire.GroupList)
	for _, s := range steps {
		for i := s.From; i < s.To; i++ {
			if end := &s.Events[i]; !Opens(end) {
				writeSpan(&w, s.Turn, end)
			}
		}
	}
	w.End(scope)
	w.End(resource)
	b.Request = bytes.Clone(w.Buf) // Without the spare room, since a load holds thousands.
}

func writeSpan(w *otlpwire.Writer, turn *workload.Turn, end *events.Event) {
	start := &turn.Events[slices.IndexFunc(turn.Events, func(e events.Event) bool { return e.Span == end.Span })]
	name, attrs := Conventional(start)
	_, more := Conventional(end)
	span := w.Begin(otlpwire.GroupList)
	w.Bytes(otlpwire.SpanTrace, turn.ID[:])
	w.Bytes(otlpwire.SpanID, start.Span[:])
	if !start.Parent.IsZero() {
		w.Bytes(otlpwire.SpanParent, start.Parent[:])
	}
	w.Text(otlpwire.SpanName, name)
	w.Varint(otlpwire.SpanKind, otlpwire.KindInternal)
	w.Fixed64(otlpwire.SpanStart, uint64(start.Time))
	w.Fixed64(otlpwire.SpanEnd, uint64(end.Time))
	for _, a := range append(attrs, more...) {
		w.Attr(otlpwire.SpanAttrs, a)
	}
	if end.Status == events.Error {
		status := w.Begin(otlpwire.SpanStatus)
		w.Text(otlpwire.StatusMessage, end.Error)
		w.Varint(otlpwire.StatusCode, otlpwire.CodeError)
		w.End(status)
	}
	w.End(span)
}

// JSON encodes steps as JSON Lines.
func JSON(b *Batch, steps []Step) {
	var lines bytes.Buffer
	for _, s := range steps {
		for i := s.From; i < s.To; i++ {
			_ = eventjson.Write(&lines, &s.Events[i]) // A buffer takes everything.
		}
	}
	b.Request = lines.Bytes()
}

// GRPC returns a sender of OTLP batches, which lasts until ctx ends.
func GRPC(ctx context.Context, address string) (Sender, error) {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return func(ctx context.Context, b *Batch) error {
		return conn.Invoke(ctx, otlpwire.GRPCPath, otlpwire.Wrap(b.Request), new(otlpwire.Raw))
	}, nil
}

// HTTP returns a sender that posts each batch.
func HTTP(url, contentType string) Sender {
	return func(ctx context.Context, b *Batch) error {
		_, err := Call(ctx, http.MethodPost, url, contentType, b.Request)
		return err
	}
}
