package engine

import "github.com/cloakroom-mq/cloakroom/internal/state"

// An auto-delete queue goes with its last consumer. Consumers that are lost with a leader have not
// left, so the next leader gives them returnMillis to come back. A queue that never had one stays.
const returnMillis = 60_000

// needsConsumerNoted reports whether the state has yet to learn that q has had a consumer, and needs to.
func (q *liveQueue) needsConsumerNoted() bool {
	return q.AutoDelete && q.Owner == 0 && !q.HadConsumer
}

// findQueueToConsume is findQueue for a new consumer, which the next leader is sure to know of.
func (s *Session) findQueueToConsume(name string) (*liveQueue, error) {
	for {
		q, err := s.findQueue(name, permitRead)
		if err != nil || !q.needsConsumerNoted() {
			return q, err
		}
		if _, err := s.e.execute(&state.Offer{Queue: q.ID, Seq: q.marks.offering, Consumer: true}); err != nil {
			return nil, err
		}
	}
}

// expectConsumers starts the wait for the consumers that an earlier leader may have had.
func (q *liveQueue) expectConsumers() {
	if q.AutoDelete {
		q.returnBy = q.e.now() + returnMillis
	}
}

// deleteIfForsaken returns when to look again, or never. Deferred messages keep the queue, as they do
// when its last consumer leaves.
func (q *liveQueue) deleteIfForsaken(now int64) int64 {
	switch {
	case q.returnBy == 0:
		return never
	case q.returnBy > now:
		return q.returnBy
	}
	q.returnBy = 0
	if q.HadConsumer && len(q.consumers) == 0 && q.Messages.Deferred == 0 && !q.doomed() {
		q.e.config.Logger.Info("deleting an auto-delete queue whose consumers have not come back", "vhost", q.VHost, "queue", q.Name)
		q.doom(nil)
	}
	return never
}
