package bus

import (
	"encoding/json"
	"fmt"
	"math"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// A message that is delivered alone wakes four goroutines, which costs more than storing it.
	// So while messages keep coming, they are left to gather for this long.
	pullEvery = 25 * time.Millisecond
	// The most that a reader may add. Longer, and its probes would take the consumer for dead.
	maxPause  = 700 * time.Millisecond
	pullBytes = 8 << 20
	pullWait  = 20 * time.Second

	statusTimeout = "408"
	statusLimit   = "409" // Among other causes, the next message is more than was asked for.
)

var (
	whatIsThere = Request{Messages: math.MaxInt32, Bytes: pullBytes, NoWait: true}
	whatComes   = Request{Messages: 1, Wait: pullWait}
)

// puller keeps one request open with a consumer. The client's own Consume would keep it open for each new message.
type puller struct {
	conn           *nats.Conn
	subject, inbox string
	deliver        func(*nats.Msg) error
	patience       func() float64

	asked Request
	bytes int // Received for it.
}

// pull hands a consumer's messages to deliver until the subscription ends. After an error, it calls fail and asks for no more.
func (s Stream) pull(consumer string, patience func() float64, deliver func(*nats.Msg) error, fail func(error)) (*nats.Subscription, error) {
	p := &puller{conn: s.bus.Conn, subject: s.api("CONSUMER.MSG.NEXT") + "." + consumer, inbox: s.bus.Conn.NewInbox(), deliver: deliver, patience: patience}
	sub, err := p.conn.Subscribe(p.inbox, func(m *nats.Msg) {
		if err := p.receive(m); err != nil {
			fail(err)
		}
	})
	if err != nil {
		return nil, err
	}
	if err := p.ask(whatIsThere); err != nil {
		fail(err)
	}
	return sub, nil
}

func (p *puller) ask(req Request) error {
	p.asked, p.bytes = req, 0
	body, _ := json.Marshal(req)
	return p.conn.PublishRequest(p.subject, p.inbox, body)
}

func (p *puller) receive(m *nats.Msg) error {
	if m.Reply == "" { // A publisher can write any header, but only the server can leave this out.
		return p.ended(m.Header.Get("Status"), m.Header.Get("Description"))
	}
	if err := p.deliver(m); err != nil {
		return err
	}
	// No status follows a request that is met exactly.
	if p.bytes += m.Size(); p.asked == whatComes || p.bytes >= pullBytes {
		return p.ended("", "")
	}
	return nil
}

func (p *puller) ended(status, reason string) error {
	switch {
	case p.bytes == 0 && p.asked == whatComes && status != statusTimeout:
		return fmt.Errorf("the consumer answered %s %s", status, reason)
	case p.bytes == 0:
		return p.ask(whatComes)
	case status != statusLimit && p.bytes < pullBytes:
		time.Sleep(p.pause())
	}
	return p.ask(whatIsThere)
}

func (p *puller) pause() time.Duration {
	if p.patience == nil {
		return pullEvery
	}
	return pullEvery + time.Duration(min(max(p.patience(), 0), 1)*float64(maxPause))
}
