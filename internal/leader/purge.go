package leader

import (
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// AwaitPurge removes the messages of q that no consumer holds, and returns how many.
//
// One command does that by moving the queue to a new key prefix, whatever its length, but it must take the
// held messages along. If those are many, the others are removed in slices instead.
func (q *Queue) AwaitPurge() (int64, error) {
	q.Suspend() // so that the messages to keep are still all that is held when the command applies
	defer q.l.Progress()
	defer q.Resume()
	var keeping state.Cost
	for _, footprint := range q.Held() {
		keeping = keeping.Plus(q.RewritingCost(footprint))
		if !IsLight(keeping) {
			return q.awaitPurgeInSlices()
		}
	}
	return q.l.AwaitCommit(&state.Purge{Queue: q.ID, Keep: q.HeldInOrder(), Keeping: keeping})
}

func (q *Queue) awaitPurgeInSlices() (count int64, err error) {
	if err := q.l.AwaitProposals(); err != nil { // for a promotion that may be under way
		return 0, err
	}
	for purge, done := q.BeginPurge(), false; !done && err == nil && !q.Gone(); {
		var change state.Change
		var looked, taken int64
		done = purge.Slice(func() bool {
			looked++
			return change.Removals.Below(bulkLimit) && looked < bulkLimit.Records
		}, func(p queue.Position) { q.AddTake(&change, p, Exit{Discard: state.Purged}) })
		taken, err = q.l.AwaitCommit(&change)
		count += taken
	}
	return count, err
}
