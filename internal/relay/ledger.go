package relay

import (
	"cmp"
	"slices"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/session"
)

// A ledger is what a channel has been told, and what it has said that no leader is known to have stored.
type ledger struct {
	err      error // why a leader has ended the channel
	confirms bool

	// unanswered has the publishes with the numbers that follow answered. units has the Finishes that await theirs.
	unanswered []*publish
	answered   uint64
	units      []*unit
	committing *commitment
	// replies are the latest direct replies that it has sent, and repliedBy has the latest number from each sender.
	replies   []*publish
	repliesAt int // the length at which to drop the old ones
	repliedBy map[string]uint64

	consumers map[string]*consumer
	getter    *consumer // of the basic.get that is under way, until it has its message
	announced bool      // the consumer that is being started has been

	// deliveries are in order of their tags, and may have some that are done with. None below the tag firstOpen is open.
	deliveries         []delivery
	lastTag, firstOpen uint64
	open               int
	inTransaction      []uint64 // the tags of those that are uncommitted
	trimAt             int      // the length at which to drop those that are done with
	// The outcomes up to storedOrder are stored, and those that need no ack up to the tag storedNoAck.
	storedOrder, storedNoAck uint64
}

// A commitment counts the returns of a commit: those that the client has had, and those of the present try.
type commitment struct{ returned, repeated int }

type consumer struct {
	session.Subscription
	again map[uint64]struct{} // the entries that a spy has handed back, and is yet to be sent again
	fresh bool                // its Consume has not returned
}

func (c *consumer) isSpy() bool { return c.QueueID == 0 && !c.IsGet }

type deliveryState uint8

const (
	open        deliveryState = iota
	uncommitted               // it has an outcome in a transaction
	finishing                 // it is in a unit
	settled
)

type delivery struct {
	tag      uint64
	consumer *consumer
	place    session.Place
	at       int64
	outcome  *session.Outcome
	order    uint64 // of its outcome
	state    deliveryState
	void     bool
}

var acked = &session.Outcome{Verb: session.Acked}

func (l *ledger) add(c *consumer, d *session.Delivery) {
	if len(l.deliveries) >= l.trimAt {
		l.trim()
	}
	added := delivery{tag: d.Tag, consumer: c, place: d.Place, at: d.At}
	if c.NoAck {
		added.state, added.outcome = settled, acked
	} else {
		l.open++
	}
	l.deliveries = append(l.deliveries, added)
	if c.isSpy() {
		c.After = max(c.After, d.Place.Seq)
		delete(c.again, d.Place.Seq)
	}
}

// trim runs when the list has doubled, so a delivery that is held for long costs the others nothing.
func (l *ledger) trim() {
	l.deliveries = slices.DeleteFunc(l.deliveries, func(d delivery) bool {
		if d.consumer.NoAck {
			return d.tag <= l.storedNoAck
		}
		return d.state == settled && d.order <= l.storedOrder
	})
	l.trimAt = 2*len(l.deliveries) + 16
	if cap(l.deliveries) > 8*l.trimAt {
		l.deliveries = slices.Clone(l.deliveries)
	}
}

func (l *ledger) find(tag uint64) (index int, found bool) {
	return slices.BinarySearchFunc(l.deliveries, tag, func(d delivery, tag uint64) int { return cmp.Compare(d.tag, tag) })
}

// settle moves open deliveries on to a state. It reads tag and multiple as a leader does.
func (l *ledger) settle(tag uint64, multiple bool, o session.Outcome, state deliveryState, order uint64) error {
	last, found := len(l.deliveries)-1, true
	if tag != 0 || !multiple {
		last, found = l.find(tag)
		found = found && l.deliveries[last].state == open
	}
	if !found {
		return session.UnknownTag(tag)
	}
	first, outcome := last, acked
	if multiple {
		first, _ = l.find(l.firstOpen)
		l.firstOpen = cmp.Or(tag, l.lastTag) + 1
	}
	if o != *acked {
		outcome = new(o)
	}
	for i := first; i <= last; i++ {
		if d := &l.deliveries[i]; d.state == open {
			l.open--
			d.outcome = outcome
			l.move(d, state, order)
		}
	}
	return nil
}

