package queue

import (
	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// graceMillis lets a message whose time to live is shorter than a commit, such as 0, reach a
// consumer that was already waiting.
const graceMillis = 1000

func (r *round) promote() {
	switch {
	case r.stored.Deferred == 0 || r.promoting || !r.mayPromote():
	case r.stored.NextDue > r.Now:
		r.wakeAt(r.stored.NextDue)
	case r.hasTurn():
		r.promoting = true
		r.add(Effect{Kind: Promote})
	}
}

// Promoted says that a Promote has been stored.
func (q *Queue) Promoted(now int64) { q.promoting, q.lastUsed = false, now }

// NoteExpiry says that a message has become ready which expires then, or never if that is 0.
func (q *Queue) NoteExpiry(at int64) {
	if at != 0 && at <= q.expiryFrom {
		q.expiryFrom, q.expiryFirst = at, First
	}
}

func (q *Queue) queueExpiry(m Message) int64 {
	if q.settings.MessageTTL == None {
		return Never
	}
	return m.ArrivedAt + q.settings.MessageTTL
}

// isExpired reports whether it is too late to deliver m.
func (r *round) isExpired(m Message) bool {
	at := r.queueExpiry(m)
	if m.ExpiresAt != 0 {
		at = min(at, m.ExpiresAt)
	}
	if at > r.Now {
		return false
	}
	if m.Seq <= r.tendedSeq || r.Now-at >= graceMillis {
		return true
	}
	// It has only just become due. A retry that was woken to expire gets no grace, nor does a named moment.
	return m.ExpiresAt != 0 && m.ExpiresAt <= r.Now && (m.Attempts > 0 || message.Decode(m.Envelope).Deadline)
}

// expire drops the ready messages whose time is up. The queue's TTL needs no index, because within
// a priority messages stand in order of arrival.
func (r *round) expire() {
	if r.settings.MessageTTL != None && r.Ready().Count > 0 {
		r.eachReady(func(m Message, _ bool) verdict {
			if at := r.queueExpiry(m); at > r.Now {
				r.wakeAt(at)
				return nextLevel
			}
			return r.drop(m, message.Expired)
		})
	}
	if r.expiryFrom <= r.Now {
		from := r.expiryFrom
		r.expiryFrom = Never
		r.store.Expiring(r.stored, from, r.expiryFirst, func(at int64, p Position) bool {
			if at <= r.Now {
				m, ok := r.Message(p)
				if !ok || r.IsHeld(p) || r.drop(m, message.Expired) == picked {
					return true
				}
			}
			r.expiryFrom, r.expiryFirst = at, p
			return false
		})
	}
	if r.expiryFrom > r.Now { // else the queue waits its turn, and needs no timer
		r.wakeAt(r.expiryFrom)
	}
}

// lacksRoomToDrop reports whether m's dead letter would be a further copy that the disk cannot take.
func (r *round) lacksRoomToDrop(m Message) bool {
	return m.Shared != 0 && r.settings.DeadLetterExchange != nil && !r.MayCopy
}

// drop dead-letters or discards a ready message, unless too much such work is under way already.
func (r *round) drop(m Message, reason message.Reason) verdict {
	if r.lacksRoomToDrop(m) {
		r.wakeAt(r.Now + diskRetryMillis)
		return enough
	}
	if !r.hasTurn() {
		return enough
	}
	r.Hold(m)
	r.add(Effect{Kind: Drop, Message: m, Reason: reason})
	r.discards++
	r.full = r.full || r.discards == maxDiscards || r.settings.DeadLetterExchange != nil
	return picked
}
