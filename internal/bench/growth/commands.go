package growth

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spanloom/spanloom/internal/bench"
	"github.com/spanloom/spanloom/pkg/events"
)

// A look-up takes a few milliseconds, so its median is of several runs.
const lookUpRuns = 5

func commands() (list []experiment) {
	for _, in := range inputs {
		list = append(list, experiment{"commands", in, func(t *trial) {
			if !t.start(bench.Options{}) {
				return
			}
			d := t.take("Out to SQLite", bench.Native, bench.Publisher(t.Bus))
			t.expectStored(d)
			t.askAboutAll(d.call.Name, string(d.call.Inputs[10:50]), "region=eu-west-1")
			t.askAboutOne(&d.call)
			t.askAboutDropped(d)
			t.replayAll(d.call.CallID)
			t.replayLatest()
			t.change(d)
		}})
	}
	for _, in := range []input{manySessions, oneSession} {
		list = append(list, experiment{"commands/running", in, askAboutRunning})
	}
	return append(list, experiment{"commands/erase", oneSession, eraseLongSession})
}

// ask times a command that has to read so much.
func (t *trial) ask(reads scope, want, line string, values ...any) {
	if reads < t.input.grows {
		t.command(Figure{LookUp: true}, lookUpRuns, want, line, values...)
	} else {
		t.once(reads, want, line, values...)
	}
}

// once is ask for a command that a second run would find nothing to do for.
func (t *trial) once(reads scope, want, line string, values ...any) {
	t.command(Figure{LookUp: reads < t.input.grows}, 1, want, line, values...)
}

func short(id fmt.Stringer) string { return id.String()[:8] }

func (t *trial) askAboutAll(tool, text, attr string) {
	t.ask(aPage, "trace_id", "traces ls --json")
	t.ask(aPage, "trace_id", "traces find --json --limit 5 --status error --tool TOOL", tool)
	t.ask(aTrace, "trace_id", "traces find --json --limit 5 --attr ATTR", attr)
	t.ask(everything, "trace_id", "traces find --json --text TEXT", text)
	t.ask(everything, "calls", "traces touched --json --target orders")
	t.ask(everything, "{", "traces cost --json")
	t.ask(everything, tool, "traces stats --json")
	t.ask(aPage, "instances", "traces status --json")
	t.ask(aPage, "notes", "traces aside --json")
	t.ask(aPage, "store", "traces consumers")
}

func (t *trial) askAboutOne(call *events.Event) {
	const failure = "upstream refused"
	t.ask(aPage, "trace_id", "traces ls --json --session SESSION", call.Session)
	t.ask(aTrace, call.Session, "traces show TRACE", call.Trace)
	t.ask(aTrace, failure, "traces show --all TRACE", call.Trace)
	t.ask(aTrace, failure, "traces why SPAN", call.Span)
	t.ask(aTrace, "error", "traces explain TRACE", call.Trace)
	t.ask(aSession, "calls", "traces touched --json SESSION", call.Session)
	t.ask(aSession, failure, "replay SESSION", call.Session)
	t.ask(aSession, short(call.Trace), "replay --tree SESSION", call.Session)
	t.ask(everything, short(call.Trace), "replay --tree --trace TRACE", call.Trace)
}

func (t *trial) askAboutDropped(d *data) {
	if d.dropped != nil {
		t.ask(aTrace, d.dropped.Session, "traces show DROPPED", d.dropped.ID)
		t.ask(aTrace, "trace_id", "traces find --json --limit 5 --log --attr ATTR", "region=eu-west-1")
	}
}

func (t *trial) replayAll(want string) {
	rules, store := filepath.Join(t.Dir, "rules.yaml"), "sqlite:"+filepath.Join(t.Dir, "rebuilt.db")
	t.do(func() error { return os.WriteFile(rules, []byte("sampling: {rate: 0.5}"), 0o600) })
	t.ask(everything, want, "replay --json --all")
	t.ask(everything, "Replayed", "replay --all --sample-rate 0.1 --to STORE", store)
	t.ask(everything, "Copied", "replay --from STORE --to STORE", store, store+"-copy")
	t.ask(everything, "WHAT IF", "replay --sample-rate 0.1 --what-if RULES", rules)
}

// replayLatest asks for the same few turns at the end of a log of any size.
func (t *trial) replayLatest() {
	latest, since := t.shape, time.Now().Format(time.RFC3339Nano)
	latest.First, latest.Turns = t.shape.Turns+5, 50
	t.do(func() error {
		closed, err := t.Metric(t.ctx, "spanloom_traces_total")
		if err == nil {
			err = bench.Publisher(t.Bus).All(t.ctx, latest.Stream(bench.Native).Batches, 0)
		}
		if err != nil {
			return err
		}
		return t.AwaitClosed(t.ctx, closed+latest.Turns)
	})
	t.ask(aPage, latest.Session(latest.First), "replay --json --since LATELY", since)
	t.ask(aPage, "Replayed 50 turns", "replay --since LATELY --to FILE", since, filepath.Join(t.Dir, "latest.jsonl"))
}

func (t *trial) change(d *data) {
	if d.dropped != nil {
		t.once(aTrace, "rescued", "traces keep --json DROPPED", d.dropped.ID)
	}
	t.once(aSession, "held", "traces keep --json --session SESSION", d.call.Session)
	t.ask(everything, d.call.Session, "traces erase --dry-run --session SESSION", d.call.Session)
	if t.input.grows == everything {
		t.once(everything, d.call.Session, "traces erase --yes --session SESSION", d.call.Session)
	}
}

// eraseLongSession is smaller than the rest, because the server writes a whole file again for each message that it overwrites.
func eraseLongSession(t *trial) {
	if t.shape.Turns = max(t.shape.Turns/10, 1); !t.start(bench.Options{}) {
		return
	}
	t.shape.SessionTurns = t.shape.Turns
	t.do(func() error {
		_, err := t.Take(t.ctx, t.shape.Prepare(bench.Native), bench.Publisher(t.Bus), 0)
		return err
	})
	session := t.shape.Session(0)
	t.command(Figure{What: "`traces erase`, of a tenth as many turns"}, 1, session, "traces erase --yes --session SESSION", session)
}

func askAboutRunning(t *trial) {
	if !t.start(bench.Options{}) {
		return
	}
	begun := bench.Begun(t.shape.Seed, t.shape.Turns)
	if t.input.grows == aSession {
		begun.SessionTurns = begun.Turns
	}
	t.do(func() error { return bench.Publisher(t.Bus).All(t.ctx, begun.Stream(bench.Native).Batches, 0) })
	t.do(func() error { return t.AwaitOpen(t.ctx, begun) })
	t.command(Figure{What: "`traces ps`, with every turn running", LookUp: true}, lookUpRuns, "trace_id", "traces ps --json")
	t.ask(aTrace, "running", "traces show RUNNING", begun.ID(0))
}
