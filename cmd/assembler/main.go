// Assembler is the Spanloom service: it takes agents' events into the log,
// rebuilds their traces, samples them, and fans them out.
package main

import (
	"github.com/spanloom/spanloom/internal/program"
	"github.com/spanloom/spanloom/internal/service"
)

func main() { program.Main("assembler", service.Main) }
