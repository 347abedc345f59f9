package engine

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// A message that moves is taken and put in one command, so a crash can neither lose nor double it.
// In each method here, the session, if there is one, is the one that waits for the move.

// A failure is why an attempt at a message did not succeed.
type failure struct {
	text string
	// reported means that the consumer gave the text, so it is recorded on any queue.
	reported  bool
	permanent bool
	// lost means that the consumer's connection was lost. It is shared if another message may be to
	// blame, and a cut if the client would not take the body.
	lost, shared, cut bool
}

var failedByRequeue = failure{text: "the consumer rejected the message, and asked for it to be requeued"}

func failedByTimeout(millis int64) failure {
	return failure{text: fmt.Sprintf("the consumer held the message past its timeout of %d ms (x-consumer-timeout)", millis)}
}

// fail records a failure of a held message, and then retries or parks it.
func (q *liveQueue) fail(p queue.Position, f failure, asked settings.Retry, s *Session) {
	e, retry := q.e, q.settings.Retry(asked)
	tracked := f.reported || retry.Tracked()
	if !tracked && !f.cut {
		if f.shared {
			q.requeue(p)
		} else {
			q.putBack(p, s)
		}
		return
	}
	m, ok := e.m.Messages.Get(&q.Messages, p)
	if !ok {
		return
	}
	envelope := message.Decode(m.Envelope)
	attempts := f.weigh(&envelope.Suspicion, tracked)
	m.Attempts += attempts
	against := envelope.Suspicion
	envelope.AddFailure(max(m.Attempts+against.Uncounted, against.Cuts), e.config.Clock.Now(), f.text)
	now := e.now()
	again := func() { q.fail(p, f, asked, s) }
	switch due := message.DueAt(now, now+retry.DelayMillis(max(m.Attempts, 1)), m.ExpiresAt); {
	case against.Cuts >= maxCuts: // the consumers of a dead-letter queue would fare no better
		q.parkInErrorQueue(p, envelope, message.DeliveryLimit, s, again)
	case attempts == 0:
		q.rewrite(m, &envelope, s)
	case f.permanent:
		q.park(p, envelope, message.Rejected, s, again)
	case retry.Spent(m.Attempts):
		q.park(p, envelope, message.DeliveryLimit, s, again)
	case due != 0:
		target := state.Target{Queue: q.ID, Priority: m.Priority, Due: due, ExpiresAt: m.ExpiresAt, Replaces: p.Seq}
		put := state.Put{Envelope: envelope.Append(nil), Size: m.Size, Attempts: m.Attempts, Targets: []state.Target{target}}
		q.move(p, put, s, func() {}, again)
	default:
		q.rewrite(m, &envelope, s)
	}
}

// rewrite stores a held message's new envelope and count of attempts, and then releases it in its old place.
func (q *liveQueue) rewrite(m queue.Message, envelope *message.Envelope, s *Session) {
	p := m.Position
	q.paused++ // or the next message would overtake this one
	m.Envelope = envelope.Append(nil)
	h := q.held[p.Seq] // a purge may have to move it, as it will be by then
	h.weight = state.WeightOf(q.Queue, m)
	q.held[p.Seq] = h
	edit := state.Edit{Queue: q.ID, Position: p, Attempts: m.Attempts, Envelope: m.Envelope}
	q.e.propose(&state.Change{Edits: []state.Edit{edit}}, op{session: s, done: func(*state.Result) {
		q.paused--
		q.requeue(p)
	}})
}

// move replaces a held message with put, and then calls moved. If the queues of put have been deleted
// by then, the message is still held, and again decides afresh where it goes.
func (q *liveQueue) move(p queue.Position, put state.Put, s *Session, moved, again func(), also ...state.Put) {
	put.Size = q.held[p.Seq].size // it counts as it did: see sizeOf
	change := state.Change{Whole: true, Puts: append([]state.Put{put}, also...)}
	q.addTake(&change, p, exit{})
	q.markLeaving(p, true)
	q.dropping++
	var waiter *Session
	if q.vhost.removals > 0 { // only then can this command turn out not to be the last
		waiter = s
	}
	waiter.openOutcome()
	q.e.propose(&change, op{session: s, bulk: s == nil, done: func(r *state.Result) {
		defer waiter.closeOutcome()
		q.dropping--
		switch {
		case r.Err == nil:
			moved()
		case errors.Is(r.Err, state.ErrQueueGone) && !q.gone:
			again()
		default:
			q.requeue(p)
		}
	}})
}

