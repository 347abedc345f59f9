package raftlog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/remedy"
	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
)

// ErrDamaged means that the log fails its checks.
var ErrDamaged = errors.New("is damaged")

func damaged(path string, cause error) error {
	return fmt.Errorf("%s %w (%w): %s", path, ErrDamaged, cause, remedy.Damage)
}

// contain turns the panics and memory faults with which bbolt meets a damaged page into errors.
func contain(step func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unreadable page: %v", cause)
		}
	}()
	return step()
}

// Verify checks the log in the directory of a stopped node, and changes nothing in it.
func Verify(dir string) error {
	path := filepath.Join(dir, FileName)
	if _, err := os.Stat(path); err != nil {
		return err
	}
	lock, err := lockDir(dir)
	if err != nil {
		return err
	}
	stored, err := load(path)
	if noted, _ := readNote(path); err == nil {
		err = checkEnd(path, max(stored.run.last(), stored.record.Snapshot.Index), noted)
	}
	return errors.Join(err, lock.Close())
}

// contents is all that a directory holds of the log.
type contents struct {
	record    record
	run       run
	undrained []*raft.Log
}

// load reads and checks the whole log, before it is opened for writing.
func load(path string) (c contents, err error) {
	err = contain(func() error {
		first, last, err := checkPages(path)
		if err != nil {
			return err
		}
		c.record, c.run, err = readAll(path, first, last)
		return err
	})
	if err != nil || c.record.Tail == 0 {
		return c, explain(path, err)
	}
	path = tailPath(path)
	c.undrained, err = readTail(path, c.record.Tail, c.run.last())
	for _, entry := range c.undrained {
		c.run.push(entry)
	}
	if covered := c.record.Snapshot.Index; err == nil && c.run.first > covered+1 {
		err = fmt.Errorf("entries %d to %d are missing", covered+1, c.run.first-1)
	}
	return c, explain(path, err)
}

// explain adds the remedy to a failure to load a file.
func explain(path string, err error) error {
	switch {
	case errors.Is(err, ErrNewerFormat):
		return fmt.Errorf("%s was %w", path, err)
	case err == nil, errors.Is(err, fs.ErrPermission), syserr.Busy.Has(err):
		// The file may be sound, so the advice to replace the directory must not be given.
		return err
	}
	return damaged(path, err)
}

func readAll(path string, first, last uint64) (r record, entries run, err error) {
	from, err := openBolt(path, true)
	if err != nil {
		return r, entries, err
	}
	defer func() { err = errors.Join(err, from.Close()) }()
	if r, err = readRecord(from); err != nil {
		return r, entries, err
	}
	if first > r.Snapshot.Index+1 {
		return r, entries, fmt.Errorf("entries %d to %d are missing", r.Snapshot.Index+1, first-1)
	}
	for index := max(first, 1); index <= last; index++ {
		var entry raft.Log
		if err := readEntry(from, index, &entry); err != nil {
			return r, entries, err
		}
		entries.push(&entry)
	}
	return r, entries, nil
}
