package engine

import (
	"bytes"
	"errors"

	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A channel's publishes are answered strictly in order, so a run of confirms is one frame.

// Confirm numbers the channel's later publishes from 1, and has each one answered.
func (ch *Channel) Confirm() error {
	if err := ch.enter(); err != nil {
		return err
	}
	defer ch.e.leave()
	if ch.tx != nil {
		return refusal.Errorf(refusal.Invalid, "cannot switch from tx to confirm mode")
	}
	ch.confirms = true
	return nil
}

// Produce gives the channel's later publishes the producer's numbers from next on, by which repeats are known.
func (ch *Channel) Produce(producerID string, next uint64) error {
	return ch.numberFrom(next, func() []byte { return state.ProducerID(ch.session.user, producerID) })
}

// Sequence is Produce for a producer that stores a number only after all before it.
func (ch *Channel) Sequence(name string, next uint64) error {
	return ch.numberFrom(next, func() []byte { return state.SequenceID(ch.session.vhost.Name, name) })
}

// SealSequence returns the last number that a sequence will ever store. All before it are stored.
func (ch *Channel) SealSequence(name string, retire bool) (uint64, error) {
	if err := ch.enter(); err != nil {
		return 0, err
	}
	defer ch.e.leave()
	at, err := ch.e.execute(&state.Seal{Sequence: state.SequenceID(ch.session.vhost.Name, name), Retire: retire})
	return uint64(at), err
}

// numberFrom calls producerID with the lock held.
func (ch *Channel) numberFrom(next uint64, producerID func() []byte) error {
	if err := ch.enterQuickly(); err != nil {
		return err
	}
	defer ch.e.m.Unlock()
	if !ch.confirms || next == 0 {
		return refusal.Errorf(refusal.Invalid, "a producer needs a channel in confirm mode, and numbers from 1")
	}
	ch.producer, ch.nextSeq = producerID(), next
	return nil
}

// passOver answers a publish that was accepted and goes into no queue. A sequence has to record its
// number, since the next one waits for that.
func (ch *Channel) passOver(p *publication) {
	if !state.IsSequence(p.producer) {
		ch.answerInTurn(p.number, p.producer, p.seq, nil)
		return
	}
	ch.e.propose(&state.Change{Producer: p.producer, Number: p.seq}, op{session: ch.session, channel: ch, number: p.number})
}

// published answers a publish whose command has applied. p is nil unless its body is in a pack.
func (ch *Channel) published(number uint64, r *state.Result, p *publication) {
	ch.reportRepeat(number, r)
	err := r.Err
	switch {
	case len(r.Full) > 0:
		err = ch.turnAway(r.Full, p)
	case p != nil:
		ch.e.abandon(p)
	}
	ch.answer(number, err)
}

// endsChannel reports whether the only way to tell the publisher of a refusal is to close the channel.
func (ch *Channel) endsChannel(refused error) bool {
	nackable := errors.Is(refused, errStore) || errors.Is(refused, ErrBlocked) || errors.Is(refused, state.ErrQueueGone)
	return ch.producer == nil && !errors.Is(refused, errFull) && (!ch.confirms || !nackable)
}

// answerInTurn answers a publish that proposed nothing, behind those that did.
func (ch *Channel) answerInTurn(number uint64, producer []byte, seq uint64, err error) {
	if err == nil && number == 0 {
		return
	}
	ch.refusing = ch.refusing || err != nil && ch.endsChannel(err)
	ch.e.after(ch.session, func() {
		if producer != nil {
			// It may be a resend of what was stored before its route or its claim went away.
			if seen, _ := ch.e.m.Seen(producer, seq); seen {
				err = nil
			}
		}
		ch.answer(number, err)
	})
}

func (ch *Channel) answer(number uint64, err error) {
	switch {
	case ch.err != nil:
	case err != nil && ch.endsChannel(err):
		ch.fail(err)
	case number == 0:
	case err != nil:
		ch.sendConfirms()
		ch.logNack(err)
		ch.outlet.Refused(number, err, ch.producer != nil)
	case len(ch.returns) > 0 && ch.returns[0].number == number:
		ch.sendReturn()
	default:
		if ch.confirmedRun == 0 {
			ch.e.confirming = append(ch.e.confirming, ch)
		}
		ch.confirmedTo = number
		ch.confirmedRun++
	}
}

func (e *Engine) sendConfirms() {
	for _, ch := range e.confirming {
		ch.sendConfirms()
	}
	clear(e.confirming)
	e.confirming = e.confirming[:0]
}

func (ch *Channel) sendConfirms() {
	if ch.confirmedRun > 0 {
		ch.counters.Confirmed += int64(ch.confirmedRun)
		ch.e.totals.Confirmed += int64(ch.confirmedRun)
		ch.timeConfirm()
		ch.outlet.Confirmed(ch.confirmedTo, ch.confirmedRun > 1)
		ch.confirmedRun = 0
	}
}

// A heldReturn waits for the confirms before it. Some clients give a return to the next publish
// that is confirmed, so its own confirm must follow it directly, and alone.
type heldReturn struct {
	number   uint64
	delivery Delivery
}

func (r *heldReturn) cost() state.Cost {
	return state.Cost{Bytes: int64(len(r.delivery.Properties) + len(r.delivery.Body) + publishOverhead)}
}

func (ch *Channel) holdReturn(number uint64, d Delivery) {
	d.Properties, d.Body = bytes.Clone(d.Properties), bytes.Clone(d.Body)
	r := heldReturn{number, d}
	ch.returns = append(ch.returns, r)
	ch.session.chargeWaiting(r.cost())
}

func (ch *Channel) nextReturn() heldReturn {
	r := ch.returns[0]
	ch.returns[0], ch.returns = heldReturn{}, ch.returns[1:]
	ch.session.chargeWaiting(state.Cost{}.Minus(r.cost()))
	return r
}

func (ch *Channel) sendReturn() {
	r := ch.nextReturn()
	ch.sendConfirms()
	ch.outlet.Deliver(&r.delivery)
	ch.confirmedTo, ch.confirmedRun = r.number, 1
	ch.sendConfirms()
}

func (ch *Channel) dropReturns() {
	for len(ch.returns) > 0 {
		if blob := ch.nextReturn().delivery.Blob; blob != nil {
			blob.Close()
		}
	}
}
