package session

import (
	"errors"

	"github.com/cloakroom-mq/cloakroom/internal/leader"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A channel's publishes are answered strictly in order, so a run of confirms is one frame.

// Confirm numbers the channel's later publishes from 1, and has each one answered.
func (ch *Channel) Confirm() error {
	return ch.do(func() error {
		if ch.tx != nil {
			return refusal.Errorf(refusal.Invalid, "cannot switch from tx to confirm mode")
		}
		if !ch.confirms {
			ch.confirms, ch.lastNumber, ch.confirmedTo = true, 0, 0
		}
		return nil
	})
}

// Produce gives the channel's later publishes the producer's numbers from next on, by which repeats are known.
func (ch *Channel) Produce(producerID string, next uint64) error {
	return ch.numberFrom(next, func() []byte { return state.ProducerID(ch.session.identity.Name, producerID) })
}

// Sequence is Produce for a producer that stores a number only after all before it.
func (ch *Channel) Sequence(name string, next uint64) error {
	return ch.numberFrom(next, func() []byte { return state.SequenceID(ch.session.vhost.Name, name) })
}

// SealSequence returns the last number that a sequence will ever store. All before it are stored.
func (ch *Channel) SealSequence(name string, retire bool) (uint64, error) {
	return leader.Ask(ch.do, func() (uint64, error) {
		at, err := ch.l.AwaitCommit(&state.Seal{Sequence: state.SequenceID(ch.session.vhost.Name, name), Retire: retire})
		return uint64(at), forChannel(err)
	})
}

// numberFrom calls producerID with the lock held.
func (ch *Channel) numberFrom(next uint64, producerID func() []byte) error {
	return ch.inBurst(func() error {
		if !ch.confirms || next == 0 {
			return refusal.Errorf(refusal.Invalid, "a producer needs a channel in confirm mode, and numbers from 1")
		}
		ch.explains, ch.producer, ch.nextSeq = true, producerID(), next
		return nil
	})
}

// passOver answers a publish that was accepted and goes into no queue. A sequence has to record its
// number, since the next one waits for that.
func (ch *Channel) passOver(p *publication) {
	if !state.IsSequence(p.stamp.Producer) {
		ch.answerInTurn(p.number, p.stamp, nil)
		return
	}
	ch.l.Propose(&state.Change{Metered: true, Producer: p.stamp.Producer, Number: p.stamp.Number}, leader.Op{Account: &ch.session.account, Publisher: publisher{ch}, Number: p.number})
}

// A publisher is a Channel as the leader sees it.
type publisher struct{ *Channel }

func (p publisher) Published(number uint64, r *state.Result) { p.published(number, r, nil) }

// published answers a publish whose command has applied. p is nil unless its body is in a pack.
func (ch *Channel) published(number uint64, r *state.Result, p *publication) {
	ch.reportRepeat(number, r)
	err := r.Err
	switch account := &ch.session.account; {
	case len(r.Full) > 0 && p != nil:
		err = ch.l.TurnAway(account, r.Full, []state.NewBlob{p.blob}, func() { ch.abandon(p) })
	case len(r.Full) > 0:
		err = ch.l.TurnAway(account, r.Full, nil, func() {})
	case p != nil:
		ch.abandon(p)
	}
	ch.answer(number, err)
}

// endsChannel reports whether the only way to tell the publisher of a refusal is to close the channel.
func (ch *Channel) endsChannel(refused error) bool {
	nackable := errors.Is(refused, errStore) || errors.Is(refused, leader.ErrBlocked) || errors.Is(refused, state.ErrQueueGone) || errors.Is(refused, state.ErrOverQuota)
	return !ch.explains && !errors.Is(refused, leader.ErrFull) && !errors.Is(refused, state.ErrOvertaken) && (!ch.confirms || !nackable)
}

// answerInTurn answers a publish that proposed nothing, behind those that did.
func (ch *Channel) answerInTurn(number uint64, stamp Stamp, err error) {
	if err == nil && number == 0 {
		return
	}
	if err != nil && ch.wasStored(stamp) {
		err = nil
	}
	ch.refusing = ch.refusing || err != nil && ch.endsChannel(err)
	if ch.witness != nil && errors.Is(err, errStore) { // a leader that is cut off is not to say so: the next can store the body
		ch.l.Propose(&state.Change{}, leader.Op{Account: &ch.session.account})
	}
	ch.l.After(&ch.session.account, func() {
		if err != nil && ch.wasStored(stamp) {
			err = nil
		}
		ch.answer(number, err)
	})
}

// wasStored reports whether a publish is the resend of one that was, perhaps before its route or its claim went away.
func (ch *Channel) wasStored(stamp Stamp) bool {
	if stamp.Producer == nil {
		return false
	}
	seen, _ := ch.l.State.Seen(stamp.Producer, stamp.Number)
	return seen
}

func (ch *Channel) answer(number uint64, err error) {
	switch {
	case ch.err != nil:
	case err != nil && ch.endsChannel(err):
		ch.fail(err)
	case number == 0:
	case err != nil:
		ch.sendConfirms()
		if ch.confirms {
			ch.logNack(err)
		}
		ch.outlet.Refused(number, err, ch.explains)
	case len(ch.returns) > 0 && ch.returns[0].number == number:
		ch.sendReturn()
	default:
		if ch.confirmedRun == 0 {
			ch.r.confirming = append(ch.r.confirming, ch)
		}
		ch.confirmedTo = number
		ch.confirmedRun++
	}
}

func (ch *Channel) sendConfirms() {
	if ch.confirmedRun > 0 {
		if ch.confirms {
			ch.counters.Confirmed += int64(ch.confirmedRun)
			ch.l.Totals.Confirmed += int64(ch.confirmedRun)
		}
		ch.timeConfirm()
		ch.outlet.Confirmed(ch.confirmedTo, ch.confirmedRun > 1)
		ch.confirmedRun = 0
	}
}
