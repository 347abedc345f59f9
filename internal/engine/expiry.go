package engine

import (
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Each method here that returns a time returns the next at which it has work, or never.

const (
	// graceMillis lets a message whose time to live is shorter than a commit, such as 0, reach a
	// consumer that was already waiting.
	graceMillis = 1000
	// idleOfferMillis is how long an unused offer stands.
	idleOfferMillis = 1000
)

func (q *liveQueue) promote(now int64) int64 {
	switch {
	case q.Messages.Deferred == 0 || q.promoting:
		return never
	case q.Messages.NextDue > now:
		return q.Messages.NextDue
	case !q.e.takeTurn(q):
		return never
	}
	q.promoting = true
	q.e.propose(q.e.m.NextPromotion(q.Queue, now), op{bulk: true, done: func(*state.Result) { q.promoting, q.lastUsed = false, q.e.now() }})
	return never
}

func (q *liveQueue) noteExpiry(at int64) {
	if at != 0 {
		q.expiryFrom = min(q.expiryFrom, at)
	}
}

func (q *liveQueue) queueExpiry(m queue.Message) int64 {
	if q.settings.MessageTTL == settings.None {
		return never
	}
	return m.ArrivedAt + q.settings.MessageTTL
}

// isExpired reports whether it is too late to deliver m.
func (q *liveQueue) isExpired(m queue.Message, now int64) bool {
	at := q.queueExpiry(m)
	if m.ExpiresAt != 0 {
		at = min(at, m.ExpiresAt)
	}
	if at > now {
		return false
	}
	if m.Seq <= q.tendedSeq || now-at >= graceMillis {
		return true
	}
	// It has only just become due. A retry that was woken to expire gets no grace, nor does a named moment.
	return m.ExpiresAt != 0 && m.ExpiresAt <= now && (m.Attempts > 0 || message.Decode(m.Envelope).Deadline)
}

// expire drops the ready messages whose time is up. The queue's TTL needs no index, because within
// a priority messages stand in order of arrival.
func (q *liveQueue) expire(now int64) int64 {
	next := int64(never)
	if q.settings.MessageTTL != settings.None && q.ready() > 0 {
		q.eachReady(func(m queue.Message, _ bool) verdict {
			if at := q.queueExpiry(m); at > now {
				next = min(next, at)
				return nextLevel
			}
			return q.drop(m, message.Expired)
		})
	}
	if q.expiryFrom <= now {
		from := q.expiryFrom
		q.expiryFrom = never
		q.e.m.Messages.Expiring(&q.Messages, from, func(at int64, p queue.Position) bool {
			if at <= now {
				m, ok := q.e.m.Messages.Get(&q.Messages, p)
				if !ok || q.isHeld(p) || q.drop(m, message.Expired) == picked {
					return true
				}
			}
			q.expiryFrom = at
			return false
		})
	}
	if q.expiryFrom > now { // else the queue waits its turn, and needs no alarm
		next = min(next, q.expiryFrom)
	}
	return next
}

// lacksRoomToDrop reports whether m's dead letter would be a further copy that the disk cannot take.
func (q *liveQueue) lacksRoomToDrop(m queue.Message) bool {
	return m.Shared != 0 && q.settings.DeadLetterExchange != nil && !q.e.mayUnshare()
}

// drop dead-letters or discards a ready message, unless too much such work is under way already.
func (q *liveQueue) drop(m queue.Message, reason message.Reason) verdict {
	if q.lacksRoomToDrop(m) {
		q.e.wakeAt(q, q.e.now()+tickMillis)
		return enough
	}
	if !q.e.takeTurn(q) {
		return enough
	}
	q.hold(m)
	q.reject(m.Position, reason, nil)
	return picked
}

// idle does what is due for a queue with no consumer: it withdraws the offer, and heeds x-expires.
func (q *liveQueue) idle(now int64) int64 {
	next := int64(never)
	if len(q.consumers)+q.getters > 0 || q.doomed() {
		return next
	}
	if at := q.lastUsed + idleOfferMillis; at <= now {
		q.withdrawOffer()
	} else if q.canWithdrawOffer() {
		next = at
	}
	if q.settings.Expires != settings.None && q.Messages.Deferred == 0 {
		if at := q.lastUsed + q.settings.Expires; at > now {
			return min(next, at)
		}
		q.doom(nil)
	}
	return next
}
