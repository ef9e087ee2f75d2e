// Package cluster runs the three-node cluster of deploy/nats on loopback, and
// assemblers beside it, as real processes. It needs the Go toolchain and this module's source.
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/spanloom/spanloom/internal/bus"
	"github.com/spanloom/spanloom/internal/child"
)

// User is one of the users in deploy/nats/users.conf.
type User string

// Users.
const (
	Assembler User = "assembler"
	Agent     User = "agent"
	Reader    User = "reader"
)

// Cluster is three NATS nodes.
type Cluster struct {
	Nodes     []*Process
	Addresses []string // Where each takes clients.
	CA        string   // A PEM file.

	passwords map[User]string
}

// Start returns once the nodes have elected a leader. They keep their files and logs in dir.
func Start(ctx context.Context, dir string) (*Cluster, error) {
	server, err := goOutput(ctx, "tool", "-n", "nats-server")
	if err != nil {
		return nil, err
	}
	root, err := goOutput(ctx, "list", "-m", "-f", "{{.Dir}}", "github.com/spanloom/spanloom")
	if err != nil {
		return nil, err
	}
	cert, key, err := Certificate(dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{CA: cert, passwords: map[User]string{}}
	peers := []string{child.FreeAddress(), child.FreeAddress(), child.FreeAddress()}
	routes := strings.ReplaceAll(`["nats://`+strings.Join(peers, `", "nats://`)+`"]`, "127.0.0.1", "localhost")
	set := func(name, value string) string { return fmt.Sprintf("NATS_%s=%q", name, value) }
	shared := []string{"NATS_ROUTES=" + routes, set("CERT", cert), set("KEY", key), set("CA", cert)}
	for _, user := range []User{Assembler, Agent, Reader} {
		c.passwords[user] = rand.Text()
		shared = append(shared, set(strings.ToUpper(string(user))+"_PASSWORD", c.passwords[user]))
	}
	for i, peer := range peers {
		name, address, monitor := fmt.Sprint("nats-", i+1), child.FreeAddress(), child.FreeAddress()
		c.Addresses, c.Nodes = append(c.Addresses, address), append(c.Nodes, &Process{
			Name: name, Command: []string{server, "-c", filepath.Join(root, "deploy", "nats", "nats.conf")},
			Env: append([]string{
				set("NAME", name), set("LISTEN", address), set("CLUSTER_LISTEN", peer), set("MONITOR", monitor), set("DATA", filepath.Join(dir, name)),
			}, shared...),
			LogFile: filepath.Join(dir, name+".log"), Probe: "http://" + monitor + "/healthz",
		})
	}
	if err := Launch(ctx, c.Nodes...); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

// Launch starts those of the processes that are not running, and waits until all are ready.
func Launch(ctx context.Context, processes ...*Process) error {
	for _, p := range processes {
		if p.Running() {
			continue
		}
		if err := p.Start(); err != nil {
			return err
		}
	}
	for _, p := range processes {
		if err := p.Await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// Kill ends every node.
func (c *Cluster) Kill() {
	for _, node := range c.Nodes {
		node.Kill()
	}
}

// Bus returns how a user connects: to the nodes, or to other addresses that lead there.
func (c *Cluster) Bus(user User, via ...string) bus.Config {
	if len(via) == 0 {
		via = c.Addresses
	}
	login := fmt.Sprintf("tls://%s:%s@", user, c.passwords[user])
	return bus.Config{URL: login + strings.Join(via, ","+login), CA: c.CA}
}

// Service is an assembler process.
type Service struct {
	Process
	URL string // Of HTTP.
}

// NewService prepares the assembler program in the folder bin, with its log in dir. Without a URL in nats, it embeds a server.
func NewService(bin, dir, name string, nats bus.Config, args ...string) *Service {
	web := child.FreeAddress()
	return &Service{URL: "http://" + web, Process: Process{
		Name: name, Command: append([]string{filepath.Join(bin, "assembler"), "--http", web, "--grpc", child.FreeAddress()}, args...),
		Env:     []string{"SPANLOOM_NATS=" + nats.URL, "SPANLOOM_NATS_CA=" + nats.CA},
		LogFile: filepath.Join(dir, name+".log"), Probe: "http://" + web + "/readyz",
	}}
}

func goOutput(ctx context.Context, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
