//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/cluster"
	"github.com/spanloom/spanloom/internal/status"
	"github.com/spanloom/spanloom/internal/testkit/servers"
)

// The caps are small, so that retention is at work through the faults.
const settings = `
timeouts: {idle: 12s}
retention: {log_size: 64MiB, results_size: 32MiB}
limits: {memory: 256MiB}
`

// world is the processes that faults happen to.
type world struct {
	rand     *rand.Rand
	nats     *cluster.Cluster
	database *servers.Server
	services []*cluster.Service
	cables   map[*cluster.Service]*cable

	agent     bus.Config
	admin     *bus.Bus
	chain     *chain
	takeovers map[string][]time.Duration // By fault.
}

func (w *world) startCluster(ctx context.Context, bin, dir string) (err error) {
	if w.database, err = servers.Postgres(); err != nil {
		return err
	}
	store, err := w.database.NewDatabase(ctx)
	if err != nil {
		return err
	}
	if w.nats, err = cluster.Start(ctx, dir); err != nil {
		return err
	}
	w.cables = map[*cluster.Service]*cable{}
	for i, rate := range []string{"0.1", "0.02", "0.2"} { // As in the middle of a rolling change.
		cable, err := newCable(w.nats.Addresses)
		if err != nil {
			return err
		}
		via := w.nats.Bus(cluster.Assembler, cable.addresses...)
		s := cluster.NewService(bin, dir, fmt.Sprint("assembler-", i+1), via, "--store", store, "--sample-rate", rate)
		w.services, w.cables[s] = append(w.services, s), cable
	}
	w.agent = w.nats.Bus(cluster.Agent)
	w.agent.Options = []nats.Option{nats.CustomInboxPrefix(bus.DefaultPrefix + ".ack")}
	return w.start(ctx, dir, w.nats.Bus(cluster.Assembler))
}

func (w *world) startEmbedded(ctx context.Context, bin, dir string) error {
	address := child.FreeAddress()
	w.agent = bus.Config{URL: "nats://" + address}
	w.services = append(w.services, cluster.NewService(bin, dir, "assembler", bus.Config{},
		"--data", filepath.Join(dir, "data"), "--nats-listen", address, "--sample-rate", "0.1"))
	return w.start(ctx, dir, w.agent)
}

func (w *world) start(ctx context.Context, dir string, admin bus.Config) (err error) {
	config := filepath.Join(dir, "spanloom.yaml")
	if err := os.WriteFile(config, []byte(settings), 0o600); err != nil {
		return err
	}
	for _, s := range w.services {
		s.Command = append(s.Command, "--config", config)
	}
	if err := w.mend(ctx); err != nil {
		return err
	}
	w.admin, err = bus.Connect(admin)
	return err
}

// mend starts whatever is down, and waits until all is well.
func (w *world) mend(ctx context.Context) error {
	if w.nats != nil {
		if err := cluster.Launch(ctx, w.nats.Nodes...); err != nil {
			return err
		}
	}
	var processes []*cluster.Process
	for _, s := range w.services {
		processes = append(processes, &s.Process)
	}
	if err := cluster.Launch(ctx, processes...); err != nil {
		return err
	}
	return until(ctx, func(ctx context.Context) error {
		for _, s := range w.services {
			owned, err := partitionsOf(ctx, s)
			if err != nil {
				return err
			}
			if share := bus.DefaultPartitions / len(w.services); len(owned) < share || len(owned) > share+1 {
				return fmt.Errorf("%s owns %d partitions", s.Name, len(owned))
			}
		}
		return nil
	})
}

func partitionsOf(ctx context.Context, s *cluster.Service) (owned []int, err error) {
	var report status.Report
	if err := get(ctx, s.URL+"/api/status", &report); err != nil {
		return nil, err
	}
	if report.Instances[0].Breaks > 0 {
		return nil, fmt.Errorf("%s reports a break in the log", s.Name)
	}
	for _, p := range report.Instances[0].Partitions {
		owned = append(owned, p.Partition)
	}
	return owned, nil
}

func (w *world) printTakeovers(out io.Writer) {
	for _, name := range slices.Sorted(maps.Keys(w.takeovers)) {
		times := slices.Sorted(slices.Values(w.takeovers[name]))
		fmt.Fprintf(out, "takeover after %-8s median %v, longest %v, of %d\n",
			name+":", times[len(times)/2].Round(time.Millisecond), times[len(times)-1].Round(time.Millisecond), len(times))
	}
}

func (w *world) close() {
	if w.admin != nil {
		w.admin.Close()
	}
	for _, s := range w.services {
		s.Kill()
	}
	for _, c := range w.cables {
		c.close()
	}
	if w.nats != nil {
		w.nats.Kill()
	}
	if w.database != nil {
		_ = w.database.Close() // What is left lies in the temporary folder.
	}
}
