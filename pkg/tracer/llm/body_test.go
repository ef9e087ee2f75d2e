package llm

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
)

// FuzzStreamMeansTheSameHoweverItIsSplit needs no tracer, so it runs far more inputs than FuzzAnswers.
func FuzzStreamMeansTheSameHoweverItIsSplit(f *testing.F) {
	for _, body := range []string{
		`data: {"id":"r","model":"m","choices":[{"delta":{"tool_calls":[{"id":"c","function":{"name":"f"}}]},"finish_reason":"stop"}],"usage":{"prompt_tokens":3}}` + "\r\n\r\ndata: [DONE]\n\n",
		"event: e\n" + `data: {"type":"message_start",` + "\n" + `data: "message":{"usage":{"input_tokens":1,"cache_read_input_tokens":9}}}` + "\n\n" + `data: {"type":"message_stop"}`,
		": ping\n\n" + `data: {"type":"response.failed","response":{"error":{"code":"c"},"usage":{"output_tokens":2}}}` + "\n\n",
	} {
		f.Add([]byte(body), uint8(6))
	}
	f.Fuzz(func(t *testing.T, body []byte, size uint8) {
		for i := range apis {
			meaning := func(size int) string {
				a := &answer{api: &apis[i]}
				w := watch(t.Context(), &http.Response{Header: http.Header{"Content-Type": {"text/event-stream"}}}, a)
				for piece := range slices.Chunk(body, size) {
					w.observe(piece, nil)
				}
				w.observe(nil, io.EOF)
				if w.answer != nil || a.Usage.Input.N() < 0 || a.Usage.Output.N() < 0 {
					t.Fatalf("%s: the span is still open, or its usage negative: %+v", a.api.path, a)
				}
				return fmt.Sprint(a.Result, a.done, a.err)
			}
			if whole, split := meaning(len(body)+1), meaning(int(size)+1); whole != split {
				t.Fatalf("%s: whole %s, split %s", apis[i].path, whole, split)
			}
		}
	})
}
