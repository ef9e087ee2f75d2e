package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spanloom/spanloom/examples/react/ops"
	"github.com/spanloom/spanloom/pkg/redact"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// Far shorter than the defaults, so that no one waits five minutes for a killed agent to be noticed.
const (
	idleTimeout = 3 * time.Second
	keepalive   = idleTimeout / 6
)

// work is one process of the fleet. Each task is a session of its own.
func work(ctx context.Context, name string, tasks []string) error {
	t, err := tracer.New(tracer.Config{Service: "ops", Environment: "demo", Instance: "ops-" + name, Capture: redact.Full, Keepalive: keepalive})
	if err != nil {
		return err
	}
	for i, task := range tasks {
		bot, stop, err := ops.New()
		if err != nil {
			return err
		}
		// Some turns are meant to fail, and their traces tell of it.
		_, _ = bot.Turn(ctx, t, fmt.Sprintf("ticket-%s%d", name, i+1), fmt.Sprint("u-", i%4+1), ops.Tasks[task])
		stop()
	}
	return t.Close(ctx)
}
