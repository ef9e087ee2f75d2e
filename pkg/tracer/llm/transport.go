package llm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// Of a request past this size, only the beginning is looked at.
const maxRequestBytes = 32 << 20

// Transport records a span for each request to a model that is made within a
// turn: OpenAI's chat completions, responses and embeddings, and Anthropic's
// messages, at any server. Bodies pass through unchanged and without delay, and no header is recorded.
//
// OpenAI's chat streams report usage only if the request sets stream_options.include_usage.
type Transport struct {
	Base     http.RoundTripper // Default http.DefaultTransport.
	Provider string            // Default: the maker of the API, "openai" or "anthropic".
}

// Client returns an HTTP client that uses a Transport.
func Client() *http.Client { return &http.Client{Transport: &Transport{}} }

// RoundTrip implements http.RoundTripper.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	base := cmp.Or(t.Base, http.DefaultTransport)
	api := apiOf(req)
	if api == nil || tracer.FromContext(req.Context()) == nil {
		return base.RoundTrip(req)
	}
	req, body := peek(req)
	model := gjson.GetBytes(body, "model").Str
	if _, rest, azure := strings.Cut(req.URL.Path, "/deployments/"); azure && model == "" {
		model, _, _ = strings.Cut(rest, "/")
	}
	if model == "" && !gjson.GetBytes(body, api.input).Exists() { // Some other service's endpoint of the same name.
		return base.RoundTrip(req)
	}
	attrs := []events.Attr{events.String(AttrRequestModel, model), events.String("server.address", req.URL.Hostname())}
	if gjson.GetBytes(body, "stream").Bool() {
		attrs = append(attrs, events.Bool(attrStream, true))
	}
	op := tracer.Op{Type: api.typ, Model: model, Provider: cmp.Or(t.Provider, api.provider), Input: json.RawMessage(body)}
	// The official clients number their retries.
	if retries, err := strconv.Atoi(req.Header.Get("X-Stainless-Retry-Count")); err == nil {
		op.Attempt = retries + 1
	}
	ctx, span := tracer.Start(req.Context(), attributed(req.Context(), op), attrs...)
	resp, err := base.RoundTrip(req.WithContext(ctx))
	if err != nil {
		span.End(cmp.Or(ctx.Err(), err))
		return resp, err
	}
	resp.Body = watch(ctx, resp, &answer{api: api, span: span})
	return resp, nil
}

// peek returns the request's body, and a copy of the request that can still send it.
func peek(req *http.Request) (*http.Request, []byte) {
	var body bytes.Buffer
	body.Grow(int(min(max(req.ContentLength, 0), maxRequestBytes)) + bytes.MinRead)
	_, err := body.ReadFrom(io.LimitReader(req.Body, maxRequestBytes))
	var rest io.Reader = req.Body
	if err != nil {
		rest = failingReader{err}
	}
	again := *req
	again.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body.Bytes()), rest), req.Body}
	return &again, body.Bytes()
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
