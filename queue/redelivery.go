package queue

import (
	"maps"
)

// offerAhead is how many messages one offer covers. A crash may flag that many as redelivered that were not.
const offerAhead = 8192

// redeliveryMarks let a queue flag each message that may have been delivered before, although deliveries
// are not logged. The state holds one number for the queue, its offer, which the leader keeps ahead of what
// it delivers. The next leader must take every message up to that number to have been delivered.
//
// The marks are sequence numbers:
//
//	─────────── inherited ─────────── delivered ─────────── offered ─────────── offering ──▶
//	 flagged as         sent in this          may be sent           waits for an
//	 redelivered        term                  at once               offer to commit
type redeliveryMarks struct {
	inherited uint64 // the newest message that an earlier leader may have delivered
	delivered uint64 // the newest that any leader has delivered, as far as this one knows
	offered   uint64 // the offer in the state
	offering  uint64 // what that will be once all proposals have been applied
}

func inheritMarks(offered, lastSeq uint64) redeliveryMarks {
	inherited := min(offered, lastSeq)
	return redeliveryMarks{inherited: inherited, delivered: inherited, offered: offered, offering: offered}
}

// offer reports whether the message with this sequence number may be delivered yet. It renews the offer
// once half of it is used, so that a steady flow never waits for the commit.
func (r *round) offer(seq uint64) bool {
	if seq+offerAhead/2 > r.marks.offering {
		r.marks.offering = seq + offerAhead
		r.add(Effect{Kind: Offer, Seq: r.marks.offering})
	}
	return seq <= r.marks.offered
}

// OfferStored says that an Offer has been.
func (q *Queue) OfferStored(seq uint64) { q.marks.offered = seq }

// Offering returns what the stored offer will be once all effects have been carried out.
func (q *Queue) Offering() uint64 { return q.marks.offering }

func (q *Queue) canWithdrawOffer() bool {
	return q.marks.offered == q.marks.offering && q.marks.offered > q.marks.delivered
}

// WithdrawOffer records exactly what has been delivered, so that a restart flags nothing else.
func (q *Queue) WithdrawOffer(effects []Effect) []Effect {
	if !q.canWithdrawOffer() {
		return effects
	}
	q.marks.offered, q.marks.offering = q.marks.delivered, q.marks.delivered
	return append(effects, Effect{Kind: WithdrawOffer, Seq: q.marks.delivered})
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
