package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/jackc/pgx/v5"
)

// Postgres starts PostgreSQL, from PATH or from where Debian puts it.
func Postgres() (*Server, error) {
	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		installed = append(installed, path)
	}
	if len(installed) == 0 {
		return nil, errors.New("PostgreSQL is not installed: initdb is neither in PATH nor under /usr/lib/postgresql")
	}
	initdb, err := filepath.EvalSymlinks(installed[len(installed)-1]) // The other programs lie beside the real one.
	if err != nil {
		return nil, err
	}
	bin := filepath.Dir(initdb)
	return launch("postgres://spanloom@", func(s *Server) error {
		attributes, err := unprivileged(s.dir)
		if err != nil {
			return err
		}
		command := func(name string, args ...string) *exec.Cmd {
			cmd := exec.Command(filepath.Join(bin, name), append(args, "-D", "data")...)
			cmd.Dir, cmd.SysProcAttr = s.dir, attributes
			return cmd
		}
		s.Bin, s.quit = bin, os.Interrupt
		s.command = func() *exec.Cmd { return command("postgres", "-h", "127.0.0.1", "-p", s.port, "-k", "") }
		s.prepare = func(ctx context.Context, database string) error {
			conn, err := pgx.Connect(ctx, s.url("postgres"))
			if err != nil {
				return err
			}
			_, err = conn.Exec(ctx, "CREATE DATABASE "+database)
			return errors.Join(err, conn.Close(ctx))
		}
		output, err := command("initdb", "--username=spanloom", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync").CombinedOutput()
		if err != nil {
			return fmt.Errorf("initdb: %w\n%s", err, output)
		}
		return nil
	})
}
