//go:build unix

package definitions

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// giveToOwner lets the user who runs the node read a file that root has made in its data directory.
func giveToOwner(file *os.File, dir string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	// The directory itself may be a volume that belongs to someone else.
	info, err := os.Stat(filepath.Join(dir, state.FileName))
	if err != nil {
		info, err = os.Stat(dir)
	}
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return file.Chown(int(owner.Uid), int(owner.Gid))
}
