package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/pkg/events"
)

// ErrNoMessage says that a stream does not hold what was asked for.
var ErrNoMessage = errors.New("no such message")

// Message is a stored message.
type Message struct {
	Position
	Subject string
	Data    []byte
}

// Position is a place in a stream. The time tells it from the same sequence
// number in a stream that was rewound or made anew.
type Position struct {
	Seq  uint64
	Time events.Time // The server's.
}

// Key returns the last token of the subject: for a frame in the log, its key.
func (m *Message) Key() string { return m.Subject[strings.LastIndexByte(m.Subject, '.')+1:] }

// Partition returns the partition of a frame in the log, or of a commit record.
func (m *Message) Partition() int {
	_, rest, _ := strings.Cut(m.Subject, ".")
	_, rest, _ = strings.Cut(rest, ".")
	token, _, _ := strings.Cut(rest, ".")
	n, _ := strconv.Atoi(token)
	return n
}

// Stream reads one of the pipeline's streams.
type Stream struct {
	bus  *Bus
	Name string
}

// Events returns the log.
func (b *Bus) Events() Stream { return Stream{b, b.StreamName("EVENTS")} }

// Traces returns the stream of commit records, which carry the results.
func (b *Bus) Traces() Stream { return Stream{b, b.StreamName("TRACES")} }

// Aside returns the stream of notes on data that was set aside.
func (b *Bus) Aside() Stream { return Stream{b, b.StreamName("ASIDE")} }

// Members returns the stream of the assemblers' heartbeats.
func (b *Bus) Members() Stream { return Stream{b, b.StreamName("MEMBERS")} }

// Notes returns the stream of small facts that are never trimmed, such as tombstones.
func (b *Bus) Notes() Stream { return Stream{b, b.StreamName("NOTES")} }

// Info returns the stream's settings and state, from its leader.
func (s Stream) Info(ctx context.Context) (*jetstream.StreamInfo, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout) // The client's default yields to any deadline, however far.
	defer cancel()
	stream, err := s.bus.JS.Stream(ctx, s.Name)
	if err != nil {
		return nil, fmt.Errorf("stream %s: %w", s.Name, explain(s.orRefusal("STREAM.INFO", err)))
	}
	info := stream.CachedInfo()
	if c := info.Cluster; c != nil && len(c.Replicas) > 0 && c.Leader == "" {
		return nil, fmt.Errorf("stream %s: %w", s.Name, ErrNoLog) // A replica answered, and it may lag.
	}
	return info, nil
}

// Trim deletes every message before seq. It never filters, because that would blind the check for gaps.
func (s Stream) Trim(ctx context.Context, seq uint64) error {
	if seq <= 1 { // To the server, 0 means everything.
		return nil
	}
	stream, err := s.bus.JS.Stream(ctx, s.Name)
	if err == nil {
		err = stream.Purge(ctx, jetstream.WithPurgeSequence(seq))
	}
	if err != nil {
		return fmt.Errorf("trim %s: %w", s.Name, err)
	}
	return nil
}

type getRequest struct {
	Seq      uint64     `json:"seq,omitempty"`
	LastFor  string     `json:"last_by_subj,omitempty"`
	NextFor  string     `json:"next_by_subj,omitempty"`
	Since    *time.Time `json:"start_time,omitempty"`
	Batch    int        `json:"batch,omitempty"`
	MaxBytes int        `json:"max_bytes,omitempty"`
}

// Get returns the message at seq, or ErrNoMessage.
func (s Stream) Get(ctx context.Context, seq uint64) (Message, error) {
	if seq == 0 {
		return Message{}, ErrNoMessage
	}
	body, _ := json.Marshal(getRequest{Seq: seq})
	if reply, err := s.request(ctx, "DIRECT.GET", body); err == nil {
		if m, ok := fromDirect(reply); ok {
			return m, nil
		}
	}
	// Any replica may serve a direct read, so only the leader's "no" counts.
	return s.askLeader(ctx, getRequest{Seq: seq})
}

// Last returns the latest message on a subject, from the leader, or ErrNoMessage.
func (s Stream) Last(ctx context.Context, subject string) (Message, error) {
	return s.askLeader(ctx, getRequest{LastFor: subject})
}

// Next returns the first message on a subject at or after seq, from the leader, or ErrNoMessage.
func (s Stream) Next(ctx context.Context, subject string, seq uint64) (Message, error) {
	return s.askLeader(ctx, getRequest{NextFor: subject, Seq: max(seq, 1)})
}

// Since returns the first message stored at or after t, from the leader, or ErrNoMessage.
func (s Stream) Since(ctx context.Context, t events.Time) (Message, error) {
	at := t.Time()
	return s.askLeader(ctx, getRequest{NextFor: ">", Since: &at})
}

func (s Stream) askLeader(ctx context.Context, req getRequest) (Message, error) {
	body, _ := json.Marshal(req)
	reply, err := s.request(ctx, "STREAM.MSG.GET", body)
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Subject string
			Seq     uint64
			Data    []byte
			Time    time.Time
		}
	}
	if err == nil {
		err = json.Unmarshal(reply.Data, &answer)
	}
	if err == nil && answer.Error != nil {
		if answer.Error.ErrorCode == jetstream.JSErrCodeMessageNotFound {
			return Message{}, ErrNoMessage
		}
		err = answer.Error
	}
	if err != nil {
		return Message{}, fmt.Errorf("read %s: %w", s.Name, explain(err))
	}
	m := answer.Message
	return Message{Position{m.Seq, events.At(m.Time)}, m.Subject, m.Data}, nil
}

func (s Stream) request(ctx context.Context, api string, body []byte) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	reply, err := s.bus.Conn.RequestWithContext(ctx, s.api(api), body)
	return reply, s.orRefusal(api, err)
}

// orRefusal gives the cause of a timeout if the user may not make the request: the server says so apart from it, and never answers.
func (s Stream) orRefusal(api string, err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	if last := s.bus.Conn.LastError(); errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), strconv.Quote(s.api(api))) {
		return fmt.Errorf("this NATS user may not read the stream: %w", last)
	}
	return err
}

func (s Stream) api(name string) string { return jetstream.DefaultAPIPrefix + name + "." + s.Name }

// fromDirect reads the reply to a direct get; a status such as "not found" is no message.
func fromDirect(reply *nats.Msg) (Message, bool) {
	// A publisher's own headers come first, and must not pass for the server's.
	last := func(name string) string {
		if values := reply.Header[name]; len(values) > 0 {
			return values[len(values)-1]
		}
		return ""
	}
	seq, seqErr := strconv.ParseUint(last(jetstream.SequenceHeader), 10, 64)
	at, timeErr := time.Parse(time.RFC3339Nano, last("Nats-Time-Stamp"))
	return Message{Position{seq, events.At(at)}, last(jetstream.SubjectHeader), reply.Data}, seqErr == nil && timeErr == nil
}
