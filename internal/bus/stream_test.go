package bus_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/natsd"
	"github.com/spanloom/spanloom/internal/testkit"
)

func TestAUserWhoMayNotReadIsToldSo(t *testing.T) {
	server, err := natsd.Start(natsd.Config{Dir: t.TempDir(), Listen: "127.0.0.1:0", Admit: func(string) *natsd.Access {
		return &natsd.Access{Publish: []string{"spanloom.in.*"}, Subscribe: []string{"spanloom.ack.>"}}
	}})
	testkit.Must(t, err)
	defer server.Stop()
	b, err := bus.Connect(bus.Config{URL: server.ClientURL(), Token: "agent"})
	testkit.Must(t, err)
	defer b.Close()

	for name, read := range map[string]func(context.Context) error{
		"Info": func(ctx context.Context) error { _, err := b.Events().Info(ctx); return err },
		"Next": func(ctx context.Context) error { _, err := b.Notes().Next(ctx, ">", 1); return err },
	} {
		testkit.Eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			if err := read(ctx); !errors.Is(err, nats.ErrPermissionViolation) {
				return fmt.Errorf("%s: %w", name, err)
			}
			return nil
		})
	}
}
