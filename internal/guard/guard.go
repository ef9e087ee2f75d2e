// Package guard decides who may call the service. Without tokens it must listen
// only on loopback, where the one stranger is a web page in the user's browser.
package guard

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/spanloom/spanloom/internal/httpio"
)

// Right is what a token allows.
type Right int

// Rights. Admin includes the others.
const (
	Ingest Right = 1 << iota
	Read
	Admin = Ingest | Read | 1<<2
)

var rightNames = map[Right]string{Ingest: "ingest", Read: "read", Admin: "admin"}

// Guard holds the tokens and host names. With any token set, every request but a health probe needs one.
type Guard struct {
	IngestToken string   `group:"Access" placeholder:"TOKEN" help:"Lets its bearer send events, and nothing else."`
	ReadToken   string   `group:"Access" placeholder:"TOKEN" help:"Lets its bearer read traces, the log and metrics."`
	AdminToken  string   `group:"Access" placeholder:"TOKEN" help:"Lets its bearer do everything, erasure included."`
	AllowHost   []string `group:"Access" placeholder:"NAME" help:"A host name, beside localhost, under which the service is reached without tokens, or from whose pages a browser may call it."`
}

// Locked reports whether callers need a token.
func (g *Guard) Locked() bool { return g.IngestToken != "" || g.ReadToken != "" || g.AdminToken != "" }

// Rights returns what a caller with this token, which may be empty, is allowed.
func (g *Guard) Rights(token string) (rights Right) {
	if !g.Locked() {
		return Admin
	}
	given := sha256.Sum256([]byte(strings.TrimSpace(token))) // Digests are all one length, so the comparison does not tell the token's.
	for right, secret := range map[Right]string{Ingest: g.IngestToken, Read: g.ReadToken, Admin: g.AdminToken} {
		secret = strings.TrimSpace(secret) // One read from a file ends in a line break, which no header can carry.
		if want := sha256.Sum256([]byte(secret)); secret != "" && subtle.ConstantTimeCompare(given[:], want[:]) == 1 {
			rights |= right
		}
	}
	return rights
}

// CheckAddress refuses to listen beyond loopback without tokens. flag names the setting in the error.
func (g *Guard) CheckAddress(flag, address string) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("%s %q must be host:port", flag, address)
	}
	if ip, _ := netip.ParseAddr(host); !g.Locked() && !ip.IsLoopback() && host != "localhost" {
		return fmt.Errorf("%s %s is open to other machines, so it needs authentication: set --ingest-token, --read-token and --admin-token, or listen on 127.0.0.1", flag, address)
	}
	return nil
}

// CheckHosts refuses an allowed host that no request could match.
func (g *Guard) CheckHosts() error {
	for _, host := range g.AllowHost {
		if _, err := netip.ParseAddr(host); err != nil && strings.ContainsAny(host, ":/* ") {
			return errors.New("--allow-host takes a bare name, such as traces.example.com: no scheme, port or wildcard")
		}
	}
	return nil
}

// HTTP guards every route of next.
func (g *Guard) HTTP(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if code, err := g.admit(r); err != nil {
			if code == http.StatusUnauthorized {
				w.Header().Set("WWW-Authenticate", "Bearer")
			}
			httpio.Error(w, code, err)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (g *Guard) admit(r *http.Request) (int, error) {
	if r.URL.Path == "/healthz" || r.URL.Path == "/readyz" {
		return 0, nil
	}
	if err := g.checkBrowser(r); err != nil {
		return http.StatusForbidden, err
	}
	needed := Admin
	if strings.HasPrefix(r.URL.Path, "/v1/") {
		needed = Ingest
	} else if r.Method == http.MethodGet || r.Method == http.MethodHead {
		needed = Read
	}
	return g.authorize(r.Header.Get("Authorization"), needed)
}

func (g *Guard) authorize(header string, needed Right) (int, error) {
	scheme, token, _ := strings.Cut(header, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	switch rights := g.Rights(token); {
	case rights&needed == needed:
		return 0, nil
	case rights == 0:
		return http.StatusUnauthorized, fmt.Errorf("this needs the %s token, as Authorization: Bearer TOKEN", rightNames[needed])
	default:
		return http.StatusForbidden, fmt.Errorf("this token lacks the %s right", rightNames[needed])
	}
}

func (g *Guard) checkBrowser(r *http.Request) error {
	allowed := func(host string) bool {
		return slices.ContainsFunc(g.AllowHost, func(h string) bool { return strings.EqualFold(h, host) })
	}
	// A page can point its own name at loopback. It cannot do that with an address, nor guess a token.
	host := (&url.URL{Host: r.Host}).Hostname()
	if _, err := netip.ParseAddr(host); err != nil && !g.Locked() && !strings.EqualFold(host, "localhost") && !allowed(host) {
		return errors.New("the Host header names another host: add it with --allow-host")
	}
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	if origin == "" && site != "cross-site" && site != "same-site" {
		return nil
	}
	if u, err := url.Parse(origin); err != nil || !allowed(u.Hostname()) {
		return errors.New("web pages may not call this service, unless --allow-host names their host")
	}
	return nil
}

// GRPC admits a call that has the ingest right, before its body is read. It is for grpc.InTapHandle.
func (g *Guard) GRPC(ctx context.Context, _ *tap.Info) (context.Context, error) {
	code, err := g.authorize(strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ""), Ingest)
	switch code {
	case http.StatusUnauthorized:
		err = status.Error(codes.Unauthenticated, err.Error())
	case http.StatusForbidden:
		err = status.Error(codes.PermissionDenied, err.Error())
	}
	return ctx, err
}
