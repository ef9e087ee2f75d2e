package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/render"
	"github.com/spanloom/spanloom/pkg/sinks"
)

// Print writes an answer: as JSON with --json, and else through draw.
func (e *Env) Print(answer any, draw func(*render.Printer)) error {
	if e.JSON {
		return render.WriteJSON(e.Stdout, answer)
	}
	p, err := e.Output.Printer(e.Stdout)
	if err != nil {
		return err
	}
	draw(p)
	return p.Flush()
}

func isNotFound(err error) bool { return hasStatus(err, http.StatusNotFound) }

func hasStatus(err error, code int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && status.Code == code
}

// orTry adds a hint to the error for something that was not found.
func orTry(err error, hint string) error {
	if isNotFound(err) {
		return fmt.Errorf("%w\nTry: %s", err, hint)
	}
	return err
}

// paging chooses a part of a listing.
type paging struct {
	Limit  int    `short:"n" default:"50" placeholder:"N" help:"How many to list (default ${default})."`
	All    bool   `help:"List them all."`
	Cursor string `placeholder:"CURSOR" help:"Go on where an earlier listing ended."`

	pageSize int // Default sinks.MaxLimit.
}

// read fetches pages until the limit is reached. fetch gives how many items there are so far, and its page's end.
func (p *paging) read(query url.Values, fetch func() (int, answer.Listing, error)) (all answer.Listing, err error) {
	if p.Limit < 1 {
		return all, errors.New("--limit must be 1 or more\nTry: --all for no limit")
	}
	all.Next = &p.Cursor
	for have := 0; err == nil && all.Next != nil && (p.All || have < p.Limit); {
		want := cmp.Or(p.pageSize, sinks.MaxLimit)
		if !p.All {
			want = min(want, p.Limit-have)
		}
		query.Set("limit", strconv.Itoa(want))
		query.Set("cursor", *all.Next)
		var page answer.Listing
		have, page, err = fetch()
		all = answer.Listing{Next: page.Next, Unsearched: all.Unsearched + page.Unsearched, Unread: all.Unread + page.Unread}
	}
	return all, err
}

// footer says what a listing left out.
func footer(p *render.Printer, l answer.Listing) {
	if l.Unsearched > 0 {
		p.Paragraph(render.Yellow.Textf("%s could not be searched in full: sampled out, and no longer whole in the log.", render.Count(l.Unsearched, "turn")))
	}
	if l.Unread > 0 {
		p.Paragraph(render.Yellow.Textf("Too many turns are open to read them all: this leaves out %s.", render.Count(l.Unread, "turn")))
	}
	if l.Next != nil {
		p.Notef("There may be more: add --all, or --cursor=%s", *l.Next)
	}
}
