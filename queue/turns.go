package queue

import (
	"container/heap"
)

// nextConsumer returns the consumer whose turn it is, of those that can take a message.
func (q *Queue) nextConsumer() *Consumer {
	if q.paused {
		return nil
	}
	if q.settings.SingleActive {
		if c := q.activeConsumer(); c != nil && c.CanTake() {
			return c
		}
		return nil
	}
	for len(q.hungry) > 0 {
		if c := q.hungry[0]; c.CanTake() {
			return c
		}
		heap.Pop(&q.hungry)
	}
	return nil
}

// activeConsumer returns the single active consumer. It returns nil while that one finishes what
// it has, in order to make way for one of higher priority.
func (q *Queue) activeConsumer() *Consumer {
	best := q.foremostConsumer()
	if q.active != nil && q.active != best && q.active.unacked > 0 {
		return nil
	}
	q.active = best
	return best
}

// SingleActive returns the single active consumer, if the queue has one, and changes nothing.
func (q *Queue) SingleActive() *Consumer {
	if !q.settings.SingleActive {
		return nil
	}
	if q.active != nil && q.active.unacked > 0 {
		return q.active
	}
	return q.foremostConsumer()
}

// foremostConsumer returns the oldest of those with the highest priority. It is asked for every
// message, so the answer is kept until the consumers change.
func (q *Queue) foremostConsumer() *Consumer {
	if q.foremost != nil {
		return q.foremost
	}
	for _, c := range q.consumers {
		if !c.Resting && (q.foremost == nil || c.Priority > q.foremost.Priority) {
			q.foremost = c
		}
	}
	return q.foremost
}

// credit returns about how many messages the consumers could take at once.
func (q *Queue) credit() int64 {
	const maxCredit, maxConsumers = 1000, 16
	first := q.nextConsumer()
	if first == nil || q.settings.GroupBy != "" { // where a waiting consumer may well not be given the next message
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
type consumerHeap []*Consumer

func (h *consumerHeap) Len() int { return len(*h) }

func (h *consumerHeap) Less(i, j int) bool { return (*h)[i].goesBefore((*h)[j]) }

func (c *Consumer) goesBefore(other *Consumer) bool {
	if c.Priority != other.Priority {
		return c.Priority > other.Priority
	}
	return c.turn < other.turn
}

func (h *consumerHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].hungryAt, s[j].hungryAt = i, j
}

func (h *consumerHeap) Push(item any) {
	c, _ := item.(*Consumer)
	c.hungryAt, *h = len(*h), append(*h, c)
}

func (h *consumerHeap) Pop() any {
	s := *h
	c := s[len(s)-1]
	c.hungryAt, s[len(s)-1], *h = -1, nil, s[:len(s)-1]
	return c
}
