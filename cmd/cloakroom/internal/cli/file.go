package cli

import (
	"cmp"
	"crypto/rand"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

// WriteFile makes path hold all that fill writes, durably, or else leaves it as it was. A device, a
// pipe or a link such as /dev/stdout cannot be replaced, and is written in place.
func WriteFile(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fillFile(path, os.O_TRUNC, mode, fill)
	}
	partial := filepath.Join(filepath.Dir(path), ".cloakroom-"+rand.Text())
	defer os.Remove(partial)
	if err := fillFile(partial, os.O_EXCL, mode, fill); err != nil {
		return err
	}
	if err := durable.Rename(partial, path); err != nil {
		return err
	}
	return durable.SyncDir(filepath.Dir(path))
}

func fillFile(path string, flag int, mode fs.FileMode, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, mode)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = Sync(file)
	}
	return cmp.Or(err, file.Close())
}

// Sync makes a regular file durable, and leaves a pipe or a device alone.
func Sync(file *os.File) error {
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return err
	}
	return file.Sync()
}
