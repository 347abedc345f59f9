package session

import (
	"slices"
)

// A session that its node keeps has an outlet that is a Witness. The node must remember each publish
// until it is answered, and each delivery until its outcome is stored, in case it has to tell the next leader.

// A Witness is an Outlet that is also told what it needs in order to make a Snapshot. Each publish
// outside a unit is numbered and answered for it, even on a channel that has no confirms.
type Witness interface {
	// Subscribed comes before a consumer's first delivery, and before Consuming.
	Subscribed(Subscription)
	Prefetched(consumerTag string, count int)
	// Stored says that the outcomes before a Mark are stored, and those of the deliveries that need no ack, up to a tag.
	Stored(mark, noAckTag uint64)
}

// A Stamp numbers a publish or a unit, so that it is stored once however often it is sent.
type Stamp struct {
	Producer []byte
	Number   uint64
	// Echo marks a direct reply that has been answered, and may still not have reached its consumer.
	Echo bool
}

// Stamp is for the publish that has been begun.
func (ch *Channel) Stamp(stamp Stamp) { ch.input.stamp = stamp }

// marks is how far a channel's outcomes have come.
type marks struct {
	mark, noAckTag uint64
	// postponed is how many outcomes the session must have carried out before these two hold.
	postponed uint64
	owed      bool // the channel is in the registry's list of those
}

// Mark asks for Witness.Stored once all the outcomes given so far are.
func (ch *Channel) Mark(mark uint64) error {
	return ch.inBurst(func() error {
		note := func() {
			ch.marks.mark = mark
			ch.oweMarks()
		}
		if len(ch.waiting) > 0 {
			ch.inTurn(step{}, note)
		} else {
			note()
		}
		return nil
	})
}

func (ch *Channel) oweMarks() {
	ch.marks.postponed = ch.session.postponedIn
	if !ch.marks.owed {
		ch.marks.owed, ch.r.marking = true, append(ch.r.marking, ch)
	}
}

// sendMarks comes after the queues have been tended, when all that the outcomes lead to has been proposed.
func (r *Registry) sendMarks() {
	r.marking = slices.DeleteFunc(r.marking, func(ch *Channel) bool {
		m, s := ch.marks, ch.session
		if s.postponedOut < m.postponed || s.account.Undecided() {
			return false
		}
		ch.marks.owed = false
		r.Leader.AfterAll(func() {
			if ch.err == nil {
				ch.witness.Stored(m.mark, m.noAckTag)
			}
		})
		return true
	})
}

// receive ends a delivery that needs no ack, and has reached its client's node.
func (ch *Channel) receive(d delivery) {
	ch.carryOut(d, Outcome{Verb: Acked})
	if ch.witness != nil {
		ch.marks.noAckTag = d.tag
		ch.oweMarks()
	}
}

// Received says that the deliveries up to a tag have reached a Remote session's node. Any goroutine may call it.
func (ch *Channel) Received(tag uint64) {
	_ = ch.l.Do(func() error { // the node tells the next leader
		for len(ch.unreceived) > 0 && ch.unreceived[0].tag <= tag {
			d := ch.unreceived[0]
			ch.unreceived[0], ch.unreceived = delivery{}, ch.unreceived[1:]
			ch.receive(d)
		}
		return nil
	})
}

// Abort ends the channel for the error of an asynchronous method that has no caller to return to.
func (ch *Channel) Abort(cause error) {
	ch.abandonInput()
	ch.l.Always(func() {
		if ch.session.awaitIdle() == nil { // so that the last confirms are sent
			ch.fail(cause)
		}
	})
}
