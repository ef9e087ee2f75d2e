package llm

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

const (
	// Of a document or event past this size, only the two ends are looked at. Usage comes last.
	maxHeldBytes = 4 << 20
	tailBytes    = 4 << 10
	// How long Close waits for the text of an error that the client did not read.
	errorPatience = 100 * time.Millisecond
)

var errCutShort = &apiError{class: "incomplete_stream", message: "the stream ended before the answer did"}

// watched is a response's body that reads along with the client, and ends the span when the answer ends.
type watched struct {
	body   io.ReadCloser
	ctx    context.Context
	status int
	stream bool
	opaque bool // Compressed at the client's request.

	mu      sync.Mutex
	answer  *answer // Nil once the span has ended.
	release func() bool
	line    held
	data    held // Of the whole document, or of a stream's current event.
}

func watch(ctx context.Context, resp *http.Response, a *answer) *watched {
	w := &watched{
		body: cmp.Or(resp.Body, io.ReadCloser(http.NoBody)), ctx: ctx, status: resp.StatusCode, answer: a,
		opaque: cmp.Or(resp.Header.Get("Content-Encoding"), "identity") != "identity",
	}
	w.stream = !w.failed() && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream")
	w.mu.Lock()
	defer w.mu.Unlock()
	// A caller that cancels may never touch the body again.
	w.release = context.AfterFunc(ctx, func() { w.observe(nil, ctx.Err()) })
	return w
}

func (w *watched) failed() bool { return w.status >= http.StatusBadRequest }

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.observe(p[:n], err)
	return n, err
}

func (w *watched) Close() error {
	if w.failed() { // Clients retry without reading why.
		timer := time.AfterFunc(errorPatience, func() { w.body.Close() })
		_, _ = io.CopyN(io.Discard, w, maxHeldBytes)
		timer.Stop()
	}
	w.observe(nil, tracer.ErrInterrupted)
	return w.body.Close()
}

// observe takes the next bytes, and what ended the body if it has ended.
func (w *watched) observe(p []byte, end error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	a := w.answer
	switch {
	case a == nil:
		return
	case w.opaque:
	case w.stream:
		w.scan(p)
	default:
		w.data.add(p)
	}
	if end == nil && !a.done {
		return
	}
	err := w.outcome(end)
	if err != nil && w.stream && len(a.FinishReasons) == 0 {
		a.FinishReasons = []string{"error"}
	}
	a.record(a.span)
	a.span.End(err)
	w.release()
	w.answer, w.line, w.data = nil, held{}, held{}
}

// outcome reads what is left, and returns the call's error.
func (w *watched) outcome(end error) error {
	a, eof := w.answer, errors.Is(end, io.EOF)
	switch {
	case w.failed():
		a.span.Set(events.Int("http.response.status_code", w.status))
		return errorOf(gjson.ParseBytes(w.data.head), w.status)
	case w.stream && eof:
		w.scan([]byte("\n\n"))
	case !w.stream:
		// A decoder stops at the last brace. The check in gjson would use stack for every level of nesting.
		if text := string(w.data.head); eof || rawjson.Valid(text) {
			a.document(gjson.Parse(text))
			w.usageFromTail(&w.data)
			a.done = true
		}
	}
	switch {
	case a.err != nil:
		return a.err
	case a.done || eof && w.opaque:
		return nil
	case len(a.FinishReasons) > 0 && (eof || errors.Is(end, tracer.ErrInterrupted)): // Some servers send no last event.
		return nil
	case eof:
		return errCutShort
	}
	return cmp.Or(w.ctx.Err(), end)
}

// scan reads server-sent events, however they are split.
func (w *watched) scan(p []byte) {
	for len(p) > 0 && !w.answer.done {
		piece, rest, whole := bytes.Cut(p, []byte("\n"))
		if w.line.add(piece); !whole {
			return
		}
		line := bytes.TrimSuffix(w.line.head, []byte("\r"))
		if data, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			w.data.add(data)
			w.data.add(w.line.tail)
		} else if len(line) == 0 && len(w.data.head) > 0 {
			w.answer.event(string(bytes.TrimSpace(w.data.head)))
			w.usageFromTail(&w.data)
			w.data.reset()
		}
		w.line.reset()
		p = rest
	}
}

func (w *watched) usageFromTail(h *held) {
	if i := bytes.LastIndex(h.tail, []byte(`"usage":`)); i >= 0 {
		w.answer.api.usage(w.answer, gjson.ParseBytes(h.tail[i+len(`"usage":`):]))
	}
}

// held is a text in bounded memory: its beginning and, if that is not all, its end.
type held struct{ head, tail []byte }

func (h *held) add(p []byte) {
	n := min(len(p), maxHeldBytes-len(h.head))
	if h.head = append(h.head, p[:n]...); n == len(p) {
		return
	}
	if len(h.tail) == 0 {
		h.tail = append(h.tail, h.head[maxHeldBytes-tailBytes:]...)
	}
	h.tail = append(h.tail, p[max(n, len(p)-tailBytes):]...)
	h.tail = h.tail[len(h.tail)-tailBytes:]
}

func (h *held) reset() { h.head, h.tail = h.head[:0], nil }

// apiError is a failure that a provider reported.
type apiError struct{ class, message string }

func (e *apiError) Error() string     { return e.message }
func (e *apiError) ErrorType() string { return e.class }

// errorOf reads an error in any of the shapes that servers use. The status is zero within a good response.
func errorOf(doc gjson.Result, status int) *apiError {
	if inner := doc.Get("error"); inner.Exists() {
		doc = inner
	}
	e := &apiError{class: strings.Clone(cmp.Or(doc.Get("code").Str, doc.Get("type").Str)), message: cmp.Or(doc.Get("message").Str, doc.Str)}
	if status == 0 {
		e.message = cmp.Or(e.message, e.class, "the provider reported an error")
		return e
	}
	code := strconv.Itoa(status)
	return &apiError{class: cmp.Or(e.class, code), message: "HTTP " + code + ": " + cmp.Or(e.message, http.StatusText(status))}
}
