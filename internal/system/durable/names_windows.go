package durable

import (
	"errors"
	"os"

	"golang.org/x/sys/windows"

	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
)

// SyncDir makes durable the names that were made, changed or removed in a directory. Windows flushes
// one only through a handle that may write, and not on every file system. So only a failing disk is
// an error, and Rename does not rely on this.
func SyncDir(path string) error {
	dir, err := os.OpenFile(path, os.O_WRONLY|windows.O_FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	if syserr.BadDisk.Has(err) || syserr.Full.Has(err) {
		return err
	}
	return nil
}

// Rename replaces to, and is written through to the disk, which os.Rename is not.
func Rename(from, to string) error { return move(from, to, windows.MOVEFILE_REPLACE_EXISTING) }

// RenameNew is Rename, but fails with fs.ErrExist if there is a file at to.
func RenameNew(from, to string) error { return move(from, to, 0) }

func move(from, to string, flags uint32) error {
	fromText, fromErr := windows.UTF16PtrFromString(from)
	toText, toErr := windows.UTF16PtrFromString(to)
	err := errors.Join(fromErr, toErr)
	if err == nil {
		err = windows.MoveFileEx(fromText, toText, flags|windows.MOVEFILE_WRITE_THROUGH)
	}
	if err != nil {
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
	return nil
}
