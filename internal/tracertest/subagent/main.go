// Subagent is the far side of a handoff, for tests. It takes requests by HTTP at the
// address given, or else by NATS at the subject "ask". Its one tool fails.
package main

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/tracer"
)

func main() {
	t, err := tracer.New(tracer.Config{Agent: "far", Instance: "far-1"})
	if err != nil {
		log.Fatal(err)
	}
	serve := func(headers map[string][]string) {
		ctx, span := t.Continue(context.Background(), headers, tracer.Turn{})
		_, call := tracer.Start(ctx, tracer.Op{Type: events.Tool, Name: "lookup"})
		call.End(errors.New("no such order"))
		span.End(nil)
	}
	if len(os.Args) > 1 {
		log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { serve(r.Header) })))
	}
	conn, err := nats.Connect(os.Getenv("SPANLOOM_NATS"))
	if err == nil {
		_, err = conn.Subscribe("ask", func(m *nats.Msg) {
			serve(m.Header)
			_ = m.Respond(nil)
		})
	}
	if err != nil {
		log.Fatal(err)
	}
	select {}
}
