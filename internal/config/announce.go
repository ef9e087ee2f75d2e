package config

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
)

// announcement holds the settings that decide a trace's status and verdict.
type announcement struct {
	Sampling Sampling      `json:"sampling"`
	Idle     time.Duration `json:"idle_ns"`
	Quiet    time.Duration `json:"quiet_ns"`
}

// Announce leaves the sampling rules and timeouts on the bus, so that a replay can agree with the service.
func (c *Config) Announce(ctx context.Context, b *bus.Bus) error {
	data, err := json.Marshal(announcement{c.Sampling, time.Duration(c.Timeouts.Idle), time.Duration(c.Timeouts.Quiet)})
	if err == nil {
		_, err = b.Put(ctx, b.Subject("notes", "settings"), data)
	}
	return err
}

// Adopt takes the settings that an assembler announced last, if one has.
func (c *Config) Adopt(ctx context.Context, b *bus.Bus) error {
	m, err := b.Notes().Last(ctx, b.Subject("notes", "settings"))
	if errors.Is(err, bus.ErrNoMessage) {
		return nil
	}
	var a announcement
	if err == nil {
		err = json.Unmarshal(m.Data, &a)
	}
	if err != nil {
		return fmt.Errorf("read the assembler's settings: %w", err)
	}
	c.Sampling, c.Timeouts.Idle, c.Timeouts.Quiet = a.Sampling, Duration(a.Idle), Duration(a.Quiet)
	return nil
}
