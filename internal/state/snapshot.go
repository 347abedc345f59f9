package state

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// scrubInterval is how often the whole file is verified.
const scrubInterval = 6 * time.Hour

// pin returns the last checkpoint, with its meta record. It takes the lock.
func (m *Machine) pin() (*kv.Snapshot, meta, error) {
	m.checkpoints.writing.Lock()
	defer m.checkpoints.writing.Unlock()
	return m.pinBetweenCheckpoints()
}

func (m *Machine) pinBetweenCheckpoints() (*kv.Snapshot, meta, error) {
	c := &m.checkpoints
	m.Lock()
	defer m.Unlock()
	if err := m.Err(); err != nil {
		return nil, meta{}, err
	}
	pinned := c.durable
	if c.inMemory() {
		m.storeSummaries()
		pinned = m.meta
	}
	snapshot, err := m.db.Snapshot()
	return snapshot, pinned, err
}

// noteDamage stops the machine if err, which it returns, says that the file is damaged. It takes the lock.
func (m *Machine) noteDamage(err error) error {
	if errors.Is(err, kv.ErrDamaged) {
		m.Lock()
		defer m.Unlock()
		m.fail(err)
	}
	return err
}

// keepScrubbing finds the damage that no read meets, while a peer or a backup still has a good copy.
func (m *Machine) keepScrubbing(ctx context.Context, verified bool) {
	for ; ; verified = true {
		if verified {
			select {
			case <-ctx.Done():
				return
			case <-time.After(scrubInterval):
			}
		}
		snapshot, _, err := m.pin()
		if err == nil {
			err = snapshot.Each(func(_, _ []byte) error { return ctx.Err() })
			snapshot.Close()
		}
		_ = m.noteDamage(err) // any other failure is met again by whoever needs the file
	}
}

// Snapshot returns the last checkpoint as a stream, with its index and size. It takes the lock.
func (m *Machine) Snapshot() (index uint64, size int64, data io.ReadCloser, err error) {
	snapshot, pinned, err := m.pin()
	if err != nil {
		return 0, 0, nil, err
	}
	if size, err = snapshot.StreamSize(); err != nil {
		snapshot.Close()
		return 0, 0, nil, m.noteDamage(err)
	}
	r, w := io.Pipe()
	stream := &snapshotStream{PipeReader: r}
	stream.writer.Go(func() {
		defer snapshot.Close()
		w.CloseWithError(m.noteDamage(snapshot.Stream(w)))
	})
	return pinned.Applied, size, stream, nil
}

// A Backup is all that had been applied at one moment.
type Backup struct {
	Index, Term uint64
	// Bytes is about the size of the stream.
	Bytes int64
	Packs []claim.Pack

	m        *Machine
	snapshot *kv.Snapshot
}

// Backup begins a backup, which the caller must Close. hold is called for each of its packs before
// the sweeper can learn that the pack has died since. It takes the lock.
func (m *Machine) Backup(hold func(claim.PackID)) (*Backup, error) {
	if _, err := m.Checkpoint(); err != nil {
		return nil, err
	}
	m.checkpoints.writing.Lock() // which Retired needs
	defer m.checkpoints.writing.Unlock()
	snapshot, pinned, err := m.pinBetweenCheckpoints()
	if err != nil {
		return nil, err
	}
	b := &Backup{Index: pinned.Applied, Term: pinned.Term, m: m, snapshot: snapshot}
	b.Bytes, _ = m.db.Usage()
	if err := snapshot.Scan([]byte{tablePack}, func(key, value []byte) { b.Packs = append(b.Packs, decodePack(key, value)) }); err != nil {
		snapshot.Close()
		return nil, m.noteDamage(err)
	}
	for _, pack := range b.Packs {
		hold(pack.ID)
	}
	return b, nil
}

// Stream writes the state in the form that Restore reads. It needs no lock.
func (b *Backup) Stream(w io.Writer) error { return b.m.noteDamage(b.snapshot.Stream(w)) }

// Close lets the state's file reuse what the backup held. It may be called again.
func (b *Backup) Close() { b.snapshot.Close() }

type snapshotStream struct {
	*io.PipeReader
	writer sync.WaitGroup
}

func (s *snapshotStream) Close() error {
	defer s.writer.Wait()
	return s.PipeReader.Close()
}

// Restore replaces the state with a snapshot's. If the snapshot is bad, the old state stays. It takes the lock.
func (m *Machine) Restore(data io.Reader) error {
	c := &m.checkpoints
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := m.Failure(); err != nil {
		return err
	}
	received, err := m.db.Receive(data, func(key, value []byte) error {
		if bytes.Equal(key, metaKey) {
			return checkFormat("the snapshot", value)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return m.replace(received, func() error {
		m.digests.forget()
		c.dropping, c.logBytes = nil, 0
		c.room.Broadcast()
		wakeup.Signal(c.written)
		return m.load()
	})
}

// Failure is Err for a caller that does not hold the lock.
func (m *Machine) Failure() error {
	m.Lock()
	defer m.Unlock()
	return m.Err()
}

// replace switches files, and runs then under the same hold of the lock.
func (m *Machine) replace(r *kv.Replacement, then func() error) error {
	m.Lock()
	closeOld, err := m.db.Replace(r)
	if err == nil {
		// Freeing a large file takes seconds, which checkpoints need not wait for.
		m.checkpoints.closing.Go(closeOld)
		err = then()
	}
	if err != nil {
		m.fail(err)
	}
	m.Unlock()
	return err
}
