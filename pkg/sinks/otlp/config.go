package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/otlpwire"
)

// Defaults.
const (
	DefaultBatchBytes = 1_000_000 // Under the 1 MiB of common proxies, and the 4 MiB of a gRPC receiver.
	DefaultTimeout    = 10 * time.Second
)

// Config says where and how to export. The standard OTEL_EXPORTER_OTLP_*
// variables fill what is unset. In URL, Key and the values of Headers, ${NAME}
// stands for an environment variable, which keeps secrets out of files.
type Config struct {
	// URL is http(s)://host:port or grpc(s)://host:port. Without a path, the profile's is used.
	URL string `yaml:"url"`
	// Profile is jaeger, tempo, phoenix or langfuse, or empty for any back end.
	Profile string `yaml:"profile"`
	// Key is sent as basic authentication if it is USER:PASSWORD, and else as a bearer token.
	Key     string            `yaml:"key"`
	Headers map[string]string `yaml:"headers"`
	TLS     TLS               `yaml:"tls"`
	// Compression is gzip or none. The default is gzip, except to this machine.
	Compression string  `yaml:"compression"`
	Content     Content `yaml:"content"`
	// BatchBytes bounds a request before compression.
	BatchBytes int `yaml:"batch_bytes"`
	// Timeout bounds one request.
	Timeout time.Duration `yaml:"timeout"`
	// Log takes the back end's warnings. The default is slog's.
	Log *slog.Logger `yaml:"-"`
}

// TLS names PEM files, for https and grpcs.
type TLS struct {
	CA         string `yaml:"ca"` // In place of the system's authorities.
	Cert       string `yaml:"cert"`
	Key        string `yaml:"key"`
	ServerName string `yaml:"server_name"`
}

// Content says whether prompts, arguments and results are exported, and how.
type Content string

// Ways to export content. Spans that came in by OTLP keep their sender's way under either of the last two.
const (
	ContentOff        Content = "off" // The default.
	ContentAttributes Content = "attributes"
	ContentEvents     Content = "events"
)

// profile is what a back end needs beyond the conventions.
type profile struct {
	path     string
	httpOnly bool
	needsKey bool
	headers  map[string]string
	// needsRoot is for back ends that list a trace only once it has a span without a parent.
	needsRoot bool
	// openInference adds the keys that Phoenix does not derive from the GenAI ones.
	openInference bool
	// completionStart adds the only form of time to first token that Langfuse reads.
	completionStart bool
}

var profiles = map[string]profile{
	"":        {},
	"jaeger":  {},
	"tempo":   {},
	"phoenix": {needsRoot: true, openInference: true},
	"langfuse": {
		path: "/api/public/otel", httpOnly: true, needsKey: true, needsRoot: true, completionStart: true,
		headers: map[string]string{"x-langfuse-ingestion-version": "4"},
	},
}

// settings is a Config that has been completed and checked.
type settings struct {
	Config
	profile profile
	url     *url.URL
	headers map[string]string // Names in lower case.
	secrets []string
	tls     *tls.Config // Nil for plain text.
}

func (s *settings) isGRPC() bool { return strings.HasPrefix(s.url.Scheme, "grpc") }

func resolve(c Config) (*settings, error) {
	s := &settings{Config: c, headers: map[string]string{}}
	var known bool
	if s.profile, known = profiles[c.Profile]; !known {
		return nil, fmt.Errorf("profile %q must be one of jaeger, tempo, phoenix, langfuse", c.Profile)
	}
	for _, step := range []func() error{s.parseURL, s.fillFromEnv, s.setHeaders, s.loadTLS, s.setDefaults} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// parseURL never quotes the URL in an error: it may hold a secret.
func (s *settings) parseURL() error {
	text, err := expand(s.URL)
	if err == nil && s.URL == "" {
		text, err = envURL()
	}
	if err != nil {
		return fmt.Errorf("url: %w", err)
	}
	if s.url, err = url.Parse(text); err != nil || s.url.Hostname() == "" || defaultPorts[s.url.Scheme] == "" {
		return errors.New("url must be http(s)://host:port or grpc(s)://host:port")
	}
	path := strings.TrimSuffix(s.url.Path, "/")
	switch {
	case s.isGRPC() && s.profile.httpOnly:
		return fmt.Errorf("%s takes OTLP over HTTP only: use an http(s) url", s.Profile)
	case s.isGRPC() && path != "":
		return errors.New("a grpc(s) url has no path")
	case s.isGRPC(), s.URL == "":
	case path == "":
		s.url.Path = s.profile.path + otlpwire.HTTPPath
	case s.Profile != "" && !strings.HasSuffix(path, otlpwire.HTTPPath):
		s.url.Path = strings.TrimSuffix(path, s.profile.path) + s.profile.path + otlpwire.HTTPPath
	}
	return nil
}

var defaultPorts = map[string]string{"http": "80", "https": "443", "grpc": "4317", "grpcs": "443"}

// address returns the host and port of a URL.
func address(u *url.URL) string {
	return net.JoinHostPort(strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPorts[u.Scheme]))
}

