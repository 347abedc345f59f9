package session

import (
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
)

// A draining node's consumers get nothing new. But a job that they hold may be waiting for a reply, and would
// never end without it. So while they hold any job, the temporary queues that no one else reads are still served.

// Drain stops deliveries to the node's consumers, or starts them again. It returns how many they hold.
// That is known only while all its sessions are attached: from its report to the end of the term.
func (n *Node) Drain(draining bool) (held int, known bool) {
	n.r.Leader.Always(func() {
		changed := n.draining != draining
		n.draining = draining
		for _, s := range n.sessions {
			held += s.connection.Unacked()
			if changed {
				s.rest(draining)
			}
		}
		known = !n.reporting && n.r.Leader.Context().Err() == nil
	})
	return held, known
}

func (s *Session) rest(resting bool) {
	for ch := range s.channels {
		for _, c := range ch.consumers {
			c.Resting = resting && !c.mayTakeReplies
			if c.queue != nil {
				c.queue.Rest(&c.Consumer, c.Resting)
			}
			c.wake()
		}
	}
}

func (s *Session) isDraining() bool { return s.node != nil && s.node.draining }

// noteSource comes before c is given anything. A single active consumer must rest, so as to make way for another.
func (c *consumer) noteSource(q *leader.Queue) {
	temporary := q.Owner != 0 || q.AutoDelete || !q.Durable && q.Settings.Expires != settings.None
	c.mayTakeReplies = temporary && !q.Settings.SingleActive
	c.Resting = c.ch.session.isDraining() && !c.mayTakeReplies
}

// isShutOut reports whether a drain keeps the messages of q from a consumer that is not Resting.
func (c *consumer) isShutOut(q *leader.Queue) bool {
	s := c.ch.session
	return s.isDraining() && (s.node.jobs == 0 || q.Owner == 0 && len(q.Consumers()) > 1)
}

// countJobs is for deliveries to c that need an ack.
func (c *consumer) countJobs(change int) {
	if n := c.ch.session.node; n != nil && !c.mayTakeReplies {
		n.jobs += change
	}
}
