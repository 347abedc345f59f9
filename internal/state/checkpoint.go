package state

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

const (
	// A checkpoint starts after this long, or sooner if this much is unwritten, or if a restart
	// would have this much log to replay.
	checkpointInterval   = time.Second
	checkpointDirtyBytes = 6 << 20
	checkpointLogBytes   = 64 << 20
	// It also starts once this much of packs has died. They can be swept only after it, and new
	// packs are faster if they overwrite their files.
	checkpointDeadPackBytes = 32 << 20
	// Past congestedBytes the leader holds back all but the lightest work. Past maxDirtyBytes Apply
	// waits, which holds up everyone: that is for a follower whose disk is slower, and for a replay.
	congestedBytes = 12 << 20
	maxDirtyBytes  = 48 << 20
)

var errClosed = errors.New("the state is closed")

// checkpoints is the part of the Machine that writes the file. Its fields need the Machine's lock.
type checkpoints struct {
	writing  sync.Mutex // held across a checkpoint, compaction or restore; taken before the Machine's lock
	room     *sync.Cond // signalled when the unwritten state has shrunk
	wanted   chan struct{}
	written  chan struct{}
	relieved chan struct{}
	failed   chan struct{}
	err      error
	stop     context.CancelFunc
	stopped  sync.WaitGroup
	closing  sync.WaitGroup // files that have been replaced; added to under writing
	path     string
	// sparseSince is when the file became mostly free pages, or zero. It needs writing, not the lock.
	sparseSince time.Time

	durable   meta // as of the last checkpoint
	logBytes  int
	unwritten atomic.Int64
	amended   bool // records have changed, though no entry has been applied
	full      bool // the last attempt found no room on the disk
	// Packs whose last blob has died: since the last checkpoint began, and before it.
	dropping, dropped []claim.PackID
	droppingBytes     int64
}

func (m *Machine) startCheckpoints() {
	c := &m.checkpoints
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	if !c.inMemory() {
		verified := m.db.Verified()
		c.stopped.Go(func() { m.keepScrubbing(ctx, verified) })
	}
	c.stopped.Go(func() {
		ticker := time.NewTicker(checkpointInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			case <-c.wanted:
			}
			began := time.Now()
			if _, err := m.Checkpoint(); errors.Is(err, kv.ErrFull) {
				m.ReleaseSpace()
				select { // every Apply asks for another attempt
				case <-ctx.Done():
				case <-ticker.C:
				}
			} else if err != nil {
				return // Failed has reported it
			}
			for more := true; more && ctx.Err() == nil; {
				more = m.compact() && len(c.wanted) == 0 && time.Since(began) < checkpointInterval
			}
		}
	})
}

func (c *checkpoints) inMemory() bool { return c.path == "" }

// Failed is closed when the file can no longer be read or written. Failure gives the cause.
// It needs no lock.
func (m *Machine) Failed() <-chan struct{} { return m.checkpoints.failed }

func (m *Machine) fail(err error) {
	if c := &m.checkpoints; c.err == nil {
		c.err = err
		close(c.failed)
		c.room.Broadcast()
	}
}

// dirty returns the bytes that wait for the next checkpoint.
func (m *Machine) dirty() int {
	if m.checkpoints.inMemory() {
		return 0
	}
	return m.db.Dirty() + m.summaryBytes
}

// Congested reports whether the checkpoints are behind. On a full disk they cannot catch up until more has been applied.
func (m *Machine) Congested() bool { return m.dirty() > congestedBytes && !m.checkpoints.full }

// Relieved is signalled when a checkpoint has taken over what was unwritten. It needs no lock.
func (m *Machine) Relieved() <-chan struct{} { return m.checkpoints.relieved }

// AwaitsCheckpoint reports whether enough is unwritten for the next checkpoint to be due, so that heavy work should wait for it.
func (m *Machine) AwaitsCheckpoint() bool {
	return m.dirty() > checkpointDirtyBytes && !m.checkpoints.full
}

// Unwritten returns about how much the file is yet to grow by for what has been applied. It needs no lock.
func (m *Machine) Unwritten() int64 { return m.checkpoints.unwritten.Load() }

