package bus_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/pkg/events"
)

// fill publishes n frames, under the keys in turn, and returns the log's end.
func fill(t *testing.T, b *bus.Bus, n int, keys ...string) bus.Position {
	t.Helper()
	frames := make([]bus.Frame, n)
	for i := range frames {
		frames[i] = bus.Frame{Key: keys[i%len(keys)], Data: fmt.Append(nil, i)}
	}
	testkit.Must(t, b.Publish(t.Context(), frames))
	m, err := b.Events().Get(t.Context(), frames[n-1].Seq)
	testkit.Must(t, err)
	return m.Position
}

func subjectOf(key string) string {
	return bus.Names{Prefix: bus.DefaultPrefix}.Logged(bus.Partition(key, bus.DefaultPartitions), key)
}

func seqsFrom(first, step uint64, n int) (seqs []uint64) {
	for i := range uint64(n) {
		seqs = append(seqs, first+i*step)
	}
	return seqs
}

var errEnough = errors.New("enough")

var readers = map[string]func(bus.Stream, context.Context, bus.Position, bus.Reader) error{
	"Follow": bus.Stream.Follow, "Poll": bus.Stream.Poll,
}

func TestReaderGetsItsSubjectInOrderAndPassesOverTheRest(t *testing.T) {
	for name, read := range readers {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testkit.StartNATS(t).Bus()
			start := fill(t, b, 10, "mine", "other")
			fill(t, b, 100, "mine", "other")
			var got []uint64
			err := read(b.Events(), t.Context(), start, bus.Reader{
				Subjects: []string{subjectOf("mine")},
				Message:  func(m bus.Message) error { got = append(got, m.Seq); return nil },
				CaughtUp: func(end bus.Position, now events.Time) error {
					if want := int(end.Seq-10+1) / 2; len(got) != want || now < end.Time {
						t.Errorf("caught up to %+v at %v with %d messages, want %d", end, now, len(got), want)
					}
					if end.Seq == 110 {
						fill(t, b, 100, "mine", "other")
					}
					if end.Seq == 210 {
						return errEnough
					}
					return nil
				},
			})
			if want := seqsFrom(11, 2, 100); !errors.Is(err, errEnough) || !slices.Equal(got, want) {
				t.Errorf("got %v and %v", got, err)
			}
		})
	}
}

func TestFollowGoesOnThroughABacklogAndThenWaitsForMore(t *testing.T) {
	b := testkit.StartNATS(t).Bus()
	const large = 20 // More than two requests' worth.
	for range large {
		posing := &nats.Msg{Subject: b.In("s"), Header: nats.Header{"Status": {"409"}}, Data: make([]byte, 1000<<10)}
		_, err := b.JS.PublishMsg(t.Context(), posing)
		testkit.Must(t, err)
	}
	var got []uint64
	err := b.Events().Follow(t.Context(), bus.Position{}, bus.Reader{
		Message: func(m bus.Message) error { got = append(got, m.Seq); return nil },
		CaughtUp: func(end bus.Position, _ events.Time) error {
			if end.Seq == large+2 {
				return errEnough
			}
			fill(t, b, 1, "s")
			return nil
		},
	})
	if !errors.Is(err, errEnough) || !slices.Equal(got, seqsFrom(1, 1, large+2)) {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestReaderIsToldOfAGap(t *testing.T) {
	for name, read := range readers {
		t.Run(name, func(t *testing.T) {
			b := testkit.StartNATS(t).Bus()
			at := fill(t, b, 3, "s")
			fill(t, b, 7, "s")
			testkit.Must(t, b.Events().Trim(t.Context(), 8))
			err := read(b.Events(), t.Context(), at, bus.Reader{Message: func(bus.Message) error { return errEnough }})
			if broke, ok := errors.AsType[*bus.Break](err); !ok || broke.Rewound || broke.Resume.Seq != 7 {
				t.Errorf("got %v, want a gap up to 7", err)
			}
		})
	}
}

func TestFollowEndsWithItsServer(t *testing.T) {
	server := testkit.StartNATS(t)
	err := server.Bus().Events().Follow(t.Context(), bus.Position{}, bus.Reader{
		CaughtUp: func(bus.Position, events.Time) error { server.Stop(); return nil },
	})
	if _, isBreak := errors.AsType[*bus.Break](err); err == nil || isBreak {
		t.Errorf("got %v, want an outage", err)
	}
}

func TestCheck(t *testing.T) {
	b, ctx := testkit.StartNATS(t).Bus(), t.Context()
	want := func(at bus.Position, text string) {
		t.Helper()
		if got := fmt.Sprint(b.Events().Check(ctx, at)); got != text {
			t.Errorf("at %d: got %q, want %q", at.Seq, got, text)
		}
	}
	early, late := fill(t, b, 2, "s"), fill(t, b, 3, "s")
	testkit.Must(t, b.Events().Trim(ctx, late.Seq+1))
	want(bus.Position{}, "<nil>")
	want(late, "<nil>")
	want(early, "sequences 3 to 5 were deleted unread")

	testkit.Must(t, b.JS.DeleteStream(ctx, b.Events().Name))
	testkit.Must(t, b.Setup(ctx, bus.Layout{}))
	want(late, "the stream was rewound from sequence 5 to 0")
	fill(t, b, 9, "s") // Now only the time tells.
	want(late, "the stream was rewound from sequence 5 to 0")
}

func TestScan(t *testing.T) {
	b := testkit.StartNATS(t).Bus()
	fill(t, b, 600, "a", "b", "c")
	testkit.Must(t, b.Events().Trim(t.Context(), 0)) // To the server, that would mean everything.
	testkit.Must(t, b.Events().Trim(t.Context(), 4))
	for _, c := range []struct {
		key      string
		from, to uint64
		want     []uint64
	}{
		{"a", 0, bus.End, seqsFrom(4, 3, 199)},
		{"b", 11, 20, seqsFrom(11, 3, 4)},
		{"b", 12, 13, nil},
		{"c", 601, bus.End, nil},
		{"unknown", 1, bus.End, nil},
	} {
		var got []uint64
		err := b.ScanKey(t.Context(), c.key, c.from, c.to, func(m bus.Message) error {
			if got = append(got, m.Seq); m.Key() != c.key || string(m.Data) != fmt.Sprint(m.Seq-1) {
				t.Errorf("got %+v under %s", m, c.key)
			}
			return nil
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s from %d to %d: got %v and %v", c.key, c.from, c.to, got, err)
		}
	}
	if err := b.ScanKey(t.Context(), "*", 1, bus.End, nil); err == nil {
		t.Error("a wildcard passed for a key")
	}
}
