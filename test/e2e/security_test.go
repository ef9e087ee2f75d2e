package e2e_test

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/events"
)

// statusOf makes a request, given as "METHOD /path", with headers as "Name: value".
func statusOf(t *testing.T, s *rig.Service, request string, headers ...string) int {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	body := map[string]string{"/v1/events": eventOf("s", "t", "keepalive", ""), "/api/erase": `{"session":"none","dry_run":true}`}[path]
	req, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(body))
	testkit.Must(t, err)
	req.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if req.Header.Set(name, value); name == "Host" {
			req.Host = value
		}
	}
	resp, err := http.DefaultClient.Do(req)
	testkit.Must(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

func TestAWebPageCanNeitherReadNorWrite(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--allow-host", "traces.internal")
	for header, want := range map[string]int{
		"Host: localhost:4418": 200, "Host: traces.internal": 200, "Origin: https://traces.internal": 200,
		"Host: rebound.example": 403, "Origin: https://page.example": 403, "Origin: null": 403, "Origin: http://localhost:3000": 403, "Sec-Fetch-Site: cross-site": 403,
	} {
		for _, request := range []string{"GET /api/traces", "POST /v1/events", "POST /api/erase", "GET /metrics"} {
			if got := statusOf(t, s, request, header); got/100 != want/100 {
				t.Errorf("%s with %s gives %d, want %d", request, header, got, want)
			}
		}
	}
	if got := statusOf(t, s, "GET /readyz", "Host: pod.example"); got != http.StatusOK {
		t.Errorf("a probe gives %d", got)
	}
	if info, err := os.Stat(s.Data); err != nil || info.Mode()&fs.ModePerm != 0o700 {
		t.Errorf("the data directory is %v (%v)", info.Mode(), err)
	}
}

func TestOtherAddressesNeedTokens(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--http", "--grpc", "--nats-listen"} {
		for _, address := range []string{"0.0.0.0:1", ":1", "[::]:1"} { // With --check, nothing listens even if this guard fails.
			out := rig.Run(t, rig.Command(t, "cmd/assembler", "--check", flag, address), nil)
			if out.Code != 1 || !strings.Contains(out.Stderr, flag+" "+address+" is open to other machines") {
				t.Errorf("%s %s: %+v", flag, address, out)
			}
		}
	}
	rig.Run(t, rig.Command(t, "cmd/assembler", "--check", "--http", "0.0.0.0:1", "--read-token", "r"), nil).OK(t)
}

func TestEachTokenHasOnlyItsRights(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, "--ingest-token", "secret-i", "--read-token", "secret-r\n", "--admin-token", "secret-a")
	conn, err := grpc.NewClient(s.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()))
	testkit.Must(t, err)
	defer conn.Close()
	for token, may := range map[string]struct{ ingest, read, admin bool }{
		"": {}, "wrong": {}, "secret-i": {ingest: true}, "secret-r": {read: true}, "secret-a": {true, true, true},
	} {
		for request, allowed := range map[string]bool{
			"GET /healthz": true, "POST /v1/events": may.ingest, "GET /api/traces": may.read, "GET /metrics": may.read, "POST /api/erase": may.admin,
		} {
			if got := statusOf(t, s, request, "Authorization: Bearer "+token); (got/100 == 2) != allowed || !allowed && got != 401 && got != 403 {
				t.Errorf("%s with %q gives %d", request, token, got)
			}
		}
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+token)
		err := conn.Invoke(ctx, "/opentelemetry.proto.collector.trace.v1.TraceService/Export", &emptypb.Empty{}, &emptypb.Empty{})
		if code := status.Code(err); (err == nil) != may.ingest || err != nil && code != codes.Unauthenticated && code != codes.PermissionDenied {
			t.Errorf("gRPC with %q gives %v", token, err)
		}

		b, err := bus.Connect(bus.Config{URL: s.NATS, Token: token})
		if (err == nil) != (may.ingest || may.read) {
			t.Fatalf("NATS with %q gives %v", token, err)
		}
		if err != nil {
			continue
		}
		defer b.Close()
		// The server answers what it refuses with silence.
		attempt := func(allowed bool, what string, try func(context.Context) error) {
			patience := testkit.Patience
			if !allowed {
				patience = 300 * time.Millisecond
			}
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			if err := try(ctx); (err == nil) != allowed {
				t.Errorf("%s with %q gives %v", what, token, err)
			}
		}
		attempt(may.read, "reading the log", func(ctx context.Context) error { _, err := b.Events().Info(ctx); return err })
		attempt(may.admin, "trimming the log", func(ctx context.Context) error { return b.Events().Trim(ctx, 2) })
		attempt(may.admin, "a tombstone", func(ctx context.Context) error { return b.AddTombstone(ctx, events.Digest("x")) })
	}
	if out := s.Traces("ls"); out.Code == 0 || !strings.Contains(out.Stderr, "--token") {
		t.Errorf("%+v", out)
	}
	s.Traces("--token", "secret-i", "import", rig.File(t, "turn.jsonl", strings.Join(healthyTurn("mine", "t", "x"), "\n"))).OK(t)
	if out := s.Replay("--all"); out.Code == 0 || !strings.Contains(out.Stderr, "--nats-token") {
		t.Errorf("%+v", out)
	}
	if lines := s.Replay("--nats-token", "secret-r", "mine", "--json").OK(t); !strings.Contains(lines, "on_stop") {
		t.Error(lines)
	}
	if shown := s.Log() + s.Traces("--token", "secret-r\r\n", "status", "--json").OK(t); strings.Contains(shown, "secret-") {
		t.Error("a token is shown:", shown)
	}
}

func TestCheckRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for cause, args := range map[string][]string{
		"want sqlite:PATH": {"--store", "traces.db"},
		"line 1: the environment variable NO_SUCH is not set": {"--config", rig.File(t, "spanloom.yaml", "store: ${NO_SUCH}")},
		"no such file": {"--tls-cert", "missing.pem", "--tls-key", "missing.key"},
		"lower-case":   {"--prefix", "A.B"},
		"a bare name":  {"--allow-host", "traces.internal:4418"},
	} {
		out := rig.Run(t, rig.Command(t, "cmd/assembler", append(args, "--check")...), nil)
		if out.Code != 1 || !strings.Contains(out.Stderr, cause) {
			t.Errorf("%v: %+v", args, out)
		}
	}
}

func TestNoPasswordOfAURLIsShown(t *testing.T) {
	t.Parallel()
	nobody := child.FreeAddress()
	for _, store := range []string{"postgres://u:hunter2@" + nobody + "/db?sslpassword=hunter2", "mongodb://u:hunter2@" + nobody + "/db?serverSelectionTimeoutMS=100"} {
		s := rig.Start(t, "--store", store, "--otlp", "http://u:hunter2@"+nobody+"?key=hunter2", "--config", quickGrace(t))
		s.Post(healthyTurn("s", "t", "x")...)
		var shown string
		testkit.Eventually(t, func() error {
			if shown = s.Traces("status", "--json").Stdout; strings.Count(shown, "refused") < 2 {
				return fmt.Errorf("both outages are not yet in %s", shown)
			}
			return nil
		})
		if shown += s.Log() + s.Traces("ls").Stderr; strings.Contains(shown, "hunter2") {
			t.Error(shown)
		}
	}
	for _, args := range [][]string{
		{"cmd/assembler", "--nats", "nats://u:hunter2@" + nobody, "--store", "none", "--http", child.FreeAddress(), "--grpc", child.FreeAddress()},
		{"cmd/replay", "--nats", "nats://u:hunter2@" + nobody, "s"}, {"cmd/replay", "--nats", "nats://u:hunter2@[bad", "s"},
		{"cmd/assembler", "nats://u:hunter2@" + nobody}, {"cmd/assembler", "--check", "--store", "postgre://u:hunter2@" + nobody},
		{"cmd/traces", "--server", "http://u:hunter2@" + nobody, "ls"}, {"cmd/assembler", "--check", "--otlp", "ftp://u:hunter2@" + nobody},
	} {
		if out := rig.Run(t, rig.Command(t, args[0], args[1:]...), nil); out.Code == 0 || strings.Contains(out.Stdout+out.Stderr, "hunter2") {
			t.Errorf("%v: %+v", args, out)
		}
	}
}
