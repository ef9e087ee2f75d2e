// Package status answers "is it my agent or the pipeline?".
package status

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/fleet"
	"github.com/spanloom/spanloom/pkg/consumer"
	"github.com/spanloom/spanloom/pkg/events"
)

const (
	// Lag below this is ordinary batching.
	worryingLag = 30 * time.Second
	// A log this full has no room for the largest frames, and trimming is not keeping up.
	fullShare = 0.98
)

// Report is the state of a whole pipeline, as one instance sees it.
type Report struct {
	// Ready says that events are accepted and assembled.
	Ready bool `json:"ready"`
	// Problems are the pipeline's own. With none, look at the agent.
	Problems  []string        `json:"problems"`
	Log       *Stream         `json:"log"` // Nil if the bus does not answer.
	Results   *Stream         `json:"results"`
	Instances []Instance      `json:"instances"` // The one that answers comes first.
	Consumers []consumer.Info `json:"consumers"`
	SetAside  uint64          `json:"set_aside"`
}

// Stream is what a stream holds.
type Stream struct {
	Messages uint64        `json:"messages"`
	Bytes    uint64        `json:"bytes"`
	Limit    int64         `json:"limit_bytes"`
	Subjects uint64        `json:"subjects"`
	Replicas int           `json:"replicas"`
	Window   time.Duration `json:"window_ns"`     // The age of its oldest message: what retention really holds.
	Last     events.Time   `json:"last,omitzero"` // When it last took one.
	Idle     time.Duration `json:"idle_ns"`       // Since then, by the server's clock.
}

// Instance is one assembler.
type Instance struct {
	ID         string                 `json:"id"`
	Version    string                 `json:"version"`
	Partitions []fleet.PartitionState `json:"partitions"`
	Heartbeat
}

// Heartbeat is what the service adds to an instance's heartbeats.
type Heartbeat struct {
	Started events.Time `json:"started"`
	Counts
	// Failing holds the last error of each sink that cannot write.
	Failing map[string]string `json:"failing,omitzero"`
}

// Counts are an instance's totals since it started.
type Counts struct {
	Events   int64 `json:"events"`
	Untagged int64 `json:"untagged"`
	Lost     int64 `json:"lost"` // Reported by agents.
	Aside    int64 `json:"aside"`
	Turns    int64 `json:"turns"`
	Kept     int64 `json:"kept"`
	Errors   int64 `json:"errors"`
	Breaks   int64 `json:"breaks"`
}

// Reporter gathers reports.
type Reporter struct {
	Bus          *bus.Bus
	Instance     *fleet.Instance
	ResultsLimit int64
}

// Ready returns nil if events are accepted and assembled, and else the reason.
func (r *Reporter) Ready(ctx context.Context) error {
	if err := r.Instance.Ready(); err != nil {
		return err
	}
	log, err := describe(ctx, r.Bus.Events())
	if err == nil && log.Limit > 0 && float64(log.Bytes) > fullShare*float64(log.Limit) {
		return bus.ErrFull
	}
	return err
}

// Report never fails: what cannot be found out is one of its problems.
func (r *Reporter) Report(ctx context.Context) *Report {
	report := &Report{Problems: []string{}, Consumers: []consumer.Info{}}
	for _, m := range r.Instance.Members() {
		in := Instance{ID: m.ID, Version: m.Version, Partitions: m.Partitions}
		_ = json.Unmarshal(m.Extra, &in.Heartbeat) // Absent before its first heartbeat.
		report.Instances = append(report.Instances, in)
	}
	err := r.Ready(ctx)
	report.Ready = err == nil
	report.note(err)
	report.note(r.readBus(ctx, report))
	report.findProblems()
	return report
}

func (r *Reporter) readBus(ctx context.Context, report *Report) (err error) {
	if report.Log, err = describe(ctx, r.Bus.Events()); err != nil {
		return err
	}
	if report.Results, err = describe(ctx, r.Bus.Traces()); err != nil {
		return err
	}
	report.Results.Limit = r.ResultsLimit
	aside, err := describe(ctx, r.Bus.Aside())
	if err != nil {
		return err
	}
	report.SetAside = aside.Messages
	consumers, err := consumer.List(ctx, r.Bus)
	report.Consumers = append(report.Consumers, consumers...)
	return err
}

func describe(ctx context.Context, stream bus.Stream) (*Stream, error) {
	info, err := stream.Info(ctx)
	if err != nil {
		return nil, err
	}
	s := &Stream{
		Messages: info.State.Msgs, Bytes: info.State.Bytes, Limit: info.Config.MaxBytes,
		Subjects: info.State.NumSubjects, Replicas: info.Config.Replicas,
	}
	if s.Messages > 0 {
		s.Window, s.Last = info.TimeStamp.Sub(info.State.FirstTime), events.At(info.State.LastTime)
		s.Idle = max(info.TimeStamp.Sub(info.State.LastTime), 0)
	}
	return s, nil
}

func (r *Report) note(err error) {
	if err != nil && !slices.Contains(r.Problems, err.Error()) {
		r.Problems = append(r.Problems, err.Error())
	}
}

func (r *Report) findProblems() {
	for _, in := range r.Instances {
		if lag := in.Lag(); lag > worryingLag {
			r.note(fmt.Errorf("instance %s is %v behind the log", in.ID, lag.Round(time.Second)))
		}
		if in.Breaks > 0 {
			r.note(fmt.Errorf("instance %s found the log rewound, or trimmed past it; its own log says where", in.ID))
		}
		for _, sink := range slices.Sorted(maps.Keys(in.Failing)) {
			r.note(fmt.Errorf("%s cannot write: %s", sink, in.Failing[sink]))
		}
	}
	for _, c := range r.Consumers {
		switch {
		case c.Gap != (consumer.Gap{}):
			r.note(fmt.Errorf("%s fell behind retention at %s and has not caught up", c.Name, c.Gap.From.Time().Format(time.RFC3339)))
		case c.Lag > worryingLag && !c.Attached:
			r.note(fmt.Errorf("%s is %v behind and nothing is running it; if it is gone for good: traces consumers rm %[1]s", c.Name, c.Lag.Round(time.Second)))
		case c.Lag > worryingLag:
			r.note(fmt.Errorf("%s is %v behind", c.Name, c.Lag.Round(time.Second)))
		}
	}
}

// Open returns how many traces are open on the instance.
func (in *Instance) Open() (n int) {
	for _, p := range in.Partitions {
		n += p.Open
	}
	return n
}

// Lag returns the lag of the instance's slowest partition.
func (in *Instance) Lag() (lag time.Duration) {
	for _, p := range in.Partitions {
		lag = max(lag, p.Lag)
	}
	return lag
}
