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
	open, err := opener(url)
	if err != nil {
		return nil, err
	}
	return open(ctx)
}

// Check refuses a URL that names no kind of store. It opens nothing.
func Check(url string) error {
	_, err := opener(url)
	return err
}

func opener(url string) (func(context.Context) (sinks.Store, error), error) {
	scheme, _, _ := strings.Cut(url, "://")
	switch {
	case sqlitePath(url) != "":
		return func(ctx context.Context) (sinks.Store, error) { return opened(sqlite.Open(ctx, sqlitePath(url))) }, nil
	case url == "memory:" || url == "memory://":
		return func(context.Context) (sinks.Store, error) { return memory.New(memory.Config{}), nil }, nil
	case scheme != url && (scheme == "postgres" || scheme == "postgresql"):
		return func(ctx context.Context) (sinks.Store, error) { return opened(postgres.Open(ctx, url)) }, nil
	case scheme != url && (scheme == "mongodb" || scheme == "mongodb+srv"):
		return func(ctx context.Context) (sinks.Store, error) { return opened(mongo.Open(ctx, url)) }, nil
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
