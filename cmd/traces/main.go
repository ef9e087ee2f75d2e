// Command traces asks the Spanloom service what agents did.
package main

import (
	"github.com/spanloom/spanloom/internal/cli"
	"github.com/spanloom/spanloom/internal/program"
)

func main() { program.Main("traces", cli.Run) }
