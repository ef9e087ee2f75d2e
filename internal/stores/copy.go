package stores

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Progress is how far a copy has come. Its zero value is the beginning. Keep it, as JSON, to resume.
type Progress struct {
	From   string `json:"from"` // The stores' ids.
	To     string `json:"to"`
	Cursor string `json:"cursor"` // Empty at the beginning and at the end.

	Total      int `json:"total"` // Turns in the source when the copy began.
	Turns      int `json:"turns"`
	Spans      int `json:"spans"`
	Tombstones int `json:"tombstones"` // Those that the target lacked.
}

// ErrSameStore says that a copy's source and target are one database, or that one was restored from the other.
var ErrSameStore = errors.New("the source and the target are the same store")

// Copy writes every turn of one store to another, newest first, with its spans
// and its hold, and erases there the sessions that the source has erased. Turns
// that the target already has are merged, so copying again does no harm. Turns
// that reach the source meanwhile may be left out.
//
// It goes on from resume if that is of an unfinished copy between these two
// stores, and otherwise begins anew. report, unless nil, is called whenever more
// is durable in the target; an error from it stops the copy.
func Copy(ctx context.Context, from, to sinks.Store, resume Progress, report func(Progress) error) (Progress, error) {
	if from.ID() == to.ID() {
		return resume, ErrSameStore
	}
	c := copier{from, to, resume}
	if c.From != from.ID() || c.To != to.ID() || c.Cursor == "" {
		c.Progress = Progress{From: from.ID(), To: to.ID()}
		if err := from.Scan(ctx, sinks.Query{}, func(*trace.Summary) error { c.Total++; return nil }); err != nil {
			return c.Progress, fmt.Errorf("count the source's turns: %w", err)
		}
	}
	// Tombstones go first, while erasing is cheap, and last, for what was erased after its turns were copied.
	err := c.copyTombstones(ctx)
	for done := false; err == nil && !done; {
		if done, err = c.copyPage(ctx); done {
			err = c.copyTombstones(ctx)
		}
		if err == nil && report != nil {
			err = report(c.Progress)
		}
	}
	return c.Progress, err
}

type copier struct {
	from, to sinks.Store
	Progress
}

func (c *copier) copyTombstones(ctx context.Context) error {
	wanted, err := c.from.Erased(ctx)
	if err != nil {
		return fmt.Errorf("read the source's tombstones: %w", err)
	}
	n, err := Bury(ctx, c.to, wanted)
	c.Tombstones += n
	return err
}

// Bury erases those of the sessions that a store has no tombstone for, and returns how many they were.
func Bury(ctx context.Context, store sinks.Store, sessions []events.SessionDigest) (int, error) {
	present, err := store.Erased(ctx)
	if err != nil {
		return 0, fmt.Errorf("read the target's tombstones: %w", err)
	}
	has := make(map[events.SessionDigest]bool, len(present))
	for _, session := range present {
		has[session] = true
	}
	due := slices.DeleteFunc(slices.Clone(sessions), func(session events.SessionDigest) bool { return has[session] })
	if len(due) == 0 {
		return 0, nil
	}
	if _, err := store.Erase(ctx, due...); err != nil {
		return 0, fmt.Errorf("erase in the target: %w", err)
	}
	return len(due), nil
}

// batchSpans bounds the memory that a page of large traces takes.
const batchSpans = 20_000

// copyPage moves the progress on only once the whole page is written, and reports whether it was the last.
func (c *copier) copyPage(ctx context.Context) (last bool, err error) {
	page, err := c.from.Find(ctx, sinks.Query{Limit: sinks.MaxLimit, Cursor: c.Cursor})
	if err != nil {
		return false, fmt.Errorf("list the source: %w", err)
	}
	next := c.Progress
	for rest := page.Summaries; len(rest) > 0; {
		var batch []trace.Result
		for full := next.Spans + batchSpans; len(rest) > 0 && next.Spans < full; rest = rest[1:] {
			t := trace.Trace{Summary: rest[0]}
			if t.Kept {
				if t, err = c.from.Trace(ctx, t.ID); errors.Is(err, sinks.ErrNotFound) {
					continue // It has just expired, or been erased.
				} else if err != nil {
					return false, fmt.Errorf("read the source: %w", err)
				}
			}
			batch = append(batch, trace.Result{Trace: t})
			next.Turns, next.Spans = next.Turns+1, next.Spans+len(t.Spans)
		}
		if err := c.to.Write(ctx, batch); err != nil {
			return false, fmt.Errorf("write to the target: %w", err)
		}
	}
	next.Cursor = page.Next
	c.Progress = next
	return page.Next == "", nil
}
