// Package testkit gives tests real parts to run against, and a way to wait for them.
package testkit

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Patience bounds every wait. It is long because a test that passes does not wait it out.
const Patience = 90 * time.Second

// Eventually polls check until it returns nil, and fails the test with its last error if it never does.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("still after %v: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

// Must fails the test at once on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Recording returns the path of a recording from a real agent. Recordings
// belong to other projects, so they are not in this repository.
func Recording(t testing.TB, name string) string {
	t.Helper()
	dir := os.Getenv("SPANLOOM_RECORDINGS")
	if dir == "" {
		t.Skip("SPANLOOM_RECORDINGS names no folder of recordings")
	}
	return filepath.Join(dir, name)
}
