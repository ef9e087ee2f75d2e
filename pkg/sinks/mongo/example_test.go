package mongo_test

import (
	"context"
	"fmt"
	"log"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/sinks"
	"github.com/spanloom/spanloom/pkg/sinks/mongo"
)

func Example() {
	ctx := context.Background()
	store, err := mongo.Open(ctx, "mongodb://127.0.0.1:27017/spanloom")
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	page, err := store.Find(ctx, sinks.Query{Status: events.Error, Tool: "Bash"})
	fmt.Println(len(page.Summaries), err)
}
