package consumer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spanloom/spanloom/pkg/bus"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Print every failed turn, from the oldest that the pipeline still holds.
func ExampleResults() {
	ctx := context.Background()
	b, err := bus.Connect(bus.Config{URL: "nats://127.0.0.1:4222"})
	if err != nil {
		log.Fatal(err)
	}
	feed, err := consumer.Results(ctx, b, consumer.Config{Name: "pager", From: consumer.Beginning})
	if err != nil {
		log.Fatal(err)
	}
	_ = feed.Run(ctx, func(_ context.Context, results []trace.Result) error {
		for _, r := range results {
			if r.IsError() {
				fmt.Printf("%s failed in session %q: %q\n", r.ID, r.Session, r.Error)
			}
		}
		return nil // The batch is acknowledged. After an error it comes again.
	})
}
