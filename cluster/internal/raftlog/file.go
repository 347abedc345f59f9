package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"

	"github.com/gofrs/flock"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"

	"github.com/cloakroom-mq/cloakroom/internal/system/addrspace"
	"github.com/cloakroom-mq/cloakroom/internal/system/boltfile"
	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
)

// FileName is the log's name in its directory.
const FileName = "raft.db"

const (
	lockName  = "lock"
	pageBytes = 4096

	// A file above shrinkAboveBytes is rewritten once its entries take less than shrinkLiveBytes.
	shrinkAboveBytes = 160 << 20
	shrinkLiveBytes  = 64 << 20
)

// ErrLocked means that another process has the directory.
var ErrLocked = errors.New("is in use by another process; stop that one, or choose another data directory")

func lockDir(dir string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(dir, lockName))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock data directory %s: %w", dir, err)
	case !locked:
		return nil, fmt.Errorf("data directory %s %w", dir, ErrLocked)
	}
	return lock, nil
}

func (s *Store) openFile(dir string) (err error) {
	if err := durable.MakeDir(dir); err != nil {
		return fmt.Errorf("create data directory: %w", err)
	}
	s.lock, err = lockDir(dir)
	if err != nil {
		return err
	}
	s.path = filepath.Join(dir, FileName)
	if _, err = os.Stat(s.path); errors.Is(err, fs.ErrNotExist) {
		if err = s.writeCopy(); err == nil {
			err = s.adoptCopy()
		}
	} else if err == nil {
		err = s.reopen()
	}
	if err != nil {
		return err
	}
	return s.dropStale()
}

func (s *Store) reopen() error {
	stored, err := load(s.path)
	if err == nil {
		err = syncLoaded(s.path)
	}
	if err == nil && stored.record.Tail != 0 {
		err = syncLoaded(tailPath(s.path))
	}
	if err != nil {
		return err
	}
	s.record, s.run, s.undrained = stored.record, stored.run, stored.undrained
	s.backend, err = openBolt(s.path, false)
	return err
}

func openBolt(path string, readOnly bool) (backend, error) {
	store, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: boltOptions(readOnly), MsgpackUseNewTimeFormat: true})
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return store, nil
}

func boltOptions(readOnly bool) *bbolt.Options {
	options := &bbolt.Options{
		ReadOnly: readOnly,
		PageSize: pageBytes,
		Timeout:  1, // the default waits for ever on a locked file
		// The default writes the whole list of free pages at each commit. Rebuilding it at Open is
		// cheap, since the log is short.
		NoFreelistSync: true,
		// This one hands out the lowest free pages, so a small commit's lie together and take
		// fewer requests to the disk than the map's scattered ones.
		FreelistType: bbolt.FreelistArrayType,
	}
	// Remapping waits for readers and holds up the writer. Windows would lengthen the file to match,
	// which shrink would take for waste, and no reader of the log takes long.
	if runtime.GOOS != "windows" && strconv.IntSize == 64 {
		options.InitialMmapSize = int(addrspace.Share(1<<30, 64))
	}
	if !readOnly {
		options.OpenFile = boltfile.OpenSparse
	}
	return options
}

func (s *Store) copyPath() string { return s.path + ".new" }

// writeCopy writes all that the store holds under another name, since a power cut while bbolt
// creates a file can leave one that never opens.
func (s *Store) writeCopy() (err error) {
	if err := os.Remove(s.copyPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fresh, err := openBolt(s.copyPath(), false)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fresh.Close()) }()
	first, last := s.Bounds()
	var slice []*raft.Log
	for index := max(first, 1); index <= last; index++ {
		entry := new(raft.Log)
		if err := s.read(index, entry); err != nil {
			return err
		}
		slice = append(slice, entry)
		if index == last || s.Bytes(slice[0].Index-1, index) >= trimSliceBytes {
			if err := writeEntries(fresh, slice); err != nil {
				return err
			}
			slice = nil
		}
	}
	return writeRecord(fresh, s.current())
}

func (s *Store) adoptCopy() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.backend != nil {
		if err := s.backend.Close(); err != nil {
			return err
		}
	}
	if err := durable.Rename(s.copyPath(), s.path); err != nil {
		return err
	}
	if err := durable.SyncDir(filepath.Dir(s.path)); err != nil {
		return err
	}
	adopted, err := openBolt(s.path, false)
	if err == nil {
		s.backend = adopted
	}
	return err
}

// shrink gives back the room that a follower's long catch-up took. A bbolt file never shrinks.
func (s *Store) shrink() error {
	if s.path == "" || s.Bytes(0, math.MaxUint64) > shrinkLiveBytes {
		return nil
	}
	info, err := os.Stat(s.path)
	if err != nil || info.Size() <= shrinkAboveBytes {
		return err
	}
	var copyErr error
	err = s.write(func() error {
		if copyErr = s.writeCopy(); copyErr != nil {
			_ = os.Remove(s.copyPath()) // the log itself is unharmed, and the next trim tries again
			return nil
		}
		return s.adoptCopy()
	})
	return errors.Join(copyErr, err)
}
