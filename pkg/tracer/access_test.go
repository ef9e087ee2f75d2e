package tracer_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/testkit"
	tt "github.com/spanloom/spanloom/internal/tracertest"
	"github.com/spanloom/spanloom/pkg/tracer"
)

// must is for set-up that has no reason to fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func writeFile(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	testkit.Must(t, os.WriteFile(path, content, 0o600))
	return path
}

// guarded starts a broker, and returns its address.
func guarded(t *testing.T, options *server.Options) string {
	options.Host, options.Port, options.NoSigs, options.JetStream, options.StoreDir = "127.0.0.1", server.RANDOM_PORT, true, true, t.TempDir()
	s := must(server.NewServer(options))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	tt.Equal(t, "ready", s.ReadyForConnections(testkit.Patience), true)
	return s.Addr().String()
}

// admitted checks that an agent with only these variables gets a turn into the log that admin makes.
func admitted(t *testing.T, admin bus.Config, variables map[string]string) {
	t.Run("admitted", func(t *testing.T) {
		b := must(bus.Connect(admin))
		t.Cleanup(b.Close)
		testkit.Must(t, b.Setup(t.Context(), bus.Layout{}))
		for name, value := range variables {
			t.Setenv("SPANLOOM_"+name, value)
		}
		tr := tt.New(t, tracer.Config{})
		_, root := tr.StartTurn(t.Context(), tracer.Turn{Session: "s"})
		root.End(nil)
		testkit.Must(t, tr.Close(tt.Patient(t)))
		tt.Assemble(t, b)[0].Is("turn")
	})
}

// refused checks that an agent learns why it cannot publish, and logs no secret.
func refused(t *testing.T, cfg bus.Config, why string) {
	t.Helper()
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	defer log.Close()
	tr := tt.New(t, tracer.Config{Bus: cfg, Log: slog.New(slog.NewTextHandler(log, nil))})
	_, root := tr.StartTurn(t.Context(), tracer.Turn{Session: "s"})
	root.End(nil)
	await(t, tr, func(s tracer.Stats) bool { return strings.Contains(strings.ToLower(fmt.Sprint(s.Err)), why) })
	err := tr.Close(briefly(t))
	tt.Equal(t, "lost", undelivered(t, err).Lost, 2)
	logged := string(must(os.ReadFile(log.Name())))
	if strings.Count(logged, "WARN") != 1 || strings.Contains(logged+err.Error(), "hunter2") {
		t.Errorf("want one warning and no secret, got %v and\n%s", err, logged)
	}
}

func TestPasswordWithLeastPrivilege(t *testing.T) {
	allow := func(subject string) *server.SubjectPermission {
		return &server.SubjectPermission{Allow: []string{subject}}
	}
	address := guarded(t, &server.Options{Users: []*server.User{
		{Username: "admin", Password: "a"},
		{Username: "agent", Password: "b", Permissions: &server.Permissions{Publish: allow("team.in.*"), Subscribe: allow("team.ack.>")}},
	}})
	admitted(t, bus.Config{URL: "nats://admin:a@" + address, Prefix: "team"}, map[string]string{"NATS": "nats://agent:b@" + address, "PREFIX": "team"})
	refused(t, bus.Config{URL: "nats://agent:hunter2@" + address}, "authorization")
	refused(t, bus.Config{URL: "nats://agent:b@" + address, Prefix: "other"}, "permissions")
}

func TestToken(t *testing.T) {
	url := "nats://" + guarded(t, &server.Options{Authorization: "right"})
	admitted(t, bus.Config{URL: url, Token: "right"}, map[string]string{"NATS": url, "NATS_TOKEN": "right"})
	refused(t, bus.Config{URL: url, Token: "hunter2"}, "authorization")
}

func TestCredentialsFile(t *testing.T) {
	operator, accounts := must(nkeys.CreateOperator()), &server.MemAccResolver{}
	newAccount := func(limits jwt.JetStreamLimits) nkeys.KeyPair {
		key := must(nkeys.CreateAccount())
		claims := jwt.NewAccountClaims(must(key.PublicKey()))
		claims.Limits.JetStreamLimits = limits
		testkit.Must(t, accounts.Store(claims.Subject, must(claims.Encode(operator))))
		return key
	}
	credentials := func(account nkeys.KeyPair) string {
		user := must(nkeys.CreateUser())
		return writeFile(t, must(jwt.FormatUserConfig(must(jwt.NewUserClaims(must(user.PublicKey())).Encode(account)), must(user.Seed()))))
	}
	url := "nats://" + guarded(t, &server.Options{
		TrustedKeys: []string{must(operator.PublicKey())}, AccountResolver: accounts, SystemAccount: must(newAccount(jwt.JetStreamLimits{}).PublicKey()),
		JetStreamMaxStore: 1 << 50,
	})
	good := credentials(newAccount(jwt.JetStreamLimits{DiskStorage: jwt.NoLimit, MemoryStorage: jwt.NoLimit}))
	admitted(t, bus.Config{URL: url, Credentials: good}, map[string]string{"NATS": url, "NATS_CREDS": good})
	refused(t, bus.Config{URL: url, Credentials: credentials(must(nkeys.CreateAccount()))}, "authorization")
}

// selfSigned returns the files of a certificate for loopback that is its own authority.
func selfSigned(t *testing.T) (cert, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	testkit.Must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	file := func(kind string, der []byte) string {
		return writeFile(t, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return file("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, public, private))),
		file("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))
}

func TestMutualTLS(t *testing.T) {
	cert, key := selfSigned(t)
	stranger, _ := selfSigned(t)
	config := must(server.GenTLSConfig(&server.TLSConfigOpts{CertFile: cert, KeyFile: key, CaFile: cert, Verify: true}))
	config.MinVersion = tls.VersionTLS13
	url := "tls://" + guarded(t, &server.Options{TLSConfig: config, TLSTimeout: 30})
	admitted(t, bus.Config{URL: url, CA: cert, Cert: cert, Key: key}, map[string]string{"NATS": url, "NATS_CA": cert, "NATS_CERT": cert, "NATS_KEY": key})
	refused(t, bus.Config{URL: url, CA: stranger, Cert: cert, Key: key}, "unknown authority")
	refused(t, bus.Config{URL: url, CA: cert}, "certificate required")
}
