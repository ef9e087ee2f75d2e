// Command cluster runs the three NATS nodes of deploy/nats and two assemblers on loopback, until Ctrl-C.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spanloom/spanloom/internal/cluster"
	"github.com/spanloom/spanloom/internal/program"
)

func main() { program.Main("cluster", run) }

func run(ctx context.Context, args []string, streams program.Streams) error {
	flags := flag.NewFlagSet("cluster", flag.ExitOnError)
	bin := flags.String("bin", "bin", "the folder of the built programs")
	store := flags.String("store", "", "the URL of a store to share (default: an SQLite file for each assembler)")
	_ = flags.Parse(args) // It exits on an error.

	dir, err := os.MkdirTemp("", "spanloom-cluster-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	c, err := cluster.Start(ctx, dir)
	if err != nil {
		return err
	}
	defer c.Kill()
	var services []*cluster.Service
	for _, name := range []string{"assembler-1", "assembler-2"} {
		url := *store
		if url == "" {
			url = "sqlite:" + filepath.Join(dir, name+".db")
		}
		s := cluster.NewService(*bin, dir, name, c.Bus(cluster.Assembler), append([]string{"--store", url}, flags.Args()...)...)
		defer s.Stop()
		if err := cluster.Launch(ctx, &s.Process); err != nil {
			return err
		}
		services = append(services, s)
	}

	out := streams.Stdout
	for i, node := range c.Nodes {
		fmt.Fprintf(out, "%-12s pid %-8d %s\n", node.Name, node.PID(), c.Addresses[i])
	}
	for _, s := range services {
		fmt.Fprintf(out, "%-12s pid %-8d %s\n", s.Name, s.PID(), s.URL)
	}
	fmt.Fprintf(out, `
Logs and data are in %s until Ctrl-C. In another terminal:

export SPANLOOM_SERVER=%s SPANLOOM_NATS_CA=%s
export SPANLOOM_NATS=%s
%s status

That user is an agent's, and can only publish. To read the log:

%s --nats %s SESSION
`, dir, services[0].URL, c.CA, c.Bus(cluster.Agent).URL, filepath.Join(*bin, "traces"),
		filepath.Join(*bin, "replay"), c.Bus(cluster.Reader, c.Addresses[0]).URL)
	<-ctx.Done()
	return nil
}
