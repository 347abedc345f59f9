package session

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// An outcome is what a consumer says of a delivery.
type outcome struct {
	verb    verb
	failure queue.Failure // for failed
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
	return ch.settle(tag, false, outcome{verb: failed, failure: queue.Failure{Text: text, Reported: true, Permanent: permanent}})
}

// Release hands back a delivery, and counts no failed attempt. Multiple with the tag 0 means all.
func (ch *Channel) Release(tag uint64, multiple bool) error {
	return ch.settle(tag, multiple, outcome{verb: released})
}

func unknownTag(tag uint64) error {
	return refusal.Errorf(refusal.Invalid, "unknown delivery tag %d", tag)
}

var failedByRequeue = queue.Failure{Text: "the consumer rejected the message, and asked for it to be requeued"}

func (ch *Channel) settle(tag uint64, multiple bool, o outcome) error {
	return ch.inBurst(func() error {
		if ch.refusing { // publishes are being dropped, so the channel's end must hand the deliveries back
			return nil
		}
		ch.prefetchIsFresh = false
		taken := ch.unacked.take(tag, multiple, ch.r.taken[:0])
		defer func() { clear(taken); ch.r.taken = taken }()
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
	})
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

// handBack returns a delivery of a channel that has ended.
func (ch *Channel) handBack(d delivery) {
	if ch.l.Stopped() {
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
	s, q := ch.session, d.queue
	if o.verb != acked {
		s.handedBack++
	}
	switch {
	case d.journal != nil:
		d.settleEntry(o.verb)
	case q.Gone():
	case o.verb == acked:
		ch.countAck(q)
		if !d.consumer.NoAck {
			ch.l.Events.AckedByClient++
		}
		q.Take(d.position, leader.Exit{ConsumedBy: &s.account})
	case o.verb == released:
		q.HandBack(d.position, &s.account)
	case !ch.l.MayCopy() && q.Footprint(d.position).Shared && (o.verb == failed || q.Settings.DeadLetterExchange != nil):
		q.Requeue(d.position) // it comes again, and by then there may be room
	case o.verb == rejected:
		q.Reject(d.position, message.Rejected, &s.account)
	default:
		q.Fail(d.position, o.failure, d.consumer.settings.Retry, &s.account)
	}
}

func (ch *Channel) countAck(q *leader.Queue) {
	ch.counters.Acked++
	q.Count(func(n *leader.Counters) { n.Acked++ })
}
