package state

import (
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
)

// tableLease has a record for each lease.
const tableLease = 'K'

// A Lease lets the sessions of one run of one node outlast a leader. While it lasts, what they hold
// stays theirs, and so do their exclusive queues. The leader ends it when the node has been silent for too long.
type Lease struct {
	ID   uint64 `cbor:"1,keyasint"`
	Node string `cbor:"2,keyasint"`
}

// OwnerID names a session, by its node's lease and that node's own count. A session that cannot
// outlast its leader has the lease 0.
func OwnerID(lease uint64, session uint32) uint64 { return lease<<32 | uint64(session) }

// LeaseOf returns the lease in an OwnerID.
func LeaseOf(owner uint64) uint64 { return owner >> 32 }

// A SetLease ends the lease End or, if that is 0, grants Node a new one. The result's Count is its id.
type SetLease struct {
	Node string `cbor:"1,keyasint,omitempty"`
	End  uint64 `cbor:"2,keyasint,omitempty"`
}

func (*SetLease) kind() kind { return kindSetLease }

func (c *SetLease) apply(m *Machine) error {
	if c.End != 0 {
		delete(m.Leases, c.End)
		m.db.Delete(numberKey(tableLease, c.End))
		return nil
	}
	m.meta.LastLease++
	lease := Lease{ID: m.meta.LastLease, Node: c.Node}
	m.Leases[lease.ID], m.result.Count = lease, int64(lease.ID)
	store(m, numberKey(tableLease, lease.ID), lease)
	return nil
}

// A slot is a producer that a node lends to one channel after another, to number the publishes of clients
// that number none themselves. Such a client knows nothing of resends, so its order must hold through them.

// SlotID returns the id of a slot. It starts with an empty name, which no user has.
func SlotID(name []byte) []byte { return nameKey(tableProducer, "", string(name))[1:] }

// ErrOvertaken refuses the resend of a publish that was not stored the first time, while a later one was.
var ErrOvertaken = refusal.Errorf(refusal.Exhausted, "the publish was refused just before the leader changed")

func isSlot(id []byte) bool { return id[0] == 0 && !IsSequence(id) && !IsCarrier(id) }

func (m *Machine) isOvertaken(producerID []byte, n uint64) bool {
	if !isSlot(producerID) {
		return false
	}
	p := m.producer(producerID)
	return p != nil && n < p.Last
}
