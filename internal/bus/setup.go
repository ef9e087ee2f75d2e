package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Defaults of a Layout.
const (
	DefaultPartitions = 16
	DefaultLogBytes   = 8 << 30
)

const partitionsKey = "spanloom.partitions"

// Layout is what is fixed when a pipeline's streams are made. A zero field
// accepts what existing streams have, and else takes its default.
type Layout struct {
	Partitions int   // Default DefaultPartitions.
	Replicas   int   // Default 3 on a cluster, else 1.
	LogBytes   int64 // Where the log refuses events. Default NewLogBytes, or else DefaultLogBytes.

	NewLogBytes int64 // For a log that has to be made. One that exists need not have it.
}

// MisfitError says that an existing stream has a setting that the pipeline
// cannot run with, or was not asked to. Trying again will not help.
type MisfitError struct {
	Stream, Setting string
	Has, Needs      any
}

func (e *MisfitError) Error() string {
	return fmt.Sprintf("stream %s has %s %v, and this assembler needs %v: change the stream or the setting, or use another --prefix",
		e.Stream, e.Setting, e.Has, e.Needs)
}

// Setup makes the pipeline's streams where they are missing. It never changes
// one that exists: if that does not fit, it returns a *MisfitError.
func (b *Bus) Setup(ctx context.Context, layout Layout) error {
	has, err := b.Layout(ctx)
	if limit := b.Conn.MaxPayload(); limit > 0 && limit < 1<<20 {
		return &MisfitError{b.Events().Name, "a server with max_payload", limit, 1 << 20}
	}
	if err != nil && !errors.Is(err, ErrNoLog) {
		return err
	}
	replicas := 1
	if b.Conn.ConnectedClusterName() != "" {
		replicas = 3
	}
	layout = Layout{
		Partitions: cmp.Or(layout.Partitions, has.Partitions, DefaultPartitions),
		Replicas:   cmp.Or(layout.Replicas, has.Replicas, replicas),
		LogBytes:   cmp.Or(layout.LogBytes, has.LogBytes, layout.NewLogBytes, DefaultLogBytes),
	}
	for _, want := range b.streams(layout) {
		want.Replicas, want.AllowDirect = layout.Replicas, true
		if err := b.ensure(ctx, &want); err != nil {
			return err
		}
	}
	b.partitions.Store(int64(layout.Partitions))
	return nil
}

// ensure returns nil once the stream exists, fits, and has a leader.
func (b *Bus) ensure(ctx context.Context, want *jetstream.StreamConfig) error {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout) // Requests go unanswered during an election.
	defer cancel()
	stream := Stream{b, want.Name}
	info, err := stream.Info(ctx)
	if errors.Is(err, ErrNoLog) { // If it only lacks a leader, this changes nothing.
		if _, err := b.JS.CreateStream(ctx, *want); err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return fmt.Errorf("set up stream %s: %w", want.Name, err)
		}
		info, err = stream.Info(ctx)
	}
	if err != nil {
		return err
	}
	return fits(&info.Config, want)
}

// Whole reports whether all of the pipeline's streams exist. It takes one request.
func (b *Bus) Whole(ctx context.Context) (bool, error) {
	missing := b.streams(Layout{})
	names := b.JS.StreamNames(ctx, jetstream.WithStreamListSubject(b.Subject(">")))
	for name := range names.Name() {
		missing = slices.DeleteFunc(missing, func(c jetstream.StreamConfig) bool { return c.Name == name })
	}
	return len(missing) == 0, names.Err()
}

// Layout returns what the log was made with.
func (b *Bus) Layout(ctx context.Context) (Layout, error) {
	info, err := b.Events().Info(ctx)
	if err != nil {
		return Layout{}, err
	}
	partitions, _ := strconv.Atoi(info.Config.Metadata[partitionsKey]) // None, unless an assembler made it.
	return Layout{Partitions: partitions, Replicas: info.Config.Replicas, LogBytes: max(info.Config.MaxBytes, 0)}, nil
}

