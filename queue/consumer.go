package queue

import (
	"container/heap"
	"errors"
	"slices"
	"sort"
)

// A Receiver is the way to a consumer: its channel and its connection, which have limits of their own.
type Receiver interface {
	// Credit returns how many more deliveries those limits allow.
	Credit() int
	// HasRoom reports whether a delivery can be sent now. If not, the receiver has the consumer woken when one can.
	HasRoom() bool
	// Reserve counts a delivery that has been decided against the limits. It will add about so many bytes to the link.
	Reserve(bytes int)
}

// A Connection is what queues know of a client's connection. All of its consumers share one.
type Connection struct {
	// ID is higher for each later connection.
	ID uint64
	// Lease is that of the node which has it, or 0 if it cannot outlast the leader.
	Lease uint64
	// FrameMax is the size of the largest frame that the client takes, or 0 for any.
	FrameMax int
	// Transient means that it lasts for one request, so its loss casts no suspicion.
	Transient bool

	unacked   int
	tryingFor *Queue // which keeps it for a suspect
}

// Unacked counts the deliveries that the connection has yet to settle.
func (c *Connection) Unacked() int { return c.unacked }

// A Consumer takes from a queue or follows a journal. Each basic.get is one too.
type Consumer struct {
	Receiver   Receiver
	Connection *Connection

	Priority         int64
	NoAck, Exclusive bool
	// Prefetch limits its unacknowledged deliveries, unless it is 0.
	Prefetch int
	// Since orders the consumers of a queue by their arrival, through any number of leaders.
	Since uint64
	// Resting means that it is to get nothing new. A single active one makes way.
	Resting bool
	// Cancelled is set before it is unsubscribed. A queue drops all such consumers in one pass.
	Cancelled bool

	queue    *Queue
	reader   *reader
	unacked  int
	delisted bool
	turn     uint64
	hungryAt int // its index in the queue's heap, or -1
}

// Unacked counts the deliveries that the consumer has yet to settle.
func (c *Consumer) Unacked() int { return c.unacked }

func (c *Consumer) credit() int {
	if c.Prefetch > 0 && !c.NoAck {
		return max(0, min(c.Receiver.Credit(), c.Prefetch-c.unacked))
	}
	return max(0, c.Receiver.Credit())
}

// CanTake reports whether c can be given a message now.
func (c *Consumer) CanTake() bool {
	return !c.Resting && (c.Prefetch == 0 || c.NoAck || c.unacked < c.Prefetch) && !c.isKeptByTrial() && c.Receiver.HasRoom()
}

// Charge counts a delivery to c, with an envelope and a body of these sizes, and returns what it has reserved.
// A body that is in a pack takes no memory, but counts for something, so that a slow consumer cannot hoard such bodies.
func (c *Consumer) Charge(envelopeBytes int, bodyBytes int64) (linkBytes int) {
	if !c.NoAck {
		c.unacked++
		c.Connection.unacked++
	}
	linkBytes = envelopeBytes
	if bodyBytes > int64(envelopeBytes) {
		linkBytes += PackedBodyWeight(bodyBytes)
	}
	c.Receiver.Reserve(linkBytes)
	return linkBytes
}

// PackedBodyWeight returns the bytes that a body in a pack counts as while it waits for its client.
func PackedBodyWeight(size int64) int { return int(min(size/4, 64<<10)) }

// Settle undoes a Charge, for the message with this sequence number or for a journal's entry. It returns
// the id of a queue that waits for the connection to empty and must be tended, or 0.
func (c *Consumer) Settle(seq uint64) (tend uint64) {
	c.unacked--
	c.Connection.unacked--
	q := c.Connection.tryingFor
	if q == nil {
		return 0
	}
	q.trials.over = q.trials.over || q == c.queue && seq == q.trials.seq
	return q.id
}

// ErrExclusive refuses a consumer that would share a queue with an exclusive one.
var ErrExclusive = errors.New("in exclusive use")

// Subscribe adds a consumer. It gets nothing until it is woken.
func (q *Queue) Subscribe(c *Consumer) error {
	if len(q.consumers) > 0 && (c.Exclusive || q.consumers[0].Exclusive) {
		return ErrExclusive
	}
	q.lastTurn++
	q.join(c)
	c.turn, c.hungryAt = q.lastTurn, -1
	at := sort.Search(len(q.consumers), func(i int) bool { return q.consumers[i].Since > c.Since })
	q.consumers, q.foremost, q.returnBy = slices.Insert(q.consumers, at, c), nil, 0
	return nil
}

// Unsubscribe drops a consumer that has been cancelled. What it holds stays held. It reports whether
// that has left the queue with no consumer.
func (q *Queue) Unsubscribe(c *Consumer, now int64) (wasLast bool) {
	if c.hungryAt >= 0 {
		heap.Remove(&q.hungry, c.hungryAt)
	}
	c.reader.uses--
	if q.active == c {
		q.active = nil
	}
	if c.delisted {
		return false
	}
	q.consumers = slices.DeleteFunc(q.consumers, func(other *Consumer) bool {
		other.delisted = other.Cancelled
		return other.delisted
	})
	q.foremost, q.lastUsed = nil, now
	return len(q.consumers) == 0
}

// Rest sets whether a subscriber is Resting.
func (q *Queue) Rest(c *Consumer, resting bool) { c.Resting, q.foremost = resting, nil }

// Wake says that a consumer may be able to take a message again.
func (q *Queue) Wake(c *Consumer) {
	if c.hungryAt < 0 {
		heap.Push(&q.hungry, c)
	}
}

// Consumers returns them in order of arrival. The caller must not change the slice.
func (q *Queue) Consumers() []*Consumer { return q.consumers }

// HasIdleConsumer reports whether a consumer is waiting for a message.
func (q *Queue) HasIdleConsumer() bool {
	return len(q.hungry) > 0 || len(q.consumers) > 0 && q.Ready().Count == 0
}
