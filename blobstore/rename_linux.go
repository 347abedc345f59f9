package blobstore

import "golang.org/x/sys/unix"

// renameNew takes one call where the file system has it, which NFS does not. Any failure is linkNew's to explain.
func renameNew(from, to string) error {
	if unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE) == nil {
		return nil
	}
	return linkNew(from, to)
}
