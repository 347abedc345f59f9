package session

import (
	"cmp"
	"slices"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A unit is publishes and acks that commit together or not at all: an AMQP transaction, or what a
// handler sends with its ack.
type unit struct {
	publications []*publication
	settlements  []settlement
	bytes        int
	stamp        Stamp

	// For Finish.
	tag     uint64
	missing int // publishes still to come
}

// A settlement is a delivery with what the consumer has said of it.
type settlement struct {
	delivery
	outcome Outcome
}

// Transact puts the channel in transaction mode.
func (ch *Channel) Transact() error {
	return ch.do(func() error {
		if ch.confirms {
			return refusal.Errorf(refusal.Invalid, "cannot switch from confirm to tx mode")
		}
		if ch.tx == nil {
			ch.tx = &unit{}
		}
		return nil
	})
}

// endTransaction starts the next transaction, and runs end with the one that was open.
func (ch *Channel) endTransaction(end func(*unit) error) error {
	if ch.tx == nil {
		return refusal.Errorf(refusal.Invalid, "channel is not transactional")
	}
	return ch.do(func() error {
		u := ch.tx
		ch.tx = &unit{}
		ch.session.addUnfinished(-u.bytes)
		return end(u)
	})
}

// Commit commits the transaction, and waits for that.
func (ch *Channel) Commit() error { return ch.CommitAs(Stamp{}) }

// CommitAs is Commit for a transaction that may have been committed before under the same stamp.
func (ch *Channel) CommitAs(stamp Stamp) error {
	return ch.endTransaction(func(u *unit) (err error) {
		u.stamp = stamp
		ch.inTurn(step{needs: u.publications, takes: len(u.settlements)}, func() { ch.commit(u, func(result error) { err = result }) })
		if stopped := ch.session.awaitIdle(); stopped != nil {
			return stopped
		}
		return forChannel(err)
	})
}

// Rollback forgets the transaction. Its deliveries are unacknowledged again.
func (ch *Channel) Rollback() error {
	return ch.endTransaction(func(u *unit) error {
		ch.rollBack(u)
		return nil
	})
}

// Include adds the ack of a delivery to the channel's next Finish.
func (ch *Channel) Include(deliveryTag uint64) error {
	return ch.inBurst(func() error {
		if len(ch.included) >= ch.unacked.len() {
			return refusal.Errorf(refusal.Invalid, "a unit cannot include more deliveries than are unacknowledged")
		}
		ch.included = append(ch.included, deliveryTag)
		return nil
	})
}

// takeForFinish takes the delivery and those that were included, or else none.
func (ch *Channel) takeForFinish(deliveryTag uint64) ([]settlement, error) {
	included := ch.included
	ch.included = nil
	taken := ch.unacked.take(deliveryTag, false, nil)
	if len(taken) == 0 {
		return nil, UnknownTag(deliveryTag)
	}
	for i, tag := range included {
		taken = ch.unacked.take(tag, false, taken)
		if len(taken) != i+2 {
			ch.unacked.restore(taken)
			return nil, UnknownTag(tag)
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
	return ch.FinishAs(Stamp{}, deliveryTag, publishes)
}

// ErrNestedUnit refuses a Finish that comes at the wrong time.
var ErrNestedUnit = refusal.Errorf(refusal.Invalid, "a unit cannot begin inside a transaction or another unit")

// FinishAs is Finish for a unit that may have been committed before under the same stamp.
func (ch *Channel) FinishAs(stamp Stamp, deliveryTag uint64, publishes int) error {
	if ch.tx != nil || ch.finishing != nil {
		return ErrNestedUnit
	}
	return ch.inBurst(func() error {
		settlements, err := ch.takeForFinish(deliveryTag)
		if err != nil {
			return err
		}
		ch.finishing = &unit{settlements: settlements, stamp: stamp, tag: deliveryTag, missing: publishes}
		return ch.finishIfWhole()
	})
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
	if ch.session.detached {
		ch.rollBack(u)
		done(leader.ErrStopped)
		return
	}
	l, change := ch.l, state.Change{Whole: true, Metered: true, Producer: u.stamp.Producer, Number: u.stamp.Number}
	again := ch.wasStored(u.stamp)
	// The change's envelopes may be many, and are not worth keeping room for.
	ch.r.envelope, change.Puts = make([]byte, 0, u.bytes), make([]state.Put, 0, len(u.publications))
	defer func() { ch.r.envelope = nil }()
	b := l.NewBill()
	fates := make([]fate, len(u.publications))
	for i, p := range u.publications {
		var err error
		fates[i], err = ch.stage(p, &change, &b)
		if err == nil && fates[i] == returned && u.tag != 0 {
			err = noRoute(p)
		}
		if err != nil && again {
			fates[i] = stored
		} else if err != nil {
			ch.rollBack(u)
			done(err)
			return
		}
	}
	if again {
		ch.committed(u, fates)
		done(nil)
		return
	}
	if slices.ContainsFunc(u.settlements, func(s settlement) bool { return s.isVoid() && s.outcome.Verb == Acked }) {
		ch.rollBack(u)
		done(state.ErrSettledGone)
		return
	}
	ch.supersedeRejected(u, &change)
	for _, s := range u.settlements {
		if s.isQueueAck() {
			s.queue.AddTake(&change, s.position, leader.Exit{ConsumedBy: &ch.session.account})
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
	l.Propose(&change, leader.Op{Account: &ch.session.account, InShare: len(change.Puts) > 0, Bulk: !leader.IsLight(b.Cost.Plus(change.Removals)), Done: applied})
}

func (s *settlement) isQueueAck() bool { return s.queue != nil && s.outcome.Verb == Acked }

// supersedeRejected lets the publishes of a transaction take over the ids of the messages that it rejects.
// Those ids are freed by commands that follow its own, so its publishes would be dropped as duplicates.
func (ch *Channel) supersedeRejected(u *unit, change *state.Change) {
	type identity struct {
		queue uint64
		id    string
	}
	rejections := map[identity]uint64{}
	for _, s := range u.settlements {
		if q := s.queue; q != nil && q.Deduplicates && s.outcome.Verb == Rejected {
			if m, ok := q.Message(s.position); ok {
				envelope := message.Decode(m.Envelope)
				rejections[identity{q.ID, string(envelope.Parsed().MessageID)}] = m.Seq
			}
		}
	}
	if len(rejections) == 0 {
		return
	}
	for i := range change.Puts {
		put := &change.Puts[i]
		for j := range put.Targets {
			put.Targets[j].Replaces = rejections[identity{put.Targets[j].Queue, string(put.MessageID)}]
		}
	}
}

func (ch *Channel) committed(u *unit, fates []fate) {
	for i, p := range u.publications {
		if fates[i] != stored {
			ch.conclude(p, fates[i])
		}
		ch.abandon(p)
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
		ch.abandon(p)
	}
	restored := make([]delivery, len(u.settlements))
	for i, s := range u.settlements {
		restored[i] = s.delivery
		if s.queue != nil {
			s.queue.MarkLeaving(s.position, false)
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
