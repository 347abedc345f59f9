package queue

import (
	"encoding/binary"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// An envelope that goes to several queues is stored once, under an id, and each message or journal
// entry that has it holds that id. The count of those has a key of its own, so that taking one of
// them does not write the envelope again.
const (
	tableShared  = 'm'
	tableHolders = 'n'
)

// Shared reads and changes the shared envelopes in a Tx.
type Shared struct {
	tx  Tx
	key [1 + 8]byte
}

// NewShared returns the shared envelopes in tx.
func NewShared(tx Tx) *Shared { return &Shared{tx: tx} }

func (s *Shared) keyOf(table byte, id uint64) []byte {
	return binary.BigEndian.AppendUint64(append(s.key[:0], table), id)
}

// Add stores an envelope under a new id, for so many holders. The time of its arrival is stored once too.
func (s *Shared) Add(id uint64, arrivedAt int64, envelope []byte, holders int64) {
	s.tx.Add(s.keyOf(tableShared, id), append(varint.AppendInts(nil, arrivedAt), envelope...))
	s.tx.Add(s.keyOf(tableHolders, id), varint.AppendInts(nil, holders))
}

// Get returns what Add was given.
func (s *Shared) Get(id uint64) (arrivedAt int64, envelope []byte) {
	r := varint.NewReader(s.tx.Get(s.keyOf(tableShared, id)))
	arrivedAt = r.Int()
	return arrivedAt, r.Rest()
}

// Drop ends one holder's use of an envelope, and reports whether that was the last. The id 0 stands
// for an envelope that is its holder's own.
func (s *Shared) Drop(id uint64) (last bool) {
	if id == 0 {
		return true
	}
	r := varint.NewReader(s.tx.Get(s.keyOf(tableHolders, id)))
	if left := r.Int() - 1; left > 0 {
		s.tx.Put(s.keyOf(tableHolders, id), varint.AppendInts(nil, left))
		return false
	}
	s.tx.Delete(s.keyOf(tableHolders, id))
	s.tx.Delete(s.keyOf(tableShared, id))
	return true
}

// A Releaser is told of the envelopes that a slice of cleaning up removes.
type Releaser interface {
	// Weigh returns how many records, beside its own, letting an envelope go counts as.
	Weigh(envelope []byte) int
	// Release is called for each holder that goes. shared is the envelope's id, or 0.
	Release(shared uint64, envelope []byte)
}
