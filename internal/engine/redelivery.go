package engine

import "github.com/cloakroom-mq/cloakroom/internal/state"

// offerAhead is how many messages one offer covers. A crash may flag that many as redelivered that were not.
const offerAhead = 8192

// redeliveryMarks let a queue flag each message that may have been delivered before, although deliveries
// are not logged. The state holds one number for the queue, its offer, which the leader keeps ahead of what
// it delivers. The next leader must take every message up to that number to have been delivered.
//
// The marks are sequence numbers, and belong to the engine's lock:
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

func inheritMarks(stored *state.Queue) redeliveryMarks {
	inherited := min(stored.Offered, stored.Messages.LastSeq)
	return redeliveryMarks{inherited: inherited, delivered: inherited, offered: stored.Offered, offering: stored.Offered}
}

// offer reports whether the message with this sequence number may be delivered yet. It renews the offer
// once half of it is used, so that a steady flow never waits for the commit.
func (q *liveQueue) offer(seq uint64) bool {
	if seq+offerAhead/2 > q.marks.offering {
		next := seq + offerAhead
		q.marks.offering = next
		q.e.propose(&state.Offer{Queue: q.ID, Seq: next}, op{done: func(*state.Result) { q.marks.offered = next }})
	}
	return seq <= q.marks.offered
}

func (q *liveQueue) canWithdrawOffer() bool {
	return q.marks.offered == q.marks.offering && q.marks.offered > q.marks.delivered
}

// withdrawOffer records exactly what has been delivered, so that a restart flags nothing else.
func (q *liveQueue) withdrawOffer() {
	if q.canWithdrawOffer() {
		q.marks.offered, q.marks.offering = q.marks.delivered, q.marks.delivered
		q.e.proposeLazily(&state.Offer{Queue: q.ID, Seq: q.marks.delivered}, op{})
	}
}
