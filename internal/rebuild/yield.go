package rebuild

import (
	"context"

	"github.com/klauspost/compress/s2"

	"github.com/spanloom/spanloom/pkg/sampling"
	"github.com/spanloom/spanloom/pkg/trace"
)

// Share is some of the traces that a set of rules keeps.
type Share struct {
	Traces int `json:"traces"`
	Spans  int `json:"spans"`
	Bytes  int `json:"bytes"` // Of the spans, encoded and compressed.
}

// Yield is what a set of rules keeps of a stretch of the log.
type Yield struct {
	Turns int `json:"turns"`
	Share
	Reasons map[string]Share `json:"reasons"`

	sampler       *sampling.Sampler
	plain, packed []byte
}

// Weigh runs the job's rules over the log, and writes nothing.
func (j Job) Weigh(ctx context.Context, from State) (*Yield, error) {
	y := &Yield{Reasons: map[string]Share{}, sampler: j.Assembler.Sampler}
	j.Write = func(_ context.Context, results []trace.Result) error {
		for i := range results {
			y.add(&results[i])
		}
		return nil
	}
	end, err := j.Run(ctx, from)
	y.Turns = end.Turns
	for reason, share := range y.Reasons {
		if y.Share = y.plus(share, 1); share.Traces == 0 {
			delete(y.Reasons, reason)
		}
	}
	return y, err
}

// add counts a result in place of the revision before it.
func (y *Yield) add(r *trace.Result) {
	if !r.Kept {
		return
	}
	y.Reasons[r.Reason] = y.Reasons[r.Reason].plus(y.measure(r.SpanCount, r.Spans), 1)
	if r.Replaces == nil {
		return
	}
	before := trace.Trace{Summary: *r.Replaces}
	for i := range r.Spans {
		if r.Changes == nil || r.Change(i) != trace.Added {
			before.Spans = append(before.Spans, r.Spans[i])
		}
	}
	if !before.Kept && y.sampler != nil { // The assembler forgets old verdicts.
		before.Verdict = y.sampler.Judge(&before, nil)
	}
	if before.Kept {
		y.Reasons[before.Reason] = y.Reasons[before.Reason].plus(y.measure(before.SpanCount, before.Spans), -1)
	}
}

func (y *Yield) measure(count int, spans []trace.Span) Share {
	y.plain = trace.AppendSpans(y.plain[:0], spans)
	y.packed = s2.Encode(y.packed[:cap(y.packed)], y.plain)
	return Share{1, count, len(y.packed)}
}

func (s Share) plus(t Share, sign int) Share {
	return Share{s.Traces + sign*t.Traces, s.Spans + sign*t.Spans, s.Bytes + sign*t.Bytes}
}
