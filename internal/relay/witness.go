package relay

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
)

// A witness is a channel's outlet for one attachment. It notes in the ledger what it passes on to the front end.
type witness struct {
	ch *Channel
	a  *attachment
}

// hear runs pass with the session's mu, unless the attachment has been cut or the channel has ended.
func (w witness) hear(pass func(ch *Channel)) (heard bool) {
	s := w.a.s
	s.mu.Lock()
	defer s.mu.Unlock()
	heard = s.live.Load() == w.a && w.ch != nil && w.ch.err == nil
	if heard {
		pass(w.ch)
	}
	return heard
}

func (w witness) Subscribed(s session.Subscription) {
	w.hear(func(ch *Channel) {
		if ch.consumers == nil {
			ch.consumers = map[string]*consumer{}
		}
		ch.consumers[s.Tag] = &consumer{Subscription: s, fresh: true}
	})
}

func (w witness) Consuming(consumerTag string) {
	w.hear(func(ch *Channel) {
		ch.announced = true
		ch.outlet.Consuming(consumerTag)
	})
}

func (w witness) Prefetched(consumerTag string, count int) {
	w.hear(func(ch *Channel) {
		if c := ch.consumers[consumerTag]; c != nil {
			c.Prefetch = count
		}
	})
}

func (w witness) Revoked(consumerTag string) {
	w.hear(func(ch *Channel) {
		ch.dropConsumer(consumerTag)
		ch.outlet.Revoked(consumerTag)
	})
}

func (w witness) Stored(mark, noAckTag uint64) {
	w.hear(func(ch *Channel) {
		ch.storedOrder, ch.storedNoAck = max(ch.storedOrder, mark), max(ch.storedNoAck, noAckTag)
		if ch.open == 0 && len(ch.deliveries) > 1024 { // no later delivery may come to do it
			ch.trim()
		}
	})
}

func (w witness) Confirmed(number uint64, multiple bool) {
	w.hear(func(ch *Channel) { ch.confirm(number, multiple) })
}

func (ch *Channel) confirm(number uint64, multiple bool) {
	if ch.answer(number) && ch.confirms {
		ch.outlet.Confirmed(number, multiple)
	}
}

func (w witness) Refused(number uint64, cause error, explain bool) {
	w.hear(func(ch *Channel) {
		if ch.answer(number) && ch.confirms {
			ch.outlet.Refused(number, cause, explain)
		}
	})
}

func (w witness) Dropped(d session.Drop) {
	w.hear(func(ch *Channel) {
		if outlet, ok := ch.outlet.(session.DropOutlet); ok && (ch.confirms || len(ch.units) > 0) {
			outlet.Dropped(d)
		}
	})
}

func (w witness) Finished(deliveryTag uint64, err error) {
	w.hear(func(ch *Channel) {
		if i := slices.IndexFunc(ch.units, func(u *unit) bool { return u.tag == deliveryTag }); i >= 0 && !isLoss(err) {
			ch.endUnit(ch.units[i], err == nil)
			ch.outlet.Finished(deliveryTag, err)
		}
	})
}

func (w witness) Failed(cause error) {
	w.hear(func(ch *Channel) {
		if !isLoss(cause) {
			ch.err = cause
			ch.outlet.Failed(cause)
		}
	})
}

func (w witness) Deliver(d *session.Delivery) { w.deliver(d) }

// deliver reports whether the front end has got d.
func (w witness) deliver(d *session.Delivery) bool {
	passed, packed := false, d.Blob
	w.hear(func(ch *Channel) {
		passed = ch.admit(d)
		if !passed {
			return
		}
		if packed != nil {
			d.Blob = w.a.track(packed)
		}
		ch.outlet.Deliver(d)
		// Its own confirm comes next, and must not be lost without it: sent again, it might find a route.
		if d.Kind == session.Returned && ch.committing == nil {
			ch.confirm(ch.answered+1, false)
		}
	})
	if !passed && packed != nil {
		packed.Close()
	}
	return passed
}

// admit notes a delivery, and reports whether the client has not had it yet.
func (ch *Channel) admit(d *session.Delivery) bool {
	ch.lastTag = max(ch.lastTag, d.Tag)
	switch c := ch.committing; {
	case d.Kind == session.Returned && c != nil:
		c.repeated++
		isNew := c.repeated > c.returned
		c.returned = max(c.returned, c.repeated)
		return isNew
	case d.Kind == session.Returned, d.Tag == 0:
	case d.Kind == session.Got:
		ch.add(ch.getter, d)
		ch.getter = nil
	case d.Place.Seq == 0:
		return ch.isNewReply(d.Stamp)
	default:
		ch.add(ch.consumers[d.ConsumerTag], d)
	}
	return true
}

// A body is one in a pack that the client is being sent, perhaps by now under another leader.
type body struct {
	session.Body
	from *attachment
	heir *attachment // the latest whose leader has pinned it, if that is another
}

// track needs the session's mu.
func (a *attachment) track(packed session.Body) *body {
	b := &body{Body: packed, from: a}
	a.s.bodies[b] = struct{}{}
	return b
}

func (b *body) Damaged(cause error) {
	b.Body.Damaged(cause)
	if s := b.from.s; s.live.Load() != b.from { // the present leader would wait for ever for its ack
		s.link.Disconnect(refusal.Errorf(refusal.Unavailable, "a body could not be read: %v", cause))
	}
}

func (b *body) Close() {
	b.Body.Close()
	s := b.from.s
	s.mu.Lock()
	delete(s.bodies, b)
	var last handle
	if a := b.heir; a != nil {
		a.inherited--
		if a.inherited == 0 {
			last = a.handle
		}
	}
	s.mu.Unlock()
	if last != nil {
		last.unpin()
	}
}
