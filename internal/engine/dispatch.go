package engine

import (
	"container/heap"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// tend gives consumers what they can take, and then enforces the queue's times and limits.
func (q *liveQueue) tend() {
	if q.gone || q.paused > 0 {
		return
	}
	now := q.e.now()
	wake := q.promote(now)
	if q.dispatch(now) {
		q.tendedSeq = q.Messages.LastSeq
		wake = min(wake, q.expire(now))
		q.dropOverflow()
	}
	q.e.wakeAt(q, min(wake, q.reviewTrial(now), q.idle(now), q.deleteIfForsaken(now)))
}

// dispatch reports false if a consumer is waiting for an offer to commit.
func (q *liveQueue) dispatch(now int64) bool {
	if q.ready() == 0 || q.nextConsumer() == nil {
		return true
	}
	offered := true
	q.eachReady(func(m queue.Message, again bool) verdict {
		c := q.nextConsumer()
		switch {
		case c == nil:
			return enough
		case q.isExpired(m, now):
			return q.drop(m, message.Expired)
		case !q.offer(m.Seq):
			offered = false
			return enough
		}
		if !c.fits(m) {
			wider, exists := q.widerConsumer(m)
			if !exists {
				return q.parkTooWide(m, c)
			}
			c = wider
		}
		if c != nil && message.IsSuspect(m.Envelope) {
			c = q.judgeOf(m, c, now)
		}
		if c == nil {
			return enough
		}
		q.deliver(c, m, again, now)
		q.lastTurn++
		c.turn = q.lastTurn
		if len(q.hungry) > 1 && c.hungryAt >= 0 {
			heap.Fix(&q.hungry, c.hungryAt)
		}
		return picked
	})
	return offered
}

// deliver holds m and sends it to c.
func (q *liveQueue) deliver(c *consumer, m queue.Message, again bool, now int64) {
	q.hold(m)
	q.marks.delivered = max(q.marks.delivered, m.Seq)
	redelivered := again || m.Attempts > 0 || m.Seq <= q.marks.inherited
	q.e.watch.events.countDelivery(c)
	q.count(func(n *Counters) {
		n.Delivered++
		if redelivered {
			n.Redelivered++
		}
	})
	if redelivered {
		q.noteRedelivery(m)
	}
	envelope := message.Decode(m.Envelope)
	c.send(delivery{queue: q, position: m.Position, at: now}, &envelope, redelivered)
}

// nextConsumer returns the consumer whose turn it is, of those that can take a message.
func (q *liveQueue) nextConsumer() *consumer {
	if q.settings.SingleActive {
		if c := q.activeConsumer(); c != nil && c.canTake() {
			return c
		}
		return nil
	}
	for len(q.hungry) > 0 {
		if c := q.hungry[0]; c.canTake() {
			return c
		}
		heap.Pop(&q.hungry)
	}
	return nil
}

// activeConsumer returns the single active consumer. It returns nil while that one finishes what
// it has, in order to make way for one of higher priority.
func (q *liveQueue) activeConsumer() *consumer {
	best := q.foremostConsumer()
	if q.active != nil && q.active != best && q.active.unacked > 0 {
		return nil
	}
	q.active = best
	return best
}

// foremostConsumer returns the oldest of those with the highest priority. It is asked for every
// message, so the answer is kept until the consumers change.
func (q *liveQueue) foremostConsumer() *consumer {
	if q.foremost != nil {
		return q.foremost
	}
	for _, c := range q.consumers {
		if q.foremost == nil || c.settings.Priority > q.foremost.settings.Priority {
			q.foremost = c
		}
	}
	return q.foremost
}

// credit returns about how many messages the consumers could take at once.
func (q *liveQueue) credit() int64 {
	const maxCredit, maxConsumers = 1000, 16
	first := q.nextConsumer()
	if first == nil {
		return 0
	}
	credit := first.credit()
	if !q.settings.SingleActive {
		for _, c := range q.hungry[1:min(len(q.hungry), maxConsumers)] {
			credit += c.credit()
		}
	}
	return int64(min(credit, maxCredit))
}

// A consumerHeap holds the consumers that may be able to take a message: by priority, then by who
// has waited longest. One that turns out to be full leaves until it is woken.
type consumerHeap []*consumer

func (h *consumerHeap) Len() int { return len(*h) }

func (h *consumerHeap) Less(i, j int) bool { return (*h)[i].goesBefore((*h)[j]) }

func (c *consumer) goesBefore(other *consumer) bool {
	if c.settings.Priority != other.settings.Priority {
		return c.settings.Priority > other.settings.Priority
	}
	return c.turn < other.turn
}

func (h *consumerHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].hungryAt, s[j].hungryAt = i, j
}

func (h *consumerHeap) Push(item any) {
	c, _ := item.(*consumer)
	c.hungryAt, *h = len(*h), append(*h, c)
}

func (h *consumerHeap) Pop() any {
	s := *h
	c := s[len(s)-1]
	c.hungryAt, s[len(s)-1], *h = -1, nil, s[:len(s)-1]
	return c
}
