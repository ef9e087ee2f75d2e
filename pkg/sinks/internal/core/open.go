package core

import (
	"crypto/rand"
	"fmt"
	"strings"

	"github.com/spanloom/spanloom/pkg/sinks"
)

// NewID returns an id for a new store, fit for the name of a consumer.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// CheckVersion refuses a schema that a later release wrote.
func CheckVersion(found, latest int) error {
	if found > latest {
		return fmt.Errorf("%w: its schema has version %d and this release knows up to %d: upgrade", sinks.ErrNewerSchema, found, latest)
	}
	return nil
}

// PasswordIsEscaped reports whether any password in a URL ends where its writer
// meant it to. One with a bare /, ? or # is read as a host, a database or an
// option instead, and would show in errors as such.
func PasswordIsEscaped(url string) bool {
	_, rest, _ := strings.Cut(url, "://")
	end := strings.IndexAny(rest, "/?#")
	if end < 0 || !strings.Contains(rest[end:], "@") {
		return true
	}
	// An option's value may have an @, as in ?user=me@example.com.
	path, options, _ := strings.Cut(rest[end:], "?")
	name, _, _ := strings.Cut(options, "=")
	return rest[end] == '/' && !strings.Contains(path+name, "@")
}
