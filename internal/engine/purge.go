package engine

import (
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// purge removes the messages of q that no consumer holds, and returns how many.
//
// One command does that by moving the queue to a new key prefix, whatever its length, but it must take the
// held messages along. If those are many, the others are removed in slices instead.
func (s *Session) purge(q *liveQueue) (int64, error) {
	e := s.e
	q.paused++ // so that the messages to keep are still all that is held when the command applies
	defer func() {
		q.paused--
		e.touch(q)
		e.proposals.progress.Broadcast()
	}()
	if keeping, light := q.costOfKeeping(); light {
		return s.change(&state.Purge{Queue: q.ID, Keep: q.heldPositions(), Keeping: keeping}, "queue purged", "queue", q.Name)
	}
	count, err := q.purgeInSlices()
	if err == nil {
		e.audit(s.user, s.vhost.Name, "queue purged", "queue", q.Name)
	}
	return count, err
}

func (q *liveQueue) costOfKeeping() (cost state.Cost, light bool) {
	for _, h := range q.held {
		cost = cost.Plus(h.weight.Rewriting())
		if !cost.Below(lightLimit) {
			return cost, false
		}
	}
	return cost, true
}

// purgeInSlices leaves what is published meanwhile.
func (q *liveQueue) purgeInSlices() (count int64, err error) {
	e := q.e
	if err := e.awaitProposals(); err != nil { // a promotion under way gives its messages new numbers
		return 0, err
	}
	newest, deferredFrom := q.Messages.LastSeq, queue.Position{}
	for done := false; !done && err == nil && !q.gone; {
		var change state.Change
		// A slice also ends after looking at so many, since deferred messages that are newer stand among the others.
		looked := int64(0)
		take := func(m queue.Message) {
			if m.Seq <= newest {
				q.addTake(&change, m.Position, exit{discard: state.Purged})
			}
		}
		more := func() bool {
			looked++
			done = change.Removals.Below(bulkLimit) && looked < bulkLimit.Records
			return done
		}
		more()
		q.eachReady(func(m queue.Message, _ bool) verdict {
			switch {
			case m.Seq > newest:
				return nextLevel
			case !more():
				return enough
			}
			q.hold(m)
			q.markLeaving(m.Position, true)
			take(m)
			return picked
		})
		e.m.Messages.Deferred(&q.Messages, deferredFrom, func(m queue.Message) bool {
			deferredFrom = m.Position
			if !done || !more() {
				return false
			}
			take(m)
			return true
		})
		var taken int64
		taken, err = e.execute(&change)
		count += taken
	}
	return count, err
}
