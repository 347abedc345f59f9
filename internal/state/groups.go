package state

import "github.com/cloakroom-mq/cloakroom/queue"

// A Regroup gives a queue an index of its groups, or another, or none. It then links a slice of the messages that it lacks.
type Regroup struct {
	Queue uint64        `cbor:"1,keyasint"`
	By    queue.GroupBy `cbor:"2,keyasint,omitempty"`
	// Messages bounds the slice: so many deferred ones, and so many that are due.
	Messages int `cbor:"3,keyasint,omitempty"`
}

// NextRegroup returns the command for the next slice. That of a short queue is light, since each new queue with groups needs one.
func NextRegroup(q *Queue, by queue.GroupBy) *Regroup {
	const underWay, most = 16, 512
	return &Regroup{Queue: q.ID, By: by, Messages: int(min(q.Messages.Count+q.Messages.Deferred+underWay, most))}
}

// Cost returns the most that applying c can cost, beside c's own bytes.
func (c *Regroup) Cost() Cost { return Cost{Records: 1 + 2*queue.InsertRecords*int64(c.Messages)} }

func (*Regroup) kind() kind { return kindRegroup }

func (c *Regroup) apply(m *Machine) error {
	q := m.Queues[c.Queue]
	if q == nil {
		return nil
	}
	if q.Messages.GroupedBy() != c.By {
		m.dropGrouping(&q.Messages)
		if c.By != "" {
			q.Messages.Grouping = queue.NewGrouping(&q.Messages, c.By, m.newID())
		}
	}
	if c.By != "" {
		m.Messages.LinkBacklog(&q.Messages, c.Messages)
	}
	m.queueChanged(q, 0)
	return nil
}

// dropGrouping leaves the index of a queue's groups, if it has one, to Tidy.
func (m *Machine) dropGrouping(messages *queue.Summary) {
	if g := messages.Grouping; g != nil {
		m.deleteLater(g.Prefix, leftover{})
		messages.Grouping = nil
	}
}
