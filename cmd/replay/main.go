// Command replay prints what the Spanloom log holds.
package main

import (
	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/replay"
)

func main() { program.Main("replay", replay.Run) }