func (m *Machine) scheduleCheckpoint() {
	m.checkpoints.unwritten.Store(m.db.Growth())
	if m.dirty() > checkpointDirtyBytes || m.checkpoints.logBytes > checkpointLogBytes || m.checkpoints.droppingBytes > checkpointDeadPackBytes {
		wakeup.Signal(m.checkpoints.wanted)
	}
}

// awaitRoom does not wait on a full disk. Acks must then still apply, the node must be able to stop,
// and the log can bring little more.
func (m *Machine) awaitRoom() {
	for m.dirty() > maxDirtyBytes && m.Err() == nil && !m.checkpoints.full {
		wakeup.Signal(m.checkpoints.wanted)
		m.checkpoints.room.Wait()
	}
}

// Checkpoint makes all that has been applied durable in the file, and returns its index. It takes
// the lock, but does not hold it while it writes. A full disk is the one error that may pass.
func (m *Machine) Checkpoint() (uint64, error) {
	c := &m.checkpoints
	c.writing.Lock()
	defer c.writing.Unlock()
	m.Lock()
	defer m.Unlock()
	if err := m.Err(); err != nil || m.meta.Applied == c.durable.Applied && !m.db.Unfinished() && !c.amended {
		return c.durable.Applied, err
	}
	c.amended = false
	m.storeSummaries()
	frozen, dropping, logBytes := m.meta, c.dropping, c.logBytes
	c.dropping, c.droppingBytes, c.logBytes = nil, 0, 0
	asked := m.digests.pending
	m.digests.pending = nil
	err := m.db.Freeze()
	if err == nil && (!c.inMemory() || asked != nil) {
		c.room.Broadcast()
		wakeup.Signal(c.relieved)
		m.Unlock()
		if err = m.takeDigest(asked); err == nil {
			err = m.db.Write()
		}
		m.Lock()
	}
	c.full = errors.Is(err, kv.ErrFull)
	if c.full {
		m.db.Unfreeze()
		m.digests.pending = nil // it was cut on top of changes that the file has not taken
		c.room.Broadcast()
		wakeup.Signal(c.relieved)
		c.dropping, c.logBytes = append(dropping, c.dropping...), c.logBytes+logBytes
		return c.durable.Applied, err
	}
	if err != nil {
		m.fail(err)
		return c.durable.Applied, err
	}
	m.db.Thaw()
	c.unwritten.Store(m.db.Growth())
	c.durable = frozen
	c.dropped = append(c.dropped, dropping[:min(len(dropping), maxDropped-len(c.dropped))]...)
	wakeup.Signal(c.written)
	return frozen.Applied, nil
}

// storeSummaries writes the records that change with every message, and so are not written each time.
func (m *Machine) storeSummaries() {
	for _, q := range m.changedQueues {
		q.changed = false
		if m.Level() < Level2 {
			q.Messages.EnvelopeBytes, q.Messages.RetriedSeq = 0, 0 // which that level does not store
		}
		if m.Queues[q.ID] == q {
			store(m, numberKey(tableQueue, q.ID), q)
		}
	}
	for _, j := range m.changedJournals {
		j.changed = false
		if m.Journal(j.VHost, j.Queue) == j {
			store(m, nameKey(tableJournal, j.VHost, j.Queue), j)
		}
	}
	m.storeDiscardLogs()
	m.changedQueues, m.changedJournals, m.changedLogs, m.summaryBytes = nil, nil, nil, 0
	m.storeProducers()
	m.storeHostSums(&m.blobBytes)
	m.storeHostSums(&m.producerBytes)
	store(m, metaKey, m.meta)
}

// Close writes a last checkpoint and closes the file. It takes the lock.
func (m *Machine) Close() error {
	c := &m.checkpoints
	c.stop()
	c.stopped.Wait()
	_, err := m.Checkpoint()
	if errors.Is(err, kv.ErrFull) {
		err = nil // the log has it all
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	c.closing.Wait()
	m.Lock()
	defer m.Unlock()
	m.fail(errClosed)
	return errors.Join(err, m.db.Close())
}
