package session

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Snapshot is all that a leader needs to take a session up, as the session's own node knows it.
type Snapshot struct {
	Identity access.Identity
	VHost    string
	Peer     Peer
	// Number tells it from the other sessions of its node.
	Number   uint32
	OpenedAt int64
	// Known means that some leader has had it before.
	Known bool
	// Lapsed means that its node's lease has ended since, so its place under a limit may have gone to another.
	Lapsed   bool
	Channels []ChannelSnapshot
}

// A ChannelSnapshot is one channel, without what it has sent and is yet to be answered: that is sent again.
type ChannelSnapshot struct {
	Number             int
	Confirms, Explains bool
	// LastTag is that of the latest delivery, and LastNumber that of the latest publish that has been answered.
	LastTag, LastNumber      uint64
	Prefetch, SharedPrefetch int
	// Raising means that Prefetch came after the latest consumer.
	Raising   bool
	Consumers []Subscription
	Held      []Held
}

// A Subscription is a consumer, or one basic.get.
type Subscription struct {
	ConsumeRequest
	// QueueID is 0 unless it reads a queue. ReplyTo is set if it takes direct replies.
	QueueID uint64
	ReplyTo string
	// Since is that of a queue.Consumer.
	Since    uint64
	Prefetch int
	// After is the last lookup id that a spy has been sent, and Again has those that it has handed back.
	After uint64
	Again []uint64
	// StreamID is set for a spy that reads a stream. With PassesFailures it does not get again what it has nacked.
	StreamID       uint64
	PassesFailures bool
	// Cancelled means that it only holds deliveries.
	Cancelled, IsGet bool
}

// A Place names what a delivery is of: a message in a queue, or an entry in a journal.
type Place struct {
	_        struct{} `cbor:",toarray"`
	QueueID  uint64
	Seq      uint64 // or the lookup id
	Priority uint8
	Attempts int64
}

func (p Place) position() queue.Position { return queue.Position{Seq: p.Seq, Priority: p.Priority} }

// Held is a delivery whose outcome no leader is known to have stored.
type Held struct {
	_        struct{} `cbor:",toarray"`
	Tag      uint64
	Consumer int // its index in Consumers
	At       int64
	Place    Place
	// Outcome is what the consumer has said of it, if that has been sent.
	Outcome *Outcome
	// Void means that it has gone to others since. Its tag stays valid, and settles nothing.
	Void bool
}

// Attach takes a session up, or opens it if it is not Known. outlet is asked for that of each channel.
// The caller must Close or Detach it.
func (n *Node) Attach(snapshot *Snapshot, link Link, outlet func(number int) Outlet) (*Session, map[int]*Channel, error) {
	channels := map[int]*Channel{}
	s, err := leader.Ask(n.r.Leader.Do, func() (*Session, error) {
		var s *Session
		err := n.r.awaitPlace(snapshot)
		if err == nil {
			s, err = n.r.open(snapshot.Identity, snapshot.VHost, snapshot.Peer, link)
		}
		if err != nil && snapshot.Known {
			return nil, refusal.Errorf(refusal.Unavailable, "%v", err)
		}
		if err != nil {
			return nil, err
		}
		s.node, s.connection.Lease, s.openedAt = n, n.Lease, time.UnixMilli(snapshot.OpenedAt)
		if n.Lease != 0 {
			s.owner = state.OwnerID(n.Lease, snapshot.Number)
		}
		n.sessions[s.owner] = s
		for i := range snapshot.Channels {
			c := &snapshot.Channels[i]
			channels[c.Number] = s.addChannel(c.Number, outlet(c.Number))
			channels[c.Number].restore(c)
		}
		return s, nil
	})
	return s, channels, err
}

func (ch *Channel) restore(c *ChannelSnapshot) {
	ch.confirms, ch.explains, ch.lastTag, ch.lastNumber, ch.confirmedTo = c.Confirms, c.Explains, c.LastTag, c.LastNumber, c.LastNumber
	ch.prefetch.count, ch.sharedPrefetch = c.Prefetch, c.SharedPrefetch
	consumers := make([]*consumer, len(c.Consumers))
	var stranded []*consumer
	for i := range c.Consumers {
		var served bool
		consumers[i], served = ch.restoreConsumer(&c.Consumers[i])
		if !served && !c.Consumers[i].Cancelled {
			stranded = append(stranded, consumers[i])
		}
	}
	for _, h := range c.Held {
		consumers[h.Consumer].reclaim(h)
	}
	for _, c := range stranded {
		ch.outlet.Revoked(c.tag)
	}
	if c.Raising && len(ch.consumers) > 0 {
		ch.raisePrefetchSoon()
	}
	ch.wake()
}

