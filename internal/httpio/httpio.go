// Package httpio reads request bodies within a limit and writes JSON answers.
package httpio

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
)

// MaxBody is the default limit of a request, before and after decompression.
const MaxBody = 64 << 20

// Reasons why a body is refused.
var (
	ErrTooLarge = errors.New("the request is over the limit")
	ErrEncoding = errors.New("the Content-Encoding must be gzip or none")
)

// Body returns a request's body, decompressed. Reading it fails with
// ErrTooLarge once more than limit bytes have come in or come out.
func Body(r *http.Request, limit int64) (io.Reader, error) {
	if r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	body := &limited{r.Body, limit, limit}
	switch strings.ToLower(r.Header.Get("Content-Encoding")) {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
		plain, err := gzip.NewReader(body)
		if err != nil {
			return nil, fmt.Errorf("read the request as gzip: %w", err)
		}
		return &limited{plain, limit, limit}, nil
	}
	return nil, ErrEncoding
}

// Status returns the HTTP status for a request that could not be read.
func Status(err error) int {
	switch {
	case errors.Is(err, ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, ErrEncoding):
		return http.StatusUnsupportedMediaType
	}
	return http.StatusBadRequest
}

type limited struct {
	r           io.Reader
	left, limit int64
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	if l.left -= int64(n); l.left < 0 {
		return 0, tooLarge(l.limit)
	}
	return n, err
}

func tooLarge(limit int64) error {
	return fmt.Errorf("%w of %s: send it in parts", ErrTooLarge, humanize.IBytes(uint64(limit)))
}

// JSON answers with v.
func JSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(v) // The client has gone.
}

// Error answers with {"error": "..."}.
func Error(w http.ResponseWriter, status int, err error) {
	JSON(w, status, map[string]string{"error": err.Error()})
}