var (
	headerName  = regexp.MustCompile(`^[a-z0-9_.-]+$`)
	headerValue = regexp.MustCompile(`^[ -~]*$`)
)

func (s *settings) setHeaders() error {
	key, err := expand(s.Key)
	if err != nil {
		return fmt.Errorf("key: %w", err)
	}
	if user := s.url.User; user != nil {
		password, _ := user.Password()
		key, s.url.User = cmp.Or(key, user.Username()+":"+password), nil
	}
	switch {
	case strings.Contains(key, ":"):
		s.headers["authorization"] = "Basic " + base64.StdEncoding.EncodeToString([]byte(key))
	case key != "":
		s.headers["authorization"] = "Bearer " + key
	}
	maps.Copy(s.headers, s.profile.headers)
	for name, value := range s.Headers {
		if s.headers[strings.ToLower(name)], err = expand(value); err != nil {
			return fmt.Errorf("header %s: %w", name, err)
		}
	}
	for name, value := range s.headers {
		if !headerName.MatchString(name) {
			return errors.New("a header's name may have only letters, digits, dots, dashes and underscores")
		}
		if !headerValue.MatchString(value) {
			return fmt.Errorf("header %s may have only printable ASCII", name)
		}
	}
	if s.profile.needsKey && s.headers["authorization"] == "" {
		return fmt.Errorf("%s needs a key: PUBLIC_KEY:SECRET_KEY", s.Profile)
	}
	s.findSecrets(key)
	s.headers[otlpwire.ExporterHeader] = "1"
	return nil
}

// findSecrets lists the words of the key, headers and URL that may be one, the longest first.
func (s *settings) findSecrets(key string) {
	add := func(least int, texts ...string) {
		for word := range strings.FieldsFuncSeq(strings.Join(texts, " "), func(c rune) bool { return strings.ContainsRune(" :=&", c) }) {
			if len(word) >= least {
				s.secrets = append(s.secrets, word)
			}
		}
	}
	// Hiding shorter words would make nonsense of a message. Names and paths are mostly plain words.
	add(4, append(slices.Collect(maps.Values(s.headers)), key)...)
	add(4, slices.Concat(slices.Collect(maps.Values(s.url.Query()))...)...)
	add(8, append(strings.Split(s.url.Path, "/"), s.url.RawQuery)...)
	slices.SortFunc(s.secrets, func(a, b string) int { return len(b) - len(a) })
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

func expand(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(ref string) string {
		name := ref[2 : len(ref)-1]
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" {
			err = fmt.Errorf("the environment variable %s is not set", name)
		}
		return value
	})
	return expanded, err
}

func isSecure(u *url.URL) bool { return strings.HasSuffix(u.Scheme, "s") }

func (s *settings) loadTLS() error {
	if !isSecure(s.url) {
		if s.TLS != (TLS{}) {
			return errors.New("tls is set, but the url is not https or grpcs")
		}
		return nil
	}
	s.tls = &tls.Config{ServerName: s.TLS.ServerName}
	if s.TLS.CA != "" {
		pem, err := os.ReadFile(s.TLS.CA)
		if err != nil {
			return fmt.Errorf("tls ca: %w", err)
		}
		if s.tls.RootCAs = x509.NewCertPool(); !s.tls.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("tls ca: %s holds no certificate", s.TLS.CA)
		}
	}
	if s.TLS.Cert != "" || s.TLS.Key != "" {
		pair, err := tls.LoadX509KeyPair(s.TLS.Cert, s.TLS.Key)
		if err != nil {
			return fmt.Errorf("tls cert and key: %w", err)
		}
		s.tls.Certificates = []tls.Certificate{pair}
	}
	return nil
}

func (s *settings) setDefaults() error {
	if host := s.url.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		s.Compression = cmp.Or(s.Compression, "none")
	}
	s.Compression, s.Content = cmp.Or(s.Compression, "gzip"), cmp.Or(s.Content, ContentOff)
	s.BatchBytes, s.Timeout = cmp.Or(s.BatchBytes, DefaultBatchBytes), cmp.Or(s.Timeout, DefaultTimeout)
	s.Log = cmp.Or(s.Log, slog.Default())
	switch {
	case s.Compression != "gzip" && s.Compression != "none":
		return fmt.Errorf("compression %q must be gzip or none", s.Compression)
	case s.Content != ContentOff && s.Content != ContentAttributes && s.Content != ContentEvents:
		return fmt.Errorf("content %q must be off, attributes or events", s.Content)
	case s.BatchBytes < 0 || s.Timeout < 0:
		return errors.New("batch_bytes and timeout must not be negative")
	}
	return nil
}