// restoreConsumer reports whether it goes on. If not, it is still there for what it holds.
func (ch *Channel) restoreConsumer(from *Subscription) (_ *consumer, served bool) {
	s := ch.session
	wishes, _ := settings.ForConsumer(from.Arguments) // which a leader has accepted
	c := ch.newConsumer(from.Queue, from.NoAck, wishes)
	c.tag, c.arguments, c.weight, c.isGet = from.Tag, from.Arguments, from.weigh(), from.IsGet
	c.Exclusive, c.Prefetch, c.earlierPrefetch, c.Since, c.Cancelled = from.Exclusive, from.Prefetch, from.Prefetch, from.Since, true
	queueName, isJournal := journal.QueueOf(c.source)
	wanted := !from.Cancelled && (from.ReplyTo != "" || s.Permit(access.Read, "queue", c.source) == nil)
	switch q := ch.l.Queue(from.QueueID); {
	case from.ReplyTo != "" && wanted:
		c.takeRepliesAt(from.ReplyTo)
		served = true
	case from.StreamID != 0:
		served = c.readAgain(from) && wanted
		if !served && c.spy != nil {
			c.journal.Dismiss(c.spy)
		}
	case isJournal:
		c.journal = s.vhost.Journal(queueName)
		if !c.isGet {
			c.followAgain(from)
			served = wanted
		}
		if !served && c.spy != nil {
			c.journal.Dismiss(c.spy)
		}
		c.journal.Touch()
	case q != nil && wanted && q.Subscribe(&c.Consumer) == nil:
		c.queue, served = q, true
		c.noteSource(q)
	}
	if served {
		c.Cancelled = false
		ch.addConsumer(c)
	}
	return c, served
}

func (c *consumer) followAgain(from *Subscription) {
	c.spy = c.journal.Follow(&c.Consumer, c.settings.Reading, from.After)
	c.oweEntries(from.Again)
}

// oweEntries has a spy sent again what it handed back to an earlier leader.
func (c *consumer) oweEntries(lookupIDs []uint64) {
	j := c.journal
	for _, lookupID := range lookupIDs {
		j.Reclaim(c.spy, j.Entries(), lookupID)
		j.Settle(c.spy, lookupID, false)
	}
}

// reclaim makes h a delivery of c again. It is void unless what it names is still there, and with no one else.
func (c *consumer) reclaim(h Held) {
	ch, d := c.ch, delivery{tag: h.Tag, consumer: c, at: h.At}
	switch q, o := ch.l.Queue(h.Place.QueueID), h.Outcome; {
	case c.spy != nil && (o == nil || o.Verb == Acked || o.Verb == Rejected): // a spy takes nothing from others
		d.journal, d.lookupID = c.journal, h.Place.Seq
		c.journal.Reclaim(c.spy, c.journal.Entries(), d.lookupID)
	case h.Void || c.spy != nil:
	case c.journal != nil:
		if (o == nil || o.Verb == Acked) && c.journal.Hold(h.Place.Seq) {
			d.journal, d.lookupID = c.journal, h.Place.Seq
		}
	case q == nil || q.Host != ch.session.vhost:
	case o != nil && o.onlyRequeues(q.Settings.RetryFor(c.settings.Retry)):
		// That needs no command, so the last leader may have given the message to another already.
		q.WasHandedBack(h.Place.position())
		q.Touch()
	case q.Reclaim(&c.Consumer, h.Place.position(), h.Place.Attempts):
		d.queue, d.position = q, h.Place.position()
		q.Touch()
	}
	if c.NoAck {
		ch.receive(d)
		return
	}
	c.Charge(0, 0)
	ch.keep(d)
}

// Reclaim asks for the channel's next consumer to be given a message that its client held on a
// connection which was lost with its node. The answers are deliveries of the kind Reclaimed.
func (ch *Channel) Reclaim(p Place) error {
	return ch.inBurst(func() error {
		if len(ch.reclaiming) >= maxUnacked || len(ch.reclaiming) == 0 && ch.session.isReclaiming() {
			return refusal.Errorf(refusal.Invalid, "a connection can reclaim at most %d messages, on one channel at a time", maxUnacked)
		}
		ch.reclaiming = append(ch.reclaiming, p)
		return nil
	})
}

func (s *Session) isReclaiming() bool {
	for ch := range s.channels {
		if len(ch.reclaiming) > 0 {
			return true
		}
	}
	return false
}

// awaitDoubt gives the leader a moment to learn what a client that reclaims has learnt already: that its node is gone.
// Its consumer then waits like any other for the nodes that are up to report, and so takes nothing of their clients'.
func (ch *Channel) awaitDoubt(q *leader.Queue) error {
	const patience = time.Second
	began, unchecked := time.Now(), ch.reclaiming
	return ch.session.awaitCertainty(func() bool {
		for len(unchecked) > 0 && !unchecked[0].isHeldIn(q) {
			unchecked = unchecked[1:]
		}
		return len(unchecked) > 0 && time.Since(began) < patience
	})
}

// isHeldIn does not count a later attempt at the same message.
func (p Place) isHeldIn(q *leader.Queue) bool {
	if p.QueueID != q.ID || q.Gone() || !q.IsHeld(p.position()) {
		return false
	}
	m, ok := q.Message(p.position())
	return ok && m.Attempts == p.Attempts
}

// reclaimAll comes before the consumer is announced, and after it has been permitted to read its queue.
func (c *consumer) reclaimAll() {
	ch, q, places := c.ch, c.queue, c.ch.reclaiming
	ch.reclaiming = nil
	if q == nil || c.NoAck {
		return
	}
	for _, p := range places {
		if p.QueueID == q.ID && ch.session.connection.Unacked() < maxUnacked && q.Reclaim(&c.Consumer, p.position(), p.Attempts) {
			ch.lastTag++
			c.Charge(0, 0)
			ch.keep(delivery{tag: ch.lastTag, consumer: c, at: ch.l.Now(), queue: q, position: p.position()})
			ch.outlet.Deliver(&Delivery{Kind: Reclaimed, ConsumerTag: c.tag, Tag: ch.lastTag, Place: p, At: ch.l.Now()})
		}
	}
}
