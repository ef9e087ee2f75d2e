package replay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/history"
	"github.com/spanloom/spanloom/internal/rebuild"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/internal/stores"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// receipt is what --to prints.
type receipt struct {
	To          string `json:"to"`
	Turns       int    `json:"turns"`
	Kept        int    `json:"kept"`
	Spans       int    `json:"spans"`
	Running     int    `json:"running"`
	Refused     int    `json:"refused"`
	Undecodable int    `json:"undecodable"`
	Trimmed     uint64 `json:"trimmed"`
}

// send is --to.
func (r *run) send(ctx context.Context, b *bus.Bus) error {
	to, err := r.openTarget(ctx)
	if err != nil {
		return err
	}
	defer to.Close()
	var n rebuild.Counts
	// Tombstones go first, while erasing is cheap, and last, for what was erased meanwhile.
	if err := to.bury(ctx, b); err != nil {
		return err
	}
	if r.Session != "" || r.Trace != "" {
		n, err = r.sendSelection(ctx, b, to)
	} else {
		n, err = r.sendLog(ctx, b, to)
	}
	if err == nil {
		err = to.bury(ctx, b)
	}
	if err != nil {
		return err
	}
	return r.report(receipt{to.name, n.Turns, n.Kept, n.Spans, n.Running, to.refused, n.Undecodable, n.Trimmed})
}

func (r *run) sendSelection(ctx context.Context, b *bus.Bus, to *target) (n rebuild.Counts, err error) {
	err = r.history(b).Traces(ctx, history.Selection{Session: r.Session, Trace: r.Trace, Window: r.window}, func(t *trace.Trace) error {
		if t.Status == events.Running {
			n.Running++
			return nil
		}
		results := []trace.Result{{Trace: *t}}
		if !t.Kept {
			results[0].Spans = nil
		}
		n.Add(&results[0])
		return to.write(ctx, results)
	})
	return n, err
}

func (r *run) sendLog(ctx context.Context, b *bus.Bus, to *target) (rebuild.Counts, error) {
	mark, err := newBookmark(bus.SafeURL(r.Bus.NATS), b.Prefix, to.identity, r.Flags, r.Content, r.settings.Sampling, r.settings.Timeouts)
	if err != nil {
		return rebuild.Counts{}, err
	}
	var state rebuild.State
	if r.Resume {
		err = mark.load(&state)
	} else if state, err = rebuild.Begin(ctx, b, r.window); err == nil {
		err = mark.save(state)
	}
	if err != nil {
		return rebuild.Counts{}, err
	}
	show, hide := r.progress("Replaying")
	state, err = rebuild.Job{
		Bus: b, Assembler: r.parts.Assembler, Write: to.write, Log: r.log,
		Progress:   func(s rebuild.State) { show(s.Done()) },
		Checkpoint: func(s rebuild.State) error { return mark.save(s) },
	}.Run(ctx, state)
	hide()
	return state.Counts, r.finish(mark, err)
}

func (r *run) report(sent receipt) error {
	if r.JSON {
		if err := render.WriteJSON(r.streams.Stdout, sent); err != nil {
			return err
		}
	} else {
		r.printer.Paragraph(render.Plain.Textf("Replayed %s to %s. At sample rate %v, the rules kept %s with %s.",
			render.Count(sent.Turns, "turn"), sent.To, r.settings.Sampling.Rate, render.Count(sent.Kept, "trace"), render.Count(sent.Spans, "span")))
		if sent.Running > 0 {
			r.printer.Notef("Left out, since they had not ended: %s.", render.Count(sent.Running, "turn"))
		}
		if sent.Undecodable > 0 {
			r.printer.Notef("Passed over, since they do not decode: %s.", render.Count(sent.Undecodable, "message"))
		}
	}
	var failure error
	if sent.Trimmed > 0 {
		failure = fmt.Errorf("retention took %s of the log before they were read", render.Count(int(sent.Trimmed), "message"))
	}
	if sent.Refused > 0 {
		failure = errors.Join(failure, fmt.Errorf("%s refused %s", sent.To, render.Count(sent.Refused, "trace")))
	}
	return errors.Join(r.printer.Flush(), failure)
}

// copyStore is --from.
func (r *run) copyStore(ctx context.Context) error {
	from, err := stores.OpenExisting(ctx, r.From)
	if err != nil {
		return fmt.Errorf("--from: %w", err)
	}
	defer from.Close()
	if !isStore(r.To) {
		return usage(errors.New("with --from, --to must be a store (sqlite:PATH, postgres://..., mongodb://...)"))
	}
	to, err := stores.Open(ctx, r.To)
	if err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	defer to.Close()
	done, err := r.copyBetween(ctx, from, to)
	if err != nil {
		return err
	}
	if r.JSON {
		return render.WriteJSON(r.streams.Stdout, map[string]any{
			"to": bus.SafeURL(r.To), "turns": done.Turns, "spans": done.Spans, "tombstones": done.Tombstones,
		})
	}
	r.printer.Paragraph(render.Plain.Textf("Copied %s, %s and %s to %s.",
		render.Count(done.Turns, "turn"), render.Count(done.Spans, "span"), render.Count(done.Tombstones, "tombstone"), bus.SafeURL(r.To)))
	return r.printer.Flush()
}

func (r *run) copyBetween(ctx context.Context, from, to sinks.Store) (place stores.Progress, err error) {
	mark, err := newBookmark(from.ID(), to.ID())
	if err == nil && r.Resume {
		err = mark.load(&place)
	}
	if err != nil {
		return place, err
	}
	show, hide := r.progress("Copying")
	place, err = stores.Copy(ctx, from, to, place, func(p stores.Progress) error {
		show(float64(p.Turns) / float64(max(p.Total, 1)))
		return mark.save(p)
	})
	hide()
	return place, r.finish(mark, err)
}

// progress draws a bar, on a terminal only.
func (r *run) progress(what string) (show func(share float64), hide func()) {
	const steps = 10_000
	file, ok := r.streams.Stderr.(*os.File)
	bar := progressbar.NewOptions(steps, progressbar.OptionSetVisibility(ok && term.IsTerminal(int(file.Fd()))),
		progressbar.OptionSetWriter(r.streams.Stderr), progressbar.OptionSetDescription(what),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	return func(share float64) { _ = bar.Set(int(min(share, 1) * steps)) }, func() { _ = bar.Finish() }
}
