package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"text/template"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/pkg/events"
)

var (
	//go:embed collector.yaml
	collectorConfig string
	//go:embed jaeger.yaml
	jaegerConfig string
)

// rootWait is how long the tuned Collector holds a trace once it has the root. Its sampler then takes up to as long again.
const rootWait = time.Second

// settings fill in a peer's config file.
type settings struct {
	In, Query, QueryGRPC, Dir string // Chosen by startPeer.

	Out        string // The Collector's exporter sends here.
	SampleRate float64
	Defaults   bool          // Of the Collector, in place of its tuning.
	Wait       time.Duration // For a trace whose root never comes.
	Redact     bool
	SmallHeap  bool // Leaves GOGC alone, which trades CPU for memory.
}

// Percent returns the sample rate as the Collector takes it.
func (s settings) Percent() float64 { return 100 * s.SampleRate }

// peer is a Collector or Jaeger process.
type peer struct {
	*bench.Process
	settings
	program string
}

func (l *lab) startCollector(ctx context.Context, s settings) (*peer, error) {
	if s.Wait == 0 {
		s.Wait = 300 * time.Second
	}
	return l.startPeer(ctx, "collector", collectorConfig, s)
}

func (l *lab) startJaeger(ctx context.Context) (*peer, error) {
	return l.startPeer(ctx, "jaeger", jaegerConfig, settings{})
}

func (l *lab) startPeer(ctx context.Context, name, config string, s settings) (_ *peer, err error) {
	s.In, s.Query, s.QueryGRPC = child.FreeAddress(), child.FreeAddress(), child.FreeAddress()
	if s.Dir, err = os.MkdirTemp("", "spanloom-versus-"); err != nil {
		return nil, err
	}
	p := &peer{settings: s, program: filepath.Join(l.peers, name)}
	var text strings.Builder
	if err = template.Must(template.New(name).Parse(config)).Execute(&text, s); err == nil {
		err = os.WriteFile(filepath.Join(s.Dir, "config.yaml"), []byte(text.String()), 0o600)
	}
	if err == nil {
		err = p.Start(ctx)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Start runs the process, and returns once it listens. Receivers are the last part to start.
func (p *peer) Start(ctx context.Context) (err error) {
	cmd := bench.Command(ctx, p.program, "--config", filepath.Join(p.Dir, "config.yaml"))
	if !p.Defaults && !p.SmallHeap {
		cmd.Env = append(cmd.Env, "GOGC=400")
	}
	if p.Process, err = bench.Start(cmd, p.Dir); err != nil {
		return err
	}
	return p.Await(ctx, func() error {
		conn, err := net.Dial("tcp", p.In)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// Close kills the process and removes its data.
func (p *peer) Close() {
	if p.Process != nil {
		p.Kill()
	}
	_ = os.RemoveAll(p.Dir)
}

// jaegerTraces is an answer of Jaeger's query API.
type jaegerTraces struct {
	Data []struct {
		Spans []struct {
			SpanID string
			Tags   []struct {
				Key   string
				Value any
			}
		}
	}
}

func (t *jaegerTraces) arrival(i int) (got bench.Arrival) {
	for _, span := range t.Data[i].Spans {
		var seen bench.Span
		for _, tag := range span.Tags {
			seen.Failed = seen.Failed || tag.Key == "error" && tag.Value == true
			seen.HasArguments = seen.HasArguments || tag.Key == bench.AttrArguments
		}
		got.Add(span.SpanID, seen)
	}
	return got
}

// checkStored fails unless Jaeger has every error trace whole, and its share of some of the others.
func (p *peer) checkStored(ctx context.Context, truths []bench.Truth, sampleRate float64) error {
	fetch := func(id events.TraceID) (bench.Arrival, error) {
		var found jaegerTraces
		if err := bench.Get(ctx, "http://"+p.Query+"/api/traces/"+id.String(), &found); err != nil || len(found.Data) != 1 {
			return bench.Arrival{}, errors.Join(fmt.Errorf("jaeger has no trace %s", id), err)
		}
		return found.arrival(0), nil
	}
	if err := bench.CheckErrorTraces(truths, fetch); err != nil {
		return err
	}
	return bench.CheckShare(truths[max(len(truths)-500, 0):], sampleRate, func(id events.TraceID) bool {
		got, _ := fetch(id) // Most were sampled out.
		return got.Whole(bench.Truth{})
	})
}
