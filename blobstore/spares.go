package blobstore

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/system/durable"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// sparePrefix begins the name of a spare's file, which is no object's name.
	sparePrefix = "_spare_"
	maxSpares   = 4096
	// roomShare is the part of the disk's room that spares may take.
	roomShare = 4
	// demandWindow is how long, at least, written bytes count as demand for spares. It is at most twice that.
	demandWindow = 1500 * time.Millisecond

	freeStepBytes = 4 << 20
	freeInterval  = 100 * time.Millisecond
)

// A spare is the file of a deleted object.
type spare struct {
	path   string
	size   int64
	number uint64 // spares count from 1, in the order of their renaming
}

// spares keeps the files of deleted objects for new ones to overwrite. A disk takes that at twice the
// rate of a new file, and is spared the freeing of blocks, during which other files' fsyncs wait.
//
// It keeps about as many bytes as were written in the last two seconds, and frees the rest at a gentle
// pace. A nil *spares keeps nothing.
type spares struct {
	dir     string
	room    func() int64
	arrived chan struct{}
	stop    context.CancelFunc
	freeing sync.WaitGroup

	mu    sync.Mutex // guards what follows; never held across I/O
	kept  []spare    // the oldest first
	bytes int64
	// Spares through the number renamed exist. Those through synced cannot get their old names back in a
	// power cut, so only they may be overwritten.
	renamed, synced uint64
	// The bytes written since windowBegan, and in the window before.
	windowBegan         time.Time
	written, lastWindow int64
}

// newSpares takes on the files that a crash has left, to free them.
func newSpares(dir string, room func() int64, left []string) *spares {
	ctx, stop := context.WithCancel(context.Background())
	s := &spares{dir: dir, room: room, arrived: make(chan struct{}, 1), stop: stop}
	s.freeing.Go(func() {
		for _, path := range left {
			s.free(ctx, path)
		}
		s.keepFreeing(ctx)
	})
	return s
}

// close frees all that is kept, at once.
func (s *spares) close() {
	if s == nil {
		return
	}
	s.stop()
	s.freeing.Wait()
	s.mu.Lock()
	kept := s.kept
	s.kept, s.bytes = nil, 0
	s.mu.Unlock()
	for _, each := range kept {
		_ = os.Remove(each.path) // the next start gets another chance
	}
}

// adopt takes the name away from an object's file, and keeps the file unless isRead then says that someone
// has it open. If it returns false, the file is as it was.
func (s *spares) adopt(path string, isRead func() bool) bool {
	if s == nil {
		return false
	}
	info, err := os.Lstat(path)
	if err != nil || !hasOneName(info) || !s.hasRoomFor(info.Size()) {
		return false
	}
	adopted := spare{path: filepath.Join(s.dir, sparePrefix+rand.Text()), size: info.Size()}
	if os.Rename(path, adopted.path) != nil {
		return false
	}
	if isRead() {
		_ = os.Remove(adopted.path) // the next start gets another chance
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.renamed++
	adopted.number = s.renamed
	s.kept, s.bytes = append(s.kept, adopted), s.bytes+adopted.size
	wakeup.Signal(s.arrived)
	return true
}

func (s *spares) hasRoomFor(bytes int64) bool {
	room := s.room()
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.kept) < maxSpares && s.bytes+bytes <= room/roomShare
}

// take opens the spare that best fits an object of about some size, or returns nil. It passes over
// those that would lose more than half, since the commit would wait for their blocks to be freed.
func (s *spares) take(sizeHint int64) (file *os.File, size int64) {
	if s == nil || sizeHint < 0 {
		return nil, 0
	}
	misfit := func(size int64) int64 { return max(size-sizeHint, sizeHint-size) }
	s.mu.Lock()
	best := -1
	for i, each := range s.kept {
		usable := each.number <= s.synced && each.size/2 <= sizeHint
		if usable && (best < 0 || misfit(each.size) < misfit(s.kept[best].size)) {
			best = i
		}
	}
	if best < 0 {
		s.mu.Unlock()
		return nil, 0
	}
	taken := s.remove(best)
	s.mu.Unlock()
	file, err := os.OpenFile(taken.path, os.O_WRONLY, 0)
	if err != nil {
		_ = os.Remove(taken.path) // a new file will do
		return nil, 0
	}
	return file, taken.size
}

// remove needs s.mu.
func (s *spares) remove(i int) spare {
	removed := s.kept[i]
	s.kept, s.bytes = slices.Delete(s.kept, i, i+1), s.bytes-removed.size
	return removed
}

// noteWritten counts a new object as demand. It returns the number of the last spare so far.
func (s *spares) noteWritten(size int64) (last uint64) {
	if s == nil {
		return 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.demand()
	s.written += size
	return s.renamed
}

// noteSynced is told that the folder has been synced since the spare with a number was made.
func (s *spares) noteSynced(last uint64) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.synced = max(s.synced, last)
}

// demand returns the bytes written lately. It needs s.mu.
func (s *spares) demand() int64 {
	switch age := time.Since(s.windowBegan); {
	case age >= 2*demandWindow:
		s.windowBegan, s.written, s.lastWindow = time.Now(), 0, 0
	case age >= demandWindow:
		s.windowBegan, s.written, s.lastWindow = s.windowBegan.Add(demandWindow), 0, s.written
	}
	return s.written + s.lastWindow
}

func (s *spares) keepFreeing(ctx context.Context) {
	for ctx.Err() == nil {
		path, anyKept := s.surplus()
		switch {
		case path != "":
			s.free(ctx, path)
		case anyKept:
			wakeup.Sleep(ctx, freeInterval)
		default:
			select {
			case <-s.arrived:
			case <-ctx.Done():
			}
		}
	}
}

// surplus gives up the oldest spare, if there are more than are wanted or than the disk has room for.
func (s *spares) surplus() (path string, anyKept bool) {
	room := s.room()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.kept) > 0 && s.bytes >= min(s.demand(), room/roomShare) {
		return s.remove(0).path, true
	}
	return "", len(s.kept) > 0
}

// free removes a file. Unless the disk is short of room, it leaves the disk to others for half of the time.
func (s *spares) free(ctx context.Context, path string) {
	info, err := os.Lstat(path)
	gently := err == nil && hasOneName(info) && s.hasRoomFor(info.Size()) && ctx.Err() == nil
	if gently && info.Size() > freeStepBytes {
		if file, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
			durable.FreeSlowly(ctx, file, info.Size(), freeStepBytes)
			_ = file.Close() // nothing in it counts
		}
	}
	began := time.Now()
	_ = os.Remove(path) // the next start gets another chance
	if gently {
		wakeup.Sleep(ctx, time.Since(began))
	}
}