func (l *ledger) move(d *delivery, state deliveryState, order uint64) {
	d.state, d.order = state, order
	switch c := d.consumer; {
	case state == open:
		l.open++
		l.firstOpen = min(l.firstOpen, d.tag)
	case state == uncommitted:
		l.inTransaction = append(l.inTransaction, d.tag)
	case state == settled && c.isSpy() && c.WantsAgain(d.outcome.Verb):
		if c.again == nil {
			c.again = map[uint64]struct{}{}
		}
		c.again[d.place.Seq] = struct{}{}
	}
}

func (l *ledger) moveAll(tags []uint64, state deliveryState, order uint64) {
	for _, tag := range tags {
		if i, found := l.find(tag); found {
			l.move(&l.deliveries[i], state, order)
		}
	}
}

func (l *ledger) endTransaction(committed bool, order uint64) {
	state, tags := open, l.inTransaction
	if committed {
		state = settled
	}
	l.inTransaction = nil
	l.moveAll(tags, state, order)
}

// endUnit needs no mark for one that has committed, since its answer says that it is stored.
func (l *ledger) endUnit(u *unit, committed bool) {
	state := open
	if committed {
		state = settled
	}
	l.moveAll(append(u.included, u.tag), state, 0)
	freeAll(u.publishes)
	if i := slices.Index(l.units, u); i == 0 {
		l.units[0], l.units = nil, l.units[1:]
	} else {
		l.units = slices.Delete(l.units, i, i+1)
	}
}

// voidAll is for a node whose lease has ended, so that all it held has gone to others.
func (l *ledger) voidAll() {
	for i := range l.deliveries {
		l.deliveries[i].void = true
	}
}

func (l *ledger) dropConsumer(tag string) {
	if c := l.consumers[tag]; c != nil {
		c.Cancelled = true
		delete(l.consumers, tag)
	}
}

// answer forgets the publishes up to a number, and reports whether it had any of them.
func (l *ledger) answer(number uint64) bool {
	if number <= l.answered {
		return false
	}
	count := min(int(number-l.answered), len(l.unanswered))
	for _, p := range l.unanswered[:count] {
		if p.exchange == "" && session.IsReplyAddress(p.routingKey) && p.body.isSmall() {
			p.answeredAt = time.Now()
			l.replies = append(l.replies, p)
			if len(l.replies) >= l.repliesAt {
				l.recentReplies()
			}
		} else {
			p.free()
		}
	}
	clear(l.unanswered[:count])
	l.unanswered, l.answered = l.unanswered[count:], number
	return true
}

// recentReplies returns those that a leader may have answered and not passed on. A direct reply is not stored, so
// its answer proves nothing. They are sent again, and their consumer's node drops those that it has had.
func (l *ledger) recentReplies() []*publish {
	const maxReplies, maxBytes = 1024, 1 << 20
	bytes, first := uint64(0), len(l.replies)
	for first > 0 && len(l.replies)-first < maxReplies && bytes < maxBytes && time.Since(l.replies[first-1].answeredAt) < leaderlessLimit {
		first--
		bytes += l.replies[first].size
	}
	clear(l.replies[:first])
	l.replies = l.replies[first:]
	l.repliesAt = 2*len(l.replies) + 8
	return l.replies
}

// isNewReply relies on the replies of one sender coming in order.
func (l *ledger) isNewReply(stamp session.Stamp) bool {
	const maxSenders = 4096
	if stamp.Producer == nil {
		return true
	}
	if l.repliedBy[string(stamp.Producer)] >= stamp.Number {
		return false
	}
	if l.repliedBy == nil || len(l.repliedBy) >= maxSenders {
		l.repliedBy = map[string]uint64{}
	}
	l.repliedBy[string(stamp.Producer)] = stamp.Number
	return true
}
