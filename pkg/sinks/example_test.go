package sinks_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/memory"
	"github.com/spanloom/spanloom/pkg/sinks/sinktest"
)

// Every store is paged through in the same way.
func ExampleQuery() {
	ctx := context.Background()
	var store sinks.Store = memory.New(memory.Config{})
	if err := store.Write(ctx, new(sinktest.Generator).Batch(5)); err != nil {
		log.Fatal(err)
	}
	query := sinks.Query{Agent: "ops-bot", Limit: 3}
	for {
		page, err := store.Find(ctx, query)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(len(page.Summaries), "turns")
		if query.Cursor = page.Next; page.Next == "" {
			break
		}
	}
	// Output:
	// 3 turns
	// 2 turns
}
