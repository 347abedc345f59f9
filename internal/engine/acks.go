package engine

import (
	"errors"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
)

// An outcome is what a consumer says of a delivery.
type outcome struct {
	verb    verb
	failure failure // for failed
}

type verb int

const (
	acked    verb = iota
	rejected      // dead-letter it
	failed        // try it again
	released      // hand it back untried
)

// Ack says that a delivery has been consumed and, if multiple, all those before it.
func (ch *Channel) Ack(tag uint64, multiple bool) error {
	return ch.settle(tag, multiple, outcome{verb: acked})
}

// Nack refuses a delivery and, if multiple, all those before it.
func (ch *Channel) Nack(tag uint64, multiple, requeue bool) error {
	if requeue {
		return ch.settle(tag, multiple, outcome{verb: failed, failure: failedByRequeue})
	}
	return ch.settle(tag, multiple, outcome{verb: rejected})
}

// Fail records why an attempt at a delivery failed. A permanent failure leaves no retry.
func (ch *Channel) Fail(tag uint64, text string, permanent bool) error {
	return ch.settle(tag, false, outcome{verb: failed, failure: failure{text: text, reported: true, permanent: permanent}})
}

// Release hands back a delivery, and counts no failed attempt. Multiple with the tag 0 means all.
func (ch *Channel) Release(tag uint64, multiple bool) error {
	return ch.settle(tag, multiple, outcome{verb: released})
}

func unknownTag(tag uint64) error {
	return refusal.Errorf(refusal.Invalid, "unknown delivery tag %d", tag)
}

func (ch *Channel) settle(tag uint64, multiple bool, o outcome) error {
	if err := ch.enterQuickly(); err != nil {
		return err
	}
	e := ch.e
	defer e.m.Unlock()
	if ch.refusing { // publishes are being dropped, so the channel's end must hand the deliveries back
		return nil
	}
	ch.prefetchIsFresh = false
	taken := ch.unacked.take(tag, multiple, e.taken[:0])
	defer func() { clear(taken); e.taken = taken }()
	switch {
	case len(taken) == 0 && (tag != 0 || !multiple):
		return unknownTag(tag)
	case ch.tx != nil && o.verb != released:
		for _, d := range taken {
			ch.tx.settlements = append(ch.tx.settlements, settlement{d, o})
		}
	case len(ch.waiting) > 0:
		// The consumer may be passing the message on, so the ack must not overtake that publish.
		later := slices.Clone(taken)
		for _, d := range later {
			ch.freeSlot(d)
		}
		ch.inTurn(step{}, func() { ch.carryOutLate(later, o) })
	default:
		for _, d := range taken {
			ch.freeSlot(d)
			ch.carryOut(d, o)
		}
	}
	return nil
}

// carryOutLate settles deliveries that have waited behind publishes, unless one of those was refused.
func (ch *Channel) carryOutLate(deliveries []delivery, o outcome) {
	if ch.refusing {
		o = outcome{verb: released}
	}
	for _, d := range deliveries {
		ch.carryOut(d, o)
	}
}

// freeSlot gives a settled delivery's place to the next one, without waiting for a commit.
func (ch *Channel) freeSlot(d delivery) {
	s, c := ch.session, d.consumer
	s.unacked--
	if s.tryingFor != nil {
		s.tryingFor.settledInTrial(d)
	}
	ch.e.unacked--
	if s.saturated {
		s.saturated = false
		for other := range s.channels {
			other.wake()
		}
	}
	c.unacked--
	if !c.isGet {
		ch.sharedUnacked--
	}
	c.wake()
	if ch.blocked {
		ch.blocked = false
		ch.wake()
	}
}

// handBack returns a delivery of a channel that has ended.
func (ch *Channel) handBack(d delivery) {
	if ch.e.stopped() {
		return
	}
	o := outcome{verb: released}
	if ch.lost {
		o = outcome{verb: failed, failure: ch.failureByLoss(d)}
	}
	ch.freeSlot(d)
	ch.carryOut(d, o)
}

func (ch *Channel) carryOutNow(d delivery, o outcome) {
	e, q := ch.e, d.queue
	if o.verb != acked {
		ch.session.handedBack++
	}
	switch {
	case d.journal != nil:
		d.journal.settle(d, o.verb == acked || o.verb == rejected, o.verb == acked)
	case q.gone:
	case o.verb == acked:
		ch.countAck(q)
		e.watch.events.countAck(d.consumer)
		e.take(q, d.position, exit{consumer: ch.session})
	case o.verb == released:
		q.putBack(d.position, ch.session)
	case q.held[d.position.Seq].weight.Shared && !e.mayUnshare() && (o.verb == failed || q.settings.DeadLetterExchange != nil):
		q.requeue(d.position) // it comes again, and by then there may be room
	case o.verb == rejected:
		q.reject(d.position, message.Rejected, ch.session)
	default:
		q.fail(d.position, o.failure, d.consumer.settings.Retry, ch.session)
	}
}

// awaitTakes makes the session's next synchronous method wait for the takes gathered so far.
func (s *Session) awaitTakes() {
	s.e.proposeTakes()
	s.lastOp = s.e.proposals.proposed
}

func (ch *Channel) countAck(q *liveQueue) {
	ch.counters.Acked++
	q.count(func(n *Counters) { n.Acked++ })
}

// timeout returns how long a consumer may hold the delivery, or settings.None.
func (d *delivery) timeout() int64 {
	if d.consumer.settings.Timeout == settings.None && d.queue != nil {
		return d.queue.settings.ConsumerTimeout
	}
	return d.consumer.settings.Timeout
}

// watchTimeout has the channel's deliveries checked at the given time.
func (ch *Channel) watchTimeout(at int64) {
	if at < ch.timeoutAt && ch.err == nil {
		ch.timeoutAt = at
		ch.e.timers.timed[ch] = struct{}{}
	}
}

// ErrHeldTooLong marks the end of a channel by its consumer timeout.
var ErrHeldTooLong = errors.New("held too long")

// checkTimeouts ends the channel if it has held a message too long, as RabbitMQ does. That is a
// failed attempt only at the oldest such message, since the others may just have been waiting behind it.
func (ch *Channel) checkTimeouts(now int64) {
	if ch.timeoutAt > now {
		return
	}
	ch.timeoutAt = never
	delete(ch.e.timers.timed, ch)
	ch.raisePrefetchIfDue(now)
	for _, d := range ch.unacked.deliveries {
		if d.consumer == nil || d.timeout() == settings.None {
			continue
		}
		if at := d.at + d.timeout(); at > now {
			ch.watchTimeout(at)
			continue
		}
		ch.unacked.take(d.tag, false, nil)
		ch.freeSlot(d)
		ch.carryOut(d, outcome{verb: failed, failure: failedByTimeout(d.timeout())})
		ch.fail(errors.Join(refusal.Errorf(refusal.Invalid,
			"delivery acknowledgement on channel %d timed out. Timeout value used: %d ms (x-consumer-timeout)", ch.number, d.timeout()), ErrHeldTooLong))
		return
	}
}
