package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/render"
)

// Env is what every command gets: the global flags, its streams, and a way to ask the service.
type Env struct {
	Server string `default:"http://127.0.0.1:4418" placeholder:"URL" help:"The service to ask (default ${default})."`
	Token  string `placeholder:"TOKEN" help:"A bearer token, if the service wants one."`
	CA     string `name:"ca" placeholder:"FILE" help:"The authorities to trust for https, as PEM."`
	JSON   bool   `name:"json" help:"Print JSON."`

	Output render.Flags `embed:""`

	Context         context.Context `kong:"-"`
	program.Streams `kong:"-"`

	client *http.Client
}

// StatusError is an answer of the service other than 2xx.
type StatusError struct {
	Code    int
	Message string // The cause that the service gave.
}

func (e *StatusError) Error() string {
	if e.Code == http.StatusUnauthorized || e.Code == http.StatusForbidden {
		return e.Message + "\nTry: --token or SPANLOOM_TOKEN, with a token that has this right"
	}
	return e.Message
}

// Get asks the service, and decodes its JSON answer into answer.
func (e *Env) Get(path string, query url.Values, answer any) error {
	return e.Do(e.Context, http.MethodGet, path+"?"+query.Encode(), nil, answer)
}

// Post sends request as JSON, and decodes the JSON answer into answer.
func (e *Env) Post(path string, request, answer any) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return e.Do(e.Context, http.MethodPost, path, bytes.NewReader(body), answer)
}

// Do sends a body to target, a path with its query: as JSON, unless the body has a ContentType
// method. It decodes a 2xx answer into answer unless that is nil, and returns any other as a *StatusError.
func (e *Env) Do(ctx context.Context, method, target string, body io.Reader, answer any) error {
	if err := e.prepare(); err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, method, e.Server+target, body)
	if err != nil || req.URL.Host == "" { // The cause would quote a password in the URL.
		return errors.New("--server must be a URL such as http://127.0.0.1:4418")
	}
	req.Header.Set("Content-Type", "application/json")
	if typed, ok := body.(interface{ ContentType() string }); ok {
		req.Header.Set("Content-Type", typed.ContentType())
	}
	if token := strings.TrimSpace(e.Token); token != "" { // One read from a file ends in a line break.
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := e.client.Do(req)
	if err != nil {
		try := "start `assembler`, or name a running one with --server"
		if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
			try = "--ca with the authority that signed its certificate"
		}
		return fmt.Errorf("no answer from %s: %w\nTry: %s", bus.SafeURL(e.Server), errors.Unwrap(err), try)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		var failure struct{ Error string }
		_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(&failure) // A proxy may answer in HTML.
		return &StatusError{resp.StatusCode, cmp.Or(render.Text(failure.Error), bus.SafeURL(e.Server)+" answered "+resp.Status)}
	}
	if answer == nil {
		_, err = io.Copy(io.Discard, resp.Body)
	} else if err = json.NewDecoder(resp.Body).Decode(answer); err != nil {
		err = fmt.Errorf("read the answer of %s: %w\nTry: --server with the assembler's --http address", bus.SafeURL(e.Server), err)
	}
	return err
}

func (e *Env) prepare() error {
	if e.client != nil {
		return nil
	}
	if e.Server = strings.TrimRight(e.Server, "/"); !strings.Contains(e.Server, "://") {
		e.Server = "http://" + e.Server
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if e.CA != "" {
		pem, err := os.ReadFile(e.CA)
		if err != nil {
			return fmt.Errorf("--ca: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("--ca: %s holds no PEM certificate", e.CA)
		}
	}
	e.client = &http.Client{Transport: transport}
	return nil
}
