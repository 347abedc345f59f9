// Package durable makes changes to a directory outlast a power cut.
package durable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// MakeDir is os.MkdirAll, durably, for the owner alone.
func MakeDir(dir string) error {
	dir = filepath.Clean(dir)
	info, err := os.Stat(dir)
	parent := filepath.Dir(dir)
	switch {
	case err == nil && !info.IsDir():
		return fmt.Errorf("%s is not a folder", dir)
	case !errors.Is(err, fs.ErrNotExist) || parent == dir:
		return err
	}
	if err := MakeDir(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}
