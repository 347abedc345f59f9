package accounting

import (
	"fmt"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

// A link is both ends of a shovel. It takes from one queue, publishes under the origin of each delivery, and acks what is
// confirmed. Like a real one it remembers nothing from one connection to the next. The ledger does: it knows all publishes
// of one origin as one message, which must be stored once if any is confirmed, and never twice.
var link = &role{"link", openLink, slices.Concat(often(8, carry), often(4, ackCarried), often(1, cut))}

// A shift is what a link has on one connection.
type shift struct {
	run uint64
	// sent has what each publish is of, by its confirm number less one. lastSent is the tag of the last.
	sent     []carriage
	lastSent uint64
	// confirmed has the tags that are yet to be acknowledged.
	confirmed []uint64
	// noRoom is the first message that was refused for lack of room.
	noRoom *carried
}

type carriage struct {
	*carried
	tag uint64
}

// A carried is the message that links publish for one origin.
type carried struct {
	*sent
	from  uint64 // the queue
	tries int
}

func openLink(r *run, c *connection) {
	c.shift = &shift{run: r.random.Uint64() | 1}
	name := pick(r, queueNames...)
	request := session.ConsumeRequest{Queue: name, Tag: name, Arguments: field.Table(nil).Append("x-link", field.String("link"))}
	r.note("%s: consume %s", c.client.name, name)
	c.request(func() func() {
		err := c.channel.Confirm()
		if err == nil {
			err = c.channel.Prefetch(6, false)
		}
		if err == nil {
			err = c.channel.Consume(request)
		}
		return r.endOnError(c, err)
	})
}

// carry publishes all that the link holds and has not yet sent.
func carry(r *run, c *connection) {
	s := c.shift
	fresh := slices.DeleteFunc(slices.Clone(c.held), func(h held) bool { return h.tag <= s.lastSent })
	var messages []*sent
	for _, h := range fresh {
		m := r.carriedFor(c, h)
		messages, s.sent, s.lastSent = append(messages, m.sent), append(s.sent, carriage{m, h.tag}), h.tag
	}
	c.published = append(c.published, messages...)
	c.request(func() func() {
		for i, h := range fresh {
			number := func() error { return c.channel.Carry(fmt.Sprint(h.origin.Queue), s.run, h.origin.Number()) }
			if err := c.send(messages[i:i+1], number); err != nil {
				return r.endOnError(c, err)
			}
		}
		return nil
	})
}

func (r *run) carriedFor(c *connection, h held) *carried {
	l := r.ledger
	m := l.carried[h.origin]
	if m == nil {
		m = &carried{sent: r.compose(c), from: h.origin.Queue}
		l.carried[h.origin] = m
	} else {
		l.total["carried again"]++
		l.unanswered[m.sent] = struct{}{}
	}
	r.note("%s carries %v as %v", c.client.name, h.copyID, m.sent)
	m.tries++
	return m
}

// noteCarried takes the answer to a link's publish, once the ledger has had it.
func (r *run) noteCarried(s *shift, number uint64, refused error) {
	m := s.sent[number]
	r.ledger.unanswered[m.sent] = struct{}{} // so that what is sure of its route stays so until it comes again
	switch {
	case refused == nil:
		r.ledger.total["carried"]++
		s.confirmed = append(s.confirmed, m.tag)
		if s.noRoom != nil && s.noRoom.from == m.from && m.tries == 1 && len(m.reached) > 0 {
			r.fail("%v has overtaken %v, for which there was no room", m.sent, s.noRoom.sent)
		}
	case s.noRoom == nil && refusal.Is(refused, refusal.Exhausted):
		s.noRoom = m.carried
	}
}

func ackCarried(r *run, c *connection) {
	r.readAnswers(c)
	s := c.shift
	tags := s.confirmed
	s.confirmed = nil
	for _, tag := range tags {
		i := slices.IndexFunc(c.held, func(h held) bool { return h.tag == tag })
		h := c.held[i]
		c.held = slices.Insert(slices.Delete(c.held, i, i+1), 0, h)
		r.ledger.bundle(nil, r.letGo(c, 1))
	}
	if s.noRoom != nil && r.chance(2) {
		defer r.hangUp(c.client, false)
	}
	r.do(c, fmt.Sprint("ack the deliveries ", tags), func() error {
		for _, tag := range tags {
			if err := c.channel.Ack(tag, false); err != nil {
				return err
			}
		}
		return nil
	})
}

func originOf(d *session.Delivery) wire.Origin {
	return wire.Origin{Queue: d.Place.QueueID, Seq: d.Place.Seq, ArrivedAt: uint64(d.ArrivedAt)}
}