// reject dead-letters a held message, or discards it if it has nowhere to go.
func (q *liveQueue) reject(p queue.Position, reason message.Reason, s *Session) {
	if q.settings.DeadLetterExchange != nil {
		m, ok := q.e.m.Messages.Get(&q.Messages, p)
		if !ok {
			return
		}
		envelope := message.Decode(m.Envelope)
		again := func() { q.reject(p, reason, s) }
		if put, ok := q.deadLetter(envelope, reason, true, s); ok {
			q.sendDeadLetter(p, put, envelope, reason, s, again)
			return
		}
		if q.e.routed.Outcome == exchange.OverLimit { // it may well have a route
			q.parkUndeliverable(p, envelope, reason, errRoutingOverLimit, s, again)
			return
		}
	}
	q.e.take(q, p, exit{discard: discardReason(reason)})
	if s != nil {
		s.awaitTakes()
	}
}

func (q *liveQueue) countDeadLetter() { q.count(func(n *Counters) { n.DeadLettered++ }) }
func (q *liveQueue) countParked()     { q.count(func(n *Counters) { n.Parked++ }) }

// deadLetter routes a message through the queue's dead-letter exchange, and reports whether it goes
// anywhere. Full queues take it all the same: it has been confirmed, so it cannot be refused.
func (q *liveQueue) deadLetter(envelope message.Envelope, reason message.Reason, discardable bool, s *Session) (state.Put, bool) {
	e := q.e
	if q.settings.DeadLetterExchange == nil {
		return state.Put{}, false
	}
	envelope.AddDeath(q.Name, reason, e.config.Clock.Now())
	envelope.Exchange = []byte(*q.settings.DeadLetterExchange)
	if q.settings.DeadLetterKey != nil {
		envelope.Redirect(*q.settings.DeadLetterKey)
	}
	// A cycle ends unless a consumer had a hand in it.
	if reason == message.Rejected || reason == message.DeliveryLimit {
		envelope.Trail = nil
	} else {
		envelope.Trail = append(envelope.Trail, q.ID)
	}
	properties := envelope.Parsed()
	routed := q.vhost.route(string(envelope.Exchange), append(envelope.RoutingKeys(), envelope.BCC...), properties.Headers)
	if s != nil {
		e.chargeRouting(&s.routing)
	}
	var targets []state.Target
	for _, name := range routed {
		if to := q.vhost.queue(name); !slices.Contains(envelope.Trail, to.ID) && (discardable || to != q) {
			targets = append(targets, to.target(properties.Priority))
		}
	}
	if len(routed) == 0 {
		if keeper := q.vhost.unroutableQueue(); keeper != nil && discardable && keeper != q {
			targets = append(targets, keeper.target(properties.Priority))
		}
	}
	if len(targets) == 0 {
		return state.Put{}, false
	}
	return state.Put{Envelope: envelope.Append(nil), Size: envelope.Size, Targets: targets}, true
}

// park sends a held message that has no retry left to the dead-letter exchange, or else to the error queue.
// again is called if it must be decided afresh.
func (q *liveQueue) park(p queue.Position, envelope message.Envelope, reason message.Reason, s *Session, again func()) {
	if put, ok := q.deadLetter(envelope, reason, false, s); ok {
		q.sendDeadLetter(p, put, envelope, reason, s, again, q.vhost.failureReply(&envelope)...)
	} else {
		q.parkInErrorQueue(p, envelope, reason, s, again)
	}
}

// sendDeadLetter parks a message that would go to more queues than one command can reach. It has been confirmed, so it cannot be refused.
func (q *liveQueue) sendDeadLetter(p queue.Position, put state.Put, envelope message.Envelope, reason message.Reason, s *Session, again func(), also ...state.Put) {
	b := q.e.newBill()
	for _, t := range put.Targets {
		b.addQueue(q.e.queues[t.Queue])
	}
	if err := b.add(&put, false); err != nil {
		q.parkUndeliverable(p, envelope, reason, err, s, again)
		return
	}
	q.move(p, put, s, q.countDeadLetter, again, also...)
}

