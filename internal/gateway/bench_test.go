package gateway

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"reflect"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/importer"
	"github.com/spanloom/spanloom/internal/otlpin"
	"github.com/spanloom/spanloom/internal/otlptest"
	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/workload"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
)

const benchTurns = 30 // About the 512 spans of an OpenTelemetry SDK's batch.

// benchInputs returns the same turns as JSON events and as an OTLP request.
func benchInputs(b *testing.B) ([]byte, *otlptest.Request) {
	var lines bytes.Buffer
	var spans []*tracepb.Span
	for n := range benchTurns {
		turn := workload.Workload{Seed: 1, ErrorShare: 0.02}.Turn(n, time.Now())
		for _, e := range turn.Events {
			testkit.Must(b, eventjson.Write(&lines, &e))
		}
		for _, s := range otlptest.Assemble(b, turn.Events)[0].Spans {
			pairs := []any{"gen_ai.conversation.id", turn.Session, "gen_ai.operation.name", map[events.SpanType]string{
				events.Turn: "invoke_agent", events.Iteration: "agent_step", events.LLM: "chat", events.Tool: "execute_tool",
			}[s.Type]}
			switch s.Type {
			case events.LLM:
				pairs = append(pairs, "gen_ai.request.model", s.Model, "gen_ai.response.finish_reasons", []any{"tool_calls"},
					"gen_ai.usage.input_tokens", int(s.Usage.Input.N()), "gen_ai.usage.output_tokens", int(s.Usage.Output.N()))
			case events.Tool:
				pairs = append(pairs, "gen_ai.tool.name", s.Name, "gen_ai.tool.call.id", s.CallID, "gen_ai.tool.call.arguments", string(s.Inputs))
			}
			for _, a := range s.Attrs {
				if a.Value.Type() == events.IntType {
					pairs = append(pairs, a.Key, int(a.Value.Int()))
				} else {
					pairs = append(pairs, a.Key, a.Value.String())
				}
			}
			span := otlptest.NewSpan(0, 0, s.Name, pairs...)
			span.TraceId, span.SpanId, span.ParentSpanId = s.Trace[:], s.ID[:], s.Parent[:]
			spans = append(spans, span)
		}
	}
	resource := otlptest.Attrs("service.name", "agents", "service.instance.id", "agents-1", "deployment.environment.name", "production")
	return bytes.ReplaceAll(lines.Bytes(), []byte(`,"rated":true`), nil), otlptest.NewRequest(resource, "bench", spans...)
}

// BenchmarkIn measures all from a request's bytes to frames: parsing, dialects, risk, masking and compression.
func BenchmarkIn(b *testing.B) {
	g := New(Config{Bus: testkit.StartNATS(b).Bus()})
	lines, request := benchInputs(b)
	binary, _ := proto.Marshal(request)
	text, _ := protojson.Marshal(request)
	spans := request.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(spans), reflect.Swapper(spans))
	interleaved, _ := proto.Marshal(request) // As when turns run side by side.
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	_, err := zip.Write(binary)
	testkit.Must(b, errors.Join(err, zip.Close()))
	export := exporter(b, g)
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"otlp-protobuf", func() { export(otlpwire.ContentType, binary) }},
		{"otlp-interleaved", func() { export(otlpwire.ContentType, interleaved) }},
		{"otlp-gzip", func() { export(otlpwire.ContentType, zipped.Bytes(), "Content-Encoding", "gzip") }},
		{"otlp-json", func() { export("application/json", text) }},
		{"events", func() {
			_, _, err := g.read(bytes.NewReader(lines), new(httpio.Share), func(list []events.Event, text []byte) ([]events.Event, error) {
				return g.reader.Append(list, text, 1)
			})
			testkit.Must(b, err)
		}},
		{"import", func() {
			im := importer.New(importer.Config{Now: g.now, Accept: func(_ context.Context, list []events.Event, _ bool) error { g.frame(nil, list); return nil }})
			testkit.Must(b, im.Read(b.Context(), "file", bytes.NewReader(lines)))
			_, err := im.Close(b.Context())
			testkit.Must(b, err)
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.run()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*benchTurns*workload.SpansPerTurn), "ns/span")
		})
	}
}

// BenchmarkRecordings is BenchmarkIn for what real agents sent, a request at a time.
func BenchmarkRecordings(b *testing.B) {
	export := exporter(b, New(Config{Bus: testkit.StartNATS(b).Bus()}))
	for _, r := range otlptest.Recordings(b) {
		b.Run(r.Name, func(b *testing.B) {
			size := 0
			for _, document := range r.Documents {
				size += len(document)
			}
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				for _, document := range r.Documents {
					export("application/json", document)
				}
			}
		})
	}
}

// exporter returns a function that takes an OTLP request as far as its frames.
func exporter(b *testing.B, g *Gateway) func(mediaType string, body []byte, headers ...string) {
	receiver := otlpin.NewReceiver(func(_ context.Context, list []events.Event) error { g.frame(nil, list); return nil })
	return func(mediaType string, body []byte, headers ...string) {
		if w := post(receiver, otlpwire.HTTPPath, bytes.NewReader(body), append(headers, "Content-Type", mediaType)...); w.Code != http.StatusOK {
			b.Fatal(w.Body)
		}
	}
}
