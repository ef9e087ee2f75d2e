package httpio

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// ErrBusy says that other requests have used up the Budget. It means "retry later".
var ErrBusy = errors.New("too many events are on their way to the log")

// SendTime is how long a sender has for one request, so that a stalled one gives its share back.
const SendTime = time.Minute

// Budget bounds the memory that all requests hold at once. It is safe for concurrent use.
type Budget struct {
	Limit int64
	used  atomic.Int64
}

// Share is one request's part of a Budget. Without a Budget it is unbounded.
type Share struct {
	Budget *Budget
	Bytes  int64
}

// MaxBody returns the limit of a request's body, which takes several times its size to decode.
func (b *Budget) MaxBody() int64 {
	if b == nil {
		return MaxBody
	}
	return min(MaxBody, b.Limit/3)
}

// Grow lets a request that is alone take twice the limit, since retrying would not help it. Past that it fails with ErrTooLarge.
func (s *Share) Grow(n int) error {
	if s.Budget == nil {
		return nil
	}
	s.Bytes += int64(n)
	switch total, limit := s.Budget.used.Add(int64(n)), s.Budget.Limit; {
	case s.Bytes > 2*limit:
		return fmt.Errorf("once decoded, %w%s", tooLarge(2*limit), orRaise)
	case total > limit && total > s.Bytes:
		return ErrBusy
	}
	return nil
}

// Release gives back all that the share has grown by.
func (s *Share) Release() { _ = s.Grow(-int(s.Bytes)) }

// Body is the package's Body, but what is read grows the share, and must arrive within SendTime.
func (s *Share) Body(w http.ResponseWriter, r *http.Request) (io.Reader, error) {
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetReadDeadline(time.Now().Add(SendTime)) // Only a test's recorder has none.
	body, err := Body(r, s.Budget.MaxBody())
	return metered{body, s, deadlines}, s.explain(err)
}

const orRaise = ", or raise the service's --memory"

// explain names the limit that ended a body, where the error does not.
func (s *Share) explain(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the request did not arrive within the limit of %.0f seconds: %w", SendTime.Seconds(), err)
	}
	if errors.Is(err, ErrTooLarge) && s.Budget.MaxBody() < MaxBody {
		return fmt.Errorf("%w%s", err, orRaise)
	}
	return err
}

type metered struct {
	io.Reader
	share     *Share
	deadlines *http.ResponseController
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	if busy := m.share.Grow(n); busy != nil {
		return 0, busy
	}
	if errors.Is(err, io.EOF) {
		_ = m.deadlines.SetReadDeadline(time.Time{}) // Or it would cancel a request that waits for the store.
	}
	return n, m.share.explain(err)
}
