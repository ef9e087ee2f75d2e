package replay

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/history"
	"github.com/spanloom/spanloom/internal/pricing"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
	"github.com/spanloom/spanloom/pkg/trace"
)

// print writes the selected events or traces to standard output.
func (r *run) print(ctx context.Context, b *bus.Bus) (err error) {
	log, lines := r.history(b), bufio.NewWriterSize(r.streams.Stdout, 64<<10)
	out := &output{run: r, meter: r.parts.Prices.Meter(), json: lines}
	flush := func() error { return errors.Join(r.printer.Flush(), lines.Flush()) }

	if r.Follow {
		watching, stop := context.WithCancel(ctx)
		defer stop()
		go watchTombstones(watching, b)
	}
	selection := history.Selection{Session: r.Session, Trace: r.Trace, Window: r.window, Follow: r.Follow, Idle: flush}
	if r.Tree {
		err = log.Traces(ctx, selection, out.trace)
	} else {
		err = log.Events(ctx, selection, out.event)
	}
	switch {
	case r.Follow && ctx.Err() != nil: // An interrupt is how following ends.
		err = nil
	case err == nil && out.count == 0:
		log.Warn(fmt.Errorf("the log took no such events %s", r.printer.Window(r.window)))
	}
	return errors.Join(err, flush())
}

// watchTombstones keeps a follower from printing sessions that are erased while it runs.
func watchTombstones(ctx context.Context, b *bus.Bus) {
	for retry.Sleep(ctx, time.Second) {
		_, _ = b.Tombstones(ctx) // The follower itself reports an outage.
	}
}

type output struct {
	*run
	meter *pricing.Meter
	json  io.Writer
	count int
	day   string
}

func (o *output) event(seq uint64, e *events.Event) error {
	switch e.Kind {
	case events.Keepalive, events.Link, events.Keep, events.EndOfInput:
		if !o.Signals {
			return nil
		}
	}
	if o.count++; o.JSON {
		return eventjson.Write(render.JSON(o.json), e)
	}
	if day := e.Time.Time().In(o.printer.Now.Location()).Format("2006-01-02 MST"); day != o.day {
		o.printer.Notef("%s", day)
		o.day = day
	}
	if o.printer.Event(seq, e, o.Session == "" && o.Trace == ""); o.Follow {
		return o.printer.Flush()
	}
	return nil
}

func (o *output) trace(t *trace.Trace) error {
	priced := answer.NewTrace(t, o.meter)
	if o.count++; o.JSON {
		return render.WriteJSON(o.json, &priced)
	}
	if o.count > 1 {
		o.printer.Line()
	}
	o.printer.Trace(&priced, render.TreeOptions{All: true, NoVerdict: true})
	return o.printer.Flush()
}
