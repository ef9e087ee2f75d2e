package bus

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
)

// Request asks a consumer for its next messages. It ends at whichever limit comes first.
type Request struct {
	Messages int           `json:"batch"`
	Bytes    int           `json:"max_bytes,omitzero"`
	Wait     time.Duration `json:"expires,omitzero"`
	NoWait   bool          `json:"no_wait,omitzero"`
}

// A request is given up once the server has been silent for this much longer than it may wait.
const fetchGrace = 2 * time.Second

// Fetch returns every message that a request is granted, even with an error.
//
// A cluster sends a message once its delivery is replicated, but the status that ends a request at once. The
// client's own Fetch stops at that status, and what it overtook would come again only after the wait for an acknowledgement.
func (s Stream) Fetch(ctx context.Context, consumer string, r Request) (got []*nats.Msg, err error) {
	conn, replies := s.bus.Conn, make(chan *nats.Msg, r.Messages+2)
	sub, err := conn.ChanSubscribe(conn.NewInbox(), replies)
	if err != nil {
		return nil, err
	}
	defer sub.Unsubscribe() //nolint:errcheck // Fails only once the connection is closed.
	request, _ := json.Marshal(r)
	if err := conn.PublishRequest(s.api("CONSUMER.MSG.NEXT")+"."+consumer, sub.Subject, request); err != nil {
		return nil, explain(err)
	}
	silence := time.NewTimer(r.Wait + fetchGrace)
	for granted := r.Messages; len(got) < granted; silence.Reset(r.Wait + fetchGrace) {
		select {
		case <-ctx.Done():
			return got, ctx.Err()
		case <-silence.C:
			return got, nil
		case m := <-replies:
			if m.Reply != "" { // Where to acknowledge it. A status has none.
				got = append(got, m)
			} else if unmet, err := strconv.Atoi(m.Header.Get("Nats-Pending-Messages")); err == nil {
				granted = r.Messages - unmet
			} else {
				return got, fmt.Errorf("the server answered %s %s", m.Header.Get("Status"), m.Header.Get("Description"))
			}
		}
	}
	return got, nil
}
