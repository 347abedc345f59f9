package raftlog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
)

// tailRetry is how long appends do without a tail file, after the disk had no room for one.
const tailRetry = 10 * time.Second

// An earlyAppend is one that has returned before it was durable.
type earlyAppend struct {
	first uint64
	done  chan struct{}
	err   error // set before done is closed
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore. The entries are on the disk when it returns.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	s.appending.Lock()
	defer s.appending.Unlock()
	if err := s.admit(entries); err != nil {
		return err
	}
	return s.persist(entries)
}

// StoreEarly is StoreLogs, but returns as soon as the entries can be read. Nothing may count on
// them until AwaitDurable has returned.
func (s *Store) StoreEarly(entries []*raft.Log) error {
	s.appending.Lock()
	if err := s.admit(entries); err != nil {
		s.appending.Unlock()
		return err
	}
	early := &earlyAppend{first: entries[0].Index, done: make(chan struct{})}
	s.early.Store(early)
	go func() { // it takes the lock over, so Close waits for it
		defer s.appending.Unlock()
		early.err = s.persist(entries)
		close(early.done)
	}()
	return nil
}

// AwaitDurable returns nil once the entries through an index, which the log holds, are on the disk.
func (s *Store) AwaitDurable(ctx context.Context, index uint64) error {
	early := s.early.Load()
	if early == nil || index < early.first {
		return nil
	}
	select {
	case <-early.done:
		return early.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// admit makes entries readable, from memory until they are drained.
func (s *Store) admit(entries []*raft.Log) error {
	if err := s.failed(); err != nil {
		return err
	}
	if _, last := s.Bounds(); last != 0 && entries[0].Index != last+1 {
		return s.fail(fmt.Errorf("write %s: entry %d does not follow entry %d", s.path, entries[0].Index, last))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		s.run.push(entry)
	}
	s.undrained = append(s.undrained, entries...)
	return nil
}

// persist makes the entries just admitted durable. The caller holds s.appending.
func (s *Store) persist(entries []*raft.Log) error {
	switch {
	case s.path == "" || commitBytes(entries) > maxCommitBytes:
		return s.drain()
	case s.tail == nil:
		return s.beginTail(entries)
	case !s.tail.fits(entries):
		if err := s.turnTail(); err != nil {
			return err
		}
	}
	return s.writeTail(entries)
}

func (s *Store) writeTail(entries []*raft.Log) error {
	return s.attempt(&s.appending, s.tail.file.Name(), func() error { return s.tail.write(entries) })
}

// beginTail stores entries as the first commit of a new tail file. The file of an earlier run is never
// written again: a commit could be torn in the same place twice, and the two parts would pass for a whole.
func (s *Store) beginTail(entries []*raft.Log) error {
	if err := s.dropTail(); err != nil || time.Since(s.noRoomAt) < tailRetry {
		return err
	}
	path := tailPath(s.path)
	err := s.attempt(&s.appending, path, func() (err error) {
		s.tail, err = createTail(path)
		if syserr.Full.Has(err) { // acks, which free the disk, must still commit
			s.noRoomAt = time.Now()
			return nil
		}
		return err
	})
	if err != nil || s.tail == nil {
		return err
	}
	if err := s.writeTail(entries); err != nil {
		return err
	}
	return s.update(func(r *record) { r.Tail = s.tail.next.file })
}

// turnTail goes on to the other half of the tail file, and has the one just filled drained meanwhile.
func (s *Store) turnTail() error {
	if !s.isDrained(s.tail.earlierLapEnd) {
		if err := s.drain(); err != nil {
			return err
		}
	}
	s.tail.turn()
	s.draining.Go(func() { _ = s.drain() }) // a failure is reported to the owner, and stops the next append
	return nil
}

// dropTail leaves all entries in raft-boltdb, and no tail file. The caller holds s.appending.
func (s *Store) dropTail() error {
	if err := s.drain(); err != nil || s.current().Tail == 0 {
		return err
	}
	if err := s.update(func(r *record) { r.Tail = 0 }); err != nil {
		return err
	}
	s.closeTail()
	_ = removeTail(tailPath(s.path)) // a file that the record does not name is ignored, and later replaced
	return nil
}

func (s *Store) closeTail() {
	if s.tail != nil {
		_ = s.tail.file.Close() // all that counts in it has been synced
		s.tail = nil
	}
}

// isDrained reports whether raft-boltdb has been given the entries through an index.
func (s *Store) isDrained(index uint64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.undrained) == 0 || index < s.undrained[0].Index
}

// drain moves all admitted entries into raft-boltdb, in one transaction.
func (s *Store) drain() error { return s.write(s.drainStep) }

func (s *Store) drainStep() error {
	s.mu.RLock()
	entries := s.undrained
	s.mu.RUnlock()
	if len(entries) == 0 {
		return nil
	}
	if err := contain(func() error { return writeEntries(s.backend, entries) }); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.undrained = slices.Delete(s.undrained, 0, len(entries))
	return nil
}
