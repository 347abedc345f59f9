package state

import (
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
	"github.com/cloakroom-mq/cloakroom/internal/system/wakeup"
)

// A digest is the count of all records and the sum of their checksums, as they stand after one entry.
// Replicas that have applied the same entries have the same digest, whenever each made its checkpoints.
//
// That asks two things of every record. What Apply keeps only in memory must be written by storeSummaries,
// to the same bytes whether or not a checkpoint or a restart came between. And a field that a later level
// adds must be left out while it is zero, since builds on both sides of that level write the record.

// keptDigests is how many digests a replica remembers, for peers that apply the same entries later.
const keptDigests = 16

// A Compare has every replica take the digest of its state at the end of this entry. It changes nothing.
type Compare struct{}

func (*Compare) kind() kind { return kindCompare }

func (*Compare) apply(m *Machine) error {
	m.digests.asked = true
	return nil
}

// digests is the part of the Machine that answers Compare. All but taken needs the Machine's lock.
type digests struct {
	asked   bool // by the entry being applied
	pending *cut // for the next checkpoint to add up
	taken   atomic.Pointer[map[uint64]uint64]
}

// A cut is the state after one entry.
type cut struct {
	kv.Cut
	index uint64
}

func (m *Machine) cut() *cut {
	m.storeSummaries()
	return &cut{m.db.Cut(), m.meta.Applied}
}

// cutIfAsked ends an entry. The adding up is left to the checkpoint, which works without the lock.
func (m *Machine) cutIfAsked() {
	if d := &m.digests; d.asked {
		d.asked, d.pending = false, m.cut()
		wakeup.Signal(m.checkpoints.wanted)
	}
}

// takeDigest runs without the lock, between a checkpoint's Freeze and its Write.
func (m *Machine) takeDigest(at *cut) error {
	if at == nil {
		return nil
	}
	digest, err := m.db.Tally(at.Cut)
	if err != nil {
		return err
	}
	taken := map[uint64]uint64{at.index: digest}
	maps.Copy(taken, m.Digests())
	if len(taken) > keptDigests {
		delete(taken, slices.Min(slices.Collect(maps.Keys(taken))))
	}
	m.digests.taken.Store(&taken)
	return nil
}

// forget is for a state that has been replaced.
func (d *digests) forget() {
	d.pending = nil
	d.taken.Store(nil)
}

// Digests returns the latest digests that Compare has asked for, by the index of their entries. One may
// be left out if the next came before its checkpoint. It needs no lock, and the map must not be changed.
func (m *Machine) Digests() map[uint64]uint64 {
	if taken := m.digests.taken.Load(); taken != nil {
		return *taken
	}
	return nil
}

// Digest returns the digest of the state as it is now, with the index of its last entry. It is what a
// Compare in that entry gives. It takes the lock.
func (m *Machine) Digest() (index, digest uint64, err error) {
	m.checkpoints.writing.Lock()
	defer m.checkpoints.writing.Unlock()
	m.Lock()
	now, err := m.cut(), m.Err()
	m.Unlock()
	if err != nil {
		return 0, 0, err
	}
	digest, err = m.db.Tally(now.Cut)
	return now.index, digest, m.noteDamage(err)
}
