//go:build unix

package blobstore

import (
	"io/fs"
	"syscall"
)

// hasOneName reports whether a file is a plain one with no other hard link, such as an operator's copy.
func hasOneName(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && info.Mode().IsRegular() && stat.Nlink == 1
}
