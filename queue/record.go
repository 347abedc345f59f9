package queue

import (
	"cmp"
	"encoding/binary"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A key is 'q', the key prefix, a section and the section's own fields, all big-endian:
//
//	due       ^priority, seq
//	deferred  run, time, seq
//	heads     time, seq
//	expiry    time, ^priority, seq
const (
	table = 'q'

	sectionDeferred = 'd'
	sectionExpiry   = 'e'
	sectionHeads    = 'h'
	sectionDue      = 'm'

	prefixBytes  = 1 + 8
	sectionBytes = prefixBytes + 1
	runPrefix    = sectionBytes + 8
)

func (s *Store) sectionKey(prefix uint64, section byte) []byte {
	return append(binary.BigEndian.AppendUint64(append(s.key[:0], table), prefix), section)
}

func appendOrder(key []byte, p Position) []byte {
	return binary.BigEndian.AppendUint64(append(key, ^p.Priority), p.Seq)
}

func (s *Store) messageKey(q *Summary, p Position) []byte {
	if p.Due == 0 {
		return appendOrder(s.sectionKey(q.Prefix, sectionDue), p)
	}
	return s.deferredKey(q, p.Seq>>runBits, p)
}

func appendDue(key []byte, p Position) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(key, uint64(p.Due)), p.Seq)
}

func (s *Store) deferredKey(q *Summary, run uint64, p Position) []byte {
	return appendDue(binary.BigEndian.AppendUint64(s.sectionKey(q.Prefix, sectionDeferred), run), p)
}

func (s *Store) headKey(q *Summary, p Position) []byte {
	return appendDue(s.sectionKey(q.Prefix, sectionHeads), p)
}

func (s *Store) expiryKey(q *Summary, at int64, p Position) []byte {
	return appendOrder(binary.BigEndian.AppendUint64(s.sectionKey(q.Prefix, sectionExpiry), uint64(at)), p)
}

// keyDue returns the time in the key of a deferred message or a head.
func keyDue(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[len(key)-16:])) }

// keyExpiry returns the time in a key of the expiry section.
func keyExpiry(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[sectionBytes:])) }

// keySeq returns the sequence number with which every key ends.
func keySeq(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// encode marks a shared envelope by a negative size, and has its id in its place. Negative attempts
// say that an Arrival follows them.
func (s *Store) encode(m Message) []byte {
	s.value = varint.AppendInts(append(s.value[:0], m.Priority), m.ArrivedAt, m.ExpiresAt)
	if m.Arrival != 0 {
		s.value = varint.AppendUint(varint.AppendInts(s.value, ^m.Attempts), m.Arrival)
	} else {
		s.value = varint.AppendInts(s.value, m.Attempts)
	}
	if m.Shared != 0 {
		s.value = varint.AppendUint(varint.AppendInts(s.value, ^m.Size), m.Shared)
	} else {
		s.value = append(varint.AppendInts(s.value, m.Size), m.Envelope...)
	}
	return s.value
}

// decode trusts its input, which the Tx has verified.
func (s *Store) decode(key, value []byte) Message {
	r := varint.NewReader(value)
	m := Message{Position: Position{Seq: keySeq(key), Priority: r.Byte()}}
	m.ArrivedAt, m.ExpiresAt, m.Attempts = r.Int(), r.Int(), r.Int()
	if m.Attempts < 0 {
		m.Attempts, m.Arrival = ^m.Attempts, r.Uint()
	}
	m.Size = r.Int()
	if m.Size < 0 {
		m.Size, m.Shared = ^m.Size, r.Uint()
		arrivedAt, envelope := s.Shared.Get(m.Shared)
		m.ArrivedAt, m.Envelope = cmp.Or(m.ArrivedAt, arrivedAt), envelope
	} else {
		m.Envelope = r.Rest()
	}
	if key[prefixBytes] == sectionDeferred {
		m.Due = keyDue(key)
	}
	return m
}