// No stream that holds events or results expires them by itself: the server
// would delete what is unread. The assemblers trim them.
func (b *Bus) streams(layout Layout) []jetstream.StreamConfig {
	n := strconv.Itoa(layout.Partitions)
	return []jetstream.StreamConfig{{
		Name: b.Events().Name, Description: "Raw events, a subject for each session",
		Subjects: []string{b.In("*")},
		SubjectTransform: &jetstream.SubjectTransformConfig{
			Source: b.In("*"), Destination: b.Subject("events", "{{partition("+n+",1)}}", "{{wildcard(1)}}"),
		},
		MaxBytes: layout.LogBytes, Discard: jetstream.DiscardNew,
		Metadata: map[string]string{partitionsKey: n},
	}, {
		Name: b.Traces().Name, Description: "Commit records with their results, and snapshots",
		Subjects: []string{b.Subject("traces", "*"), b.Subject("chunks", "*")},
	}, {
		Name: b.Aside().Name, Description: "Why messages and traces were set aside",
		Subjects: []string{b.Subject("aside", ">")},
		MaxMsgs:  10_000, MaxMsgsPerSubject: 1, MaxAge: 30 * 24 * time.Hour,
	}, {
		Name: b.Members().Name, Description: "Heartbeats of assemblers",
		Subjects: []string{b.Subject("members", "*")},
		MaxAge:   time.Minute, MaxMsgsPerSubject: 1,
	}, {
		Name: b.Notes().Name, Description: "What must outlive retention: a last value for each subject",
		Subjects:          []string{b.Subject("notes", ">")},
		MaxMsgsPerSubject: 1,
	}}
}

func fits(has, want *jetstream.StreamConfig) error {
	unlimited := func(n int64) any {
		if n <= 0 {
			return "unlimited"
		}
		return n
	}
	transform := func(c *jetstream.StreamConfig) string {
		if c.SubjectTransform == nil {
			return "none"
		}
		return c.SubjectTransform.Destination
	}
	subjects := func(c *jetstream.StreamConfig) string { return fmt.Sprint(slices.Sorted(slices.Values(c.Subjects))) }
	for _, s := range []MisfitError{
		{"", "subjects", subjects(has), subjects(want)},
		{"", "partitions", cmp.Or(has.Metadata[partitionsKey], "none"), cmp.Or(want.Metadata[partitionsKey], "none")},
		{"", "subject transform", transform(has), transform(want)},
		{"", "replicas", has.Replicas, want.Replicas},
		{"", "storage", has.Storage, want.Storage},
		{"", "persist mode", has.PersistMode, want.PersistMode},
		{"", "retention", has.Retention, want.Retention},
		{"", "discard policy", has.Discard, want.Discard},
		{"", "max age", has.MaxAge, want.MaxAge},
		{"", "max bytes", unlimited(has.MaxBytes), unlimited(want.MaxBytes)},
		{"", "max messages", unlimited(has.MaxMsgs), unlimited(want.MaxMsgs)},
		{"", "max messages per subject", unlimited(has.MaxMsgsPerSubject), unlimited(want.MaxMsgsPerSubject)},
		{"", "max message size", unlimited(int64(has.MaxMsgSize)), unlimited(0)},
		{"", "allow direct", has.AllowDirect, true},
		{"", "allow rollup", has.AllowRollup, false}, // With these two, a publisher could delete.
		{"", "allow message TTL", has.AllowMsgTTL, false},
		{"", "deny purge", has.DenyPurge, false},
		{"", "no ack", has.NoAck, false},
	} {
		if s.Has != s.Needs {
			s.Stream = has.Name
			return &s
		}
	}
	return nil
}

// Partitions returns how many partitions the log has.
func (b *Bus) Partitions(ctx context.Context) (int, error) {
	if n := b.partitions.Load(); n > 0 {
		return int(n), nil
	}
	layout, err := b.Layout(ctx)
	if err != nil {
		return 0, err
	}
	if layout.Partitions < 1 {
		return 0, fmt.Errorf("stream %s was not made by an assembler", b.Events().Name)
	}
	b.partitions.Store(int64(layout.Partitions))
	return layout.Partitions, nil
}
