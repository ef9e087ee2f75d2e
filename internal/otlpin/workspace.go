package otlpin

import (
	"sync"

	"github.com/spanloom/spanloom/internal/httpio"
	"github.com/spanloom/spanloom/pkg/events"
)

// workspace is the memory of one request, which its events point into. Making
// it anew for each request would cost more than decoding does.
type workspace struct {
	share            httpio.Share
	body, transcoded []byte
	events           []events.Event
	otels            []events.OTel
	attrs            events.Attrs // The block from which lists of attributes are being taken.
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func takeWorkspace(budget *httpio.Budget) *workspace {
	w := workspaces.Get().(*workspace)
	w.share.Budget = budget
	return w
}

func (w *workspace) release() {
	w.share.Release()
	if cap(w.body)+cap(w.transcoded) > 8<<20 || cap(w.events) > 16<<10 {
		return // Do not hold on to the room that a giant needed.
	}
	clear(w.events)
	clear(w.otels)
	clear(w.attrs)
	w.events, w.otels, w.attrs = w.events[:0], w.otels[:0], w.attrs[:0]
	workspaces.Put(w)
}
