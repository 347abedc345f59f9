package raftlog

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/syserr"
)

const (
	fullDiskRetry = 250 * time.Millisecond
	// trimSliceBytes bounds one deletion, since large appends wait behind it.
	trimSliceBytes = 4 << 20
)

type backend interface {
	raft.LogStore
	raft.StableStore
	Close() error
}

type memory struct{ *raft.InmemStore }

func (memory) Close() error { return nil }

// A writer is a lock that admits one goroutine to a file, and tells how long its write has taken.
type writer struct {
	sync.Mutex
	began atomic.Pointer[time.Time]
}

func (w *writer) busy() time.Duration {
	if began := w.began.Load(); began != nil {
		return time.Since(*began)
	}
	return 0
}

// A Store is a raft.LogStore and a raft.StableStore. Its three locks are taken in the order in which
// they stand. A small append needs only the first, so it waits for no drain and no trim.
type Store struct {
	path        string // "" in memory
	lock        *flock.Flock
	onFail      func(error)
	failure     atomic.Pointer[error]
	interrupted chan struct{}
	interrupt   sync.Once
	early       atomic.Pointer[earlyAppend] // the latest

	// appending is held to change the end of the log, until that change is durable.
	appending writer
	tail      *tail     // nil until this run's first small append
	noRoomAt  time.Time // when the disk last had no room for a tail file
	draining  sync.WaitGroup

	// writing is held to change the backend.
	writing writer

	// mu is held to publish a change, and never across an append's fsync.
	mu        sync.RWMutex
	backend   backend
	record    record
	run       run
	undrained []*raft.Log // the end of the run, which the backend lacks
}

