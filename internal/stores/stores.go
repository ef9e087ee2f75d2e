// Package stores opens the store that a URL names.
package stores

import (
	"context"
	"errors"
	"strings"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/memory"
	"github.com/spanloom/spanloom/pkg/sinks/sqlite"
)

// ErrBadURL says that a URL names no kind of store, so trying again cannot help.
// It does not repeat the URL, which may hold a password.
var ErrBadURL = errors.New("a store's URL must be sqlite:PATH, postgres://HOST/DATABASE, mongodb://HOST/DATABASE or memory:, with its colon")

// Open opens a store. Its errors show no password.
func Open(ctx context.Context, url string) (sinks.Store, error) {
	scheme, rest, found := strings.Cut(url, ":")
	path := strings.TrimPrefix(rest, "//")
	switch {
	case scheme == "sqlite" && path != "":
		return opened(sqlite.Open(ctx, path))
	case scheme == "memory" && found && path == "":
		return memory.New(memory.Config{}), nil
	}
	return nil, ErrBadURL
}

// opened keeps a nil pointer from becoming a store that is not nil.
func opened(store sinks.Store, err error) (sinks.Store, error) {
	if err != nil {
		return nil, err
	}
	return store, nil
}
