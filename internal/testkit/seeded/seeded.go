// Package seeded makes property tests repeatable.
package seeded

import (
	"flag"
	"testing"
)

// Main is the TestMain of a package with property tests. -rapid.seed still wins.
func Main(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true", "rapid.shrinktime": "5s"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}
