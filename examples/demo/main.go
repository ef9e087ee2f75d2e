// Demo starts a service of its own, runs a fleet of agents against it, and
// investigates what they did. It leaves nothing behind. Run it with `make demo`.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(0)
	bin := flag.String("bin", "bin", "the folder that has assembler, traces and replay")
	agent := flag.String("agent", "", "be one process of the fleet, with this name, and do the tasks that follow")
	flag.Parse()

	// Writing to a closed pipe must not end the demo before it has cleaned up.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var err error
	if *agent != "" {
		err = work(ctx, *agent, flag.Args())
	} else {
		err = demo(ctx, *bin)
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx) // Whatever else failed, the signal is why.
	}
	if stop(); err != nil {
		log.Fatal("demo: ", err)
	}
}

func demo(ctx context.Context, bin string) error {
	s, err := newStage(ctx, bin)
	if err != nil {
		return err
	}
	defer s.clear()
	for _, act := range []func(*stage) error{runFleet, showFailures, showTotals, replaySampledOut, investigate} {
		if err := act(s); err != nil {
			return err
		}
	}
	say("That was the demo. `make run` starts a service that stays, and examples/react is the agent.")
	return nil
}

func say(format string, args ...any) { fmt.Printf("\n# "+format+"\n", args...) }

// fleet gives the tasks of each process that runs to its end.
var fleet = map[string][]string{
	"a": slices.Repeat([]string{"slow", "port", "port", "port"}, 5),
	"b": slices.Repeat([]string{"port", "port", "slow", "cert"}, 3),
	"c": append(slices.Repeat([]string{"port", "slow", "port"}, 6), "disk"),
}

func runFleet(s *stage) error {
	say("Starting a service that keeps every error trace and 10%% of the rest.")
	if err := s.startService("--sample-rate", "0.1", "--idle-timeout", idleTimeout.String()); err != nil {
		return err
	}
	say("Running %d agent processes against a scripted model. One of them is stuck:", len(fleet)+1)
	stuck, err := s.startAgent("d", "rollout")
	if err != nil {
		return err
	}
	total := 1
	for name, tasks := range fleet {
		if _, err := s.startAgent(name, tasks...); err != nil {
			return err
		}
		total += len(tasks)
	}
	if err := s.await("the fleet's turns", s.hasTurns(total-1)); err != nil {
		return err
	}
	if err := s.await("the stuck agent", s.isRunning("wait_for_file")); err != nil {
		return err
	}
	if err := s.show("traces", "ps"); err != nil {
		return err
	}
	say("Killing it with -9. After %v of silence, its turn counts as abandoned.", idleTimeout)
	if err := stuck.Process.Kill(); err != nil {
		return err
	}
	return s.await("the abandoned turn", s.hasTurns(total))
}

func showFailures(s *stage) error {
	for _, c := range []struct{ status, remark string }{
		{"abandoned", "The killed agent's trace is kept, with the call that it died in."},
		{"error", "So is every trace in which something failed."},
	} {
		t, err := s.findTurn(func(t turn) bool { return t.Status == c.status })
		if err != nil {
			return err
		}
		say("%s", c.remark)
		if err := s.show("traces", "show", short(t.ID)); err != nil {
			return err
		}
	}
	return nil
}

func showTotals(s *stage) error {
	turns, err := s.turns()
	if err != nil {
		return err
	}
	total := len(turns)
	kept := slices.DeleteFunc(turns, func(t turn) bool { return !t.Kept })
	say("Spans were kept for %d of %d turns. Every turn leaves a summary, so totals are exact.", len(kept), total)
	if err := s.show("traces", "stats"); err != nil {
		return err
	}
	return s.show("traces", "cost")
}

func replaySampledOut(s *stage) error {
	t, err := s.findTurn(func(t turn) bool { return !t.Kept && t.Iterations > 2 })
	if err != nil {
		return err
	}
	say("Session %s was sampled out, but its events are still in the log.", t.Session)
	return s.show("replay", t.Session, "--tree")
}

// investigate begins with what the person on call would know: a name and a time.
func investigate(s *stage) error {
	clock := time.Now().Format("15:04")
	say("At about %s, orders_2026 went missing. No call failed. Who touched it?", clock)
	var touched struct{ Calls []span }
	if err := s.showAndRead(&touched, "touched", "--target", "orders_2026", "--around", clock); err != nil {
		return err
	}
	if len(touched.Calls) == 0 {
		return errNotFound
	}
	say("Why did the agent do that?")
	var why struct{ Sources []struct{ Span span } }
	if err := s.showAndRead(&why, "why", short(touched.Calls[0].ID)); err != nil {
		return err
	}
	if len(why.Sources) == 0 {
		return errNotFound
	}
	say("And what did that document say?")
	return s.show("traces", "show", short(why.Sources[0].Span.ID))
}

func short(id string) string { return id[:8] }
