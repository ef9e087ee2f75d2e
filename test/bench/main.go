// Bench measures the built programs on seeded workloads, and prints Markdown.
// A figure is printed only if the pipeline's output was right. It needs Linux,
// and keeps its data under TMPDIR, which should be on a real disk.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

const usage = `usage: bench [flags] [measurement...]

  throughput  CPU a span, rate and memory on each of -workloads (the default)
  takeover    how long a second instance takes over 100,000 open turns, after kill -9 and SIGTERM
  million     a million turns open within --memory 2GiB, and then finished
  sessions    a million sessions in the log: memory, restarts, and the replay of one
  soak        memory and disk for as long as -soak, with a short retention
  growth      every way in, sink and command, at one size and at ten times that
  rebuild     the rate of making a store from the log, against the live rate, on each of -workloads
  idle        time to ready, and CPU with nothing to do
`

// lab is the settings of one invocation.
type lab struct {
	out          io.Writer
	bin          string
	seed         uint64
	turns        int
	runs         int
	workloads    string
	store        string
	otlp, export bool
	half         bool
	profile      string
	only         string
	soakFor      time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	if stop(); err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	l := &lab{out: out}
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.StringVar(&l.bin, "bin", "bin", "the `folder` of the built programs")
	flags.Uint64Var(&l.seed, "seed", 1, "of the workloads")
	flags.IntVar(&l.turns, "turns", 0, "in place of each measurement's own number")
	flags.IntVar(&l.runs, "runs", 3, "of which the median counts")
	flags.StringVar(&l.workloads, "workloads", "burst,fleet", "some of burst, fleet, keep-all, content and open")
	flags.StringVar(&l.store, "store", "", "for throughput: none, memory:, or for one run the `URL` of an empty database (default: SQLite)")
	flags.BoolVar(&l.export, "export", false, "for throughput: export by OTLP; with -store none, do only that")
	flags.BoolVar(&l.otlp, "otlp", false, "for throughput: send OTLP over gRPC, in place of frames")
	flags.BoolVar(&l.half, "half", false, "also measure at half the highest rate")
	flags.StringVar(&l.profile, "profile", "", "write the service's CPU profile, from one more run of one workload, to this `file`")
	flags.StringVar(&l.only, "only", "", "for growth: a `regexp` for the experiments, which are in/WAY/INPUT, out/SINK/INPUT and commands/INPUT")
	flags.DurationVar(&l.soakFor, "soak", 20*time.Minute, "the length of the soak")
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage, "\n")
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	if l.runs < 1 || l.turns < 0 {
		return errors.New("-runs and -turns must be at least 1")
	}
	if l.profile != "" && strings.Contains(l.workloads, ",") {
		return errors.New("-profile takes one workload, as in -workloads fleet")
	}
	measurements := map[string]func(context.Context) error{
		"throughput": l.throughput, "takeover": l.takeover, "million": l.million, "sessions": l.sessions,
		"soak": l.soak, "growth": l.growth, "rebuild": l.rebuild, "idle": l.idle,
	}
	names := flags.Args()
	if len(names) == 0 {
		names = []string{"throughput"}
	}
	for _, name := range names {
		if measurements[name] == nil {
			return fmt.Errorf("no measurement is named %q, and flags come first\n\n%s", name, usage)
		}
	}
	for _, name := range names {
		fmt.Fprintf(out, "\n## %s\n\n", name)
		if err := measurements[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
