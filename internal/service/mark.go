package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/retry"
	"github.com/spanloom/spanloom/pkg/sinks"
)

const (
	markEvery = time.Second
	// A database or a bus that is away must not hold up the exit.
	lastMarkWait = time.Second
)

// marker notices a store that was restored from a backup. Such a store has its old id, so its
// feed would go on as if nothing were missing. After writes, the marker raises a number in
// the store and then notes it in the bus; a store whose number is below the note has gone back.
type marker struct {
	bus   *bus.Bus
	store sinks.Store
	log   *slog.Logger
	due   atomic.Bool // Something was written since the mark was raised.
}

// watch calls startOver whenever the store has gone back. Call finish once ctx and the writes have ended.
func (m *marker) watch(ctx context.Context, startOver func(context.Context) error) (finish func()) {
	failing := false
	try := func(ctx context.Context) {
		if !m.due.Swap(false) {
			return
		}
		err := m.raise(ctx, startOver)
		if err != nil {
			m.due.Store(true)
			if !failing && ctx.Err() == nil {
				m.log.Warn("could not check that the store has all its writes; trying again", "error", err)
			}
		}
		failing = err != nil
	}
	m.due.Store(true)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ctx.Err() == nil {
			try(ctx)
			retry.Tick(ctx, markEvery)
		}
	}()
	return func() {
		<-stopped
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastMarkWait)
		defer cancel()
		try(ctx)
	}
}

func (m *marker) raise(ctx context.Context, startOver func(context.Context) error) error {
	// The note is read first and written last, so that no other instance can put it ahead of the store.
	subject, noted := m.bus.Subject("notes", "mark", m.store.ID()), int64(0)
	note, err := m.bus.Notes().Last(ctx, subject)
	if err == nil {
		noted, err = strconv.ParseInt(string(note.Data), 10, 64)
	}
	if err != nil && !errors.Is(err, bus.ErrNoMessage) {
		return fmt.Errorf("read %s: %w", subject, err)
	}
	mark, err := m.store.RaiseMark(ctx, 0)
	if err == nil && mark < noted {
		m.log.Warn("the store has lost writes, as after a restore from a backup")
		err = startOver(ctx)
	}
	if err == nil {
		mark, err = m.store.RaiseMark(ctx, max(mark, noted)+1)
	}
	if err == nil {
		_, err = m.bus.Put(ctx, subject, strconv.AppendInt(nil, mark, 10))
	}
	return err
}
