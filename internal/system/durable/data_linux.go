package durable

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// SyncData makes a file's bytes and length durable, but not its times.
func SyncData(file *os.File) error {
	for {
		err := unix.Fdatasync(int(file.Fd()))
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "sync", Path: file.Name(), Err: err}
		}
	}
}
