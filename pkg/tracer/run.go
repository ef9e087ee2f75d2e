package tracer

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
)

// Attributes that the helpers write, in every capture mode.
const (
	attrDocumentCount = "retrieval.document_count"
	attrDocumentIDs   = "retrieval.document_ids" // A JSON array.
	attrPassed        = "guardrail.passed"
	attrVerdict       = "guardrail.reason"
	attrStack         = "exception.stacktrace"
)

// How long a panic waits for its span to reach the log, since it may be about to end the process.
const panicPatience = 100 * time.Millisecond

// Run calls fn within a span, and records what it returns.
// A panic is recorded as the span's error, and goes on.
func Run[T any](ctx context.Context, op Op, fn func(context.Context) (T, error), attrs ...events.Attr) (T, error) {
	var result T
	err := Do(ctx, op, func(ctx context.Context, s *Span) (err error) {
		if result, err = fn(ctx); err == nil && s != nil {
			s.SetOutput(result)
		}
		return err
	}, attrs...)
	return result, err
}

// Do is Run for a function that fills in the span itself.
func Do(ctx context.Context, op Op, fn func(context.Context, *Span) error, attrs ...events.Attr) error {
	ctx, s := Start(ctx, op, attrs...)
	if s == nil {
		return fn(ctx, nil)
	}
	err := ErrInterrupted // If fn calls runtime.Goexit.
	defer func() {
		value := recover()
		if value == nil {
			s.End(err)
			return
		}
		s.Set(events.String(attrStack, string(debug.Stack())))
		s.End(panicked{value})
		ctx, cancel := context.WithTimeout(context.Background(), panicPatience)
		defer cancel()
		if q := s.trace.tracer.queue; q.stats().Err == nil {
			_ = q.flush(ctx)
		}
		panic(value)
	}()
	err = fn(ctx, s)
	return err
}

type panicked struct{ value any }

func (p panicked) Error() string   { return fmt.Sprint("panic: ", p.value) }
func (panicked) ErrorType() string { return "panic" }

// Retrieve runs a search of source within a retrieval span, and records how many documents it found and their ids.
func Retrieve[D any](ctx context.Context, source string, query any, search func(context.Context) ([]D, error), id func(D) string) ([]D, error) {
	var found []D
	err := Do(ctx, Op{Type: events.Retrieval, Name: source, Input: query}, func(ctx context.Context, s *Span) (err error) {
		if found, err = search(ctx); err != nil || s == nil {
			return err
		}
		const maxIDs = 100
		ids := make([]string, min(len(found), maxIDs))
		for i := range ids {
			ids[i] = id(found[i])
		}
		s.Set(events.Int(attrDocumentCount, len(found)), JSONAttr(attrDocumentIDs, ids))
		s.SetOutput(found)
		return nil
	})
	return found, err
}

// Guard runs a check of input within a guardrail span. A check that refuses
// the input has done its work: the span fails only if check returns an error.
func Guard(ctx context.Context, name string, input any, check func(context.Context) (passed bool, reason string, err error)) (passed bool, reason string, err error) {
	err = Do(ctx, Op{Type: events.Guardrail, Name: name, Input: input}, func(ctx context.Context, s *Span) (err error) {
		if passed, reason, err = check(ctx); err == nil {
			s.Set(events.Bool(attrPassed, passed), events.String(attrVerdict, reason))
		}
		return err
	})
	return passed, reason, err
}
