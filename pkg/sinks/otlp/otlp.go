// Package otlp exports kept traces to an OpenTelemetry back end, over HTTP or
// gRPC, in the GenAI conventions.
package otlp

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/otlpwire"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

const (
	userAgent  = "spanloom"
	canaryName = "spanloom.probe"
	maxWait    = 10 * time.Minute // Of a back end's request to wait.
)

// ErrLoop says that the exporter points at a Spanloom gateway.
var ErrLoop = errors.New(otlpwire.LoopMessage)

// Exporter is a sinks.Sink. It is not safe for concurrent use.
type Exporter struct {
	settings  *settings
	transport transport
	encoder   encoder
	notBefore time.Time

	// What a failed Write got done, so that its retry sends only the rest.
	settled    map[spanKey]bool
	rejections []sinks.Rejection
	rejected   map[events.TraceID]bool
}

// New returns an exporter. It does not connect until it is used.
func New(c Config) (*Exporter, error) {
	s, err := resolve(c)
	if err != nil {
		return nil, fmt.Errorf("otlp exporter: %w", err)
	}
	e := &Exporter{
		settings: s, encoder: encoder{profile: s.profile, content: s.Content},
		settled: map[spanKey]bool{}, rejected: map[events.TraceID]bool{},
	}
	if !s.isGRPC() {
		e.transport = newHTTP(s)
	} else if e.transport, err = newGRPC(s); err != nil {
		return nil, fmt.Errorf("otlp exporter: %w", err)
	}
	return e, nil
}

// Endpoint returns the scheme, host and port that the exporter sends to. It holds no secret.
func (e *Exporter) Endpoint() string { return e.settings.url.Scheme + "://" + address(e.settings.url) }

// Probe sends an empty request, and returns ErrLoop if a Spanloom gateway
// answers it. A back end that is down or refuses is no error: Write will wait for it.
func (e *Exporter) Probe(ctx context.Context) error {
	if _, err := e.export(ctx, nil); errors.Is(err, ErrLoop) {
		return fmt.Errorf("export to %s: %w", e.Endpoint(), err)
	}
	return nil
}

// Write exports what the kept results add or change. If the back end has asked
// for a pause, Write first waits it out. Spans that the back end refuses for
// good are narrowed down, and their traces returned in a *sinks.RejectedError.
func (e *Exporter) Write(ctx context.Context, results []trace.Result) error {
	pending := e.encoder.pending(results, e.settled)
	defer clear(pending) // They point into results.
	for rest := pending; len(rest) > 0; {
		batch := e.encoder.encode(rest, e.settings.BatchBytes)
		if err := e.deliver(ctx, batch); err != nil {
			for i := range pending {
				if pending[i].settled {
					e.settled[pending[i].key()] = true
				}
			}
			return fmt.Errorf("export to %s: %w", e.Endpoint(), err)
		}
		rest = rest[len(batch):]
	}
	rejections := e.rejections
	e.rejections = nil
	clear(e.settled)
	clear(e.rejected)
	if len(rejections) > 0 {
		return &sinks.RejectedError{Rejections: rejections}
	}
	return nil
}

// Close drops the connections.
func (e *Exporter) Close() error { return e.transport.close() }

// deliver settles every span of a batch, as accepted or rejected, unless there is an outage.
func (e *Exporter) deliver(ctx context.Context, batch []item) error {
	if len(batch) == 1 && batch[0].size() > e.settings.BatchBytes {
		e.encoder.shrink(&batch[0])
	}
	response, err := e.export(ctx, request(batch))
	if err == nil {
		e.settle(batch, e.partialReason(response, len(batch)))
		return nil
	}
	refused, ok := errors.AsType[*refusal](err)
	if !ok || refused.cause == outage {
		return err
	}
	if half := len(batch) / 2; half > 0 {
		if err := e.deliver(ctx, batch[:half]); err != nil {
			return err
		}
		return e.deliver(ctx, batch[half:])
	}
	if refused.cause == tooLarge && e.encoder.shrink(&batch[0]) {
		return e.deliver(ctx, batch)
	}
	// A back end that refuses a harmless span too is not objecting to our data. An
	// empty request would not tell: receivers answer those without touching their storage.
	if _, err := e.export(ctx, e.canary()); err != nil {
		return err
	}
	if it := &batch[0]; refused.cause == unclear && !it.retried { // An outage may have ended just now.
		it.retried = true
		return e.deliver(ctx, batch)
	}
	e.settle(batch, fmt.Sprintf("span %s was refused: %v", batch[0].span().ID, refused))
	return nil
}

// canary returns a request with one span that holds nothing of any agent, always under the same ids.
func (e *Exporter) canary() []byte {
	id, now := events.ParseTraceID(canaryName), events.At(time.Now())
	results := []trace.Result{{Trace: trace.Trace{
		Summary: trace.Summary{ID: id, Service: userAgent, Verdict: trace.Verdict{Kept: true}},
		Spans:   []trace.Span{{ID: id.Root(), Type: events.Custom, Name: canaryName, Start: now, End: now, Status: events.OK, Source: &events.Source{}}},
	}}}
	return request((&encoder{profile: e.encoder.profile}).encode(plan(nil, &results[0]), e.settings.BatchBytes))
}

// partialReason returns why a request that succeeded lost spans, if it did.
func (e *Exporter) partialReason(response []byte, sent int) string {
	rejected, message := partialSuccess(response)
	if rejected > 0 {
		return fmt.Sprintf("%d of the %d spans in its request were rejected: %q", rejected, sent, e.safe(message))
	}
	if message != "" {
		e.settings.Log.Warn("the OTLP back end took the spans with a warning", "endpoint", e.Endpoint(), "warning", e.safe(message))
	}
	return ""
}

// settle notes that spans need not be sent again, and rejects their traces if there is a reason.
func (e *Exporter) settle(batch []item, reason string) {
	for i := range batch {
		it := &batch[i]
		it.settled = true
		if reason != "" && !e.rejected[it.result.ID] {
			e.rejected[it.result.ID] = true
			e.rejections = append(e.rejections, sinks.Rejection{Summary: it.result.Summary, Reason: reason})
		}
	}
}

func (e *Exporter) export(ctx context.Context, request []byte) ([]byte, error) {
	if wait := time.Until(e.notBefore); wait > 0 && !retry.Sleep(ctx, wait) {
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, e.settings.Timeout)
	defer cancel()
	response, err := e.transport.export(ctx, request)
	if refused, ok := errors.AsType[*refusal](err); ok {
		if refused.message == otlpwire.LoopMessage {
			return nil, ErrLoop
		}
		refused.message, e.notBefore = e.safe(refused.message), time.Now().Add(min(refused.wait, maxWait))
	}
	return response, err
}

// safe makes a back end's words fit for a log: they may repeat our credentials, or a span's content.
func (e *Exporter) safe(message string) string {
	for _, secret := range e.settings.secrets {
		message = strings.ReplaceAll(message, secret, "[hidden]")
	}
	return redact.Default().Name(strings.TrimSpace(message))
}
