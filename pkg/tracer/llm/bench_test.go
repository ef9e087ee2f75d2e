package llm_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/llm"
)

// call passes one request and its answer through the transport.
func call(ctx context.Context, b *testing.B, path, request, answer string, stream bool) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://model.test"+path, strings.NewReader(request))
	testkit.Must(b, err)
	resp, err := (&llm.Transport{Base: &canned{stream: stream, body: strings.NewReader(answer), deaf: true}}).RoundTrip(req)
	testkit.Must(b, err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	testkit.Must(b, err)
}

// BenchmarkStream reports the cost of a chunk, which should not grow with the stream.
func BenchmarkStream(b *testing.B) {
	for _, api := range []struct{ name, path, chunk, last string }{
		{"chat", chat, `{"id":"chatcmpl-123","object":"chat.completion.chunk","created":1694268190,"model":"gpt-4","system_fingerprint":"fp_44709d6fcb","choices":[{"index":0,"delta":{"content":" word"},"logprobs":null,"finish_reason":null}],"usage":null}`, "[DONE]"},
		{"messages", messages, `{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":" word"}}`, `{"type":"message_stop"}`},
	} {
		for _, chunks := range []int{20, 1000, 100_000} {
			b.Run(fmt.Sprint(api.name, "/", chunks), func(b *testing.B) {
				ctx, _ := tt.Start(b, tracer.Config{Capture: redact.Full}).StartTurn(b.Context(), tracer.Turn{})
				body := strings.Repeat(sse(api.chunk), chunks) + sse(api.last)
				b.ReportAllocs()
				for b.Loop() {
					call(ctx, b, api.path, `{"model":"m","stream":true}`, body, true)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(chunks*b.N), "ns/chunk")
			})
		}
	}
}

// BenchmarkPayload times a request and an answer of a size each, up to their delivery. The rate should not fall with the size.
func BenchmarkPayload(b *testing.B) {
	const line = `The handler retries the \"upload\" three times, naïvely, and gives up after 30 s.\n`
	for _, capture := range []redact.Capture{redact.Summary, redact.Full} {
		for _, size := range []int{30 << 10, 300 << 10, 3 << 20, 30 << 20} {
			b.Run(fmt.Sprint(capture, "/", size>>10, "KiB"), func(b *testing.B) {
				r := tt.Start(b, tracer.Config{Capture: capture})
				ctx, _ := r.StartTurn(b.Context(), tracer.Turn{})
				message := `{"role":"user","content":"` + strings.Repeat(line, 12) + `"}`
				request := `{"messages":[` + strings.Repeat(message+",", size/len(message)) + message + `],"model":"m"}`
				answer := `{"choices":[{"message":{"content":"` + strings.Repeat(line, size/len(line)) + `"},"finish_reason":"stop"}],"usage":{"prompt_tokens":9}}`
				b.ReportAllocs()
				b.SetBytes(int64(len(request) + len(answer)))
				for b.Loop() {
					call(ctx, b, chat, request, answer, false)
					testkit.Must(b, r.Flush(ctx))
				}
			})
		}
	}
}
