package queue

import (
	"cmp"
	"slices"
)

// A reader is a node, as far as its clients consume from one queue. It goes by its lease, and a node that
// has none, whose clients cannot outlast their leader, by 0.
//
// A reader is absent from the start of a term, or from the loss of its link, until it has reported what its
// consumers hold or its lease has ended. Meanwhile the messages that it may hold are in doubt: they are
// given only to those who reclaim them. Newer ones go on after reportMillis, which is enough for a node that is up.
type reader struct {
	lease uint64
	// uses counts its consumers and the messages that they hold. idleAt is when that was found to be 0.
	uses   int
	idleAt int64
	// recorded means that an effect has named it, and stored that the state does. Only then does it get messages.
	recorded, stored bool
	absent           bool
	mayHold          uint64 // the newest message that it may hold, while it is absent
}

const reportMillis = 500

// doubt is how a queue stands with its absent readers.
type doubt struct {
	readers int
	upTo    uint64
	// until is when newer messages stop waiting for those in doubt.
	until int64
}

func (q *Queue) inherit(offered uint64, record *Record, now int64) {
	q.marks = redeliveryMarks{delivered: min(offered, q.stored.LastSeq), offered: offered, offering: offered}
	if record == nil { // it is from before there were any
		q.marks.floor = q.marks.delivered
		return
	}
	q.marks.floor, q.marks.returned = record.Floor, returnMarks{slices.Clone(record.Returned), record.InLine}
	q.marks.inherited = q.marks.returned.clone()
	for _, lease := range record.Readers {
		q.readers = append(q.readers, &reader{lease: lease, recorded: true, stored: true})
		q.Absent(lease, now)
	}
}

func (q *Queue) readerOf(lease uint64) *reader {
	for _, r := range q.readers {
		if r.lease == lease {
			return r
		}
	}
	return nil
}

// join makes c one of its reader's uses.
func (q *Queue) join(c *Consumer) {
	c.queue, c.reader = q, q.readerOf(c.Connection.Lease)
	if c.reader == nil {
		c.reader = &reader{lease: c.Connection.Lease}
		q.readers = append(q.readers, c.reader)
	}
	c.reader.uses++
	c.reader.idleAt = 0
}

// dropIdleReaders keeps the death of a node from casting doubt on a queue that it no longer reads.
func (r *round) dropIdleReaders() {
	r.readers = slices.DeleteFunc(r.readers, func(reader *reader) bool {
		if reader.uses > 0 || reader.absent {
			return false
		}
		reader.idleAt = cmp.Or(reader.idleAt, r.Now)
		if due := reader.idleAt + idleOfferMillis; due > r.Now {
			r.wakeAt(due)
			return false
		}
		dropped := r.marks.storing == 0 // or OfferStored could take it for a later reader with its lease
		r.marks.stale = r.marks.stale || dropped
		return dropped
	})
}

// Readers yields their leases.
func (q *Queue) Readers() []uint64 {
	var leases []uint64
	for _, r := range q.readers {
		leases = append(leases, r.lease)
	}
	return leases
}

// Absent says that a node is out of reach, and reports whether it reads the queue.
func (q *Queue) Absent(lease uint64, now int64) bool {
	r := q.readerOf(lease)
	if r == nil || r.absent {
		return r != nil
	}
	r.absent, r.mayHold = true, q.marks.delivered
	q.doubt = doubt{q.doubt.readers + 1, max(q.doubt.upTo, r.mayHold), max(q.doubt.until, now+reportMillis)}
	q.marks.inherited = q.marks.returned.clone() // what it held may have been handed back before
	for priority := range q.cursors {
		q.cursors[priority] = max(q.cursors[priority], q.doubt.upTo+1)
	}
	return true
}

// Restarted says that an absent node has started again, and is to be lost within so many milliseconds. If no
// newer message has gone out yet, they wait for that too. So a crash of all nodes leaves the order as it was.
func (q *Queue) Restarted(lease uint64, now, withinMillis int64) {
	if r := q.readerOf(lease); r != nil && r.absent && q.AwaitsReports(now) {
		q.doubt.until = max(q.doubt.until, now+withinMillis+reportMillis)
	}
}

// Reported says that an absent node's consumers have reclaimed all that they hold, and reports whether it reads the queue.
func (q *Queue) Reported(lease uint64) bool {
	r := q.readerOf(lease)
	if r == nil || !r.absent {
		return r != nil
	}
	r.absent = false
	q.doubt.readers--
	if q.doubt.readers == 0 {
		q.doubt = doubt{}
		clear(q.cursors)
		clear(q.line.cursors)
		q.line.unblockAll()
	}
	return true
}

// Lost says that an absent node will never report, and reports whether it read the queue. What it may
// have held is ready again, and flagged.
func (q *Queue) Lost(lease uint64) bool {
	r := q.readerOf(lease)
	if r == nil {
		return false
	}
	if r.absent {
		q.marks.floor = max(q.marks.floor, r.mayHold)
		q.Reported(lease)
	}
	q.readers = slices.DeleteFunc(q.readers, func(other *reader) bool { return other == r })
	// Every leader takes the reader 0 for lost, so that need not be stored for each queue at each start.
	q.marks.stale = q.marks.stale || lease != 0
	return true
}

// InDoubt reports whether a reader is absent. The counts of ready and held messages are not true meanwhile.
func (q *Queue) InDoubt() bool { return q.doubt.readers > 0 }

// AwaitsReports reports whether the doubt is so fresh that even the readers which are up may be yet to report.
func (q *Queue) AwaitsReports(now int64) bool { return q.InDoubt() && now < q.doubt.until }

// Reclaim gives c a message in doubt that it says it holds, and reports whether it has. attempts is the
// count with which the message was delivered: with another, its failure has been recorded since.
// c need not be a subscriber, and is not charged.
func (q *Queue) Reclaim(c *Consumer, p Position, attempts int64) bool {
	if p.Seq > q.doubt.upTo || p.Due != 0 || q.IsHeld(p) {
		return false
	}
	m, ok := q.Message(p)
	if !ok || m.Attempts != attempts {
		return false
	}
	q.join(c)
	q.holdFor(c.reader, m)
	q.line.strays.noteReclaimed(m.Position)
	c.reader.uses--
	if q.settings.SingleActive && !c.Cancelled {
		q.active = c
	}
	return true
}

// Disown forgets that a message is held, since its reader is absent and will say if it is.
func (q *Queue) Disown(p Position) {
	if h := q.held[p.Seq]; h.reader == nil || !h.reader.absent {
		q.Requeue(p)
		return
	}
	q.NoteExpiry(q.held[p.Seq].expiresAt)
	q.Taken(p)
}

// WasHandedBack says that a reader has handed a message back to a leader which may not have recorded that.
func (q *Queue) WasHandedBack(p Position) {
	q.noteReturn(&q.marks.inherited, p)
	q.marks.stale = q.noteReturn(&q.marks.returned, p) || q.marks.stale
}
