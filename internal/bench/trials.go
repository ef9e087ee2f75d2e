package bench

import (
	"context"
	"fmt"
	"path/filepath"
)

// Budget is the memory within which HoldOpen's service must stay.
const Budget = 2 << 30

// HoldOpen returns a service that holds a native load's turns open, and what that cost. Close it.
func HoldOpen(ctx context.Context, bin string, load *Load) (*Service, Cost, error) {
	s, err := StartService(ctx, Options{Bin: bin, SampleRate: load.SampleRate, Config: fmt.Sprintf("limits: {memory: %dGiB}", Budget>>30)})
	if err != nil {
		return nil, Cost{}, err
	}
	cost, err := Measure(load.Spans(), func() error {
		if err := Publisher(s.Bus).All(ctx, load.Batches, 0); err != nil {
			return err
		}
		return s.AwaitOpen(ctx, load.Shape)
	}, s.Process)
	if err != nil {
		s.Close()
		return nil, cost, err
	}
	return s, cost, nil
}

// Rebuild returns the cost of storing a native load live, and of making a second store from the log. It checks both.
func Rebuild(ctx context.Context, bin string, load *Load) (live, rebuilt Cost, err error) {
	s, err := StartService(ctx, Options{Bin: bin, SampleRate: load.SampleRate})
	if err != nil {
		return live, rebuilt, err
	}
	defer s.Close()
	if live, err = s.Take(ctx, load, Publisher(s.Bus), 0); err != nil {
		return live, rebuilt, err
	}
	store := "sqlite:" + filepath.Join(s.Dir, "rebuilt.db")
	if _, rebuilt, err = Run(s.Program(ctx, "replay", "--all", "--sample-rate", fmt.Sprint(load.SampleRate), "--to", store), s.Dir); err != nil {
		return live, rebuilt, err
	}
	rebuilt.Spans = live.Spans
	reader, err := StartService(ctx, Options{Bin: bin, SampleRate: load.SampleRate, Store: store})
	if err != nil {
		return live, rebuilt, err
	}
	defer reader.Close()
	return live, rebuilt, reader.Check(ctx, load.Truths)
}