// Open opens or creates the log in dir, or in memory if dir is empty. onFail is called at the first
// failed write or damaged read, before Raft sees any result, and must cut the node off from its peers.
func Open(dir string, onFail func(error)) (*Store, error) {
	s := &Store{onFail: onFail, record: newRecord(), interrupted: make(chan struct{})}
	if dir == "" {
		s.backend = memory{raft.NewInmemStore()}
		return s, nil
	}
	if err := s.openFile(dir); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Interrupt makes writes give up instead of waiting for room on the disk.
func (s *Store) Interrupt() { s.interrupt.Do(func() { close(s.interrupted) }) }

// Close drains and removes the tail file that this run has written, and releases the directory.
func (s *Store) Close() error {
	s.appending.Lock()
	defer s.appending.Unlock()
	s.draining.Wait()
	var err error
	if s.tail != nil && s.failed() == nil {
		err = s.dropTail()
	}
	if syserr.Full.Has(err) {
		err = nil // the next start reads the tail file
	}
	s.closeTail()
	if s.backend != nil {
		err = errors.Join(err, s.backend.Close())
	}
	if s.lock != nil {
		err = errors.Join(err, s.lock.Close())
	}
	return err
}

// Busy returns how long the oldest write in progress has taken, or 0.
func (s *Store) Busy() time.Duration { return max(s.appending.busy(), s.writing.busy()) }

// write runs one step of writing to the backend.
func (s *Store) write(step func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.attempt(&s.writing, s.path, step)
}

// attempt runs a step for the holder of w, again if need be. A step must be safe to repeat.
func (s *Store) attempt(w *writer, path string, step func() error) error {
	if err := s.failed(); err != nil {
		return err
	}
	w.began.Store(new(time.Now()))
	defer w.began.Store(nil)
	for {
		err := step()
		if err == nil {
			return nil
		}
		if syserr.Full.Has(err) {
			select {
			case <-time.After(fullDiskRetry):
				continue
			case <-s.interrupted:
			}
		}
		return s.fail(fmt.Errorf("write %s: %w", path, err))
	}
}

func (s *Store) failed() error {
	if failure := s.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (s *Store) fail(err error) error {
	s.onFail(err)
	s.failure.CompareAndSwap(nil, &err)
	return err
}

// Bounds returns the first and last index held, or zeros.
func (s *Store) Bounds() (first, last uint64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.run.empty() {
		return 0, 0
	}
	return s.run.first, s.run.last()
}

// FirstIndex implements raft.LogStore.
func (s *Store) FirstIndex() (uint64, error) {
	first, _ := s.Bounds()
	return first, nil
}

// LastIndex implements raft.LogStore.
func (s *Store) LastIndex() (uint64, error) {
	_, last := s.Bounds()
	return last, nil
}

// Bytes returns the size of the entries held that lie after one index, through another.
func (s *Store) Bytes(after, through uint64) int64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.run.end(through) - s.run.end(after)
}

// Newest returns the index at which the newest keepBytes of the log begin.
func (s *Store) Newest(keepBytes int64) uint64 {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.run.reaching(s.run.end(s.run.last()) - keepBytes)
}

// GetLog implements raft.LogStore.
func (s *Store) GetLog(index uint64, entry *raft.Log) error {
	err := s.read(index, entry)
	if err == nil || err == raft.ErrLogNotFound { //nolint:errorlint // a wrapped one is a hole in the run
		return err
	}
	// Raft panics if it cannot read an entry. The node is now cut off and applies nothing more, so
	// it is safe to hand over an empty one.
	_ = s.fail(damaged(s.path, err))
	*entry = raft.Log{Index: index, Type: raft.LogNoop}
	return nil
}

// Entry returns an entry if the log holds it. Unlike GetLog it never makes one up, and leaves damage for GetLog to report.
func (s *Store) Entry(index uint64) (entry raft.Log, held bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.run.holds(index) {
		return entry, false
	}
	if recent, ok := s.inMemory(index); ok {
		return recent, true
	}
	var stored raft.Log
	err := contain(func() error { return readEntry(s.backend, index, &stored) })
	return stored, err == nil
}

func (s *Store) read(index uint64, entry *raft.Log) (err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if !s.run.holds(index) {
		// A follower whose stale tail passes an installed snapshot looks here for the term at the
		// snapshot. Without an answer it refuses the next entry, and is sent snapshots for ever.
		if mark := s.record.Snapshot; index == mark.Index && index > 0 {
			*entry = raft.Log{Index: index, Term: mark.Term, Type: raft.LogNoop}
			return nil
		}
		return raft.ErrLogNotFound
	}
	if recent, ok := s.inMemory(index); ok {
		*entry = recent
		return nil
	}
	return contain(func() error { return readEntry(s.backend, index, entry) })
}

// inMemory returns an entry of the run, if it is cached or not yet drained. The caller holds s.mu.
func (s *Store) inMemory(index uint64) (raft.Log, bool) {
	if len(s.undrained) > 0 && index >= s.undrained[0].Index {
		return *s.undrained[index-s.undrained[0].Index], true
	}
	return s.run.cached(index)
}

// DeleteRange implements raft.LogStore. The range must include one end of the log.
func (s *Store) DeleteRange(from, through uint64) error {
	first, last := s.Bounds()
	if last == 0 || through < first || from > last {
		return nil
	}
	// A start takes from the tail file all that follows the backend's last entry. So that entry must
	// stay, unless the tail file goes first.
	if through >= last {
		s.appending.Lock()
		defer s.appending.Unlock()
		if err := s.dropTail(); err != nil {
			return err
		}
	} else if !s.isDrained(through + 1) {
		if err := s.drain(); err != nil {
			return err
		}
	}
	forgotten := false
	return s.write(func() error {
		// Readers must stop asking for the entries before they go.
		if !forgotten {
			from, through = s.forget(from, through)
			forgotten = true
		}
		if from > through {
			return nil
		}
		return contain(func() error { return deleteEntries(s.backend, from, through) })
	})
}

// forget takes a range out of the run, and returns the part of it that was there.
func (s *Store) forget(from, through uint64) (first, last uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, last = max(from, s.run.first, 1), min(through, s.run.last())
	switch {
	case first > last:
	case first == s.run.first:
		s.run.dropThrough(last)
	default:
		s.run.dropFrom(first)
	}
	return first, last
}

// Trim deletes the entries below an index, a slice at a time.
func (s *Store) Trim(below uint64) error {
	for {
		s.mu.RLock()
		done := s.run.empty() || s.run.first >= below
		through := min(s.run.reaching(s.run.base+trimSliceBytes), below-1)
		s.mu.RUnlock()
		if done {
			return s.shrink()
		}
		if err := s.DeleteRange(0, through); err != nil {
			return err
		}
	}
}
