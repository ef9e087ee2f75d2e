// Package api answers questions about traces over HTTP, from the store and the log.
// openapi.yaml describes every route.
package api

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/erase"
	"github.com/spanloom/spanloom/internal/history"
	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/sinks"
)

//go:embed openapi.yaml
var description []byte

// Config gives the API its parts. Bus and the functions are required.
type Config struct {
	Store     sinks.Reader // Nil if the service has none.
	Bus       *bus.Bus
	Redactor  *redact.Redactor // Default: that of Assembler, or else redact.Default.
	Prices    *pricing.Table   // Default pricing.Default.
	Assembler assembler.Config // The service's, so that the log gives the traces that it would.
	// Open lists the oldest open traces of all instances, and counts them all.
	Open func(ctx context.Context, which assembler.Which, limit int) (list []assembler.OpenTrace, total int, err error)
	// Settle returns once the effect of frames can be queried in the store.
	Settle func(ctx context.Context, frames []bus.Frame) error
	Status func(context.Context) *status.Report
	Erase  func(context.Context, erase.Request) (*erase.Receipt, error)
	Log    *slog.Logger // Default slog.Default.
}

// API is the handlers of /api/.
type API struct {
	cfg Config
	log *history.Log
}

// New returns the API.
func New(cfg Config) *API {
	if cfg.Store == nil {
		cfg.Store = noStore{}
	}
	cfg.Redactor, cfg.Prices, cfg.Log = cmp.Or(cfg.Redactor, cfg.Assembler.Redactor, redact.Default()), cmp.Or(cfg.Prices, pricing.Default()), cmp.Or(cfg.Log, slog.Default())
	cfg.Assembler.Redactor, cfg.Assembler.Observe = cfg.Redactor, nil
	warn := func(err error) { cfg.Log.Debug("reading the log", "error", err) } // The assembler has set it aside already.
	return &API{cfg, &history.Log{Bus: cfg.Bus, Assembler: cfg.Assembler, Warn: warn}}
}

// handler returns what to send as JSON. It reads its parameters from the request, and then calls check.
type handler func(*request) (any, error)

// routes has a GET for each question, and another method for each change: package guard goes by that.
func (a *API) routes() map[string]handler {
	return map[string]handler{
		"GET /api/traces":              a.find,
		"GET /api/traces/{id}":         a.trace,
		"GET /api/traces/{id}/verdict": a.explain,
		"GET /api/spans/{id}":          a.span,
		"GET /api/spans/{id}/why":      a.why,
		"GET /api/touched":             a.touched,
		"GET /api/open":                a.open,
		"GET /api/cost":                a.cost,
		"GET /api/stats":               a.stats,
		"GET /api/status":              a.status,
		"GET /api/aside":               a.aside,
		"GET /api/consumers":           a.consumers,
		"DELETE /api/consumers/{name}": a.removeConsumer,
		"POST /api/erase":              a.erase,
		"POST /api/keep":               a.keep,
	}
}

// Register adds the routes to mux.
func (a *API) Register(mux *http.ServeMux) {
	for pattern, handle := range a.routes() {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if answer, err := handle(newRequest(r)); err != nil {
				httpio.Error(w, statusOf(err), err)
			} else {
				httpio.JSON(w, http.StatusOK, answer)
			}
		})
	}
	mux.HandleFunc("GET /api/openapi.yaml", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write(description) // The client has gone.
	})
	mux.HandleFunc("/api/", func(w http.ResponseWriter, _ *http.Request) {
		httpio.Error(w, http.StatusNotFound, errors.New("no route has this method and path: /api/openapi.yaml lists them"))
	})
}

// failure is an error with the status that it is sent with.
type failure struct {
	error
	code int
}

func failf(code int, format string, args ...any) error {
	return &failure{fmt.Errorf(format, args...), code}
}

func statusOf(err error) int {
	if f, ok := errors.AsType[*failure](err); ok {
		return f.code
	}
	if errors.Is(err, sinks.ErrBadQuery) {
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable // The store or the bus failed, which may pass.
}
