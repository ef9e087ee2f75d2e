// Package stores opens the store that a URL names, and copies one store to another.
package stores

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/memory"
	"github.com/spanloom/spanloom/pkg/sinks/mongo"
	"github.com/spanloom/spanloom/pkg/sinks/postgres"
	"github.com/spanloom/spanloom/pkg/sinks/sqlite"
)

// Open opens a store. Its errors show no password. Trying again may help, unless the error is
// sinks.ErrBadURL or sinks.ErrNewerSchema.
func Open(ctx context.Context, url string) (sinks.Store, error) {
	scheme, _, _ := strings.Cut(url, "://")
	switch {
	case sqlitePath(url) != "":
		return opened(sqlite.Open(ctx, sqlitePath(url)))
	case url == "memory:" || url == "memory://":
		return memory.New(memory.Config{}), nil
	case scheme != url && (scheme == "postgres" || scheme == "postgresql"):
		return opened(postgres.Open(ctx, url))
	case scheme != url && (scheme == "mongodb" || scheme == "mongodb+srv"):
		return opened(mongo.Open(ctx, url))
	}
	return nil, fmt.Errorf("%w: want sqlite:PATH, memory:, postgres://HOST/DATABASE or mongodb://HOST/DATABASE", sinks.ErrBadURL)
}

// OpenExisting is Open for a store that is to be read: a mistyped path is an error, and not a new, empty file.
func OpenExisting(ctx context.Context, url string) (sinks.Store, error) {
	if path := sqlitePath(url); path != "" {
		if _, err := os.Stat(path); err != nil {
			return nil, fmt.Errorf("open SQLite store: %w", err)
		}
	}
	return Open(ctx, url)
}

// sqlitePath returns the file that a URL names, or "".
func sqlitePath(url string) string {
	if rest, ok := strings.CutPrefix(url, "sqlite:"); ok {
		return strings.TrimPrefix(rest, "//")
	}
	return ""
}

// opened keeps a nil pointer from becoming a store that is not nil.
func opened(store sinks.Store, err error) (sinks.Store, error) {
	if err != nil {
		return nil, err
	}
	return store, nil
}
