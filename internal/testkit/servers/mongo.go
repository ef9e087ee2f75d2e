package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Mongo starts a standalone MongoDB: mongod from mongodb/bin in the cache of test programs, or else from PATH.
func Mongo() (*Server, error) {
	home, _ := os.UserHomeDir()
	cached := filepath.Join(cmp.Or(os.Getenv("SPANLOOM_CACHE"), filepath.Join(home, ".cache", "spanloom")), "mongodb", "bin", "mongod")
	path, err := exec.LookPath(cached)
	if err != nil {
		path, err = exec.LookPath("mongod")
	}
	if err != nil {
		return nil, fmt.Errorf("MongoDB is not installed as %s: %w", cached, err)
	}
	return launch("mongodb://", func(s *Server) error {
		s.quit = os.Kill
		s.command = func() *exec.Cmd {
			return exec.Command(path, "--dbpath", s.dir, "--bind_ip", "127.0.0.1", "--port", s.port, "--nounixsocket",
				"--setParameter", "enableTestCommands=1")
		}
		s.prepare = func(ctx context.Context, database string) error {
			client, err := mongo.Connect(options.Client().ApplyURI(s.url(database)))
			if err != nil {
				return err
			}
			return errors.Join(client.Ping(ctx, nil), client.Disconnect(ctx))
		}
		return nil
	})
}
