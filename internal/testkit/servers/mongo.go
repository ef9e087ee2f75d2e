package servers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Mongo starts a standalone MongoDB: the program that SPANLOOM_MONGOD names, or else mongod from PATH.
func Mongo() (*Server, error) {
	path, err := exec.LookPath(cmp.Or(os.Getenv("SPANLOOM_MONGOD"), "mongod"))
	if err != nil {
		return nil, fmt.Errorf("MongoDB is not installed: put mongod in PATH or name it in SPANLOOM_MONGOD: %w", err)
	}
	return launch("mongodb://", func(s *Server) error {
		s.quit = os.Kill
		s.command = func() *exec.Cmd {
			return exec.Command(path, "--dbpath", s.dir, "--bind_ip", "127.0.0.1", "--port", s.port, "--nounixsocket", "--wiredTigerCacheSizeGB", "1")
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
