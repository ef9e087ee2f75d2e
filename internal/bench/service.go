package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/consumer"
)

// Options set up a service. What they do not name keeps its default.
type Options struct {
	Bin        string // The folder of the built programs.
	SampleRate float64
	Store      string    // A URL, or none. Default: SQLite.
	Export     *Receiver // Gets the kept traces, content and all.
	NATS       string    // The URL of a server, in place of the embedded one.
	Config     string    // More YAML.
	// UntilIdle makes Take count the CPU and memory of what the service puts off, such as snapshots. A peer
	// cannot say how far it is without its own metrics, so it is measured until it is idle, and this does likewise.
	UntilIdle bool
}

// Service is an assembler process with its embedded NATS server, on free loopback ports.
type Service struct {
	*Process
	Options
	URL, GRPC string
	Dir       string // Holds log/, with the bus's files, and store/.
	Bus       *bus.Bus

	args []string
}

// StartService returns a service that is ready. Close it.
func StartService(ctx context.Context, o Options) (_ *Service, err error) {
	web, nats := child.FreeAddress(), child.FreeAddress()
	s := &Service{Options: o, URL: "http://" + web, GRPC: child.FreeAddress()}
	if s.Dir, err = os.MkdirTemp("", "spanloom-bench-"); err != nil {
		return nil, err
	}
	config := filepath.Join(s.Dir, "spanloom.yaml")
	if s.Store == "" {
		s.Store = "sqlite:" + filepath.Join(s.Dir, "store", "traces.db")
	}
	s.args = []string{
		"--config", config, "--data", filepath.Join(s.Dir, "log"), "--http", web, "--grpc", s.GRPC,
		"--store", s.Store, "--sample-rate", fmt.Sprint(o.SampleRate), "--profiling",
	}
	if o.NATS == "" {
		s.NATS, s.args = "nats://"+nats, append(s.args, "--nats-listen", nats)
	} else {
		s.args = append(s.args, "--nats", o.NATS)
	}
	if o.Export != nil {
		s.Config += "\nexporters: [{name: bench, otlp: {url: 'grpc://" + o.Export.Address + "', content: attributes}}]"
	}
	if err = errors.Join(os.Mkdir(filepath.Join(s.Dir, "store"), 0o700), os.WriteFile(config, []byte(s.Config), 0o600)); err == nil {
		err = s.Start(ctx)
	}
	if err == nil {
		s.Bus, err = bus.Connect(bus.Config{URL: s.NATS})
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Start runs the process again after Kill or Stop, and returns once it is ready.
func (s *Service) Start(ctx context.Context) (err error) {
	if s.Process, err = Start(Command(ctx, filepath.Join(s.Bin, "assembler"), s.args...), s.Dir); err != nil {
		return err
	}
	return s.Await(ctx, func() error { return Get(ctx, s.URL+"/readyz", nil) })
}

// Close kills the process and removes its data.
func (s *Service) Close() {
	if s.Bus != nil {
		s.Bus.Close()
	}
	if s.Process != nil {
		s.Kill()
	}
	_ = os.RemoveAll(s.Dir)
}

// Program returns traces or replay, pointed at the service.
func (s *Service) Program(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := Command(ctx, filepath.Join(s.Bin, name), args...)
	cmd.Env = append(cmd.Env, "SPANLOOM_SERVER="+s.URL, "SPANLOOM_NATS="+s.NATS, "SPANLOOM_SPOOL="+filepath.Join(s.Dir, "spool"))
	return cmd
}

// Metric returns the sum of a metric over its labels.
func (s *Service) Metric(ctx context.Context, name string) (int, error) {
	text, err := Call(ctx, http.MethodGet, s.URL+"/metrics", "", nil)
	sum := 0.0
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			value, _ := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			sum += value
		}
	}
	return int(sum), err
}

// AwaitMetric returns once a metric has reached a value. Each rise renews its patience.
func (s *Service) AwaitMetric(ctx context.Context, name string, want int) error {
	for reached := 0; reached < want; {
		if reached > 0 {
			retry.Sleep(ctx, pollEvery)
		}
		if err := s.Await(ctx, func() error {
			got, err := s.Metric(ctx, name)
			if err == nil && got <= reached {
				err = fmt.Errorf("%s is %d, not %d", name, got, want)
			}
			reached = max(reached, got)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// AwaitClosed returns once this process has closed so many turns, and every sink has them.
func (s *Service) AwaitClosed(ctx context.Context, turns int) error {
	if err := s.AwaitMetric(ctx, "spanloom_traces_total", turns); err != nil {
		return err
	}
	return s.Await(ctx, func() error {
		feeds, err := consumer.List(ctx, s.Bus)
		for _, f := range feeds {
			if f.Pending > 0 && f.Name != checkerFeed {
				err = fmt.Errorf("%s has %d messages pending", f.Name, f.Pending)
			}
		}
		return err
	})
}

// AwaitOpen returns once this process has read what a shape sends, and holds its turns open.
func (s *Service) AwaitOpen(ctx context.Context, shape Shape) error {
	if err := s.AwaitMetric(ctx, "spanloom_events_total", shape.Turns*shape.To); err != nil {
		return err
	}
	return s.AwaitMetric(ctx, "spanloom_open_traces", shape.Turns)
}

// Get decodes the JSON at url into v, unless that is nil.
func Get(ctx context.Context, url string, v any) error {
	answer, err := Call(ctx, http.MethodGet, url, "", nil)
	if err != nil || v == nil {
		return err
	}
	return json.Unmarshal(answer, v)
}

// Call makes an HTTP request, and fails unless the answer is 2xx.
func Call(ctx context.Context, method, url, contentType string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if contentType != "" {
		req.Header.Set("Content-Type", contentType)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %.300s", method, url, resp.Status, answer)
	}
	return answer, err
}
