package otlp_test

import (
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
)

func TestTheStandardVariablesConfigureAnExporter(t *testing.T) {
	onBothTransports(t, func(t *testing.T, b *backend) {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
		if otlp.InEnvironment() {
			t.Fatal("an exporter without an endpoint")
		}
		endpoint, path := b.url+"/base/", "/base/v1/traces"
		if address, ok := strings.CutPrefix(b.url, "grpc"); ok {
			endpoint, path = "http"+address, ""
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
		}
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
		t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "a=general")
		t.Setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "Authorization=Basic%20a+b==, b=2")
		testkit.Must(t, open(t, otlp.Config{}).Write(t.Context(), batch()))
		if !otlp.InEnvironment() || b.path != path || b.header.Get("Authorization") != "Basic a+b==" || b.header.Get("B") != "2" || b.header.Get("A") != "" {
			t.Errorf("%s %v", b.path, b.header)
		}
		if other := export(t, otlp.Config{}, batch()...); other.header.Get("Authorization") != "" {
			t.Errorf("another endpoint got %v", other.header)
		}
	})
}

func TestSecretsComeFromTheEnvironment(t *testing.T) {
	t.Setenv("TENANT", "acme\n")
	var c otlp.Config
	testkit.Must(t, yaml.Unmarshal([]byte("headers: {X-Scope-OrgID: 'id-${TENANT}'}\ncontent: off\ncompression: gzip\ntimeout: 1m"), &c))
	if b := export(t, c, batch()...); b.header.Get("X-Scope-OrgID") != "id-acme" || b.header.Get("Content-Encoding") != "gzip" {
		t.Errorf("got %v", b.header)
	}
}

func TestTLS(t *testing.T) {
	b := &backend{}
	server := httptest.NewTLSServer(b)
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	testkit.Must(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	secure := serveGRPC(t, b.grpcServer(grpc.Creds(credentials.NewServerTLSFromCert(&server.TLS.Certificates[0]))))
	for _, url := range []string{server.URL, strings.Replace(secure, "grpc", "grpcs", 1)} {
		if err := open(t, otlp.Config{URL: url}).Write(t.Context(), batch()); !isOutage(err) || !strings.Contains(err.Error(), "certificate") {
			t.Errorf("%s with an unknown authority: %v", url, err)
		}
		testkit.Must(t, open(t, otlp.Config{URL: url, TLS: otlp.TLS{CA: ca}}).Write(t.Context(), batch()))
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "")
	const url = "http://127.0.0.1:1"
	for want, c := range map[string]otlp.Config{
		"ENDPOINT is not set": {},
		"url must be":         {URL: "me:secret@127.0.0.1:1"},
		"profile":             {URL: url, Profile: "zipkin"},
		"HTTP only":           {URL: "grpc://127.0.0.1:1", Profile: "langfuse"},
		"needs a key":         {URL: url, Profile: "langfuse"},
		"NO_SUCH is not set":  {URL: url, Key: "${NO_SUCH}"},
		"printable":           {URL: url, Headers: map[string]string{"a": "secret\r\nb: c"}},
		"not https":           {URL: url, TLS: otlp.TLS{CA: "ca.pem"}},
		"gzip or none":        {URL: url, Compression: "zstd"},
		"off, attributes":     {URL: url, Content: "yes"},
	} {
		if _, err := otlp.New(c); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
