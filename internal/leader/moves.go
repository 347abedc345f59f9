package leader

import (
	"cmp"
	"errors"
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A message that moves is taken and put in one command, so a crash can neither lose nor double it.
// In each method here, the account, if there is one, is the one that waits for the move.

// Fail records a failure of a held message, and then retries or parks it. asked is the consumer's own schedule.
func (q *Queue) Fail(p queue.Position, f queue.Failure, asked queue.Retry, a *Account) {
	q.Touch()
	decided := q.queueCore.Fail(p, f, asked, q.l.Config.Clock.Now())
	m, again := decided.Message, func() { q.Fail(p, f, asked, a) }
	switch decided.Kind {
	case queue.Rewrite:
		q.rewrite(m, a)
	case queue.Defer:
		target := q.TargetInPlaceOf(p)
		target.Due, target.ExpiresAt = decided.At, m.ExpiresAt
		q.move(p, state.Put{Envelope: m.Envelope, Attempts: m.Attempts, Targets: []state.Target{target}}, a, func() {}, again)
	case queue.GiveUp:
		q.giveUp(p, message.Decode(m.Envelope), decided.Reason, a, again)
	case queue.Park:
		q.parkInErrorQueue(p, message.Decode(m.Envelope), decided.Reason, a, again)
	}
}

// HandBack returns a held message, and counts no failed attempt.
func (q *Queue) HandBack(p queue.Position, a *Account) {
	q.Touch()
	if decided := q.queueCore.HandBack(p); decided.Kind == queue.Rewrite {
		q.rewrite(decided.Message, a)
	}
}

func (q *Queue) rewrite(m queue.Message, a *Account) {
	edit := state.Edit{Queue: q.ID, Position: m.Position, Attempts: m.Attempts, Envelope: m.Envelope}
	q.l.Propose(&state.Change{Edits: []state.Edit{edit}}, Op{Account: a, Done: func(*state.Result) {
		q.Rewritten(edit.Position)
		q.Touch()
	}})
}

// move replaces a held message with put, and then calls moved. If the queues of put have been deleted
// by then, the message is still held, and again decides afresh where it goes.
func (q *Queue) move(p queue.Position, put state.Put, a *Account, moved, again func(), also ...state.Put) {
	put.Size = q.HeldSize(p) // it counts as it did: see SizeOf
	change := state.Change{Whole: true, Puts: append([]state.Put{put}, also...)}
	q.AddTake(&change, p, Exit{})
	q.moving++
	var waiter *Account
	if q.Host.removals > 0 { // only then can this command turn out not to be the last
		waiter = a
	}
	waiter.BeginOutcome()
	q.l.Propose(&change, Op{Account: a, Bulk: a == nil, Done: func(r *state.Result) {
		defer waiter.EndOutcome()
		q.moving--
		switch {
		case r.Err == nil:
			moved()
		case errors.Is(r.Err, state.ErrQueueGone) && !q.Gone():
			again()
		default:
			q.Requeue(p)
		}
	}})
}

// Reject dead-letters a held message, or discards it if it has nowhere to go.
func (q *Queue) Reject(p queue.Position, reason message.Reason, a *Account) {
	if q.Settings.DeadLetterExchange != nil {
		m, ok := q.Message(p)
		if !ok {
			return
		}
		envelope := message.Decode(m.Envelope)
		again := func() { q.Reject(p, reason, a) }
		if put, ok := q.deadLetter(envelope, reason, true, a); ok {
			q.sendDeadLetter(p, put, envelope, reason, a, again)
			return
		}
		if q.l.routed.Outcome == exchange.OverLimit { // it may well have a route
			q.parkUndeliverable(p, envelope, reason, ErrRoutingOverLimit, a, again)
			return
		}
	}
	q.Take(p, Exit{Discard: discardReason(reason)})
	if a != nil { // its next synchronous method is to wait for that
		q.l.proposeTakes()
		a.lastOp = q.l.proposals.proposed
	}
}

func (q *Queue) countDeadLetter() { q.Count(func(n *Counters) { n.DeadLettered++ }) }

// deadLetter routes a message through the queue's dead-letter exchange, and reports whether it goes
// anywhere. Full queues take it all the same: it has been confirmed, so it cannot be refused.
func (q *Queue) deadLetter(envelope message.Envelope, reason message.Reason, discardable bool, a *Account) (state.Put, bool) {
	l := q.l
	if q.Settings.DeadLetterExchange == nil {
		return state.Put{}, false
	}
	envelope.AddDeath(q.Name, reason, l.Config.Clock.Now())
	envelope.Exchange = []byte(*q.Settings.DeadLetterExchange)
	if q.Settings.DeadLetterKey != nil {
		envelope.Redirect(*q.Settings.DeadLetterKey)
	}
	// A cycle ends unless a consumer had a hand in it.
	if reason == message.Rejected || reason == message.DeliveryLimit {
		envelope.Trail = nil
	} else {
		envelope.Trail = append(envelope.Trail, q.ID)
	}
	properties := envelope.Parsed()
	routed := q.Host.Route(string(envelope.Exchange), append(envelope.RoutingKeys(), envelope.BCC...), &properties).Queues
	if a != nil {
		l.chargeRouting(&a.routing)
	}
	var targets []state.Target
	for _, name := range routed {
		if to := q.Host.Queue(name); !slices.Contains(envelope.Trail, to.ID) && (discardable || to != q) {
			targets = append(targets, to.Target(properties.Priority))
		}
	}
	if len(routed) == 0 {
		fate := state.FateDeadLetter
		if keeper := q.Host.UnroutableQueue(); keeper != nil && discardable && keeper != q {
			targets, fate = append(targets, keeper.Target(properties.Priority)), state.FateKept
		}
		q.Host.CountFate(string(envelope.Exchange), fate)
	}
	if len(targets) == 0 {
		return state.Put{}, false
	}
	return state.Put{Envelope: envelope.Append(nil), Size: envelope.Size, Targets: targets}, true
}

// giveUp sends a held message that has no retry left to the dead-letter exchange, or else to the error queue.
// again is called if it must be decided afresh.
func (q *Queue) giveUp(p queue.Position, envelope message.Envelope, reason message.Reason, a *Account, again func()) {
	if put, ok := q.deadLetter(envelope, reason, false, a); ok {
		q.sendDeadLetter(p, put, envelope, reason, a, again, q.Host.failureReply(&envelope)...)
	} else {
		q.parkInErrorQueue(p, envelope, reason, a, again)
	}
}

// sendDeadLetter parks a message that would go to more queues than one command can reach. It has been confirmed, so it cannot be refused.
func (q *Queue) sendDeadLetter(p queue.Position, put state.Put, envelope message.Envelope, reason message.Reason, a *Account, again func(), also ...state.Put) {
	b := q.l.NewBill()
	for _, t := range put.Targets {
		b.AddQueue(q.l.queues[t.Queue])
	}
	if err := cmp.Or(b.Add(&put, false), q.Host.checkCopies(&put)); err != nil {
		q.parkUndeliverable(p, envelope, reason, err, a, again)
		return
	}
	q.move(p, put, a, q.countDeadLetter, again, also...)
}
