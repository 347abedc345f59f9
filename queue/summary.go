package queue

import (
	"cmp"
	"math"
	"slices"
)

// A Summary counts the messages of one queue. The caller stores it, and [Store] keeps it true.
// Times are Unix milliseconds.
type Summary struct {
	// Prefix is the number that begins each of the queue's keys. No two queues ever share one.
	Prefix uint64 `cbor:"1,keyasint"`
	// LastSeq is the highest sequence number given so far.
	LastSeq uint64 `cbor:"2,keyasint"`
	// Count and Bytes measure the messages that are due.
	Count int64 `cbor:"3,keyasint"`
	Bytes int64 `cbor:"4,keyasint"`
	// Deferred and DeferredBytes measure the others. None of them is due before NextDue.
	Deferred      int64 `cbor:"5,keyasint"`
	DeferredBytes int64 `cbor:"6,keyasint"`
	NextDue       int64 `cbor:"7,keyasint"`
	// Expiring counts the due messages that have an expiry of their own.
	Expiring int64 `cbor:"8,keyasint"`
	// Levels lists the priorities that have due messages, highest first.
	Levels []Level `cbor:"9,keyasint"`
	// EnvelopeBytes measures the envelopes of all messages, shared or not.
	EnvelopeBytes int64 `cbor:"10,keyasint,omitempty"`
	// Grouping is nil unless the queue has an index of groups.
	Grouping *Grouping `cbor:"20,keyasint,omitempty"`
	// RetriedSeq is that of the latest retry to have become due. It stands behind messages that arrived after it.
	RetriedSeq uint64 `cbor:"21,keyasint,omitempty"`
}

// A Level is the due messages of one priority.
type Level struct {
	Priority uint8  `cbor:"1,keyasint"`
	Count    int64  `cbor:"2,keyasint"`
	LastSeq  uint64 `cbor:"3,keyasint"` // no message of the level has a higher one
}

// A Position names a message in its queue, and is never given to another.
type Position struct {
	Due      int64 // 0 unless the message is deferred
	Seq      uint64
	Priority uint8
}

// First comes before the position of every due message.
var First = Position{Priority: math.MaxUint8}

// Compare orders positions as they are delivered.
func (p Position) Compare(o Position) int {
	if p.Due != 0 || o.Due != 0 {
		return cmp.Or(cmp.Compare(p.Due, o.Due), cmp.Compare(p.Seq, o.Seq))
	}
	return cmp.Or(cmp.Compare(o.Priority, p.Priority), cmp.Compare(p.Seq, o.Seq))
}

// A Message is an envelope with its standing in one queue.
type Message struct {
	Position
	ArrivedAt int64 // when it joined the due or the deferred messages
	ExpiresAt int64 // 0 for never
	Attempts  int64 // that have failed
	Size      int64 // as the queue counts it, which may be more than the body
	Envelope  []byte
	// Shared is the id of the envelope, if it is stored once for several queues, and else 0. Such a
	// message may be added with no ArrivedAt, and then has that of its envelope.
	Shared uint64
	// Arrival orders the messages of all queues by when they came to the broker. It is 0 if that is not known.
	Arrival uint64
}

// count adds m to the summary if by is 1, and takes it out if by is -1.
func (q *Summary) count(m Message, by int64) {
	q.EnvelopeBytes += by * int64(len(m.Envelope))
	if m.Due != 0 {
		if by > 0 && (q.Deferred == 0 || m.Due < q.NextDue) {
			q.NextDue = m.Due
		}
		q.Deferred += by
		q.DeferredBytes += by * m.Size
		return
	}
	q.Count += by
	q.Bytes += by * m.Size
	if m.ExpiresAt != 0 {
		q.Expiring += by
	}
	i, found := slices.BinarySearchFunc(q.Levels, m.Priority, func(l Level, p uint8) int { return cmp.Compare(p, l.Priority) })
	if !found {
		q.Levels = slices.Insert(q.Levels, i, Level{Priority: m.Priority})
	}
	level := &q.Levels[i]
	level.Count += by
	level.LastSeq = max(level.LastSeq, m.Seq)
	if level.Count == 0 {
		q.Levels = slices.Delete(q.Levels, i, i+1)
	}
}
