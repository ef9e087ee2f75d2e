package sinktest_test

import (
	"fmt"

	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
)

func ExampleGenerator() {
	turns := sinktest.Generator{Seed: 1, Rate: 1}
	for _, r := range turns.Batch(2) {
		fmt.Println(r.Session, r.Agent, len(r.Spans))
	}
	// Output:
	// session-1-00000000 ops-bot 17
	// session-1-00000000 ops-bot 17
}
