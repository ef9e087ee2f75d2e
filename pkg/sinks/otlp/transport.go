package otlp

import (
	"context"
	"fmt"
	"time"

	"github.com/spanloom/spanloom/internal/otlpwire"
)

// transport sends one ExportTraceServiceRequest and returns the encoded
// response. Any error but a *refusal is an outage.
type transport interface {
	export(ctx context.Context, request []byte) ([]byte, error)
	close() error
}

// maxResponseBytes is the specification's limit.
const maxResponseBytes = 4 << 20

// refusal is a back end's no.
type refusal struct {
	cause   cause
	status  string
	message string        // The back end's own words.
	wait    time.Duration // As it asked.
}

// cause says what to do about a refusal.
type cause int

const (
	outage   cause = iota // Busy, down or wrongly set up: the same data will pass later.
	badData               // Never to be sent again as it is.
	tooLarge              // Likewise, but it may pass with less in it.
	unclear               // Not to be retried, says the specification, though the fault may be the back end's.
)

func (r *refusal) Error() string {
	if r.message == "" {
		return r.status
	}
	return fmt.Sprintf("%s: %q", r.status, r.message)
}

// partialSuccess reads a response. One that is not OTLP, as Langfuse sends, counts as a full success.
func partialSuccess(response []byte) (rejected int64, message string) {
	var r otlpwire.Reader
	for f := r.Fields(response); f.Next(); {
		for p := r.Fields(f.Bytes); f.Num == otlpwire.ResponsePartial && p.Next(); {
			switch p.Num {
			case otlpwire.PartialRejected:
				rejected = int64(p.Int)
			case otlpwire.PartialMessage:
				message = p.Text()
			}
		}
	}
	if r.Err != nil {
		return 0, ""
	}
	return rejected, message
}
