package assembler_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/memlog"
	"github.com/spanloom/spanloom/pkg/assembler"
	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/events/eventjson"
	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

var update = flag.Bool("update", false, "rewrite the scripts' expected output")

// TestScripts plays each story in testdata. A line is a command (see play) or
// an event: the agent's time, its kind, and fields of the JSON form, with trace
// "t" unless it says otherwise. A leading + puts it in the frame before. Lines
// that start with > are what came out. Healthy traces are sampled at 0.
//
// Every story must come out the same with a restart after each frame, and end as a replay of its log does.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	testkit.Must(t, err)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			script, err := os.ReadFile(path)
			testkit.Must(t, err)
			got := play(t, string(script), false)
			if *update {
				testkit.Must(t, os.WriteFile(path, []byte(got), 0o600))
			} else if diff := cmp.Diff(string(script), got); diff != "" {
				t.Errorf("the output differs (-want +got):\n%s", diff)
			}
			if diff := cmp.Diff(got, play(t, string(script), true)); diff != "" {
				t.Errorf("restarts change the output:\n%s", diff)
			}
		})
	}
}

func play(t *testing.T, script string, restless bool) string {
	var out strings.Builder
	var p *pipeline
	var frame []events.Event
	var settings assembler.Config
	shown, replays := 0, true
	flush := func() {
		if len(frame) > 0 {
			p.publish(frame...)
		}
		for frame = nil; shown < len(p.results); shown++ {
			printResult(&out, &p.results[shown])
		}
	}
	endStory := func() {
		if p != nil && replays {
			history := cmpopts.IgnoreFields(trace.Summary{}, "Verdict") // Once kept, always kept.
			if diff := cmp.Diff(keptOnly(p.replay(), p.store), keptOnly(p.store, p.replay()), anyHistory, history); diff != "" {
				t.Errorf("a replay differs from what was stored (-replay +stored):\n%s", diff)
			}
		}
		settings, shown, replays = assembler.Config{Sampler: atRate(t, 0)}, 0, true
		p = newPipeline(t, settings)
		p.restless = restless
	}
	endStory()
	for line := range strings.Lines(script) {
		command, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		if command != "+" {
			flush()
		}
		if command != ">" {
			out.WriteString(line)
		}
		switch command {
		case "", "#", ">":
		case "---": // Another story.
			endStory()
		case "wait":
			p.wait(duration(t, rest))
		case "outage":
			p.log.Elapsed += duration(t, rest)
		case "trim":
			p.log.Trimmed, replays = uint64(len(p.log.Messages)), false
		case "rate":
			rate, err := strconv.ParseFloat(rest, 64)
			testkit.Must(t, err)
			p.config.Sampler = atRate(t, rate)
			p.restart()
		case "keep":
			p.config.Sampler = atRate(t, 0, sampling.Rule{Name: "mine", When: rest})
			p.restart()
		case "forget": // Pushes closed traces out of the window.
			p.config.Window = 1
			p.restart()
			for _, id := range []string{"x", "y"} {
				other := fmt.Sprint(" session=other trace_id=", id, len(p.log.Messages))
				p.publish(parseEvent(t, p, "0s on_start"+other), parseEvent(t, p, "0s on_stop count=1"+other))
			}
			shown = len(p.results)
		case "+":
			frame = append(frame, parseEvent(t, p, rest))
		default:
			frame = append(frame, parseEvent(t, p, line))
		}
	}
	flush()
	endStory()
	return out.String()
}

// keptOnly returns traces with spans only where others has them too.
func keptOnly(traces, others map[events.TraceID]trace.Trace) map[events.TraceID]trace.Trace {
	both := map[events.TraceID]trace.Trace{}
	for id, tr := range traces {
		if !others[id].Kept || !tr.Kept {
			tr.Spans = nil
		}
		both[id] = tr
	}
	return both
}

func duration(t *testing.T, text string) time.Duration {
	d, err := time.ParseDuration(text)
	testkit.Must(t, err)
	return d
}

var word = regexp.MustCompile(`(?:[^\s"]|"(?:[^"\\]|\\.)*")+`)

func parseEvent(t *testing.T, p *pipeline, line string) events.Event {
	words := word.FindAllString(line, -1)
	fields := map[string]any{"session": "s", "trace_id": "t", "kind": words[1]}
	if words[0] != "now" {
		fields["time"] = memlog.Epoch.Add(duration(t, words[0]))
	}
	for _, field := range words[2:] {
		key, value, _ := strings.Cut(field, "=")
		if fields[key] = value; json.Valid([]byte(value)) {
			fields[key] = json.RawMessage(value)
		}
	}
	text, err := json.Marshal(fields)
	testkit.Must(t, err)
	e, err := eventjson.Parse(text, p.log.Now().Add(time.Duration(len(p.log.Messages))))
	testkit.Must(t, err)
	return e
}

func printResult(out *strings.Builder, r *trace.Result) {
	fmt.Fprintf(out, "> rev %d %s, %s weight %.4g: %d spans, %d errors%s%s\n",
		r.Revision, r.Status, r.Reason, r.Weight, r.SpanCount, r.ErrorCount, note(" usage", r.Usage), note("", r.Flags))
	var tree trace.Tree
	tree.Read(r.Spans)
	for _, i := range tree.Order {
		s, indent := &r.Spans[i], ""
		for n := i; n >= 0; n = tree.Parent[n] {
			indent += "  "
		}
		at := func(t events.Time) time.Duration { return t.Time().Sub(memlog.Epoch).Round(time.Millisecond) }
		fmt.Fprintf(out, "> %s%s %q %s %v-%v%s%s%s%s%s%s", indent, s.Type, s.Name, s.Status, at(s.Start), at(s.End),
			note(" usage", s.Usage), note(" error", s.Error), note(" in", s.Inputs), note(" out", s.Outputs), note(" attrs", s.Attrs), note("", s.Flags))
		for _, a := range s.Annotations {
			fmt.Fprintf(out, " +%s", a.Kind)
		}
		fmt.Fprintln(out, map[trace.Change]string{trace.Unchanged: " (sent)", trace.Amended: " (amended)"}[r.Change(int(i))])
	}
}

func note(label string, v any) string {
	text, _ := json.Marshal(v)
	if s := string(text); s != "{}" && s != "[]" && s != `""` && s != "null" {
		return label + " " + s
	}
	return ""
}
