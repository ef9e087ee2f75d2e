//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/spanloom/spanloom/pkg/events"
	"github.com/spanloom/spanloom/pkg/trace"
)

// expected is what a turn's events say, worked out without the assembler.
type expected struct {
	parents        map[events.SpanID]events.SpanID // Of every span.
	events, errors int
	tokens         int64
}

func expect(list []events.Event) expected {
	want := expected{parents: map[events.SpanID]events.SpanID{}, events: len(list)}
	for i := range list {
		e := &list[i]
		switch e.Kind {
		case events.OnStart, events.IterationStarted, events.LLMStarted, events.PreTool:
			want.parents[e.Span] = e.Parent
		}
		if want.tokens += tokens(e.Usage); e.Status == events.Error {
			want.errors++
		}
	}
	return want
}

type findings struct {
	turns, spans, records    int
	errorTraces, kept, early int
	flaws                    []string
	final                    bool // Waiting cannot mend the flaws.
}

func (f *findings) flawf(format string, args ...any) {
	f.flaws = append(f.flaws, fmt.Sprintf(format, args...))
}

func (f *findings) err() error {
	if len(f.flaws) == 0 {
		return nil
	}
	return fmt.Errorf("%d flaws in %d turns, such as:\n  %s", len(f.flaws), f.turns, strings.Join(f.flaws[:min(len(f.flaws), 10)], "\n  "))
}

func (f *findings) String() string {
	return fmt.Sprintf(`%d turns and %d spans acknowledged: each turn stored once, with its totals exact
%d error traces, all among the %d kept traces, each with every span under its parent
%d commit records, with no fork and no result twice
%d turns given up as abandoned while their agent could not publish, and revised later
`, f.turns, f.spans, f.errorTraces, f.kept, f.records, f.early)
}

// check compares each turn that the load sent with what the chain and the store at server have.
func check(ctx context.Context, l *load, c *chain, server string) (*findings, error) {
	c.mu.Lock()
	f, committed := &findings{turns: l.turns, records: c.records, flaws: slices.Clone(c.flaws)}, maps.Clone(c.turns)
	c.mu.Unlock()
	if f.final = len(f.flaws) > 0; f.final {
		return f, nil
	}
	if len(committed) != l.turns {
		f.flawf("%d turns are committed", len(committed))
		return f, nil
	}
	stored, err := summaries(ctx, server)
	if err != nil {
		return nil, err
	}
	if len(stored) != l.turns {
		f.flawf("%d turns are stored", len(stored))
	}
	byID := map[events.TraceID]*trace.Summary{}
	for i := range stored {
		byID[stored[i].ID] = &stored[i]
	}
	for n := range l.turns {
		id, want := l.ID(n), expect(slices.Concat(l.parts(n, time.Now())...))
		f.spans += len(want.parents)
		t := committed[id]
		if t.spans != len(want.parents) || t.tokens != want.tokens {
			f.flawf("turn %s sent %d spans and %d tokens, and its results add up to %d and %d", id, len(want.parents), want.tokens, t.spans, t.tokens)
		}
		if t.revision > 2 || t.revision == 2 && !failsLate(n) {
			f.early++
		}
		if s := byID[id]; s == nil {
			f.flawf("turn %s is not stored", id)
		} else if err := f.checkStored(ctx, server, s, want, dies(n)); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *findings) checkStored(ctx context.Context, server string, s *trace.Summary, want expected, died bool) error {
	if s.SpanCount != len(want.parents) || s.Events != want.events || s.ErrorCount != want.errors || tokens(s.Usage) != want.tokens {
		f.flawf("turn %s sent %d spans, %d events, %d errors and %d tokens, and is stored with %d, %d, %d and %d",
			s.ID, len(want.parents), want.events, want.errors, want.tokens, s.SpanCount, s.Events, s.ErrorCount, tokens(s.Usage))
	}
	if died != (s.Status == events.Abandoned) || !died && s.Flags != 0 {
		f.flawf("turn %s is %s with flags [%s]; its agent died: %t", s.ID, s.Status, s.Flags, died)
	}
	if died || want.errors > 0 {
		if f.errorTraces++; !s.Kept {
			f.flawf("error trace %s was not kept", s.ID)
		}
	}
	if !s.Kept {
		return nil
	}
	f.kept++
	var whole trace.Trace
	if err := get(ctx, server+"/api/traces/"+s.ID.String(), &whole); err != nil {
		return err
	}
	parents := map[events.SpanID]events.SpanID{}
	for i := range whole.Spans {
		parents[whole.Spans[i].ID] = whole.Spans[i].Parent
	}
	if len(whole.Spans) != len(want.parents) || !maps.Equal(parents, want.parents) {
		f.flawf("trace %s is stored as another tree than was sent, with %d spans for %d", s.ID, len(whole.Spans), len(want.parents))
	}
	return nil
}

func summaries(ctx context.Context, server string) (all []trace.Summary, err error) {
	for cursor := ""; ; {
		var page struct {
			Traces []trace.Summary
			Next   string
		}
		if err := get(ctx, server+"/api/traces?limit=1000&cursor="+url.QueryEscape(cursor), &page); err != nil {
			return nil, err
		}
		if all, cursor = append(all, page.Traces...), page.Next; cursor == "" {
			return all, nil
		}
	}
}

func get(ctx context.Context, address string, v any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", address, resp.Status)
	}
	return json.NewDecoder(resp.Body).Decode(v)
}
