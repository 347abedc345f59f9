package queue

import (
	"bytes"
)

// A Tx is the transaction in which queues are read and changed. It copies what it is given.
// What it returns stays valid until the transaction ends, whatever is written meanwhile.
type Tx interface {
	// Get returns nil if there is no such key, and never for an empty value.
	Get(key []byte) []byte
	Put(key, value []byte)
	// Add is Put for a key that is known to be absent.
	Add(key, value []byte)
	Delete(key []byte)
	// Scan visits in order the keys, starting at from, that share its first prefix bytes.
	// visit must not write.
	Scan(from []byte, prefix int, visit func(key, value []byte) bool)
}

// A Store reads and changes queues in a Tx. It is not safe for concurrent use.
type Store struct {
	// Shared has the envelopes of the messages that name one. The caller counts their holders.
	Shared *Shared

	tx    Tx
	key   [48]byte
	value []byte
}

// NewStore returns the queues in tx.
func NewStore(tx Tx) *Store { return &Store{Shared: NewShared(tx), tx: tx} }

// Add appends m, which is deferred if it has a Due, and gives it its sequence number.
func (s *Store) Add(q *Summary, m Message) Position { return s.AddInPlaceOf(q, m, 0) }

// AddInPlaceOf is Add for a message that replaces the one with a sequence number, which the caller is to remove.
// If it is a retry of that, it keeps its place in their group.
func (s *Store) AddInPlaceOf(q *Summary, m Message, seq uint64) Position {
	q.LastSeq++
	m.Seq = q.LastSeq
	s.insert(q, m)
	if seq != 0 && m.Due == 0 && m.Attempts > 0 && m.Arrival != 0 { // there are no arrivals before format level 2
		q.RetriedSeq = m.Seq
	}
	if q.Grouping != nil {
		s.enterIndex(q, m, seq)
	}
	return m.Position
}

func (s *Store) insert(q *Summary, m Message) {
	if m.Due != 0 {
		s.enterRun(q, m.Position)
	}
	s.tx.Add(s.messageKey(q, m.Position), s.encode(m))
	if m.Due == 0 && m.ExpiresAt != 0 {
		s.tx.Add(s.expiryKey(q, m.ExpiresAt, m.Position), nil)
	}
	q.count(m, 1)
}

// Get returns the message at p.
func (s *Store) Get(q *Summary, p Position) (Message, bool) {
	key := s.messageKey(q, p)
	value := s.tx.Get(key)
	if value == nil {
		return Message{}, false
	}
	return s.decode(key, value), true
}

// Remove takes the message at p out, and returns it.
func (s *Store) Remove(q *Summary, p Position) (Message, bool) {
	m, ok := s.Get(q, p)
	if ok {
		s.remove(q, m)
	}
	return m, ok
}

func (s *Store) remove(q *Summary, m Message) {
	s.tx.Delete(s.messageKey(q, m.Position))
	if m.Due != 0 {
		s.leaveRun(q, m.Position)
	} else if m.ExpiresAt != 0 {
		s.tx.Delete(s.expiryKey(q, m.ExpiresAt, m.Position))
	}
	q.count(m, -1)
	if q.Grouping != nil {
		s.leaveIndex(q.Grouping, m.Seq)
	}
}

// Rewrite gives the message at p an envelope of its own and a count of attempts. It keeps its place.
// It returns the message as it was.
func (s *Store) Rewrite(q *Summary, p Position, attempts int64, envelope []byte) (Message, bool) {
	old, ok := s.Get(q, p)
	if ok {
		m := old
		m.Attempts, m.Envelope, m.Shared = attempts, envelope, 0
		q.EnvelopeBytes += int64(len(envelope) - len(old.Envelope))
		s.tx.Put(s.messageKey(q, p), s.encode(m))
		if q.Grouping != nil && attempts > 0 {
			s.noteFailure(q.Grouping, p.Seq)
		}
	}
	return old, ok
}

// Recount reads all messages to set q's EnvelopeBytes.
func (s *Store) Recount(q *Summary) {
	q.EnvelopeBytes = 0
	for _, section := range [...]byte{sectionDue, sectionDeferred} {
		s.tx.Scan(s.sectionKey(q.Prefix, section), sectionBytes, func(key, value []byte) bool {
			q.EnvelopeBytes += int64(len(s.decode(key, value).Envelope))
			return true
		})
	}
}

// Due visits the due messages in order of delivery, starting at from, until visit returns false.
func (s *Store) Due(q *Summary, from Position, visit func(Message) bool) {
	from.Due = 0
	s.tx.Scan(s.messageKey(q, from), sectionBytes, func(key, value []byte) bool { return visit(s.decode(key, value)) })
}

// Expiring visits the due messages that expire, soonest first, until visit returns false. It starts at
// a time and, among those that expire just then, at a position.
func (s *Store) Expiring(q *Summary, from int64, first Position, visit func(at int64, p Position) bool) {
	if q.Expiring == 0 {
		return
	}
	s.tx.Scan(s.expiryKey(q, from, first), sectionBytes, func(key, _ []byte) bool {
		return visit(keyExpiry(key), Position{Priority: ^key[sectionBytes+8], Seq: keySeq(key)})
	})
}

// Purge empties q of all but the messages at keep, by moving those to a new key prefix. Its cost does
// not depend on how many are left behind. The caller must Reclaim the old key prefix, and must have
// dropped q's Grouping.
func (s *Store) Purge(q *Summary, newPrefix uint64, keep []Position) {
	old := *q
	*q = Summary{Prefix: newPrefix, LastSeq: old.LastSeq, RetriedSeq: old.RetriedSeq}
	for _, p := range keep {
		if m, ok := s.Remove(&old, p); ok {
			s.insert(q, m)
		}
	}
}

// Reclaim deletes about limit records, by their weights, from a key prefix that no queue uses. from is nil
// at first, and then what the last call returned. It returns nil when the key prefix is empty.
func (s *Store) Reclaim(prefix uint64, from []byte, limit int, r Releaser) []byte {
	if from == nil {
		from = s.sectionKey(prefix, 0)
	}
	var keys [][]byte
	var messages []Message
	s.tx.Scan(from, prefixBytes, func(key, value []byte) bool {
		keys, limit = append(keys, key), limit-1
		if section := key[prefixBytes]; section == sectionDue || section == sectionDeferred {
			m := s.decode(key, value)
			messages, limit = append(messages, m), limit-r.Weigh(m.Envelope)
		}
		return limit > 0
	})
	for _, key := range keys {
		s.tx.Delete(key)
	}
	for _, m := range messages {
		r.Release(m.Shared, m.Envelope)
	}
	if limit > 0 {
		return nil
	}
	return bytes.Clone(keys[len(keys)-1])
}
