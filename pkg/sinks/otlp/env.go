package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/otlpwire"
)

const envPrefix = "OTEL_EXPORTER_OTLP_"

// InEnvironment reports whether the standard variables name an endpoint, to which New(Config{}) exports.
func InEnvironment() bool {
	exporters := cmp.Or(os.Getenv("OTEL_TRACES_EXPORTER"), "otlp")
	return env("ENDPOINT") != "" && strings.Contains(exporters, "otlp") && !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")
}

// env returns a standard variable. The one for traces beats the general one.
func env(name string) string {
	return strings.TrimSpace(cmp.Or(os.Getenv(envPrefix+"TRACES_"+name), os.Getenv(envPrefix+name)))
}

// envURL returns the endpoint of the standard variables, with our scheme for their protocol.
func envURL() (string, error) {
	endpoint := env("ENDPOINT")
	if endpoint == "" {
		return "", errors.New("none is given, and " + envPrefix + "ENDPOINT is not set")
	}
	switch protocol := env("PROTOCOL"); protocol {
	case "grpc":
		if strings.Contains(endpoint, "://") {
			if rest, ok := strings.CutPrefix(endpoint, "http"); ok {
				return "grpc" + rest, nil
			}
			return endpoint, nil
		}
		if strings.EqualFold(env("INSECURE"), "true") {
			return "grpc://" + endpoint, nil
		}
		return "grpcs://" + endpoint, nil
	case "", "http/protobuf":
		if os.Getenv(envPrefix+"TRACES_ENDPOINT") != "" || strings.HasPrefix(endpoint, "grpc") {
			return endpoint, nil
		}
		return strings.TrimSuffix(endpoint, "/") + otlpwire.HTTPPath, nil
	default:
		return "", fmt.Errorf("%sPROTOCOL %q must be grpc or http/protobuf", envPrefix, protocol)
	}
}

func (s *settings) fillFromEnv() error {
	s.Compression = cmp.Or(s.Compression, env("COMPRESSION"))
	if text := env("TIMEOUT"); text != "" && s.Timeout == 0 {
		millis, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return errors.New(envPrefix + "TIMEOUT must be a number of milliseconds")
		}
		s.Timeout = time.Duration(millis) * time.Millisecond
	}
	if !s.isEnvEndpoint() {
		return nil
	}
	if isSecure(s.url) {
		s.TLS.CA = cmp.Or(s.TLS.CA, env("CERTIFICATE"))
		s.TLS.Cert, s.TLS.Key = cmp.Or(s.TLS.Cert, env("CLIENT_CERTIFICATE")), cmp.Or(s.TLS.Key, env("CLIENT_KEY"))
	}
	for pair := range strings.SplitSeq(env("HEADERS"), ",") {
		if strings.TrimSpace(pair) == "" {
			continue
		}
		name, escaped, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(strings.TrimSpace(escaped))
		if !found || err != nil {
			return errors.New(envPrefix + "HEADERS must be NAME=VALUE pairs, percent-encoded and separated by commas")
		}
		s.headers[strings.ToLower(strings.TrimSpace(name))] = value
	}
	return nil
}

// isEnvEndpoint reports whether the credentials in the standard variables are
// meant for this exporter. With several exporters, one's key must not reach another.
func (s *settings) isEnvEndpoint() bool {
	text, err := envURL()
	if err != nil {
		return false
	}
	named, err := url.Parse(text)
	return err == nil && address(named) == address(s.url) && isSecure(named) == isSecure(s.url)
}
