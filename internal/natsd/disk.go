package natsd

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/spanloom/spanloom/internal/retry"
)

const (
	// The server is restarted once the disk takes this much, as far into a file as the server's own blocks go.
	probeBytes, probeOffset = 2 << 20, 7 << 20
	// Not every failure is logged as an error.
	checkEvery = 5 * time.Second
)

// watch stands in for an operator. After one failed write, as on a full disk, a
// stream leaves every publisher without an answer until the server is restarted.
func (s *Server) watch(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.alarm:
		case <-time.After(retry.UntilNext(checkEvery)):
		}
		if s.broken() {
			s.mend(ctx)
		}
		retry.Sleep(ctx, 100*time.Millisecond) // Some errors are logged for each message.
	}
}

func (s *Server) broken() bool {
	inner := s.current.Load()
	return !inner.JetStreamEnabled() || strings.Contains(inner.Healthz(nil).Error, "write error")
}

// mend refuses every write, with the reason, until the disk has room, and then restarts the server.
func (s *Server) mend(ctx context.Context) {
	backoff := retry.Backoff{Max: time.Second, Log: s.config.Log, What: "writing to the log's disk"}
	if failure := s.probe(); failure != nil {
		s.config.Log.Error("refusing events until the disk takes writes again", "error", failure)
		conn, err := s.refuse(failure)
		if err != nil {
			s.config.Log.Warn("publishers will time out without being told why", "error", err)
		}
		defer conn.Close()
	}
	if backoff.Do(ctx, s.probe) != nil {
		return
	}
	s.shutDown()
	if backoff.Do(ctx, s.start) == nil {
		s.config.Log.Info("the disk takes writes again; restarted the embedded server")
	}
}

func (s *Server) probe() error {
	file, err := os.CreateTemp(s.config.Dir, "probe-")
	if err != nil {
		return err
	}
	_, err = file.WriteAt(make([]byte, probeBytes), probeOffset)
	return errors.Join(err, file.Sync(), file.Close(), os.Remove(file.Name()))
}

// refuse answers publishers as the server does when it has no room. Reads go on. A stream that
// can still write may store what was refused, which is no worse than after a timeout.
func (s *Server) refuse(cause error) (*nats.Conn, error) {
	inner := s.current.Load()
	var subjects []string
	if info, err := inner.Jsz(&server.JSzOptions{Accounts: true, Streams: true, Config: true}); err == nil {
		for _, account := range info.AccountDetails {
			for _, stream := range account.Streams {
				subjects = append(subjects, stream.Config.Subjects...)
			}
		}
	}
	if path, ok := errors.AsType[*os.PathError](cause); ok {
		cause = path.Err
	}
	refusal := server.NewJSInsufficientResourcesError()
	reply, _ := json.Marshal(server.JSPubAckResponse{Error: &server.ApiError{
		Code: refusal.Code, ErrCode: refusal.ErrCode, Description: "the log's disk takes no writes: " + cause.Error(),
	}})
	conn, err := nats.Connect("", nats.InProcessServer(inner), nats.Token(s.key), nats.NoReconnect())
	for _, subject := range subjects {
		if err == nil {
			_, err = conn.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond(reply) })
		}
	}
	return conn, err
}
