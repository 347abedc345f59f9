package leader

import (
	"cmp"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A Reader is the Receiver of every consumer that the leader serves.
type Reader interface {
	queue.Receiver
	// DeliverMessage and DeliverEntry carry out a Deliver of a queue and of a journal.
	DeliverMessage(*Queue, *queue.Effect)
	DeliverEntry(*Journal, *journal.Effect)
	// Revoke cancels the consumer on the broker's initiative.
	Revoke()
	Account() *Account
}

func readerOf(c *queue.Consumer) Reader { return c.Receiver.(Reader) }

func (q *Queue) conditions() queue.Conditions {
	return queue.Conditions{Now: q.l.Now(), MayRemove: q.l.HasTurn(), MayCopy: q.l.MayCopy(), Deleting: q.Deleting()}
}

func (q *Queue) tend() {
	l := q.l
	for more := true; more; {
		l.queueEffects, more = q.Tend(q.conditions(), l.queueEffects[:0])
		q.carryOut(l.queueEffects, nil)
		clear(l.queueEffects)
	}
}

// AwaitGet delivers one message to c, unless stillWanted fails first, and reports whether there was one.
func (q *Queue) AwaitGet(c *queue.Consumer, stillWanted func() bool) (got bool, err error) {
	l, answer := q.l, queue.Pending
	q.BeginGet(c, l.Now())
	stopped := l.Await(func() bool {
		if answer == queue.Pending && !q.Gone() && stillWanted() {
			var effects []queue.Effect
			effects, answer, err = q.Get(c, q.conditions(), nil)
			q.carryOut(effects, nil)
			q.Touch()
		}
		return answer != queue.Pending || q.Gone() || !stillWanted()
	})
	q.EndGet(c, l.Now())
	return answer == queue.Got, cmp.Or(stopped, err)
}

// carryOut does what the core has decided. a, if there is one, is the account that waits for it.
func (q *Queue) carryOut(effects []queue.Effect, a *Account) {
	l := q.l
	for i := range effects {
		switch e := &effects[i]; e.Kind {
		case queue.Deliver:
			q.countDelivery(e.Redelivered)
			readerOf(e.Consumer).DeliverMessage(q, e)
		case queue.Drop:
			q.Reject(e.Message.Position, e.Reason, a)
		case queue.Park:
			q.parkAsItIs(e.Message.Position, message.Decode(e.Message.Envelope))
		case queue.Rewrite:
			q.rewrite(e.Message, a)
		case queue.Promote:
			q.promote()
		case queue.Regroup:
			l.Propose(state.NextRegroup(q.Queue, q.Settings.GroupBy), Op{Bulk: true, Done: func(*state.Result) { q.Regrouped() }})
		case queue.Offer:
			q.storeOffer(e.Seq, e.Record)
			l.Hurry()
		case queue.Note:
			q.storeOffer(e.Seq, e.Record)
		case queue.Forsake:
			l.Config.Logger.Info("deleting an auto-delete queue whose consumers have not come back", "vhost", q.VHost, "queue", q.Name)
			q.DeleteIfUnused(nil)
		case queue.Expire:
			q.DeleteIfUnused(nil)
		case queue.Revoke:
			readerOf(e.Consumer).Revoke()
		case queue.Reopen:
			l.clients.Reopen(e.Connection)
		case queue.AwaitTurn:
			l.tendInTurn(q)
		case queue.WakeAt:
			l.wakeAt(q, e.At)
		}
	}
}

func (q *Queue) promote() {
	l := q.l
	c := l.State.NextPromotion(q.Queue, l.Now())
	c.Extra = q.extraRecords(queue.TakeOverRecords)
	if q.Stream { // each leaves the queue again, and its id counts as consumed
		c.Extra += 2
	}
	l.Propose(c, Op{Bulk: true, Done: func(*state.Result) { q.Promoted(l.Now()) }})
}

func (q *Queue) countDelivery(redelivered bool) {
	q.Count(func(n *Counters) {
		n.Delivered++
		if redelivered {
			n.Redelivered++
		}
	})
}

func (q *Queue) storeOffer(seq uint64, record *queue.Record) {
	q.l.proposeLazily(&state.Offer{Queue: q.ID, Seq: seq, Record: record}, Op{Done: func(*state.Result) { q.OfferStored(seq, record) }})
}
