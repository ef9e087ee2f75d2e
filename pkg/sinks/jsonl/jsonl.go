// Package jsonl writes results to a file, one JSON object a line, and rotates it by size.
package jsonl

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/spanloom/spanloom/internal/dialect"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Defaults.
const (
	DefaultMaxBytes = 100 << 20
	DefaultKeep     = 10
)

// Config says where to write. Only one sink at a time can have a path open.
type Config struct {
	// Path is the file being written. Older ones are Path.1, the newest, to Path.Keep.
	Path string `yaml:"path"`
	// MaxBytes bounds a file, unless a single line is longer.
	MaxBytes int64 `yaml:"max_bytes"`
	// Keep is how many older files stay.
	Keep int `yaml:"keep"`
	// Content lets prompts, arguments and results into the file.
	Content bool `yaml:"content"`
}

// Sink is a sinks.Sink. Each result is a line: its summary, and its spans if
// it was kept. Of the lines for one trace, the highest revision stands.
type Sink struct {
	file    rotating
	lock    *flock.Flock
	content bool
	line    bytes.Buffer
}

// New opens the file, and its folder, for the user alone.
func New(c Config) (*Sink, error) {
	switch {
	case c.Path == "":
		return nil, errors.New("jsonl sink: a path is needed")
	case c.MaxBytes < 0 || c.Keep < 0:
		return nil, errors.New("jsonl sink: max_bytes and keep must not be negative")
	}
	s := &Sink{content: c.Content, file: rotating{path: c.Path, maxBytes: cmp.Or(c.MaxBytes, DefaultMaxBytes), keep: cmp.Or(c.Keep, DefaultKeep)}}
	// The file itself changes with each rotation, so the lock is one beside it.
	dir, name := filepath.Split(c.Path)
	s.lock = flock.New(filepath.Join(dir, "."+name+".lock"))
	if err := os.MkdirAll(filepath.Dir(c.Path), 0o700); err != nil {
		return nil, fmt.Errorf("jsonl sink: %w", err)
	}
	if locked, err := s.lock.TryLock(); !locked {
		return nil, fmt.Errorf("jsonl sink: %w", cmp.Or(err, errors.New("something else is writing to "+c.Path)))
	}
	if err := s.file.open(); err != nil {
		return nil, fmt.Errorf("jsonl sink: %w", errors.Join(err, s.lock.Unlock()))
	}
	return s, nil
}

// Write returns once the lines are on disk.
func (s *Sink) Write(ctx context.Context, results []trace.Result) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var rejections []sinks.Rejection
	enc := json.NewEncoder(&s.line)
	enc.SetEscapeHTML(false)
	for _, r := range results {
		if !s.content {
			r.Spans = withoutContent(r.Spans)
		}
		if r.Spans == nil {
			r.Spans = []trace.Span{}
		}
		s.line.Reset()
		if err := enc.Encode(&r); err != nil {
			rejections = append(rejections, sinks.Rejection{Summary: r.Summary, Reason: err.Error()})
		} else if err := s.file.write(s.line.Bytes()); err != nil {
			return s.fail(err)
		}
	}
	if err := s.file.sync(); err != nil {
		return s.fail(err)
	}
	if rejections != nil {
		return &sinks.RejectedError{Rejections: rejections}
	}
	return nil
}

// fail closes the file, so that the retry begins by repairing it.
func (s *Sink) fail(err error) error {
	return fmt.Errorf("jsonl sink: %w", errors.Join(err, s.file.close()))
}

// Close closes the file.
func (s *Sink) Close() error { return errors.Join(s.file.close(), s.lock.Unlock()) }

func withoutContent(spans []trace.Span) []trace.Span {
	spans = slices.Clone(spans)
	for i := range spans {
		s := &spans[i]
		s.Body, s.Annotations = dialect.WithoutContent(s.Body), slices.Clone(s.Annotations)
		for j := range s.Annotations {
			s.Annotations[j].Body = dialect.WithoutContent(s.Annotations[j].Body)
		}
	}
	return spans
}
