package session

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// An Outcome is what a consumer says of a delivery.
type Outcome struct {
	Verb    Verb
	Failure queue.Failure // for Failed
}

// A Verb is what is to become of the message.
type Verb uint8

// The verbs.
const (
	Acked    Verb = iota
	Rejected      // dead-letter it
	Failed        // try it again
	Released      // hand it back untried
)

// Nacked is the outcome of basic.nack and basic.reject.
func Nacked(requeue bool) Outcome {
	if requeue {
		return Outcome{Failed, queue.Failure{Text: "the consumer rejected the message, and asked for it to be requeued"}}
	}
	return Outcome{Verb: Rejected}
}

// Reported is the outcome of an attempt that failed for a known cause. A permanent failure leaves no retry.
func Reported(text string, permanent bool) Outcome {
	return Outcome{Failed, queue.Failure{Text: text, Reported: true, Permanent: permanent}}
}

func (o *Outcome) onlyRequeues(retry queue.Retry) bool {
	return o.Verb == Released || o.Verb == Failed && !o.Failure.Reported && !retry.Tracked()
}

// Ack says that a delivery has been consumed and, if multiple, all those before it.
func (ch *Channel) Ack(tag uint64, multiple bool) error {
	return ch.Settle(tag, multiple, Outcome{Verb: Acked})
}

// Nack refuses a delivery and, if multiple, all those before it.
func (ch *Channel) Nack(tag uint64, multiple, requeue bool) error {
	return ch.Settle(tag, multiple, Nacked(requeue))
}

// Fail records why an attempt at a delivery failed. A permanent failure leaves no retry.
func (ch *Channel) Fail(tag uint64, text string, permanent bool) error {
	return ch.Settle(tag, false, Reported(text, permanent))
}

// Release hands back a delivery, and counts no failed attempt. Multiple with the tag 0 means all.
func (ch *Channel) Release(tag uint64, multiple bool) error {
	return ch.Settle(tag, multiple, Outcome{Verb: Released})
}

// UnknownTag refuses a tag that is not that of an open delivery.
func UnknownTag(tag uint64) error {
	return refusal.Errorf(refusal.Invalid, "unknown delivery tag %d", tag)
}

// Settle gives the outcome of a delivery and, if multiple, of all those before it.
func (ch *Channel) Settle(tag uint64, multiple bool, o Outcome) error {
	return ch.inBurst(func() error {
		if ch.refusing { // publishes are being dropped, so the channel's end must hand the deliveries back
			return nil
		}
		ch.prefetchIsFresh = false
		taken := ch.unacked.take(tag, multiple, ch.r.taken[:0])
		defer func() { clear(taken); ch.r.taken = taken }()
		switch {
		case len(taken) == 0 && (tag != 0 || !multiple):
			return UnknownTag(tag)
		case ch.tx != nil && o.Verb != Released:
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
func (ch *Channel) carryOutLate(deliveries []delivery, o Outcome) {
	if ch.refusing {
		o = Outcome{Verb: Released}
	}
	for _, d := range deliveries {
		if ch.session.detached {
			ch.disown(d)
		} else {
			ch.carryOut(d, o)
		}
	}
}

// handBack returns a delivery of a channel that has ended.
func (ch *Channel) handBack(d delivery) {
	if ch.l.Stopped() {
		return
	}
	o := Outcome{Verb: Released}
	if ch.lost && d.consumer.settings.Link == "" { // no message is the cause of a link's loss
		o = Outcome{Verb: Failed, Failure: ch.failureByLoss(d)}
	}
	ch.freeSlot(d)
	ch.carryOut(d, o)
}

func (ch *Channel) carryOutNow(d delivery, o Outcome) {
	s, q := ch.session, d.queue
	if o.Verb != Acked {
		s.handedBack++
	}
	switch {
	case d.journal != nil:
		d.settleEntry(o.Verb)
	case q == nil || q.Gone():
	case o.Verb == Acked:
		ch.countAck(q)
		if !d.consumer.NoAck {
			ch.l.Events.AckedByClient++
		}
		q.Take(d.position, leader.Exit{ConsumedBy: &s.account})
	case o.Verb == Released:
		q.HandBack(d.position, &s.account)
	case !ch.l.MayCopy() && q.Footprint(d.position).Shared && (o.Verb == Failed || q.Settings.DeadLetterExchange != nil):
		q.Requeue(d.position) // it comes again, and by then there may be room
	case o.Verb == Rejected:
		q.Reject(d.position, message.Rejected, &s.account)
	default:
		q.Fail(d.position, o.Failure, d.consumer.settings.Retry, &s.account)
	}
}

func (ch *Channel) countAck(q *leader.Queue) {
	ch.counters.Acked++
	q.Count(func(n *leader.Counters) { n.Acked++ })
}
