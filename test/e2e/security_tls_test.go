package e2e_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/spanloom/spanloom/internal/cluster"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
)

func TestOneCertificateCoversEveryListener(t *testing.T) {
	t.Parallel()
	cert, key, err := cluster.Certificate(t.TempDir())
	testkit.Must(t, err)
	s := rig.New(t, "--tls-cert", cert, "--tls-key", key)
	s.Launch()

	server := strings.Replace(s.URL, "http:", "https:", 1)
	turn := rig.File(t, "turn.jsonl", strings.Join(healthyTurn("mine", "t", "x"), "\n"))
	testkit.Eventually(t, func() error {
		if out := s.Traces("--server", server, "--ca", cert, "import", turn); out.Code != 0 {
			return errors.New(out.Stderr)
		}
		return nil
	})
	if code, _, _ := s.Do(http.MethodGet, "/api/traces", ""); code == http.StatusOK {
		t.Error("plain HTTP is served")
	}

	if lines := s.Replay("--nats-ca", cert, "mine", "--json").OK(t); !strings.Contains(lines, "on_stop") {
		t.Error(lines)
	}
	if out := s.Replay("mine"); out.Code == 0 {
		t.Error("NATS is read without trust in the certificate")
	}

	export := func(creds credentials.TransportCredentials) error {
		conn, err := grpc.NewClient(s.GRPC, grpc.WithTransportCredentials(creds))
		testkit.Must(t, err)
		defer conn.Close()
		return conn.Invoke(t.Context(), "/opentelemetry.proto.collector.trace.v1.TraceService/Export", &emptypb.Empty{}, &emptypb.Empty{})
	}
	trusting, err := credentials.NewClientTLSFromFile(cert, "")
	testkit.Must(t, err)
	testkit.Must(t, export(trusting))
	if export(insecure.NewCredentials()) == nil {
		t.Error("plain gRPC is served")
	}
}
