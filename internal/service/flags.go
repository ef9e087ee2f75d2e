package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/config"
	"github.com/spanloom/spanloom/internal/guard"
	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/sinks/otlp"
)

const about = `Takes agents' events into a durable log, rebuilds their traces, keeps every error trace and a sample of the rest, and fans them out.

Every flag is also a variable, as in SPANLOOM_SAMPLE_RATE. Flags beat variables, which beat the config file. SIGHUP reloads the sampling rules.

Examples:
  assembler
  assembler --sample-rate 0.1 --otlp http://127.0.0.1:4318
  assembler --nats nats://bus:4222 --store postgres://db/spanloom
  assembler --config spanloom.yaml --check`

// flags that also stand in the config file are pointers or empty by default, so that the file can show through.
type flags struct {
	Config string `placeholder:"FILE" help:"YAML: rules, exporters, retention, limits."`
	Check  bool   `help:"Check the settings and exit."`
	Data   string `placeholder:"DIR" help:"For the embedded log and store (default: spanloom in the user's data directory)."`
	Store  string `placeholder:"URL" help:"sqlite:PATH, postgres://..., mongodb://..., memory: or none (default: SQLite under --data; must be given with --nats)."`

	OTLP        []string         `name:"otlp" placeholder:"URL" help:"Export kept traces to http(s)://host:4318 or grpc(s)://host:4317. Repeatable."`
	SampleRate  *float64         `placeholder:"R" help:"Share of healthy traces whose spans are kept, 0 to 1 (default 1)."`
	IdleTimeout *config.Duration `placeholder:"D" help:"Silence after which a turn is abandoned (default 5m)."`
	Memory      *config.Size     `placeholder:"SIZE" help:"Memory budget (default 1GiB)."`

	HTTP       string `name:"http" group:"Listening" default:"127.0.0.1:4418" placeholder:"ADDR" help:"Events, OTLP, hooks, the API and metrics (default ${default})."`
	GRPC       string `name:"grpc" group:"Listening" default:"127.0.0.1:4417" placeholder:"ADDR" help:"OTLP over gRPC (default ${default})."`
	NATSListen string `name:"nats-listen" group:"Listening" default:"127.0.0.1:4222" placeholder:"ADDR" help:"The embedded NATS server (default ${default})."`
	TLSCert    string `name:"tls-cert" group:"Listening" placeholder:"FILE" help:"Serve all three over TLS with this certificate, as PEM."`
	TLSKey     string `name:"tls-key" group:"Listening" placeholder:"FILE" help:"The certificate's key, as PEM."`

	Guard guard.Guard      `embed:""`
	Bus   program.BusFlags `embed:""`

	LogLevel  slog.Level `group:"Logging" default:"info" placeholder:"LEVEL" help:"debug, info, warn or error."`
	LogFormat string     `group:"Logging" default:"text" enum:"text,json" help:"text or json."`
	Profiling bool       `group:"Logging" help:"Serve Go's profiles under /debug/pprof/."`
}

// Main is the assembler program.
func Main(ctx context.Context, args []string, streams program.Streams) error {
	var f flags
	if _, err := program.Parse("assembler", about, &f, args, streams); err != nil {
		return err
	}
	cfg, parts, err := f.settings()
	if err != nil {
		return err
	}
	secure, err := f.loadTLS()
	if err := cmp.Or(f.check(cfg), err); err != nil {
		return err
	}
	if f.Check {
		_, err := fmt.Fprintln(streams.Stdout, "The settings are valid.")
		return err
	}
	options := &slog.HandlerOptions{Level: f.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(streams.Stderr, options)
	if f.LogFormat == "json" {
		handler = slog.NewJSONHandler(streams.Stderr, options)
	}
	return (&service{flags: &f, config: cfg, parts: parts, tls: secure, log: slog.New(handler)}).run(ctx)
}

// settings reads the config file, and lays the flags over it.
func (f *flags) settings() (*config.Config, *config.Parts, error) {
	cfg, err := config.Load(f.Config)
	if err != nil {
		return nil, nil, err
	}
	if f.SampleRate != nil {
		if err := sampling.CheckRate(*f.SampleRate); err != nil {
			return nil, nil, err
		}
		cfg.Sampling.Rate = *f.SampleRate
	}
	cfg.Timeouts.Idle = *cmp.Or(f.IdleTimeout, &cfg.Timeouts.Idle)
	cfg.Limits.Memory = *cmp.Or(f.Memory, &cfg.Limits.Memory)
	if f.Store != "" {
		cfg.Store = f.Store
	} else if cfg.Store, err = cfg.StoreURL(); err != nil {
		return nil, nil, err
	}
	for _, url := range f.OTLP {
		cfg.Exporters = append(cfg.Exporters, config.Exporter{Name: exporterName(url), OTLP: &otlp.Config{URL: url}})
	}
	if len(cfg.Exporters) == 0 && otlp.InEnvironment() {
		cfg.Exporters = append(cfg.Exporters, config.Exporter{Name: "otel", OTLP: &otlp.Config{}})
	}
	parts, err := cfg.Parts()
	return cfg, parts, err
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// exporterName is the same on every instance, so that they share the work, and survives a change of password.
func exporterName(url string) string {
	safe := bus.SafeURL(url)
	_, place, _ := strings.Cut(safe, "://")
	place, _, _ = strings.Cut(place, "/") // Some back ends take a key in the path.
	sum := sha256.Sum256([]byte(safe))
	return fmt.Sprintf("%.40s-%x", notInName.ReplaceAllString(place, "-"), sum[:3])
}

func (f *flags) embedded() bool { return f.Bus.NATS == "" }

func (f *flags) check(cfg *config.Config) error {
	err := cmp.Or(f.Guard.CheckHosts(), f.Guard.CheckAddress("--http", f.HTTP), f.Guard.CheckAddress("--grpc", f.GRPC),
		bus.CheckPrefix(cmp.Or(f.Bus.Prefix, bus.DefaultPrefix)))
	if cfg.Store != "" && cfg.Store != noStore {
		err = cmp.Or(err, stores.Check(cfg.Store))
	}
	switch {
	case err != nil:
		return err
	case f.embedded():
		return f.Guard.CheckAddress("--nats-listen", f.NATSListen)
	case cfg.Store == "":
		return errors.New("--nats needs --store, since instances must agree on where traces go: postgres://..., mongodb://..., sqlite:PATH, memory: or none")
	}
	return nil
}

// loadTLS returns nil if no certificate is given.
func (f *flags) loadTLS() (*tls.Config, error) {
	if f.TLSCert == "" && f.TLSKey == "" {
		return nil, nil
	}
	if f.TLSCert == "" || f.TLSKey == "" {
		return nil, errors.New("--tls-cert and --tls-key go together")
	}
	cert, err := tls.LoadX509KeyPair(f.TLSCert, f.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert: %w", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS12}, nil
}

// dataDir returns where the embedded log and store live.
func (f *flags) dataDir() (string, error) {
	if f.Data != "" {
		return f.Data, nil
	}
	dir, err := os.UserConfigDir()
	if runtime.GOOS != "darwin" && runtime.GOOS != "windows" {
		if dir, err = os.Getenv("XDG_DATA_HOME"), nil; dir == "" {
			dir, err = os.UserHomeDir()
			dir = filepath.Join(dir, ".local", "share")
		}
	}
	if err != nil {
		return "", fmt.Errorf("%w: give --data", err)
	}
	return filepath.Join(dir, "spanloom"), nil
}
