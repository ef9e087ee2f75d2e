package otlp

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/spanloom/spanloom/internal/otlpwire"
)

type httpTransport struct {
	client http.Client
	url    string
	header http.Header
	gzip   *gzip.Writer // Nil for no compression.
}

func newHTTP(s *settings) *httpTransport {
	t := &httpTransport{
		url:    s.url.String(),
		header: http.Header{"Content-Type": {otlpwire.ContentType}, "User-Agent": {userAgent}},
		client: http.Client{
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, TLSClientConfig: s.tls, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute,
			},
			// A redirect would take the key elsewhere, or end on a login page that answers 200.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	for name, value := range s.headers {
		t.header.Set(name, value)
	}
	if s.Compression == "gzip" {
		t.header.Set("Content-Encoding", "gzip")
		t.gzip, _ = gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	}
	return t
}

func (t *httpTransport) export(ctx context.Context, request []byte) ([]byte, error) {
	if t.gzip != nil {
		var packed bytes.Buffer
		t.gzip.Reset(&packed)
		_, _ = t.gzip.Write(request) // A buffer takes every write.
		_ = t.gzip.Close()
		request = packed.Bytes()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, bytes.NewReader(request))
	if err != nil {
		return nil, withoutURL(err)
	}
	req.Header = t.header.Clone()
	resp, err := t.client.Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxResponseBytes)) // The status stands even if the body breaks off.
	if resp.StatusCode/100 != 2 {
		return nil, httpRefusal(resp, body)
	}
	if strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		return nil, &refusal{status: "the answer is a web page, so the url is not that of an OTLP receiver"}
	}
	return body, nil
}

// withoutURL drops the URL from an error, since its query may hold a secret.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func httpRefusal(resp *http.Response, body []byte) *refusal {
	r := &refusal{status: "HTTP " + strconv.Itoa(resp.StatusCode) + " " + http.StatusText(resp.StatusCode), message: string(body)}
	if status := new(statuspb.Status); proto.Unmarshal(body, status) == nil && status.GetMessage() != "" {
		r.message = status.GetMessage()
	}
	switch resp.StatusCode {
	case http.StatusBadRequest, http.StatusUnprocessableEntity:
		r.cause = badData
	case http.StatusRequestEntityTooLarge:
		r.cause = tooLarge
	case http.StatusInternalServerError, http.StatusRequestTimeout:
		r.cause = unclear
	}
	after := resp.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(after, 10, 32); err == nil {
		r.wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(after); err == nil {
		r.wait = time.Until(date)
	}
	return r
}

func (t *httpTransport) close() error {
	t.client.CloseIdleConnections()
	return nil
}
