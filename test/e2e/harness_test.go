// Package e2e_test drives the built programs as users do. Package rig starts them.
package e2e_test

import (
	"testing"

	"github.com/spanloom/spanloom/internal/testkit/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
