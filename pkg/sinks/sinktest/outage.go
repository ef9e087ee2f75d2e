package sinktest

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/sinks"
)

// RunOutage tests a store whose server goes away and comes back: the outage is
// an error to retry and never a rejection, and the same handle then works again.
func RunOutage(t *testing.T, opener Opener, stop func(), resume func() error) {
	f := &fixture{T: t, opener: opener, want: oracle{}}
	results := kept(10)
	f.write(results[:5]...)

	stop()
	if _, err := opener(); err == nil || errors.Is(err, sinks.ErrBadURL) {
		t.Errorf("opening in an outage: got error %v, want one to retry", err)
	}
	err := f.store().Write(t.Context(), results)
	if _, rejected := errors.AsType[*sinks.RejectedError](err); err == nil || rejected {
		t.Errorf("writing in an outage: got error %v, want one to retry", err)
	}

	f.must(resume())
	// A driver may go on failing at once until it has noticed that the server is back.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	f.must((&retry.Backoff{Max: 100 * time.Millisecond}).Do(ctx, func() error { return f.store().Write(ctx, results[5:]) }))
	f.want.write(results)
	f.checkAll()
}
