package replay

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/config"
	"github.com/spanloom/spanloom/internal/filter"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/jsonl"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
	"github.com/spanloom/spanloom/pkg/trace"
)

// A sink that takes nothing for so long ends the run.
const sinkPatience = time.Minute

// target is what --to names.
type target struct {
	sinks.Sink
	name     string // Holds no secret.
	identity string // Tells it from every other, for resuming.
	filter   *sampling.Condition
	redactor *redact.Redactor
	log      *slog.Logger
	refused  int
}

func (r *run) openTarget(ctx context.Context) (t *target, err error) {
	t = &target{name: bus.SafeURL(r.To), identity: r.To, redactor: r.parts.Assembler.Redactor, log: r.log}
	scheme, _, _ := strings.Cut(r.To, ":")
	named := slices.IndexFunc(r.settings.Exporters, func(e config.Exporter) bool { return e.Name == r.To })
	switch {
	case named >= 0 && r.Content:
		return nil, errors.New("--content cannot be given with an exporter's name: its own setting decides")
	case named >= 0:
		t.filter = r.parts.Filters[r.To]
		t.Sink, err = r.settings.Exporters[named].Open(r.log)
	case slices.Contains([]string{"http", "https", "grpc", "grpcs"}, scheme):
		cfg := otlp.Config{URL: r.To, Log: r.log}
		if r.Content {
			cfg.Content = otlp.ContentAttributes
		}
		t.Sink, err = otlp.New(cfg)
	case isStore(r.To):
		t.Sink, err = stores.Open(ctx, r.To)
	case filepath.Ext(r.To) == ".jsonl" && !strings.Contains(r.To, "://"):
		if t.identity, err = filepath.Abs(r.To); err == nil {
			// Rotation would delete the beginning of a long replay.
			t.Sink, err = jsonl.New(jsonl.Config{Path: r.To, MaxBytes: math.MaxInt64, Content: r.Content})
		}
	default:
		return nil, usage(errors.New("--to must be a store (sqlite:PATH, postgres://..., mongodb://...), an OTLP URL (http(s)://..., grpc(s)://...), " +
			"a file that ends in .jsonl, or the name of an exporter in --config"))
	}
	if err != nil {
		return nil, err
	}
	switch sink := t.Sink.(type) {
	case sinks.Store:
		t.identity = sink.ID()
	case *otlp.Exporter:
		t.name = sink.Endpoint() // Even a path may hold a key.
		if err := sink.Probe(ctx); err != nil {
			return nil, errors.Join(err, sink.Close())
		}
	}
	return t, nil
}

// isStore leaves out memory:, which would be gone as soon as it was filled.
func isStore(url string) bool {
	scheme, _, found := strings.Cut(url, ":")
	return found && slices.Contains([]string{"sqlite", "postgres", "postgresql", "mongodb", "mongodb+srv"}, scheme)
}

// write rides out a short outage, and reports what the sink refuses for good.
func (t *target) write(ctx context.Context, results []trace.Result) error {
	if results = filter.Results(results, t.filter); len(results) == 0 {
		return nil
	}
	backoff := retry.Backoff{Max: 5 * time.Second, Log: t.log, What: "writing"}
	for giveUp := time.Now().Add(sinkPatience); ; {
		err := t.Write(ctx, results)
		if rejected, ok := errors.AsType[*sinks.RejectedError](err); ok {
			for _, r := range rejected.Rejections {
				t.log.Warn("a trace was refused for good", "trace", r.Summary.ID, "reason", t.redactor.Name(r.Reason))
			}
			t.refused, err = t.refused+len(rejected.Rejections), nil
		}
		if err == nil || time.Now().After(giveUp) {
			return err
		}
		if err := backoff.Wait(ctx, err); err != nil {
			return err
		}
	}
}

// bury gives a store the log's tombstones, so that it refuses those sessions whoever writes to it later.
func (t *target) bury(ctx context.Context, b *bus.Bus) error {
	store, ok := t.Sink.(sinks.Store)
	if !ok {
		return nil
	}
	sessions, err := b.Tombstones(ctx)
	if err == nil {
		_, err = stores.Bury(ctx, store, sessions)
	}
	return err
}
