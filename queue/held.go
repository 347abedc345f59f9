package queue

import (
	"iter"

	"github.com/tidwall/btree"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// A Load measures some messages.
type Load struct{ Count, Bytes int64 }

// Add adds so many messages of one size. A negative count takes them out.
func (l *Load) Add(count, size int64) { l.Count, l.Bytes = l.Count+count, l.Bytes+count*size }

// A Footprint is what storing a message takes, from which the cost of removing it can be told without reading it.
type Footprint struct {
	EnvelopeBytes int32
	Claims        int16
	// Indexes counts its entries in the queue's indexes.
	Indexes uint8
	// AsksJournal means that it is journalled on any queue. Shared means that others have its envelope too.
	AsksJournal, Shared bool
}

// IndexEntries returns how many a message has with these times.
func IndexEntries(due, expiresAt int64) uint8 {
	switch {
	case due != 0:
		return 2
	case expiresAt != 0:
		return 1
	}
	return 0
}

func footprintOf(m Message) Footprint {
	claims := message.ClaimBytesOf(m.Envelope) / claim.IDSize
	return Footprint{int32(len(m.Envelope)), int16(claims), IndexEntries(m.Due, m.ExpiresAt), message.AsksJournal(m.Envelope), m.Shared != 0}
}

// A hold is what must be known of a held message, so that settling many reads none.
type hold struct {
	expiresAt int64
	size      int64
	reader    *reader // nil unless it has been delivered
	footprint Footprint
	priority  uint8
	leaving   bool
	suspect   bool
	again     bool // it has come back to the line of groups before
}

// Ready measures the messages that wait for a consumer.
func (q *Queue) Ready() Load {
	return Load{q.stored.Count - q.heldLoad.Count, q.stored.Bytes - q.heldLoad.Bytes}
}

// Unacked measures the held messages, without those that are leaving.
func (q *Queue) Unacked() Load {
	return Load{q.heldLoad.Count - q.leavingLoad.Count, q.heldLoad.Bytes - q.leavingLoad.Bytes}
}

// IsHeld reports whether a message is held or leaving.
func (q *Queue) IsHeld(p Position) bool {
	_, held := q.held[p.Seq]
	return held
}

// Held yields the held and the leaving messages, in no order.
func (q *Queue) Held() iter.Seq2[Position, Footprint] {
	return func(yield func(Position, Footprint) bool) {
		for seq, h := range q.held {
			if !yield(Position{Seq: seq, Priority: h.priority}, h.footprint) {
				return
			}
		}
	}
}

// Message returns the stored message at p.
func (q *Queue) Message(p Position) (Message, bool) { return q.store.Get(q.stored, p) }

// Footprint returns that of the message at p.
func (q *Queue) Footprint(p Position) Footprint {
	h, held := q.held[p.Seq]
	if !held {
		m, _ := q.Message(p)
		h.footprint = footprintOf(m)
	}
	if q.MayHaveIndex() {
		h.footprint.Indexes += LeaveRecords
	}
	return h.footprint
}

// HeldSize returns what a held message counts as in the size of the queue.
func (q *Queue) HeldSize(p Position) int64 { return q.held[p.Seq].size }

// Hold keeps a ready message from consumers.
func (q *Queue) Hold(m Message) { q.holdFor(nil, m) }

func (q *Queue) holdFor(r *reader, m Message) {
	if r != nil {
		r.uses++
	}
	if q.held == nil {
		q.held = map[uint64]hold{}
	}
	q.held[m.Seq] = hold{
		size: m.Size, expiresAt: m.ExpiresAt, reader: r, footprint: footprintOf(m), priority: m.Priority, suspect: message.IsSuspect(m.Envelope),
		again: q.line.forget(m.Seq),
	}
	q.heldLoad.Add(1, m.Size)
	if q.requeued != nil && q.requeued.Len() > 0 {
		q.requeued.Delete(m.Position)
	}
}

// MarkLeaving records whether a command that takes the held message is under way.
func (q *Queue) MarkLeaving(p Position, leaving bool) {
	h, held := q.held[p.Seq]
	if !held || h.leaving == leaving {
		return
	}
	h.leaving = leaving
	q.held[p.Seq] = h
	if leaving {
		q.leavingLoad.Add(1, h.size)
	} else {
		q.leavingLoad.Add(-1, h.size)
	}
}

// Taken forgets a message that has left the store, and reports whether it was held.
func (q *Queue) Taken(p Position) bool {
	h, held := q.held[p.Seq]
	if held {
		delete(q.held, p.Seq)
		q.line.forgetStray(p.Seq)
		q.heldLoad.Add(-1, h.size)
		if h.leaving {
			q.leavingLoad.Add(-1, h.size)
		}
		if h.reader != nil {
			h.reader.uses--
		}
	}
	return held
}

// Requeue makes a held message ready again, in its old place.
func (q *Queue) Requeue(p Position) {
	h := q.held[p.Seq]
	if q.closed || !q.Taken(p) {
		return
	}
	// The next leader flags all that the reader 0 may have had anyway.
	if h.reader != nil && q.noteReturn(&q.marks.returned, p) && h.reader.lease != 0 {
		q.marks.stale = true
	}
	if h.reader != nil || p.Seq < q.cursor(p.Priority) {
		if q.requeued == nil {
			q.requeued = btree.NewBTreeGOptions(func(a, b Position) bool { return a.Compare(b) < 0 }, btree.Options{NoLocks: true})
		}
		q.requeued.Set(p)
	}
	q.returnToLine(p, h.again)
	q.NoteExpiry(h.expiresAt)
}
