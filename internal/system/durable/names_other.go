//go:build !windows

package durable

import (
	"errors"
	"os"
)

// SyncDir makes durable the names that were made, changed or removed in a directory.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Rename replaces to. It is durable after SyncDir.
func Rename(from, to string) error { return os.Rename(from, to) }