func (q *liveQueue) parkUndeliverable(p queue.Position, envelope message.Envelope, reason message.Reason, cause error, s *Session, again func()) {
	envelope.AddFailure(1, q.e.config.Clock.Now(), "it cannot be dead-lettered: "+refusal.From(cause).Text)
	q.parkInErrorQueue(p, envelope, reason, s, again)
}

func (q *liveQueue) parkInErrorQueue(p queue.Position, envelope message.Envelope, reason message.Reason, s *Session, again func()) {
	if put, ok := q.parking(envelope, reason); ok {
		q.move(p, put, s, q.countParked, again, q.vhost.failureReply(&envelope)...)
	} else {
		q.makeErrorQueue(s, again, func() { q.requeue(p) })
	}
}

// parking returns the Put that parks a message, and reports whether the error queue is there to take it.
func (q *liveQueue) parking(envelope message.Envelope, reason message.Reason) (state.Put, bool) {
	to := q.vhost.queue(q.errorQueueName())
	if to == nil || to.doomed() {
		return state.Put{}, false
	}
	envelope.AddDeath(q.Name, reason, q.e.config.Clock.Now())
	envelope.Trail = nil
	return state.Put{Envelope: envelope.Append(nil), Size: envelope.Size, Targets: []state.Target{to.target(envelope.Parsed().Priority)}}, true
}

// makeErrorQueue calls one of the two functions once it knows whether the error queue could be made.
func (q *liveQueue) makeErrorQueue(s *Session, made, failed func()) {
	q.dropping++
	s.openOutcome()
	definition := state.QueueDef{VHost: q.VHost, Name: q.errorQueueName(), Durable: true, Parking: true}
	q.e.propose(&state.Define{Queues: []state.QueueDef{definition}}, op{session: s, bulk: s == nil, done: func(r *state.Result) {
		defer s.closeOutcome()
		q.dropping--
		if r.Err != nil || q.gone {
			failed()
		} else {
			made()
		}
	}})
}

// errorQueueName shortens a name that would be too long, and never returns the queue's own.
func (q *liveQueue) errorQueueName() string {
	if len(q.Name)+len(errorSuffix) <= maxName {
		return q.Name + errorSuffix
	}
	name := strings.ToValidUTF8(q.Name[:maxName-len(errorSuffix)], "") + errorSuffix
	if name == q.Name {
		return name[1:]
	}
	return name
}

// parkDamaged parks a message whose body cannot be read. The copy has no body, and says why.
func (q *liveQueue) parkDamaged(p queue.Position, stored []byte, cause error) {
	envelope := message.Decode(bytes.Clone(stored))
	envelope.SetHeaders(field.Table(nil).Append(message.HeaderBodyDamaged, field.String(envelope.BodyClaim().String()+": "+cause.Error())))
	envelope.AddFailure(1, q.e.config.Clock.Now(), "the body cannot be read: "+cause.Error())
	envelope.Claimed, envelope.Size = false, 0
	if q.isHeld(p) && !q.held[p.Seq].leaving { // the copy keeps the claim, so what is left of the body stays
		q.parkHeld(p, envelope)
		return
	}
	envelope.Claims = nil
	q.parkConsumed(envelope)
}

func (q *liveQueue) parkHeld(p queue.Position, envelope message.Envelope) {
	q.parkInErrorQueue(p, envelope, message.Rejected, nil, func() { q.parkHeld(p, envelope) })
}

// parkConsumed parks the copy of a message that has already left its queue, for a consumer that sends no acks.
func (q *liveQueue) parkConsumed(envelope message.Envelope) {
	discard := func() { q.e.discard(state.Rejected, q.source(), &envelope) }
	put, ok := q.parking(envelope, message.Rejected)
	if !ok {
		q.makeErrorQueue(nil, func() { q.parkConsumed(envelope) }, discard)
		return
	}
	q.e.propose(&state.Change{Puts: []state.Put{put}}, op{done: func(r *state.Result) {
		if r.Err != nil {
			discard()
		} else {
			q.countParked()
		}
	}})
}
