package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"unsafe"

	"github.com/spanloom/spanloom/internal/aimon"
	"github.com/spanloom/spanloom/internal/hooks"
	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/jsonstream"
	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/events"
)

// An event takes far more memory than its shortest line, so a request's bytes alone are no bound.
const (
	maxEvents  = 500_000
	eventBytes = int(unsafe.Sizeof(events.Event{}) + unsafe.Sizeof(events.Source{}))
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
		return aimon.Append(list, text, g.now())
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
	held := reservation{gateway: g}
	defer held.release()
	list, err := read(r, &held, parse)
	if err != nil && !errors.Is(err, ErrBusy) {
		httpio.Error(w, httpio.Status(err), errors.New(g.config.Redactor.Text(err.Error())))
		return 0, false
	}
	var frames []bus.Frame
	if n = len(list); err == nil {
		frames, err = g.publish(r.Context(), list)
	}
	if held.release(); err == nil && wait {
		err = g.settle(r.Context(), frames)
	}
	if err != nil {
		retryLater(w, err)
	}
	return n, err == nil
}

func read(r *http.Request, held *reservation, parse parser) (list []events.Event, err error) {
	body, err := httpio.Body(r, httpio.MaxBody)
	if err != nil {
		return nil, err
	}
	records := jsonstream.NewReader(metered{body, held}, httpio.MaxBody)
	for {
		text, err := records.Next()
		if errors.Is(err, io.EOF) {
			return list, nil
		}
		if err != nil {
			return nil, err
		}
		if list, err = parse(list, text); err != nil {
			return nil, records.Fault(err)
		}
		if len(list) > maxEvents {
			return nil, fmt.Errorf("%w of %d events: send it in parts", httpio.ErrTooLarge, maxEvents)
		}
		if err := held.grow(eventBytes); err != nil {
			return nil, err
		}
	}
}

// metered counts what is read as in flight.
type metered struct {
	io.Reader
	held *reservation
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if busy := m.held.grow(n); busy != nil {
		return 0, busy
	}
	return n, err
}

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
	if errors.Is(err, ErrBusy) {
		status = http.StatusTooManyRequests
	}
	w.Header().Set("Retry-After", "1")
	httpio.Error(w, status, err)
}
