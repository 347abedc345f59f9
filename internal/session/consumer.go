package session

import (
	"cmp"
	"crypto/rand"
	"errors"

	"github.com/cloakroom-mq/cloakroom/internal/access"
	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// maxConsumers bounds a channel's consumers.
const maxConsumers = 10_000

// A ConsumeRequest is the fields of basic.consume.
type ConsumeRequest struct {
	Queue, Tag       string
	NoAck, Exclusive bool
	Arguments        field.Table
}

// A consumer takes from a queue, follows a journal or waits for direct replies. Each basic.get is one too.
// It is its own queue.Receiver, and the leader.Reader through which it is served.
type consumer struct {
	queue.Consumer
	ch        *Channel
	tag       string
	source    string // the name that it reads
	isGet     bool
	arguments field.Table
	settings  settings.Consumer
	weight    int // in its session's holdings
	// earlierPrefetch is what it had before the channel's latest.
	earlierPrefetch int
	// mayTakeReplies means that it reads a temporary queue. See drain.go.
	mayTakeReplies bool

	// What it subscribes to, if anything.
	queue   *leader.Queue
	journal *leader.Journal
	spy     *journal.Spy
}

func (ch *Channel) newConsumer(source string, noAck bool, wishes settings.Consumer) *consumer {
	c := &consumer{ch: ch, source: ch.session.firstName(source), settings: wishes}
	c.Consumer = queue.Consumer{Receiver: c, Connection: &ch.session.connection, Priority: wishes.Priority, NoAck: noAck}
	c.Resting = ch.session.isDraining()
	return c
}

// Consume starts a consumer on a queue, a journal or the pseudo-queue of direct replies.
func (ch *Channel) Consume(r ConsumeRequest) error {
	if err := r.checkSize(); err != nil {
		return err
	}
	wishes, err := settings.ForConsumer(r.Arguments)
	if err != nil {
		return err
	}
	if r.Tag == "" {
		r.Tag = NewConsumerTag()
	}
	return ch.do(func() error {
		if err := ch.admitConsumer(&r, &wishes); err != nil {
			return err
		}
		c := ch.newConsumer(r.Queue, r.NoAck, wishes)
		c.tag, c.arguments, c.weight, c.Exclusive, c.Prefetch = r.Tag, r.Arguments, r.weigh(), r.Exclusive, ch.prefetch.count
		ch.r.lastConsumer++
		c.Since = ch.l.Term()<<32 | uint64(ch.r.lastConsumer)
		if err := c.awaitSource(); err != nil {
			return err
		}
		ch.keepPrefetchForNewConsumer()
		ch.addConsumer(c)
		c.announce(r)
		c.wake()
		return nil
	})
}

// NewConsumerTag returns one for a consumer that its client has not named.
func NewConsumerTag() string { return "amq.ctag-" + rand.Text() }

func (c *consumer) announce(r ConsumeRequest) {
	if w := c.ch.witness; w != nil {
		r.Queue = c.source
		s := Subscription{ConsumeRequest: r, Since: c.Since, Prefetch: c.Prefetch}
		switch {
		case c.queue != nil:
			s.QueueID = c.queue.ID
		case c.spy != nil:
			s.After, s.StreamID, s.PassesFailures = c.spy.After(), c.spy.StreamID(), c.passesFailures()
		default:
			s.ReplyTo = c.source
		}
		w.Subscribed(s)
	}
	c.reclaimAll()
	c.ch.outlet.Consuming(c.tag)
}

func (ch *Channel) admitConsumer(r *ConsumeRequest, wishes *settings.Consumer) error {
	switch {
	case ch.consumers[r.Tag] != nil:
		return refusal.Errorf(refusal.NotAllowed, "attempt to reuse consumer tag '%s'", r.Tag)
	case len(ch.consumers) >= maxConsumers:
		return refusal.Errorf(refusal.NotAllowed, "reached maximum (%d) of consumers per channel", maxConsumers)
	case r.NoAck && wishes.ClaimAbove != settings.None:
		return refusal.Errorf(refusal.Invalid, "invalid consumer arg 'x-claim-above': it needs manual acks, as a claim lives only until its message is acknowledged")
	}
	return cmp.Or(ch.session.checkMemory("consumers"), ch.session.checkHoldings(r.weigh(), refusal.Invalid))
}

func (c *consumer) awaitSource() error {
	if name, isJournal := journal.QueueOf(c.source); isJournal {
		return c.awaitFollowing(name)
	}
	if c.source == replyToQueue {
		return c.takeReplies()
	}
	return c.awaitSubscription()
}

func (c *consumer) awaitSubscription() error {
	for {
		q, err := c.ch.session.awaitExistingQueue(c.source, access.Read)
		if err != nil {
			return err
		}
		if q.Stream {
			return c.awaitReading(q)
		}
		if err := c.awaitRivals(q); err != nil {
			return err
		}
		waited, err := q.AwaitConsumerNoted()
		switch {
		case err != nil || c.ch.err != nil:
			return cmp.Or(err, c.ch.err)
		case waited || q.Gone():
			continue
		case q.Subscribe(&c.Consumer) != nil:
			return refusal.Errorf(refusal.Forbidden, "queue '%s' in vhost '%s' in exclusive use", q.Name, q.VHost)
		}
		c.queue = q
		c.noteSource(q)
		return nil
	}
}

// awaitRivals waits for the consumers that nodes are about to report, since one may be exclusive.
func (c *consumer) awaitRivals(q *leader.Queue) error {
	if err := c.ch.awaitDoubt(q); err != nil {
		return err
	}
	if err := c.awaitPredecessors(q); err != nil {
		return err
	}
	return c.ch.session.awaitCertainty(func() bool { return q.AwaitsReports(c.ch.l.Now()) || c.Exclusive && q.InDoubt() })
}

// Cancel ends a consumer, if there is one with the tag. What it holds stays unacknowledged.
func (ch *Channel) Cancel(tag string) error {
	return ch.do(func() error {
		if c := ch.consumers[tag]; c != nil {
			c.cancel()
		}
		return ch.session.awaitIdle() // for the deletion of an auto-delete queue
	})
}

func (c *consumer) cancel() {
	s := c.ch.session
	c.Cancelled = true
	c.ch.removeConsumer(c)
	switch q := c.queue; {
	case c.spy != nil:
		c.journal.Dismiss(c.spy)
	case q != nil:
		switch now := s.l.Now(); {
		case !q.Unsubscribe(&c.Consumer, now) || !q.AutoDelete:
		case errors.Is(s.err, leader.ErrStopped): // it has not left, but lost its node
			q.ExpectConsumers(now)
		case q.InDoubt():
			q.ForsakeAfterDoubt(now)
		default:
			q.DeleteIfUnused(&s.account)
		}
		q.Touch()
	default:
		delete(s.r.repliers, c.source)
		c.ch.replier = nil
	}
}

func (c *consumer) Revoke() {
	c.cancel()
	c.ch.outlet.Revoked(c.tag)
}

func (c *consumer) Account() *leader.Account { return &c.ch.session.account }

// Get delivers one message of a queue, or the oldest entry of a journal, and reports whether there was one.
func (ch *Channel) Get(name string, noAck bool) (bool, error) {
	return ch.get(name, noAck, settings.DefaultConsumer())
}

// GetClaim is Get with manual acks, for a client that takes a body of more than above bytes as a claim.
func (ch *Channel) GetClaim(name string, above int64) (bool, error) {
	wishes := settings.DefaultConsumer()
	wishes.ClaimAbove = above
	return ch.get(name, false, wishes)
}

func (ch *Channel) get(name string, noAck bool, wishes settings.Consumer) (bool, error) {
	s := ch.session
	return leader.Ask(ch.do, func() (bool, error) {
		if s.credit() <= 0 {
			return false, refusal.Errorf(refusal.Invalid, "this connection holds its limit of %d unacknowledged messages", s.connection.Unacked())
		}
		c := ch.newConsumer(name, noAck, wishes)
		c.isGet, c.Cancelled = true, true
		if queueName, isJournal := journal.QueueOf(c.source); isJournal {
			if c.Resting {
				return false, nil
			}
			return c.getEntry(queueName)
		}
		q, err := s.awaitExistingQueue(name, access.Read)
		if err != nil {
			return false, err
		}
		if q.Stream {
			return false, notOnStream("basic.get", q, "consume it with x-stream-offset")
		}
		c.noteSource(q)
		if c.Resting || c.isShutOut(q) {
			return false, nil
		}
		got, err := q.AwaitGet(&c.Consumer, func() bool { return ch.err == nil && s.err == nil })
		if !got {
			err = cmp.Or(err, s.err)
		}
		if !got && err == nil {
			ch.l.Events.GotNothing++
		}
		return got, err
	})
}
