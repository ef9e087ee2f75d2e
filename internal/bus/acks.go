package bus

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/spanloom/spanloom/internal/rawjson"
)

// acks hands the log's answers to the windows that wait for them. It stands in for
// JetStream's PublishAsync, which spends a future, a timer and a JSON decoder on each frame.
type acks struct {
	mu      sync.Mutex
	inbox   string // Followed by a ticket, it is a frame's reply subject. Empty until the first window.
	windows map[uint64]*window
	opened  uint64
}

// window is frames in flight. Frame i has the ticket id*windowFrames + i.
type window struct {
	id      uint64
	inbox   string
	frames  []Frame
	awaited []bool
	left    int
	failure error
	done    chan struct{} // Closed when no frame is awaited.
}

const ticketBase = 36

func (w *window) replyTo(i int) string {
	var ticket [16]byte
	return w.inbox + string(strconv.AppendUint(ticket[:0], w.id*windowFrames+uint64(i), ticketBase))
}

// open returns a window that awaits the frames without a Seq, or nil if there are none. Close it.
func (a *acks) open(conn *nats.Conn, frames []Frame) (*window, error) {
	w := &window{frames: frames, awaited: make([]bool, len(frames)), done: make(chan struct{})}
	for i := range frames {
		if frames[i].Seq == 0 {
			w.awaited[i] = true
			w.left++
		}
	}
	if w.left == 0 {
		return nil, nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.inbox == "" {
		if err := a.listen(conn); err != nil {
			return nil, err
		}
	}
	a.opened++
	w.id, w.inbox, a.windows[a.opened] = a.opened, a.inbox, w
	return w, nil
}

// close leaves the window's frames alone from now on, and returns why one of them was not stored.
func (a *acks) close(w *window) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.windows, w.id)
	return w.failure
}

func (a *acks) listen(conn *nats.Conn) error {
	inbox, breaks := conn.NewInbox()+".", conn.StatusChanged(nats.RECONNECTING, nats.CLOSED)
	if _, err := conn.Subscribe(inbox+"*", a.receive); err != nil {
		conn.RemoveStatusListener(breaks)
		return err
	}
	a.inbox, a.windows = inbox, map[uint64]*window{}
	go func() {
		for status := range breaks {
			if status == nats.CLOSED {
				a.failAll(nats.ErrConnectionClosed)
				return
			}
			a.failAll(nats.ErrDisconnected)
		}
	}()
	return nil
}

func (a *acks) receive(m *nats.Msg) {
	ticket, err := strconv.ParseUint(m.Subject[strings.LastIndexByte(m.Subject, '.')+1:], ticketBase, 64)
	if err != nil {
		return
	}
	seq, err := readAck(m)
	a.mu.Lock()
	defer a.mu.Unlock()
	if w, i := a.windows[ticket/windowFrames], int(ticket%windowFrames); w != nil && i < len(w.frames) && w.awaited[i] {
		w.frames[i].Seq = seq
		w.settle(i, err)
	}
}

func readAck(m *nats.Msg) (seq uint64, err error) {
	if len(m.Data) == 0 && m.Header.Get("Status") == "503" {
		return 0, nats.ErrNoResponders
	}
	for key, value := range rawjson.Members(string(m.Data)) {
		switch key {
		case `"seq"`:
			seq, err = strconv.ParseUint(value, 10, 64)
		case `"error"`:
			refusal := new(jetstream.APIError)
			if json.Unmarshal([]byte(value), refusal) != nil {
				return 0, jetstream.ErrInvalidJSAck
			}
			return 0, fmt.Errorf("the log refused a frame: %w", refusal)
		}
	}
	if seq == 0 || err != nil {
		return 0, jetstream.ErrInvalidJSAck
	}
	return seq, nil
}

// fail gives up on the window's frames from one on.
func (a *acks) fail(w *window, from int, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w.fail(from, err)
}

func (a *acks) failAll(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, w := range a.windows {
		w.fail(0, err)
	}
}

func (w *window) fail(from int, err error) {
	for i := from; i < len(w.frames); i++ {
		if w.awaited[i] {
			w.settle(i, err)
		}
	}
}

func (w *window) settle(i int, err error) {
	if w.failure == nil {
		w.failure = err
	}
	w.awaited[i] = false
	if w.left--; w.left == 0 {
		close(w.done)
	}
}
