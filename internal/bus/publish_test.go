package bus_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
)

func TestEachFrameGetsItsOwnSeq(t *testing.T) {
	b := testkit.StartNATS(t).Bus()
	var publishers sync.WaitGroup
	for p := range 3 {
		publishers.Go(func() {
			frames := make([]bus.Frame, 2100) // More than one window.
			for i := range frames {
				frames[i] = bus.Frame{Key: "k", Data: fmt.Append(nil, p, i)}
			}
			if err := b.Publish(t.Context(), frames); err != nil {
				t.Error(err)
			}
			for i := 0; i < len(frames); i += 41 {
				if m, err := b.Events().Get(t.Context(), frames[i].Seq); err != nil || string(m.Data) != string(frames[i].Data) {
					t.Errorf("frame %q has seq %d, which holds %q (%v)", frames[i].Data, frames[i].Seq, m.Data, err)
				}
			}
		})
	}
	publishers.Wait()
}

// answering returns a bus whose log is a subscriber that answers each frame with its data, unless that is empty.
func answering(t *testing.T, server *testkit.NATS, got func()) *bus.Bus {
	b, err := bus.Connect(bus.Config{URL: server.Bus().Conn.ConnectedUrl(), Prefix: "echo"})
	testkit.Must(t, err)
	t.Cleanup(b.Close)
	_, err = b.Conn.Subscribe(b.In("k"), func(m *nats.Msg) {
		if len(m.Data) > 0 {
			_, _ = m.Respond(m.Data), m.Respond(m.Data) // A second answer must not count for another frame.
		}
		got()
	})
	testkit.Must(t, err)
	return b
}

func TestOnlyAcknowledgedFramesGetASeq(t *testing.T) {
	b := answering(t, testkit.StartNATS(t), func() {})
	for _, c := range []struct {
		key, answer string
		want        error
	}{
		{"k", `{"error":{"code":503,"err_code":10077,"description":"maximum bytes exceeded"},"stream":"S","seq":0}`, bus.ErrFull},
		{"k", `{"stream":"S","seq":99999999999999999999}`, jetstream.ErrInvalidJSAck},
		{"k", `+OK`, jetstream.ErrInvalidJSAck},
		{"unheard", `{"stream":"S","seq":1}`, bus.ErrNoLog},
		{"k", string(make([]byte, b.Conn.MaxPayload()+1)), nats.ErrMaxPayload},
	} {
		frames := []bus.Frame{{Key: "k", Data: []byte(`{"stream":"S", "seq": 7}`)}, {Key: c.key, Data: []byte(c.answer)}}
		if err := b.Publish(t.Context(), frames); !errors.Is(err, c.want) || frames[0].Seq != 7 || frames[1].Seq != 0 {
			t.Errorf("%.60q: got %v with seqs %d and %d, want %v with 7 and 0", c.answer, err, frames[0].Seq, frames[1].Seq, c.want)
		}
		frames[0].Data, frames[1] = nil, bus.Frame{Key: "k", Data: []byte(`{"seq":8}`)}
		if err := b.Publish(t.Context(), frames); err != nil || frames[0].Seq != 7 || frames[1].Seq != 8 {
			t.Errorf("%.60q: the retry got %v with seqs %d and %d", c.answer, err, frames[0].Seq, frames[1].Seq)
		}
	}
}

func TestPublishStopsWaitingWhenNoAnswerCanCome(t *testing.T) {
	for _, want := range []error{context.Canceled, nats.ErrConnectionClosed, nats.ErrDisconnected} {
		server, sent := testkit.StartNATS(t), make(chan struct{})
		b := answering(t, server, func() { close(sent) })
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- b.Publish(ctx, []bus.Frame{{Key: "k"}}) }()
		<-sent
		map[error]func(){context.Canceled: cancel, nats.ErrConnectionClosed: b.Close, nats.ErrDisconnected: server.Stop}[want]()
		if err := <-result; !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		cancel()
	}
}
