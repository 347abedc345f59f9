package engine

import (
	"cmp"
	"container/heap"
	"crypto/rand"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

const (
	// maxUnacked bounds a session's deliveries, whatever its prefetch. Once all sessions hold
	// maxSharedUnacked, each may hold only freeUnacked.
	maxUnacked       = 250_000
	maxSharedUnacked = 500_000
	freeUnacked      = 1000
	// maxConsumers bounds a channel's consumers.
	maxConsumers = 10_000
)

// A ConsumeRequest is the fields of basic.consume.
type ConsumeRequest struct {
	Queue, Tag       string
	NoAck, Exclusive bool
	Arguments        field.Table
}

// A consumer takes from a queue, follows a journal or waits for direct replies. Each basic.get is one too.
type consumer struct {
	ch        *Channel
	tag       string
	source    string // the name that it reads
	noAck     bool
	exclusive bool
	isGet     bool
	arguments field.Table
	settings  settings.Consumer
	weight    int // in its session's holdings
	cancelled bool
	delisted  bool // its queue or journal has dropped it

	queue *liveQueue
	spy   *spy

	unacked                   int
	prefetch, earlierPrefetch int // 0 for no limit
	turn                      uint64
	hungryAt                  int // its index in the queue's heap, or -1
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
	if err := ch.enter(); err != nil {
		return err
	}
	defer ch.e.leave()
	if r.Tag == "" {
		r.Tag = "amq.ctag-" + rand.Text()
	}
	switch {
	case ch.consumers[r.Tag] != nil:
		return refusal.Errorf(refusal.NotAllowed, "attempt to reuse consumer tag '%s'", r.Tag)
	case len(ch.consumers) >= maxConsumers:
		return refusal.Errorf(refusal.NotAllowed, "reached maximum (%d) of consumers per channel", maxConsumers)
	case r.NoAck && wishes.ClaimAbove != settings.None:
		return refusal.Errorf(refusal.Invalid, "invalid consumer arg 'x-claim-above': it needs manual acks, as a claim lives only until its message is acknowledged")
	}
	if err := cmp.Or(ch.session.checkMemory("consumers"), ch.session.checkHoldings(r.weigh(), refusal.Invalid)); err != nil {
		return err
	}
	c := &consumer{
		ch: ch, tag: r.Tag, source: ch.session.vhost.firstName(r.Queue), noAck: r.NoAck, exclusive: r.Exclusive,
		arguments: r.Arguments, settings: wishes, prefetch: ch.prefetch.count, hungryAt: -1, weight: r.weigh(),
	}
	if name, isJournal := journalOf(c.source); isJournal {
		err = c.follow(name)
	} else if r.Queue == replyToQueue {
		err = c.awaitReplies()
	} else {
		err = c.subscribe()
	}
	if err != nil {
		return err
	}
	ch.keepPrefetchForNewConsumer()
	ch.addConsumer(c)
	ch.outlet.Consuming(c.tag)
	c.wake()
	return nil
}

func (c *consumer) subscribe() error {
	q, err := c.ch.session.findQueueToConsume(c.source)
	if err != nil {
		return err
	}
	if c.ch.err != nil { // finding the queue may have waited
		return c.ch.err
	}
	if len(q.consumers) > 0 && (c.exclusive || q.consumers[0].exclusive) {
		return refusal.Errorf(refusal.Forbidden, "queue '%s' in vhost '%s' in exclusive use", q.Name, q.VHost)
	}
	q.returnBy = 0
	q.lastTurn++
	c.queue, c.turn, q.consumers = q, q.lastTurn, append(q.consumers, c)
	q.foremost = nil
	q.offer(q.marks.delivered + 1)
	return nil
}

// Cancel ends a consumer, if there is one with the tag. What it holds stays unacknowledged.
func (ch *Channel) Cancel(tag string) error {
	if err := ch.enter(); err != nil {
		return err
	}
	defer ch.e.leave()
	if c := ch.consumers[tag]; c != nil {
		c.cancel()
	}
	return ch.session.awaitCommits() // for the deletion of an auto-delete queue
}

func (c *consumer) cancel() {
	c.cancelled = true
	c.ch.removeConsumer(c)
	switch {
	case c.spy != nil:
		c.spy.journal.dismiss(c.spy)
	case c.queue != nil:
		c.queue.unsubscribe(c)
	default:
		delete(c.ch.e.repliers, c.source)
		c.ch.replier = nil
	}
}

// revoke cancels a consumer on the broker's initiative.
func (c *consumer) revoke() {
	c.cancel()
	c.ch.outlet.Revoked(c.tag)
}

func (q *liveQueue) unsubscribe(c *consumer) {
	if c.hungryAt >= 0 {
		heap.Remove(&q.hungry, c.hungryAt)
	}
	if q.active == c {
		q.active = nil
	}
	if c.delisted {
		return
	}
	q.foremost = nil
	q.consumers = slices.DeleteFunc(q.consumers, func(other *consumer) bool {
		other.delisted = other.cancelled || q.gone
		return other.delisted
	})
	q.lastUsed = q.e.now()
	q.e.touch(q)
	// A broker that is shutting down keeps the queue for the consumer's return.
	if s := c.ch.session; q.AutoDelete && len(q.consumers) == 0 && !q.gone && s.err != ErrStopped { //nolint:errorlint // never wrapped
		q.doom(s)
	}
}

func (s *Session) credit() int {
	return min(maxUnacked-s.unacked, max(maxSharedUnacked-s.e.unacked, freeUnacked-s.unacked))
}

// credit returns how many more deliveries the limits on unacknowledged ones allow.
func (c *consumer) credit() int {
	credit := c.ch.session.credit()
	if c.prefetch > 0 && !c.noAck {
		credit = min(credit, c.prefetch-c.unacked)
	}
	if c.ch.sharedPrefetch > 0 && !c.noAck {
		credit = min(credit, c.ch.sharedPrefetch-c.ch.sharedUnacked)
	}
	return max(credit, 0)
}

// canTake reports whether c can be given a message. If not, it sees to it that c is woken when it can.
func (c *consumer) canTake() bool {
	ch, s := c.ch, c.ch.session
	switch {
	case s.err != nil, c.noAck && len(s.postponed) > 0, len(s.postponed) > maxPostponedRuns, s.isKeptFrom(c):
		return false
	case c.credit() == 0:
		ch.blocked = ch.blocked || ch.sharedPrefetch > 0
		s.saturated = s.saturated || s.credit() <= 0
		return false
	case s.link.Backlog() >= MaxBacklog:
		if !ch.stalled {
			ch.stalled, s.stalled = true, append(s.stalled, ch)
		}
		return false
	}
	return true
}

func (ch *Channel) wake() {
	for _, c := range ch.consumers {
		c.wake()
	}
}

func (c *consumer) wake() {
	switch {
	case c.cancelled:
	case c.spy != nil:
		c.ch.e.touch(c.spy.journal)
	case c.queue != nil:
		if c.hungryAt < 0 {
			heap.Push(&c.queue.hungry, c)
		}
		c.ch.e.touch(c.queue)
	}
}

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
	if err := ch.enter(); err != nil {
		return false, err
	}
	defer ch.e.leave()
	if s := ch.session; s.credit() <= 0 {
		return false, refusal.Errorf(refusal.Invalid, "this connection holds its limit of %d unacknowledged messages", s.unacked)
	}
	c := &consumer{ch: ch, source: ch.session.vhost.firstName(name), noAck: noAck, isGet: true, cancelled: true, settings: wishes}
	if queueName, isJournal := journalOf(c.source); isJournal {
		return c.receive(queueName)
	}
	q, err := ch.session.findQueue(name, permitRead)
	if err != nil {
		return false, err
	}
	q.getters++
	defer func() {
		q.getters--
		q.lastUsed = ch.e.now()
		ch.e.touch(q)
	}()
	if q.returnBy != 0 { // a client that polls has come back too, for as long as it does
		q.expectConsumers()
	}
	got := false
	var refused error
	err = ch.e.await(func() (answered bool) {
		answered = got || q.gone || ch.err != nil
		if !answered && q.paused == 0 {
			got, answered, refused = q.get(c)
		}
		return answered
	})
	err = cmp.Or(err, refused)
	if !got && err == nil {
		ch.e.watch.events.GotNothing++
	}
	return got, err
}

// get is not answered if a command must commit first.
func (q *liveQueue) get(c *consumer) (got, answered bool, refused error) {
	now := q.e.now()
	q.eachReady(func(m queue.Message, again bool) verdict {
		switch {
		case got:
			return enough
		case q.isExpired(m, now):
			answered = q.lacksRoomToDrop(m) // which may last, and this client may be the one to end it
			return q.drop(m, message.Expired)
		case !q.offer(m.Seq):
			return enough
		case !c.fits(m):
			answered, refused = true, refusal.Errorf(refusal.Invalid, "%s", c.ch.session.tooWide(message.Decode(m.Envelope).Properties))
			return enough
		case !q.mayGet(m, c, now):
			answered = true
			return enough
		}
		got = true
		q.deliver(c, m, again, now)
		return picked
	})
	due := q.Messages.Deferred > 0 && q.Messages.NextDue <= now
	if due {
		q.e.touch(q)
	}
	return got, got || answered || q.ready() == 0 && !due, refused
}
