//go:build unix

package servers

import (
	"os"
	"syscall"
)

// unprivileged gives dir to the user nobody if this process is root, which
// PostgreSQL refuses to run as, and returns what starts a process as that user.
func unprivileged(dir string) (*syscall.SysProcAttr, error) {
	const nobody = 65534
	if os.Getuid() != 0 {
		return nil, nil
	}
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}, os.Chown(dir, nobody, nobody)
}
