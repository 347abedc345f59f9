package blobstore

import (
	"errors"
	"io/fs"
	"os"
)

// linkNew renames a file, or fails with fs.ErrExist. A hard link is the portable way that is atomic.
func linkNew(from, to string) error {
	if os.Link(from, to) == nil {
		_ = os.Remove(from) // Tidy gets another chance
		return nil
	}
	there, err := os.Lstat(to)
	if errors.Is(err, fs.ErrNotExist) { // the file system has no hard links
		return os.Rename(from, to)
	} else if err != nil {
		return err
	}
	mine, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if !os.SameFile(mine, there) {
		return fs.ErrExist
	}
	_ = os.Remove(from) // NFS sent the request again, and met the link that it had made
	return nil
}
