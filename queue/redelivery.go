package queue

import (
	"maps"
	"slices"
)

// offerAhead is how many messages one offer covers. A crash may flag that many as redelivered that were not.
const offerAhead = 8192

// A Record is what is stored beside a queue's offer, so that the next leader flags no more than it must.
type Record struct {
	// Readers are the leases of the nodes whose clients may hold messages up to the offer.
	Readers []uint64 `cbor:"1,keyasint,omitempty"`
	// Floor flags every message up to it. It is the doubt that dead readers have left.
	Floor uint64 `cbor:"2,keyasint,omitempty"`
	// Returned flags, for each priority, the messages up to the newest that has been handed back.
	Returned []uint64 `cbor:"3,keyasint,omitempty"`
	// InLine does the same in a queue with groups.
	InLine *LineMarks `cbor:"4,keyasint,omitempty"`
}

// redeliveryMarks let a queue flag each message that may have been delivered before, although deliveries
// are not logged. The state holds one number for the queue, its offer, which the leader keeps ahead of what
// it delivers. If a reader dies unheard, every message up to that number must be taken to have been delivered.
//
// The marks are sequence numbers:
//
//	─────────── floor ─────────── delivered ─────────── offered ─────────── offering ──▶
//	 flagged as        sent in this          may be sent          waits for an
//	 redelivered       term                  at once              offer to be stored
type redeliveryMarks struct {
	floor     uint64 // the newest message that a dead reader may have had
	delivered uint64 // the newest that any leader has delivered, as far as this one knows
	offered   uint64 // the offer in the state
	offering  uint64 // what that will be once all effects have been stored
	// returned is that of the Record. inherited is the part of it that the tree of requeued messages does not know.
	returned, inherited returnMarks

	storing int  // effects that are under way
	stale   bool // the Record has changed since the last of them
}

func (q *Queue) isFlagged(m Message) bool {
	return m.Attempts > 0 || m.Due == 0 && (m.Seq <= q.marks.floor || q.mayHaveReturned(&q.marks.inherited, m.Position))
}

// offer reports whether c may be given the message with this sequence number yet. It renews the offer
// once half of it is used, so that a steady flow never waits for the commit.
func (r *round) offer(seq uint64, c *Consumer) bool {
	if seq+offerAhead/2 > r.marks.offering {
		r.marks.offering = seq + offerAhead
		r.add(r.record(Offer))
	} else if !c.reader.recorded {
		r.add(r.record(Offer))
	}
	return seq <= r.marks.offered && c.reader.stored
}

func (q *Queue) record(kind EffectKind) Effect {
	record := &Record{Floor: q.marks.floor, Returned: slices.Clone(q.marks.returned.seqs), InLine: q.marks.returned.inLine}
	for _, reader := range q.readers {
		reader.recorded, record.Readers = true, append(record.Readers, reader.lease)
	}
	q.marks.storing++
	q.marks.stale = false
	return Effect{Kind: kind, Seq: q.marks.offering, Record: record}
}

// OfferStored says that an Offer or a Note has been.
func (q *Queue) OfferStored(seq uint64, record *Record) {
	q.marks.offered = min(seq, q.marks.offering)
	q.marks.storing--
	for _, reader := range q.readers {
		reader.stored = reader.stored || slices.Contains(record.Readers, reader.lease)
	}
}

// Offering returns what the stored offer will be once all effects have been carried out.
func (q *Queue) Offering() uint64 { return q.marks.offering }

func (q *Queue) canWithdrawOffer() bool {
	return q.marks.storing == 0 && q.marks.offered > q.marks.delivered
}

// WithdrawOffer records exactly what has been delivered, so that the next leader doubts nothing else.
func (q *Queue) WithdrawOffer(effects []Effect) []Effect {
	if !q.canWithdrawOffer() {
		return effects
	}
	q.marks.offered, q.marks.offering = q.marks.delivered, q.marks.delivered
	return append(effects, q.record(Note))
}

// watchedRedeliveries bounds the messages of one queue whose redeliveries are counted.
const watchedRedeliveries = 256

// noteRedelivery counts for operators, also where the queue keeps no count of attempts.
func (q *Queue) noteRedelivery(m Message) {
	if q.redeliveries == nil {
		q.redeliveries = map[Position]int64{}
	}
	if count, known := q.redeliveries[m.Position]; known || len(q.redeliveries) < watchedRedeliveries {
		q.redeliveries[m.Position] = max(count+1, m.Attempts)
	}
}

// RedeliveredAtLeast returns the messages that have been so often, in no order. It forgets those that are gone.
func (q *Queue) RedeliveredAtLeast(times int64) (looping []Position) {
	maps.DeleteFunc(q.redeliveries, func(p Position, count int64) bool {
		_, exists := q.Message(p)
		if exists && count >= times && q.StateOf(p) != Leaving {
			looping = append(looping, p)
		}
		return !exists
	})
	if len(q.redeliveries) == 0 {
		q.redeliveries = nil
	}
	return looping
}
