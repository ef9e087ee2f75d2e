package sinktest

import (
	"errors"
	"testing"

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
	for range 20 { // Each connection from before may fail once.
		if f.store().Write(t.Context(), results[5:]) == nil {
			break
		}
	}
	f.want.write(results)
	f.checkAll()
}
