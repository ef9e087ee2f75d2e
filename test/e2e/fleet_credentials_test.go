//go:build unix

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
	"github.com/spanloom/spanloom/internal/cluster"
	"github.com/spanloom/spanloom/internal/testkit"
	"github.com/spanloom/spanloom/internal/testkit/rig"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// operatorMode returns a server's settings for one account with JetStream, and the credentials file of a user in it.
func operatorMode(t *testing.T) (settings, file string) {
	t.Helper()
	newKey := func(prefix nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(prefix)
		testkit.Must(t, err)
		public, err := pair.PublicKey()
		testkit.Must(t, err)
		return pair, public
	}
	sign := func(claims jwt.Claims, key nkeys.KeyPair) string {
		token, err := claims.Encode(key)
		testkit.Must(t, err)
		return token
	}
	operator, operatorID := newKey(nkeys.PrefixByteOperator)
	_, systemID := newKey(nkeys.PrefixByteAccount)
	account, accountID := newKey(nkeys.PrefixByteAccount)
	user, userID := newKey(nkeys.PrefixByteUser)
	claims := jwt.NewAccountClaims(accountID)
	claims.Limits.JetStreamLimits = jwt.JetStreamLimits{MemoryStorage: -1, DiskStorage: -1, Streams: -1, Consumer: -1}
	seed, err := user.Seed()
	testkit.Must(t, err)
	credentials, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), account), seed)
	testkit.Must(t, err)
	return fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload {%q: %q, %q: %q}",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID,
		systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(claims, operator),
	), rig.File(t, "user.creds", string(credentials))
}

func TestEveryProgramLogsInOverMutualTLS(t *testing.T) {
	t.Parallel()
	cert, key, err := cluster.Certificate(t.TempDir())
	testkit.Must(t, err)
	operator, credentials := operatorMode(t)
	for name, c := range map[string]struct {
		settings string
		login    bus.Config
	}{
		"credentials": {operator, bus.Config{Credentials: credentials}},
		"token":       {`authorization {token: "open-sesame"}`, bus.Config{Token: "open-sesame"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			address := child.FreeAddress()
			options, err := server.ProcessConfigFile(rig.File(t, "nats.conf", fmt.Sprintf(
				"listen: %q\njetstream {store_dir: %q, max_file_store: 1TB}\ntls {cert_file: %q, key_file: %q, ca_file: %[3]q, verify: true}\n%[5]s",
				address, t.TempDir(), cert, key, c.settings)))
			testkit.Must(t, err)
			options.NoSigs = true
			nats, err := server.NewServer(options)
			testkit.Must(t, err)
			nats.Start()
			t.Cleanup(nats.WaitForShutdown)
			t.Cleanup(nats.Shutdown)
			if !nats.ReadyForConnections(testkit.Patience) {
				t.Fatal("the server did not start")
			}

			login := c.login
			login.URL, login.CA, login.Cert, login.Key = "tls://"+address, cert, cert, key
			secure := []string{"--nats", login.URL, "--nats-ca", cert, "--nats-cert", cert, "--nats-key", key}
			flags := append([]string{"--nats-creds=" + login.Credentials, "--nats-token=" + login.Token}, secure...)
			s := rig.Start(t, append([]string{"--store", "memory:"}, flags...)...)

			agent, err := tracer.New(tracer.Config{Bus: login})
			testkit.Must(t, err)
			_, turn := agent.StartTurn(t.Context(), tracer.Turn{Session: "s"})
			turn.End(nil)
			s.AwaitSummaries("session=s", 1)
			testkit.Must(t, agent.Close(t.Context()))

			if out := rig.Run(t, rig.Command(t, "cmd/replay", append(flags, "s")...), nil).OK(t); !strings.Contains(out, "on_start") {
				t.Errorf("replay printed %s", out)
			}
			if out := rig.Run(t, rig.Command(t, "cmd/replay", append(secure, "s")...), nil); !strings.Contains(out.Stderr, "Authorization Violation") {
				t.Errorf("without a login, replay gave %+v", out)
			}
		})
	}
}
