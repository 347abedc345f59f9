package engine

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A unit is publishes and acks that commit together or not at all: an AMQP transaction, or what a
// handler sends with its ack.
type unit struct {
	publications []*publication
	settlements  []settlement
	bytes        int

	// For Finish.
	tag     uint64
	missing int // publishes still to come
}

// A settlement is a delivery with what the consumer has said of it.
type settlement struct {
	delivery
	outcome outcome
}

// Transact puts the channel in transaction mode.
func (ch *Channel) Transact() error {
	if err := ch.enter(); err != nil {
		return err
	}
	defer ch.e.leave()
	if ch.confirms {
		return refusal.Errorf(refusal.Invalid, "cannot switch from confirm to tx mode")
	}
	if ch.tx == nil {
		ch.tx = &unit{}
	}
	return nil
}

// endTransaction returns the open transaction, and starts the next. Unless it fails, the caller must leave.
func (ch *Channel) endTransaction() (*unit, error) {
	if ch.tx == nil {
		return nil, refusal.Errorf(refusal.Invalid, "channel is not transactional")
	}
	if err := ch.enter(); err != nil {
		return nil, err
	}
	u := ch.tx
	ch.tx = &unit{}
	ch.session.addUnfinished(-u.bytes)
	return u, nil
}

// Commit commits the transaction, and waits for that.
func (ch *Channel) Commit() error {
	u, err := ch.endTransaction()
	if err != nil {
		return err
	}
	defer ch.e.leave()
	ch.inTurn(step{needs: u.publications, takes: len(u.settlements)}, func() { ch.commit(u, func(result error) { err = result }) })
	if stopped := ch.session.awaitCommits(); stopped != nil {
		return stopped
	}
	return err
}

// Rollback forgets the transaction. Its deliveries are unacknowledged again.
func (ch *Channel) Rollback() error {
	u, err := ch.endTransaction()
	if err != nil {
		return err
	}
	defer ch.e.leave()
	ch.rollBack(u)
	return nil
}

// Include adds the ack of a delivery to the channel's next Finish.
func (ch *Channel) Include(deliveryTag uint64) error {
	if err := ch.enterQuickly(); err != nil {
		return err
	}
	defer ch.e.m.Unlock()
	if len(ch.included) >= ch.unacked.len() {
		return refusal.Errorf(refusal.Invalid, "a unit cannot include more deliveries than are unacknowledged")
	}
	ch.included = append(ch.included, deliveryTag)
	return nil
}

// takeForFinish takes the delivery and those that were included, or else none.
func (ch *Channel) takeForFinish(deliveryTag uint64) ([]settlement, error) {
	included := ch.included
	ch.included = nil
	taken := ch.unacked.take(deliveryTag, false, nil)
	if len(taken) == 0 {
		return nil, unknownTag(deliveryTag)
	}
	for i, tag := range included {
		taken = ch.unacked.take(tag, false, taken)
		if len(taken) != i+2 {
			ch.unacked.restore(taken)
			return nil, unknownTag(tag)
		}
	}
	settlements := make([]settlement, len(taken))
	for i, d := range taken {
		settlements[i].delivery = d
	}
	return settlements, nil
}

// Finish commits the ack of a delivery, and of those included, with the channel's next publishes. The answer goes to the Outlet.
func (ch *Channel) Finish(deliveryTag uint64, publishes int) error {
	if ch.tx != nil || ch.finishing != nil {
		return refusal.Errorf(refusal.Invalid, "a unit cannot begin inside a transaction or another unit")
	}
	if err := ch.enterQuickly(); err != nil {
		return err
	}
	defer ch.e.m.Unlock()
	settlements, err := ch.takeForFinish(deliveryTag)
	if err != nil {
		return err
	}
	ch.finishing = &unit{settlements: settlements, tag: deliveryTag, missing: publishes}
	return ch.finishIfWhole()
}

func (ch *Channel) addToUnit(p *publication) error {
	u := cmp.Or(ch.finishing, ch.tx)
	u.publications = append(u.publications, p)
	u.bytes += p.weight()
	ch.session.addUnfinished(p.weight())
	if u == ch.tx {
		return ch.check(p)
	}
	u.missing--
	return ch.finishIfWhole()
}

func (ch *Channel) finishIfWhole() error {
	u := ch.finishing
	if u.missing > 0 {
		return nil
	}
	ch.finishing = nil
	ch.session.addUnfinished(-u.bytes)
	ch.inTurn(step{needs: u.publications, takes: len(u.settlements)}, func() {
		ch.commit(u, func(err error) {
			if ch.err == nil {
				ch.outlet.Finished(u.tag, err)
			}
		})
	})
	return ch.session.awaitRoom()
}

// commit proposes a unit as one command. Rejections, and what a journal's reader settles, follow it.
func (ch *Channel) commit(u *unit, done func(error)) {
	e, change := ch.e, state.Change{Whole: true}
	// The change's envelopes may be many, and are not worth keeping room for.
	e.envelope, change.Puts = make([]byte, 0, u.bytes), make([]state.Put, 0, len(u.publications))
	defer func() { e.envelope = nil }()
	b := e.newBill()
	fates := make([]fate, len(u.publications))
	for i, p := range u.publications {
		var err error
		fates[i], err = ch.stage(p, &change, &b)
		if err == nil && fates[i] == returned && u.tag != 0 {
			err = noRoute(p)
		}
		if err != nil {
			ch.rollBack(u)
			done(err)
			return
		}
	}
	ch.supersedeRejected(u, &change)
	for _, s := range u.settlements {
		if s.isQueueAck() {
			s.queue.addTake(&change, s.position, exit{consumer: ch.session})
			s.queue.markLeaving(s.position, true)
		}
	}
	applied := func(r *state.Result) {
		if r.Err != nil {
			ch.rollBack(u)
		} else {
			ch.reportDrops(u, fates, r.Duplicates)
			ch.committed(u, fates)
		}
		done(r.Err)
	}
	if len(change.Puts)+len(change.Takes) == 0 {
		applied(&state.Result{})
		return
	}
	e.propose(&change, op{session: ch.session, bulk: !b.cost.Plus(change.Removals).Below(lightLimit), done: applied})
}

func (s *settlement) isQueueAck() bool { return s.queue != nil && s.outcome.verb == acked }

func (ch *Channel) committed(u *unit, fates []fate) {
	for i, p := range u.publications {
		if fates[i] != stored {
			ch.conclude(p, fates[i])
		}
		ch.e.abandon(p)
	}
	for _, s := range u.settlements {
		ch.freeSlot(s.delivery)
		if s.isQueueAck() {
			ch.countAck(s.queue)
		} else {
			ch.carryOut(s.delivery, s.outcome)
		}
	}
}

func (ch *Channel) rollBack(u *unit) {
	for _, p := range u.publications {
		ch.e.abandon(p)
	}
	restored := make([]delivery, len(u.settlements))
	for i, s := range u.settlements {
		restored[i] = s.delivery
		if s.queue != nil {
			s.queue.markLeaving(s.position, false)
		}
	}
	if ch.err == nil {
		ch.unacked.restore(restored)
		ch.watchTimeout(0)
		return
	}
	for _, d := range restored {
		ch.handBack(d)
	}
}
