package engine

import (
	"bytes"
	"errors"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/refusal"
	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Each full queue that dead-letters what it refuses makes a copy of its own, so one publish to a
// fanout can cause thousands. They are bulk work, and their publisher is not read until they are proposed.

// A turnedAway is a publish that full queues are yet to dead-letter.
type turnedAway struct {
	envelope []byte
	queues   []*liveQueue
	// multiplies means that it began with more than one queue.
	multiplies bool
	// packed is nil unless the body is in a pack, which is let go when no queue is unfinished.
	packed     *publication
	unfinished int
}

// turnAway dead-letters or counts a publish for each queue that was too full for it, and returns the
// refusal. p is nil unless the body is in a pack.
func (ch *Channel) turnAway(full []state.Skip, p *publication) (refused error) {
	e, s := ch.e, ch.session
	envelope := message.Decode(full[0].Envelope)
	var queues []*liveQueue
	for _, skip := range full {
		switch q := e.queues[skip.Queue.ID]; {
		case skip.Again:
		case q.settings.Overflow == settings.RejectPublishDLX:
			queues = append(queues, q)
		default:
			e.discard(state.OverLimit, q.source(), &envelope)
		}
	}
	if len(queues) > 0 {
		e.reserveClaims(full[0].Envelope, 1)
		s.turnedAway = append(s.turnedAway, &turnedAway{
			envelope: bytes.Clone(full[0].Envelope), queues: queues, multiplies: len(queues) > 1, packed: p, unfinished: len(queues),
		})
		if len(s.turnedAway) == 1 {
			s.deadLetterTurnedAway()
		}
	} else if p != nil {
		e.abandon(p)
	}
	return errors.Join(refusal.Errorf(refusal.Exhausted, "queue '%s' is full", full[len(full)-1].Queue.Name), errFull)
}

// deadLetterTurnedAway goes oldest first, for as long as it has the turn.
func (s *Session) deadLetterTurnedAway() {
	e := s.e
	for len(s.turnedAway) > 0 && e.hasTurn() {
		t := s.turnedAway[0]
		q := t.queues[0]
		t.queues = t.queues[1:]
		t.deadLetter(q, s)
		if len(t.queues) == 0 {
			s.turnedAway[0], s.turnedAway = nil, s.turnedAway[1:]
		}
	}
	if len(s.turnedAway) == 0 {
		return
	}
	s.waitingSteps++
	s.chargeWaiting(sessionLimit)
	e.joinLine(func() {
		s.waitingSteps--
		s.chargeWaiting(state.Cost{}.Minus(sessionLimit))
		s.deadLetterTurnedAway()
	})
}

// deadLetter counts a discard if the copy has nowhere to go, or no room on the disk. The publisher has had a nack.
func (t *turnedAway) deadLetter(q *liveQueue, s *Session) {
	e, envelope := q.e, message.Decode(t.envelope)
	finish := func(sent bool) {
		if sent {
			q.countDeadLetter()
		} else {
			e.discard(state.OverLimit, q.source(), &envelope)
		}
		t.unfinished--
		if t.unfinished == 0 {
			e.reserveClaims(t.envelope, -1)
		}
		if t.unfinished == 0 && t.packed != nil {
			e.abandon(t.packed)
		}
	}
	if t.multiplies && !e.mayUnshare() {
		finish(false)
		return
	}
	put, ok := q.deadLetter(message.Decode(t.envelope), message.MaxLength, true, nil)
	if !ok {
		finish(false)
		return
	}
	put.Size = q.vhost.sizeOf(&envelope)
	change := state.Change{Puts: []state.Put{put}}
	if t.packed != nil {
		change.Blobs = []state.NewBlob{t.packed.blob}
	}
	e.propose(&change, op{session: s, bulk: true, done: func(r *state.Result) { finish(r.Err == nil) }})
}
