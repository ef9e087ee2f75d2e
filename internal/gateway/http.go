package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/hooks"
	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/jsonstream"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	maxEvents = 500_000
	// An event takes far more memory than its line, and a frame less, so a request is framed in batches as it is read.
	batchEvents, batchBytes = 4096, 2 << 20
	frameBytes              = 256 // What a frame takes beside its content.
)

// Register adds the gateway's endpoints.
func (g *Gateway) Register(mux *http.ServeMux) {
	mux.HandleFunc("POST /v1/events", g.postEvents)
	mux.HandleFunc("POST /v1/import", g.postImport)
	for _, agent := range []string{hooks.ClaudeCode, hooks.Codex} {
		mux.HandleFunc("POST /v1/hooks/"+agent, func(w http.ResponseWriter, r *http.Request) { g.postHook(w, r, agent) })
	}
}

func (g *Gateway) postEvents(w http.ResponseWriter, r *http.Request) {
	n, ok := g.ingest(w, r, func(list []events.Event, text []byte) ([]events.Event, error) {
		return g.reader.Append(list, text, g.now())
	})
	if ok {
		httpio.JSON(w, http.StatusOK, map[string]int{"accepted": n})
	}
}

// postHook answers an empty 200, because the agent would take a JSON body for a decision.
func (g *Gateway) postHook(w http.ResponseWriter, r *http.Request, agent string) {
	g.ingest(w, r, func(list []events.Event, text []byte) ([]events.Event, error) {
		payload, err := hooks.Parse(text, agent)
		if err != nil {
			return nil, err
		}
		return payload.Append(list, g.now(), g.config.Capture), nil
	})
}

// parser appends the events of one JSON object.
type parser func(list []events.Event, text []byte) ([]events.Event, error)

// ingest publishes a request's events if all of them parse. It answers only a request that fails.
func (g *Gateway) ingest(w http.ResponseWriter, r *http.Request, parse parser) (n int, ok bool) {
	wait, err := strconv.ParseBool(r.URL.Query().Get("wait"))
	if err != nil && r.URL.Query().Has("wait") {
		httpio.Error(w, http.StatusBadRequest, errors.New("wait must be true or false"))
		return 0, false
	}
	share := httpio.Share{Budget: &g.budget}
	defer share.Release()
	var frames []bus.Frame
	body, err := share.Body(w, r)
	if err == nil {
		frames, n, err = g.read(body, &share, parse)
	}
	if err != nil && !errors.Is(err, httpio.ErrBusy) {
		httpio.Error(w, httpio.Status(err), errors.New(g.config.Redactor.Text(err.Error())))
		return 0, false
	}
	if err == nil {
		err = g.publish(r.Context(), frames)
	}
	if share.Release(); err == nil && wait {
		err = g.settle(r.Context(), frames)
	}
	if err != nil {
		retryLater(w, err)
	}
	return n, err == nil
}

// read returns the frames of a body, and how many events it had.
func (g *Gateway) read(body io.Reader, share *httpio.Share, parse parser) (frames []bus.Frame, n int, err error) {
	records := jsonstream.NewReader(body, httpio.MaxBody)
	batch := batches.Get().(*[]events.Event)
	empty := func() { clear(*batch); *batch = (*batch)[:0] }
	defer batches.Put(batch)
	defer empty()
	for size := 0; ; {
		text, err := records.Next()
		ended := errors.Is(err, io.EOF)
		if !ended {
			if err != nil {
				return nil, 0, err
			}
			list, err := parse(*batch, text)
			if err != nil {
				return nil, 0, records.Fault(err)
			}
			*batch, size = list, size+len(text)
		}
		if !ended && size < batchBytes && len(*batch) < batchEvents {
			continue
		}
		if n += len(*batch); n > maxEvents {
			return nil, 0, fmt.Errorf("%w of %d events: send it in parts", httpio.ErrTooLarge, maxEvents)
		}
		before := len(frames)
		frames, size = g.frame(frames, *batch), 0
		if err := share.Grow(frameBytes * (len(frames) - before)); ended || err != nil {
			return frames, n, err
		}
		empty()
	}
}

var batches = sync.Pool{New: func() any { return new([]events.Event) }}

func (g *Gateway) settle(ctx context.Context, frames []bus.Frame) error {
	if g.config.Settle == nil || len(frames) == 0 {
		return nil
	}
	if err := g.config.Settle(ctx, frames); err != nil {
		return fmt.Errorf("the log has the events, but they cannot be queried yet: %w", err)
	}
	return nil
}

func retryLater(w http.ResponseWriter, err error) {
	status := http.StatusServiceUnavailable
	if errors.Is(err, httpio.ErrBusy) {
		status = http.StatusTooManyRequests
	}
	w.Header().Set("Retry-After", "1")
	httpio.Error(w, status, err)
}
