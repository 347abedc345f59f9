package relay

import (
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/session"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A publish is one that is kept until it is answered.
type publish struct {
	head
	body  kept
	order uint64
	// answeredAt is set for a direct reply, which is kept a little longer.
	answeredAt time.Time
}

func (p *publish) free() {
	if p != nil {
		p.body.free()
	}
}

func freeAll(publishes []*publish) {
	for _, p := range publishes {
		p.free()
	}
}

// A unit is a Finish, with the publishes that it has so far.
type unit struct {
	tag       uint64
	included  []uint64
	stamp     session.Stamp
	count     int
	publishes []*publish
	order     uint64
}

func (ch *Channel) nextInSlot() session.Stamp {
	if ch.slot == nil {
		ch.slot = ch.s.host.slots.take()
	}
	ch.slot.Number++
	return *ch.slot
}

// nextStamp gives none to a publish in a unit, which has one for all.
func (ch *Channel) nextStamp() (stamp session.Stamp) {
	switch {
	case ch.transactional || ch.finishing != nil:
	case ch.producer != nil:
		stamp = *ch.producer
		ch.producer.Number++
	default:
		stamp = ch.nextInSlot()
	}
	return stamp
}

// BeginPublish is that of a session.Channel, and so are all the exported methods below.
func (ch *Channel) BeginPublish(exchange, routingKey string, mandatory bool, size uint64, properties []byte) error {
	s := ch.s
	s.enter()
	defer s.leave()
	a, err := s.attached()
	if err != nil {
		return err
	}
	h := &ch.head
	*h = head{exchange: exchange, routingKey: routingKey, mandatory: mandatory, size: size, properties: properties}
	if s.keeps {
		ch.input = &publish{head: *h}
		h = &ch.input.head
		h.stamp, h.properties = ch.nextStamp(), ch.input.body.begin(&s.host.spool, size, properties)
	}
	return s.sent(a.begin(ch.number, h))
}

func (ch *Channel) WriteBody(part []byte) error {
	s := ch.s
	s.enter()
	defer s.leave()
	a, err := s.attached()
	if err != nil {
		return err
	}
	if s.keeps {
		ch.input.body.write(part)
	}
	return s.sent(a.write(ch.number, part))
}

func (ch *Channel) EndPublish() error {
	s := ch.s
	s.enter()
	defer s.leave()
	a, err := s.attached()
	if err == nil && s.keeps {
		err = ch.noteEnd()
	}
	if err != nil {
		return err
	}
	return s.sent(a.end(ch.number))
}

func (ch *Channel) noteEnd() error {
	ch.s.mu.Lock()
	defer ch.s.mu.Unlock()
	if ch.err != nil {
		return ch.err
	}
	p := ch.input
	ch.input = nil
	switch u := ch.finishing; {
	case u != nil:
		u.publishes = append(u.publishes, p)
		if len(u.publishes) == u.count {
			ch.finishing = nil
		}
	case ch.transactional:
		ch.uncommitted = append(ch.uncommitted, p)
	default:
		ch.order++
		p.order, ch.unanswered = ch.order, append(ch.unanswered, p)
	}
	return nil
}

func (ch *Channel) Produce(producerID string, next uint64) error {
	return ch.numberFrom(opProduce, producerID, next, state.ProducerID(ch.s.header.Identity.Name, producerID))
}

func (ch *Channel) Sequence(name string, next uint64) error {
	return ch.numberFrom(opSequence, name, next, state.SequenceID(ch.s.header.VHost, name))
}

func (ch *Channel) Carry(source string, run, next uint64) error {
	return ch.tell(request{Op: opCarry, Name: source, Run: run, Number: next}, func() error {
		ch.producer = &session.Stamp{Producer: state.CarrierID(ch.s.header.VHost, ch.s.header.Identity.Name, source, run), Number: next}
		return nil
	})
}

func (ch *Channel) numberFrom(o op, name string, next uint64, id []byte) error {
	return ch.tell(request{Op: o, Name: name, Number: next}, func() error {
		ch.producer = &session.Stamp{Producer: id, Number: next}
		return nil
	})
}

func (ch *Channel) Include(deliveryTag uint64) error {
	return ch.tell(request{Op: opInclude, Number: deliveryTag}, func() error {
		if len(ch.included) < ch.open { // the leader refuses any more
			ch.included = append(ch.included, deliveryTag)
		}
		return nil
	})
}

func (ch *Channel) Finish(deliveryTag uint64, publishes int) error {
	u := &unit{tag: deliveryTag, count: publishes}
	return ch.tell(request{Op: opFinish, Stamp: &u.stamp, Number: deliveryTag, Count: publishes}, func() error {
		if ch.transactional || ch.finishing != nil {
			return session.ErrNestedUnit
		}
		ch.order++
		u.included, u.stamp, u.order, ch.included = ch.included, ch.nextInSlot(), ch.order, nil
		for _, tag := range append([]uint64{deliveryTag}, u.included...) {
			if err := ch.settle(tag, false, session.Outcome{}, finishing, u.order); err != nil {
				return err
			}
		}
		ch.units = append(ch.units, u)
		if publishes > 0 {
			ch.finishing = u
		}
		return nil
	})
}

func (ch *Channel) Transact() error {
	_, err := ch.do(request{Op: opTransact}, func() { ch.transactional = true })
	return err
}

func (ch *Channel) Commit() error {
	ch.s.enter()
	defer ch.s.leave()
	var stamp session.Stamp
	if ch.s.keeps {
		stamp = ch.nextInSlot()
	}
	ch.note(func() { ch.committing = &commitment{} })
	_, err := ch.call(request{Op: opCommit, Stamp: &stamp}, func() bool {
		ch.note(func() { ch.committing.repeated = 0 })
		return false
	})
	ch.leaveTransaction(err == nil)
	return err
}

func (ch *Channel) Rollback() error {
	ch.s.enter()
	defer ch.s.leave()
	_, err := ch.call(request{Op: opRollback}, nil)
	ch.leaveTransaction(false)
	return err
}

func (ch *Channel) leaveTransaction(committed bool) {
	if !ch.s.keeps {
		return
	}
	ch.dropUncommitted()
	ch.order++
	ch.oweMark()
	ch.note(func() {
		ch.committing = nil
		ch.endTransaction(committed, ch.order)
	})
}

func (ch *Channel) dropUncommitted() {
	freeAll(ch.uncommitted)
	ch.uncommitted = nil
}
