package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/internal/importer"
	"github.com/spanloom/spanloom/internal/importer/report"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	importSilence  = 10 * time.Minute // How long an import's sender may say nothing.
	importPatience = 30 * time.Second // How long an import waits for a log that is full or away.
	// An import is never refused for want of memory, so only this many run at once.
	maxImports = 2
)

// postImport reads files of any length as they arrive: the parts of a form, or else the body as one.
func (g *Gateway) postImport(w http.ResponseWriter, r *http.Request) {
	// The server's own deadlines are for requests of bounded size.
	deadlines := http.NewResponseController(w)
	_ = deadlines.SetWriteDeadline(time.Time{})
	_ = deadlines.SetReadDeadline(time.Time{})
	select {
	case g.importing <- struct{}{}:
		defer func() { <-g.importing }()
	case <-r.Context().Done():
		retryLater(w, errors.New("other imports were under way"))
		return
	}
	upload := &upload{ReadCloser: r.Body, deadlines: deadlines, share: httpio.Share{Budget: &g.budget}}
	defer upload.share.Release()
	r = r.WithContext(r.Context())
	r.Body = upload

	accept := func(ctx context.Context, list []events.Event, wait bool) error {
		defer upload.share.Release()
		return g.acceptPatiently(ctx, list, wait)
	}
	im := importer.New(importer.Config{Accept: accept, Capture: g.config.Capture, Now: g.now, MaxRecord: int(g.budget.MaxBody())})
	var result report.Import
	err := readFiles(r, im)
	if err == nil {
		_ = deadlines.SetReadDeadline(time.Time{})
		result, err = im.Close(r.Context())
	}
	switch {
	case errors.Is(err, errForm):
		httpio.Error(w, http.StatusBadRequest, err)
	case err != nil:
		retryLater(w, fmt.Errorf("the import stopped, and can safely be run again: %w", err))
	default:
		httpio.JSON(w, http.StatusOK, result)
	}
}

var errForm = errors.New("the multipart body is broken or cut short")

func readFiles(r *http.Request, im *importer.Importer) error {
	form, err := r.MultipartReader()
	if err != nil {
		return im.Read(r.Context(), "body", r.Body)
	}
	for {
		part, err := form.NextPart()
		if err == io.EOF { //nolint:errorlint // A wrapped one means that the form was cut short.
			return nil
		}
		if err != nil {
			return errForm // The cause would quote the body.
		}
		if err := im.Read(r.Context(), part.FormName(), part); err != nil {
			return err
		}
	}
}

// upload is the body of an import. It counts as in flight, so that other
// senders are held off, but is never refused, since it cannot be retried cheaply.
type upload struct {
	io.ReadCloser
	deadlines *http.ResponseController
	share     httpio.Share
}

func (u *upload) Read(p []byte) (int, error) {
	_ = u.deadlines.SetReadDeadline(time.Now().Add(importSilence))
	n, err := u.ReadCloser.Read(p)
	if u.share.Bytes < httpio.MaxBody {
		_ = u.share.Grow(n)
	}
	return n, err
}

func (g *Gateway) acceptPatiently(ctx context.Context, list []events.Event, wait bool) error {
	frames := g.frame(nil, list)
	for began := time.Now(); ; {
		err := g.publish(ctx, frames)
		if err == nil {
			break
		}
		if time.Since(began) > importPatience {
			return err
		}
		if !retry.Sleep(ctx, 250*time.Millisecond) {
			return err
		}
	}
	if wait {
		return g.settle(ctx, frames)
	}
	return nil
}
