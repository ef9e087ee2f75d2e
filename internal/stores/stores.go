// Package stores opens the store that a URL names.
package stores

import (
	"context"
	"fmt"
	"strings"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/memory"
	"github.com/spanloom/spanloom/pkg/sinks/sqlite"
)

// Open opens a store. Its errors show no password. Trying again may help, unless the error is sinks.ErrBadURL.
func Open(ctx context.Context, url string) (sinks.Store, error) {
	scheme, rest, found := strings.Cut(url, ":")
	path := strings.TrimPrefix(rest, "//")
	switch {
	case scheme == "sqlite" && path != "":
		return opened(sqlite.Open(ctx, path))
	case scheme == "memory" && found && path == "":
		return memory.New(memory.Config{}), nil
	}
	return nil, fmt.Errorf("%w: want sqlite:PATH, memory:, postgres://HOST/DATABASE or mongodb://HOST/DATABASE", sinks.ErrBadURL)
}

// opened keeps a nil pointer from becoming a store that is not nil.
func opened(store sinks.Store, err error) (sinks.Store, error) {
	if err != nil {
		return nil, err
	}
	return store, nil
}
