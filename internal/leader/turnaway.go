package leader

import (
	"bytes"
	"errors"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Each full queue that dead-letters what it refuses makes a copy of its own, so one publish to a
// fanout can cause thousands. They are bulk work, and their publisher is not read until they are proposed.

// ErrFull marks the refusal of a queue at its length limit.
var ErrFull = refusal.Errorf(refusal.Exhausted, "a queue is full")

// A turnedAway is a publish that full queues are yet to dead-letter.
type turnedAway struct {
	envelope []byte
	queues   []*Queue
	// multiplies means that it began with more than one queue.
	multiplies bool
	blobs      []state.NewBlob
	// done is called when no queue is unfinished.
	done       func()
	unfinished int
}

// TurnAway dead-letters or counts a publish for each queue that was too full for it, and returns the
// refusal. blobs has its body, if that is in a pack, which must stay until done is called.
func (l *Leader) TurnAway(a *Account, full []state.Skip, blobs []state.NewBlob, done func()) error {
	envelope := message.Decode(full[0].Envelope)
	var queues []*Queue
	for _, skip := range full {
		switch q := l.queues[skip.Queue.ID]; {
		case skip.Again || q == nil:
		case q.Settings.Overflow == queue.RejectPublishDLX:
			queues = append(queues, q)
		default:
			l.Discard(state.OverLimit, q.Source(), &envelope)
		}
	}
	if len(queues) == 0 {
		done()
	} else {
		l.reserveClaims(full[0].Envelope, 1)
		a.turnedAway = append(a.turnedAway, &turnedAway{bytes.Clone(full[0].Envelope), queues, len(queues) > 1, blobs, done, len(queues)})
		if len(a.turnedAway) == 1 {
			l.deadLetterTurnedAway(a)
		}
	}
	return errors.Join(refusal.Errorf(refusal.Exhausted, "queue '%s' is full", full[len(full)-1].Queue.Name), ErrFull)
}

// deadLetterTurnedAway goes oldest first, for as long as it has the turn.
func (l *Leader) deadLetterTurnedAway(a *Account) {
	for len(a.turnedAway) > 0 && l.HasTurn() {
		t := a.turnedAway[0]
		q := t.queues[0]
		t.queues = t.queues[1:]
		t.deadLetter(q, a)
		if len(t.queues) == 0 {
			a.turnedAway[0], a.turnedAway = nil, a.turnedAway[1:]
		}
	}
	if len(a.turnedAway) > 0 {
		l.JoinLineFor(a, func() { l.deadLetterTurnedAway(a) })
	}
}

// deadLetter counts a discard if the copy has nowhere to go, or no room on the disk. The publisher has had a nack.
func (t *turnedAway) deadLetter(q *Queue, a *Account) {
	l, envelope := q.l, message.Decode(t.envelope)
	finish := func(sent bool) {
		if sent {
			q.countDeadLetter()
		} else {
			l.Discard(state.OverLimit, q.Source(), &envelope)
		}
		t.unfinished--
		if t.unfinished == 0 {
			l.reserveClaims(t.envelope, -1)
			t.done()
		}
	}
	if t.multiplies && !l.MayCopy() {
		finish(false)
		return
	}
	put, ok := q.deadLetter(message.Decode(t.envelope), message.MaxLength, true, nil)
	if !ok {
		finish(false)
		return
	}
	put.Size = q.Host.SizeOf(&envelope)
	l.Propose(&state.Change{Metered: true, Puts: []state.Put{put}, Blobs: t.blobs}, Op{Account: a, Bulk: true, Done: func(r *state.Result) { finish(r.Err == nil) }})
}

// reserveClaims has withdrawals wait for the dead letters of a refused publish, which may be proposed
// after its publisher has had the refusal.
func (l *Leader) reserveClaims(envelope []byte, by int) {
	for id := range message.ClaimsOf(envelope) {
		l.reservedClaims[id] += by
		if l.reservedClaims[id] == 0 {
			delete(l.reservedClaims, id)
		}
	}
}

// AwaitUnreserved waits until no such dead letter names the claim.
func (l *Leader) AwaitUnreserved(id claim.ID) error {
	return l.Await(func() bool { return l.reservedClaims[id] == 0 })
}
