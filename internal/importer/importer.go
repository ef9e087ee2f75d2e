// Package importer reads files of events, hook payloads and OTLP in any mix,
// in bounded memory, so that reading the same files again changes nothing.
package importer

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"

	"github.com/spanloom/spanloom/internal/aimon"
	"github.com/spanloom/spanloom/internal/hooks"
	"github.com/spanloom/spanloom/internal/importer/report"
	"github.com/spanloom/spanloom/internal/jsonstream"
	"github.com/spanloom/spanloom/internal/otlpin"
	"github.com/spanloom/spanloom/internal/rawjson"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/redact"
)

const (
	maxRecord   = 64 << 20
	batchBytes  = 2 << 20
	batchEvents = 4096
	maxProblems = 100
	maxIgnored  = 40
	// Past this many traces and sessions, the half that has been silent longest is closed early.
	maxOpen = 200_000
)

// Config says where an import's events go.
type Config struct {
	// Accept stores events. It may change them, but must not keep the slice.
	// With wait, it returns only once their effect can be queried.
	Accept  func(ctx context.Context, list []events.Event, wait bool) error
	Capture redact.Capture     // For hook payloads.
	Now     func() events.Time // Never gives the same time twice.
	// MaxRecord is the size of the largest record that memory allows. Default, and at most, 64 MiB.
	MaxRecord int
}

// Importer is one import. Its files are one input, so a trace may span several.
type Importer struct {
	config   Config
	reader   aimon.Reader
	report   report.Import
	batch    []events.Event
	bytes    int
	sessions generations[string, *session]
	open     generations[address, struct{}]
}

// address is all that decides where the log files a trace's events.
type address struct {
	session, traceState string
	trace               events.TraceID
	origin              events.Origin
}

// New begins an import.
func New(cfg Config) *Importer {
	cfg.MaxRecord = min(cmp.Or(cfg.MaxRecord, maxRecord), maxRecord)
	return &Importer{config: cfg, report: report.Import{Problems: []report.Problem{}}}
}

// Read imports one file, plain or gzipped. What is wrong with the file goes
// into the report; an error means that events could not be stored.
func (im *Importer) Read(ctx context.Context, name string, file io.Reader) error {
	im.report.Files++
	buffered := bufio.NewReader(file)
	file = buffered
	if magic, _ := buffered.Peek(2); string(magic) == "\x1f\x8b" {
		var err error
		if file, err = gzip.NewReader(buffered); err != nil {
			im.refuse(name, &jsonstream.Error{Line: 1, Err: fmt.Errorf("read as gzip: %w", err)})
			return nil
		}
	}
	records := jsonstream.NewReader(file, im.config.MaxRecord)
	for ctx.Err() == nil {
		text, err := records.Next()
		fault, broken := errors.AsType[*jsonstream.Error](err)
		switch {
		case broken:
			im.refuse(name, fault)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			im.refuse(name, records.Fault(fmt.Errorf("the rest of the file cannot be read: %w", err)))
			return ctx.Err()
		default:
			if err := im.add(text); err != nil {
				im.refuse(name, records.Fault(err))
			}
		}
		if im.bytes >= batchBytes || len(im.batch) >= batchEvents {
			if err := im.flush(ctx); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (im *Importer) refuse(file string, fault *jsonstream.Error) {
	if im.report.Bad++; len(im.report.Problems) == maxProblems {
		return
	}
	cause := redact.Default().Text(fault.Err.Error())
	if errors.Is(fault, jsonstream.ErrTooLarge) && im.config.MaxRecord < maxRecord {
		cause += ": split it, or raise the service's --memory"
	}
	if fault.Item > 0 {
		cause = fmt.Sprintf("item %d: %s", fault.Item, cause)
	}
	im.report.Problems = append(im.report.Problems, report.Problem{File: file, Line: fault.Line, Cause: cause})
}

// ignore lists a hook's name once. Agents add hooks often, so an unknown one is no fault, but it may be misspelt.
func (im *Importer) ignore(name string) {
	if name == "" || len(im.report.IgnoredHooks) == maxIgnored {
		return
	}
	if name = redact.Default().Name(name); !slices.Contains(im.report.IgnoredHooks, name) {
		im.report.IgnoredHooks = append(im.report.IgnoredHooks, strings.Clone(name))
	}
}

// add appends a record's events to the batch. It may do so beside an error.
func (im *Importer) add(text []byte) (err error) {
	from := len(im.batch)
	im.bytes += len(text)
	switch formatOf(text) {
	case hookFormat:
		var payload *hooks.Payload
		if payload, err = hooks.Parse(text, ""); err == nil {
			im.batch = payload.Append(im.batch, 0, im.config.Capture)
			im.ignore(payload.Unknown())
		}
	case otlpFormat:
		var spans []events.Event
		spans, err = otlpin.ParseJSON(text)
		im.batch = append(im.batch, spans...)
	case eventFormat:
		im.batch, err = im.reader.Append(im.batch, text, 0)
	default:
		if im.batch, err = im.reader.Append(im.batch, text, 0); rawjson.Valid(string(text)) {
			err = errors.New(`neither an event ("session" and "kind"), a hook payload ("hook_event_name") nor OTLP ("resourceSpans")`)
		}
	}
	for i := from; i < len(im.batch); i++ {
		e := &im.batch[i]
		a := address{origin: e.Source.Origin}
		if a.origin != events.OTLP {
			im.place(e)
			a.session = e.Session
		} else if e.OTel != nil {
			a.traceState = e.OTel.TraceState
		}
		if a.trace = e.Trace; !im.open.isRecent(a) {
			a.session, a.traceState = strings.Clone(a.session), strings.Clone(a.traceState) // They point into the record.
			im.open.put(a, struct{}{})
		}
	}
	return err
}

func (im *Importer) flush(ctx context.Context) error {
	if err := im.config.Accept(ctx, im.batch, false); err != nil {
		return err
	}
	im.report.Events += len(im.batch)
	clear(im.batch)
	im.batch, im.bytes = im.batch[:0], 0
	if len(im.open.recent)+len(im.sessions.recent) < maxOpen/2 {
		return nil
	}
	im.sessions.age()
	return im.end(ctx, im.open.age())
}

// end tells the assembler that no more is coming for these traces.
func (im *Importer) end(ctx context.Context, traces map[address]struct{}) error {
	list := make([]events.Event, 0, len(traces))
	sources := map[events.Origin]*events.Source{}
	for a := range traces {
		if sources[a.origin] == nil {
			sources[a.origin] = &events.Source{Origin: a.origin}
		}
		e := events.Event{Session: a.session, Head: events.Head{Kind: events.EndOfInput, Trace: a.trace, Source: sources[a.origin]}}
		if e.Time = im.config.Now(); a.traceState != "" {
			e.OTel = &events.OTel{TraceState: a.traceState}
		}
		list = append(list, e)
	}
	return im.config.Accept(ctx, list, true)
}

// Close ends the input, which closes what it left open, and returns once its traces can be queried.
func (im *Importer) Close(ctx context.Context) (report.Import, error) {
	err := im.flush(ctx)
	for range 2 { // Each generation.
		if err == nil {
			err = im.end(ctx, im.open.age())
		}
	}
	return im.report, err
}
