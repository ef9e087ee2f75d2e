// React runs a traced ReAct agent against a scripted model, so it needs no key.
// Start the service with `make run`, and then:
//
//	go run ./examples/react
//	bin/traces ls
//
// Package agent has the loop, and package ops the tools and the script.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/spanloom/spanloom/examples/react/ops"
	"github.com/spanloom/spanloom/pkg/tracer"
	"github.com/spanloom/spanloom/pkg/tracer/decision"
)

func main() {
	log.SetFlags(0)
	cfg := tracer.Config{Service: "react", Environment: "example"}
	tasks := strings.Join(slices.Sorted(maps.Keys(ops.Tasks)), ", ")
	task := flag.String("task", "slow", "one of "+tasks)
	session := flag.String("session", "react-"+strings.ToLower(rand.Text()[:6]), "the session that the turn belongs to")
	gated := flag.Bool("gate", false, "ask before a destructive call")
	flag.TextVar(&cfg.Capture, "capture", cfg.Capture, "summary, or full to record prompts, answers and results")
	flag.Parse()
	if ops.Tasks[*task] == "" {
		log.Fatalf("react: -task must be one of %s", tasks)
	}
	if err := run(cfg, *session, ops.Tasks[*task], *gated); err != nil {
		log.Fatal("react: ", err)
	}
}

func run(cfg tracer.Config, session, task string, gated bool) (err error) {
	t, err := tracer.New(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, t.Close(context.Background())) }()

	bot, stop, err := ops.New()
	if err != nil {
		return err
	}
	defer stop()
	if gated {
		bot.Gate = &decision.Gate{Approve: askUser}
	}

	ctx, cancel := signal.NotifyContext(context.Background(), os.Interrupt)
	defer cancel()
	fmt.Println(">", task)
	answer, err := bot.Turn(ctx, t, session, "u-1", task)
	fmt.Printf("%s\n\nSee the turn with: bin/replay --tree %s\n", answer, session)
	return err
}

func askUser(ctx context.Context, call decision.Call) error {
	fmt.Printf("Allow %q with %q? [y/N] ", call.Name, call.Arguments)
	answer := make(chan string, 1)
	go func() {
		var word string
		_, _ = fmt.Scanln(&word)
		answer <- word
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case word := <-answer:
		if word != "y" {
			return errors.New("the user said no")
		}
		return nil
	}
}
