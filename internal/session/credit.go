package session

const (
	// maxUnacked bounds a session's deliveries, whatever its prefetch. Once all sessions hold
	// maxSharedUnacked, each may hold only freeUnacked.
	maxUnacked       = 250_000
	maxSharedUnacked = 500_000
	freeUnacked      = 1000
)

func (s *Session) credit() int {
	unacked := s.connection.Unacked()
	return min(maxUnacked-unacked, max(maxSharedUnacked-s.r.unacked, freeUnacked-unacked))
}

func (c *consumer) Credit() int {
	credit := c.ch.session.credit()
	if c.ch.sharedPrefetch > 0 && !c.NoAck {
		credit = min(credit, c.ch.sharedPrefetch-c.ch.sharedUnacked)
	}
	return credit
}

func (c *consumer) HasRoom() bool {
	ch, s := c.ch, c.ch.session
	switch {
	case s.err != nil, s.node != nil && s.node.reporting, c.NoAck && len(s.postponed) > 0, len(s.postponed) > maxPostponedRuns:
		return false
	case c.mayTakeReplies && c.queue != nil && c.isShutOut(c.queue):
		return false
	case c.Credit() <= 0:
		ch.blocked = ch.blocked || ch.sharedPrefetch > 0
		s.saturated = s.saturated || s.credit() <= 0
		return false
	case s.link.Backlog()+s.reserved >= MaxBacklog:
		if !ch.stalled {
			ch.stalled, s.stalled = true, append(s.stalled, ch)
		}
		return false
	}
	return true
}

func (c *consumer) Reserve(bytes int) {
	c.ch.session.reserved += bytes
	if c.NoAck {
		return
	}
	c.ch.r.unacked++
	c.countJobs(1)
	if !c.isGet {
		c.ch.sharedUnacked++
	}
}

// useReserved comes as the link is given a delivery. What was reserved was a guess, and a link that
// turns out not to be full would never ask for more.
func (s *Session) useReserved(bytes int) {
	s.reserved -= bytes
	if s.reserved == 0 && len(s.stalled) > 0 && s.link.Backlog() < MaxBacklog {
		s.resume()
	}
}

// freeSlot gives a settled delivery's place to the next one, without waiting for a commit.
func (ch *Channel) freeSlot(d delivery) {
	s, c := ch.session, d.consumer
	if waiting := ch.l.Queue(c.Settle(d.position.Seq)); waiting != nil {
		waiting.Touch()
	}
	ch.r.unacked--
	c.countJobs(-1)
	if !c.isGet {
		ch.sharedUnacked--
	}
	c.wake()
	if s.saturated {
		s.saturated = false
		s.wake()
	}
	if ch.blocked {
		ch.blocked = false
		ch.wake()
	}
}

func (ch *Channel) wake() {
	for _, c := range ch.consumers {
		c.wake()
	}
}

func (c *consumer) wake() {
	switch {
	case c.Cancelled:
	case c.spy != nil:
		c.journal.Touch()
	case c.queue != nil:
		c.queue.Wake(&c.Consumer)
		c.queue.Touch()
	}
}
