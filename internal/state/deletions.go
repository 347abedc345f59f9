package state

import (
	"crypto/sha256"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// The state remembers what users have deleted, so that a client which reconnects can tell that from what
// has expired or been lost. A ring of slots bounds the memory: each deletion pushes out the oldest.
const (
	tableDeletionSlot = 'y'
	tableDeletion     = 'z'

	deletionSlots = 1 << 18
	// deletionRecords are a deletion, its slot, and the one that it pushes out.
	deletionRecords = 3
)

// A Subject is a hash that stands for a virtual host, a queue, an exchange or a binding, by its names.
type Subject [16]byte

func subjectOf(key []byte) Subject {
	sum := sha256.Sum256(key)
	return Subject(sum[:])
}

// VHostSubject stands for a virtual host.
func VHostSubject(name string) Subject { return subjectOf(nameKey(tableVHost, name)) }

// QueueSubject stands for a queue.
func QueueSubject(vhost, name string) Subject { return subjectOf(nameKey(tableQueue, vhost, name)) }

// ExchangeSubject stands for an exchange.
func ExchangeSubject(vhost, name string) Subject {
	return subjectOf(nameKey(tableExchange, vhost, name))
}

// Subject stands for b.
func (b *Binding) Subject() Subject { return subjectOf(bindingKey(b.VHost, b.Edge())) }

func deletionKey(s Subject) []byte { return append([]byte{tableDeletion}, s[:]...) }

// deletion returns zeros if none is remembered.
func (m *Machine) deletion(s Subject) (at int64, number uint64) {
	r := varint.NewReader(m.db.Get(deletionKey(s)))
	return r.Int(), r.Uint()
}

// DeletedAt returns when a user last deleted any of the subjects, or 0.
func (m *Machine) DeletedAt(subjects ...Subject) (latest int64) {
	for _, s := range subjects {
		at, _ := m.deletion(s)
		latest = max(latest, at)
	}
	return latest
}

// RememberedDeletions returns how many slots are in use.
func (m *Machine) RememberedDeletions() int64 { return int64(min(m.meta.Deletions, deletionSlots)) }

func (m *Machine) rememberDeletion(s Subject) {
	m.meta.Deletions++
	slot := numberKey(tableDeletionSlot, m.meta.Deletions%deletionSlots)
	if oldest := m.db.Get(slot); oldest != nil {
		if _, number := m.deletion(Subject(oldest)); number == m.meta.Deletions-deletionSlots { // else it has a later slot too
			m.db.Delete(deletionKey(Subject(oldest)))
		}
	}
	at := max(m.now, m.DeletedAt(s)+1) // it must rise, whatever the leaders' clocks do
	m.db.Put(slot, s[:])
	m.db.Put(deletionKey(s), varint.AppendUint(varint.AppendInts(nil, at), m.meta.Deletions))
}
