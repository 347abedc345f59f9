package session

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
)

// A Node is a member's place at one leader. Its sessions are kept on that member, which attaches them
// to one leader after another, and they stay its own for as long as its lease lasts.
type Node struct {
	// Lease never changes. It is 0 for a node whose sessions end with the term.
	Lease uint64

	r        *Registry
	sessions map[uint64]*Session // by their OwnerID
	draining bool
	// jobs counts the deliveries that its consumers hold, without those that may be replies.
	jobs int
	// reporting means that it is still attaching the sessions that it had. Their consumers get
	// nothing meanwhile, as what was on its way to them must come first.
	reporting bool
}

// Join gives a node its place. had is its lease so far, or 0. If that has ended, it gets another.
func (r *Registry) Join(name string, had uint64) (*Node, error) {
	return leader.Ask(r.Leader.Do, func() (*Node, error) {
		lease, err := r.Leader.AwaitLease(name, had)
		return &Node{Lease: lease, r: r, sessions: map[uint64]*Session{}, reporting: true}, err
	})
}

// JoinAlone is Join for a node that can have no peers, and so needs no lease.
func (r *Registry) JoinAlone() *Node { return &Node{r: r, sessions: map[uint64]*Session{}} }

// Report says that every session which the node had is attached.
func (n *Node) Report() {
	_ = n.r.Leader.Do(func() error { // the next leader gets a report of its own
		if n.reporting {
			n.reporting = false
			n.r.Leader.Reported(n.Lease, func(owner uint64) bool { return n.sessions[owner] != nil })
			n.wake()
		}
		return nil
	})
}

func (n *Node) wake() {
	for _, s := range n.sessions {
		s.wake()
	}
}

// Lose says that the node was last heard at the given time. Its sessions are ended, and are still to be detached.
func (n *Node) Lose(heardAt time.Time) {
	_ = n.r.Leader.Do(func() error { // the next leader takes every node for absent
		for _, s := range n.sessions {
			s.cutOff()
		}
		n.r.Leader.Absent(n.Lease, heardAt.Add(leader.LeaseTime))
		return nil
	})
}

// Leave ends the lease of a node that has closed its sessions.
func (n *Node) Leave() error {
	return n.r.Leader.Do(func() error { return n.r.Leader.AwaitEndOfLease(n.Lease) })
}

// cutOff drops what has yet to be proposed, so that what is stored of each channel has no gap.
func (s *Session) cutOff() {
	s.detached = true
	s.End(leader.ErrStopped)
	for ch := range s.channels {
		ch.refusing = true
	}
}

// Detach ends a session that may be attached again, here or at the next leader. It waits for what the
// session has sent, and leaves in doubt what it holds.
func (s *Session) Detach() {
	for ch := range s.channels {
		ch.abandonInput()
	}
	s.storeWaits.close()
	s.l.Always(func() {
		defer s.forget()
		s.cutOff()
		_ = s.awaitIdle() // if the term is over, there is only the letting go left
		for ch := range s.channels {
			ch.markConsumersCancelled()
		}
		for ch := range s.channels {
			for _, d := range append(ch.unacked.take(0, true, nil), ch.unreceived...) {
				if !d.consumer.NoAck {
					ch.freeSlot(d)
				}
				ch.disown(d)
			}
			ch.unreceived = nil
			ch.shut(false)
		}
	})
}

func (ch *Channel) disown(d delivery) {
	switch {
	case d.queue != nil:
		d.queue.Absent(ch.session.connection.Lease, ch.l.Now())
		d.queue.Disown(d.position)
		d.queue.Touch()
	case d.journal != nil && d.consumer.spy == nil:
		d.journal.LetGo(d.lookupID)
	}
}
