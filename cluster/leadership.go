package cluster

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// A Leadership is one term in which this node leads. While it lasts, the commands given to Apply are
// exactly those appended to it, in order and with no gap. Once it has ended, a prefix of the commands
// not yet applied may still be, and the rest never will.
//
// That holds because an entry is proposed only when the one before it has committed, because each
// entry carries the term of its proposer, and because any failure ends the Leadership.
type Leadership struct {
	term uint64
	wake chan struct{}
	done chan struct{}
	end  func()
	heir atomic.Pointer[Member] // set before the end, by a hand-over

	mu       sync.Mutex
	open     []byte    // the entry being filled
	full     [][]byte  // entries that go before it
	wanted   bool      // Commit was called for something not yet proposed
	proposed time.Time // when the uncommitted entry was proposed; zero if there is none
}

func newLeadership(term uint64) *Leadership {
	l := &Leadership{term: term, open: beginEntry(nil, term), wake: make(chan struct{}, 1), done: make(chan struct{})}
	l.end = sync.OnceFunc(func() { close(l.done) })
	return l
}

// Term returns the Raft term, which no other Leadership of the cluster has.
func (l *Leadership) Term() uint64 { return l.term }

// Done is closed when the Leadership ends, which is before another leader's entry or a snapshot
// reaches the state machine.
func (l *Leadership) Done() <-chan struct{} { return l.done }

// Resign ends the Leadership and starts an election, which this node wins only if no other soon does.
func (l *Leadership) Resign() { l.end() }

// Append copies a command of up to 64 MiB into the next entry. It never blocks, so the
// caller must bound how much it has appended that is not yet applied.
func (l *Leadership) Append(command []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if isClosed(l.done) {
		return
	}
	if len(l.open)+binary.MaxVarintLen32+len(command) > entryBytes && len(l.open) > entryHeaderBytes {
		l.full = append(l.full, l.takeOpen())
	}
	l.open = appendCommand(l.open, command)
}

// Commit asks for all that is appended to be proposed. It never blocks.
func (l *Leadership) Commit() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.wanted = len(l.open) > entryHeaderBytes
	l.wakeIfDue()
}

func (l *Leadership) wakeIfDue() {
	if l.wanted && l.proposed.IsZero() {
		wakeup.Signal(l.wake)
	}
}

// takeOpen returns the open entry for good, since Raft and the state machine keep it. A small one is
// copied out, so that it pins little memory and the buffer need not grow again.
func (l *Leadership) takeOpen() []byte {
	entry := l.open
	if len(entry) < entryBytes*3/4 {
		entry = bytes.Clone(entry)
	} else {
		l.open = make([]byte, 0, entryBytes)
	}
	l.open = beginEntry(l.open, l.term)
	return entry
}

// next returns the entry to propose now, or nil.
func (l *Leadership) next() (entry []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.wanted || !l.proposed.IsZero() {
		return nil
	}
	l.proposed = time.Now()
	if len(l.full) == 0 {
		l.wanted = false
		return l.takeOpen()
	}
	entry, l.full[0] = l.full[0], nil
	l.full = l.full[1:]
	return entry
}

// committed is called as the Apply of the proposed entry begins, so that it overlaps the next fsync.
func (l *Leadership) committed() (took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	took, l.proposed = time.Since(l.proposed), time.Time{}
	l.wakeIfDue()
	return took
}

// propose feeds Raft until the Leadership ends, and returns when its last future is answered.
func (l *Leadership) propose(r *raft.Raft) {
	futures := make(chan raft.Future, 2) // one entry being applied, and one being written
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for future := range futures {
			if future.Error() != nil {
				l.end()
			}
		}
	})
	defer watcher.Wait()
	defer close(futures)
	for {
		select {
		case <-l.wake:
			if entry := l.next(); entry != nil {
				futures <- r.Apply(entry, 0)
			}
		case <-l.done:
			return
		}
	}
}
