package leader

import (
	"maps"
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// Deleting reports whether the queue's removal has been proposed and has not applied, which may also refuse
// it. A publish whose way depends on the outcome waits for it, at the head of its channel, and is routed
// afterwards. Routing it again after a failed apply would let later publishes overtake it.
func (q *Queue) Deleting() bool { return q.removals > 0 }

const queuesPerSlice = 256

// awaitRemoval commits a removal, and waits until all that it names is gone.
func (l *Leader) awaitRemoval(c *state.Remove) (count int64, err error) {
	for len(c.Queues) > queuesPerSlice { // a connection's exclusive ones
		slice := &state.Remove{Queues: c.Queues[:queuesPerSlice]}
		c.Queues = c.Queues[queuesPerSlice:]
		if _, err := l.awaitResult(slice, true); err != nil {
			return 0, err
		}
	}
	// The last does not wait in line, since its conditions are of this moment.
	if count, err = l.awaitResult(c, false); err != nil {
		return 0, err
	}
	return count, l.Await(func() bool { return c.Finished(l.State) })
}

// AwaitRemovalOfOwned deletes the exclusive queues of an owner.
func (l *Leader) AwaitRemovalOfOwned(owner uint64) error {
	if len(l.owned[owner]) == 0 {
		return nil
	}
	_, err := l.awaitRemoval(&state.Remove{Queues: slices.Collect(maps.Keys(l.owned[owner]))})
	return err
}

// dismantle goes on taking apart what was too large to remove at once.
func (l *Leader) dismantle() {
	if l.dismantling || !l.State.Dismantling() {
		return
	}
	l.dismantling = true
	l.inLine(func() {
		if next := l.State.NextRemoval(); next != nil {
			l.Propose(next, Op{Bulk: true, Done: func(*state.Result) { l.dismantling = false }})
		} else {
			l.dismantling = false
		}
	})
}

// stayDeleting is for a queue that is being taken apart. Its removal ends that.
func (q *Queue) stayDeleting() {
	if !q.going {
		q.going = true
		q.countRemoval(1)
	}
}

func (q *Queue) countRemoval(by int) {
	q.removals += by
	q.Host.removals += by
}

// DeleteIfUnused has the queue removed, unless deferred messages have arrived meanwhile.
// One closed connection, or one moment, can end thousands of queues, so all but the first few wait in line.
func (q *Queue) DeleteIfUnused(waiter *Account) {
	const atOnce = 4
	remove := &state.Remove{Queues: []uint64{q.ID}, IfUnused: true}
	if q.Host.removals < atOnce {
		q.l.Propose(remove, Op{Account: waiter})
		return
	}
	q.countRemoval(1)
	if waiter != nil {
		waiter.steps++
	}
	q.l.inLine(func() {
		q.l.Propose(remove, Op{Account: waiter, Bulk: true})
		q.countRemoval(-1) // the proposal has taken over
		if waiter != nil {
			waiter.steps--
		}
	})
}

// markDeleting marks the queues of a removal that is being proposed, and returns o with the end of that added.
func (l *Leader) markDeleting(remove *state.Remove, o Op) Op {
	var deleting []*Queue
	for _, id := range remove.Queues {
		if q := l.queues[id]; q != nil {
			q.countRemoval(1)
			deleting = append(deleting, q)
		}
	}
	marked := o
	marked.Done = func(r *state.Result) {
		for _, q := range deleting {
			q.countRemoval(-1)
			if l.State.QueueIsGoing(q.Queue) {
				q.stayDeleting()
			}
		}
		o.finish(r)
		for _, q := range deleting {
			q.Host.resumePublishers()
		}
	}
	return marked
}

// AfterRemoval calls then once the next removal of a queue has applied.
func (v *VHost) AfterRemoval(then func()) { v.afterRemoval = append(v.afterRemoval, then) }

func (v *VHost) resumePublishers() {
	waiting := v.afterRemoval
	v.afterRemoval = nil
	for _, resume := range waiting {
		resume()
	}
}

// DependsOnRemoval reports whether, without the queues that are being deleted, a message would be unroutable
// or might go to an alternate. Any other just has fewer queues. It need not wait, or a fanout whose
// subscribers come and go all the time would never get a turn.
func (v *VHost) DependsOnRemoval(from string, keys []string, p *message.Properties, previews *Previews) bool {
	if v.removals == 0 {
		return false
	}
	routed := v.Trace(from, keys, p)
	previews.Add(routed)
	if len(routed.Queues) == 0 {
		keeper := v.UnroutableQueue()
		return keeper != nil && keeper.Deleting()
	}
	// keepsQueue says of each exchange that has matched a queue whether one of those is sure to stay.
	keepsQueue, hasAlternate := map[string]bool{}, false
	for _, step := range routed.Steps {
		_, alternate := v.Alternate(step.Exchange)
		hasAlternate = hasAlternate || alternate
		if step.Event == exchange.EventMatch && !step.ToExchange {
			keepsQueue[step.Exchange] = keepsQueue[step.Exchange] || !v.Queue(step.Destination).Deleting()
		}
	}
	keeping := 0
	for _, keeps := range keepsQueue {
		if keeps {
			keeping++
		}
	}
	return keeping == 0 || hasAlternate && keeping < len(keepsQueue)
}
