package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spanloom/spanloom/internal/answer"
	"github.com/spanloom/spanloom/internal/erase"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/sinks"
)

// busPatience bounds questions about the pipeline, which are asked most when the bus is in trouble.
const busPatience = 5 * time.Second

// NeedsStore reports whether a path is about turns. The others can be served while the store is away.
func NeedsStore(path string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/api/"), "/")
	return !slices.Contains([]string{"status", "aside", "consumers", "open", "openapi.yaml"}, first)
}

func (a *API) status(r *request) (any, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), busPatience)
	defer cancel()
	return a.cfg.Status(ctx), nil
}

func (a *API) aside(r *request) (any, error) {
	// The cursor is a place in the stream, so that new notes do not shift the pages.
	before, limit := r.offset(), r.limit(sinks.DefaultLimit)
	if err := r.check(); err != nil {
		return nil, err
	}
	notes, err := a.cfg.Bus.AsideNotes(r.Context())
	page := answer.Aside{Total: len(notes)}
	for before > 0 && len(notes) > 0 && notes[len(notes)-1].Seq >= uint64(before) {
		notes = notes[:len(notes)-1]
	}
	slices.Reverse(notes)
	if page.Notes = notes[:min(len(notes), limit)]; len(notes) > limit {
		page.Next = new(strconv.FormatUint(notes[limit-1].Seq, 10))
	}
	return page, err
}

func (a *API) consumers(r *request) (any, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), busPatience)
	defer cancel()
	list, err := consumer.List(ctx, a.cfg.Bus)
	return answer.Consumers{Consumers: list}, err
}

// removeConsumer answers with the consumers as they were.
func (a *API) removeConsumer(r *request) (any, error) {
	name, force := r.PathValue("name"), r.flag("force")
	if err := r.check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), busPatience)
	defer cancel()
	list, err := consumer.List(ctx, a.cfg.Bus)
	list = slices.DeleteFunc(list, func(c consumer.Info) bool { return c.Name != name })
	switch {
	case err != nil:
		return nil, err
	case len(list) == 0:
		return nil, failf(http.StatusNotFound, "no consumer is named %.80q", name)
	case !force && slices.ContainsFunc(list, func(c consumer.Info) bool { return c.Attached }):
		return nil, failf(http.StatusConflict, "%s is in use, or died holding messages, and would lose its place: stop its process first, or give force", name)
	}
	return answer.Consumers{Consumers: list}, consumer.Remove(ctx, a.cfg.Bus, name)
}

func (a *API) erase(r *request) (any, error) {
	var what erase.Request
	r.body(&what)
	if err := r.check(); err != nil {
		return nil, err
	}
	ctx := r.Context()
	if !what.DryRun { // A client that stops waiting must not leave it half done.
		ctx = context.WithoutCancel(ctx)
	}
	receipt, err := a.cfg.Erase(ctx, what)
	if errors.Is(err, erase.ErrBadRequest) {
		return nil, &failure{err, http.StatusBadRequest}
	}
	return receipt, err
}
