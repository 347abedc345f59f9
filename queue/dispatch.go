package queue

import (
	"container/heap"

	"github.com/cloakroom-mq/cloakroom/internal/message"
)

// dispatch reports false if a consumer is waiting for an offer to be stored.
func (r *round) dispatch() (offered bool) {
	if n := len(r.consumers); n > 0 && (r.marks.offering <= r.marks.delivered || !r.consumers[n-1].reader.recorded) {
		r.offer(r.marks.delivered+1, r.consumers[n-1]) // so that the first message need not wait for it
	}
	if r.Ready().Count == 0 || r.nextConsumer() == nil {
		return true
	}
	offered = true
	r.eachInLine(func(m Message, again bool) verdict {
		c := r.nextConsumer()
		switch {
		case c == nil || r.full:
			return enough
		case r.isExpired(m):
			return r.drop(m, message.Expired)
		}
		if !c.fits(m) {
			wider, exists := r.widerConsumer(m)
			if !exists {
				return r.parkTooWide(m, c)
			}
			c = wider
		}
		if c != nil && !r.offer(m.Seq, c) {
			offered = false
			return enough
		}
		if c != nil && message.IsSuspect(m.Envelope) {
			c = r.judgeOf(m, c)
		}
		if c == nil {
			return enough
		}
		r.deliver(c, m, again)
		r.lastTurn++
		c.turn = r.lastTurn
		if len(r.hungry) > 1 && c.hungryAt >= 0 {
			heap.Fix(&r.hungry, c.hungryAt)
		}
		return picked
	})
	return offered
}

func (r *round) deliver(c *Consumer, m Message, again bool) {
	r.holdFor(c.reader, m)
	r.marks.delivered = max(r.marks.delivered, m.Seq)
	redelivered := again || r.isFlagged(m)
	if redelivered {
		r.noteRedelivery(m)
	}
	r.add(Effect{Kind: Deliver, Consumer: c, Message: m, Redelivered: redelivered, At: r.Now, LinkBytes: c.Charge(len(m.Envelope), m.Size)})
}

// An Answer is what a Get comes to.
type Answer int

// The answers.
const (
	// Pending means that the effects must be carried out and stored before there is one.
	Pending Answer = iota
	Got
	Empty
)

// BeginGet keeps the queue in use until EndGet.
func (q *Queue) BeginGet(c *Consumer, now int64) {
	q.join(c)
	q.getters++
	if q.returnBy != 0 { // a client that polls has come back too, for as long as it does
		q.ExpectConsumers(now)
	}
}

// EndGet ends a BeginGet.
func (q *Queue) EndGet(c *Consumer, now int64) {
	c.reader.uses--
	q.getters--
	q.lastUsed = now
}

// Get delivers the first ready message to c, which is no subscriber. It fails if that does not fit c's frames.
func (q *Queue) Get(c *Consumer, conditions Conditions, effects []Effect) (_ []Effect, answer Answer, err error) {
	if q.paused {
		return effects, Empty, nil
	}
	if q.suspended > 0 || q.AwaitsReports(conditions.Now) {
		return effects, Pending, nil
	}
	r := round{Queue: q, Conditions: conditions, effects: effects, wake: Never}
	r.promote()
	heldBack := q.eachInLine(func(m Message, again bool) verdict {
		switch {
		case answer == Got:
		case r.isExpired(m):
			if r.lacksRoomToDrop(m) { // which may last, and this client may be the one to end it
				answer = Empty
			}
			q.line.droppedSeq = m.Seq
			return r.drop(m, message.Expired)
		case !r.offer(m.Seq, c):
		case !c.fits(m):
			answer, err = Empty, c.Connection.TooWide(message.Decode(m.Envelope).Properties)
		case !r.mayGet(m, c):
			answer = Empty
		default:
			answer = Got
			r.deliver(c, m, again)
			return picked
		}
		return enough
	})
	if due := q.stored.Deferred > 0 && q.stored.NextDue <= r.Now; answer == Pending && (q.Ready().Count == 0 || heldBack) && !due {
		answer = Empty
	}
	return r.end(), answer, err
}
