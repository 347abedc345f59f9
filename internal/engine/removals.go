package engine

import (
	"slices"

	"github.com/cloakroom-mq/cloakroom/exchange"
	"github.com/cloakroom-mq/cloakroom/internal/state"
)

// A queue is doomed from the moment its removal is proposed until that has applied, which may also
// refuse it. A publish whose way depends on the outcome waits for it, at the head of its channel, and
// is routed afterwards. Routing it again after a failed apply would let later publishes overtake it.

func (q *liveQueue) doomed() bool { return q.removals > 0 }

// remove commits a removal, and waits until all that it names is gone.
func (e *Engine) remove(c *state.Remove) (count int64, err error) {
	const queuesPerSlice = 256
	for len(c.Queues) > queuesPerSlice { // a connection's exclusive ones
		slice := &state.Remove{Queues: c.Queues[:queuesPerSlice]}
		c.Queues = c.Queues[queuesPerSlice:]
		if _, err := e.awaitResult(slice, true); err != nil {
			return 0, err
		}
	}
	// The last does not wait in line, since its conditions are of this moment.
	if count, err = e.awaitResult(c, false); err != nil {
		return 0, err
	}
	return count, e.await(func() bool { return c.Finished(e.m) })
}

// dismantle goes on taking apart what was too large to remove at once.
func (e *Engine) dismantle() {
	if e.dismantling || !e.m.Dismantling() {
		return
	}
	e.dismantling = true
	e.inLine(func() {
		if next := e.m.NextRemoval(); next != nil {
			e.propose(next, op{bulk: true, done: func(*state.Result) { e.dismantling = false }})
		} else {
			e.dismantling = false
		}
	})
}

// stayDoomed is for a queue that is being taken apart. Its removal ends that.
func (q *liveQueue) stayDoomed() {
	if !q.going {
		q.going = true
		q.countRemoval(1)
	}
}

func (q *liveQueue) countRemoval(by int) {
	q.removals += by
	q.vhost.removals += by
}

// doom has the queue removed, unless deferred messages have arrived meanwhile.
// One closed connection, or one moment, can end thousands of queues, so all but the first few wait in line.
func (q *liveQueue) doom(waiter *Session) {
	const atOnce = 4
	remove := &state.Remove{Queues: []uint64{q.ID}, IfUnused: true}
	if q.vhost.removals < atOnce {
		q.e.propose(remove, op{session: waiter})
		return
	}
	q.countRemoval(1)
	if waiter != nil {
		waiter.waitingSteps++
	}
	q.e.inLine(func() {
		q.e.propose(remove, op{session: waiter, bulk: true})
		q.countRemoval(-1) // the proposal has taken over
		if waiter != nil {
			waiter.waitingSteps--
		}
	})
}

// markDoomed dooms the queues of a removal that is being proposed, and returns o with the end of that added.
func (e *Engine) markDoomed(remove *state.Remove, o op) op {
	var doomed []*liveQueue
	for _, id := range remove.Queues {
		if q := e.queues[id]; q != nil {
			q.countRemoval(1)
			doomed = append(doomed, q)
		}
	}
	marked := o
	marked.done = func(r *state.Result) {
		for _, q := range doomed {
			q.countRemoval(-1)
			if e.m.QueueIsGoing(q.Queue) {
				q.stayDoomed()
			}
		}
		o.finish(r)
		for _, q := range doomed {
			q.vhost.resumePublishers()
		}
	}
	return marked
}

func (v *vhost) resumePublishers() {
	waiting := v.awaitingRemovals
	v.awaitingRemovals = nil
	for ch := range waiting {
		ch.takeTurns()
	}
}

// awaitsRemoval reports whether p must wait for a removal, and if so has the channel's steps run again after it.
func (ch *Channel) awaitsRemoval(p *publication) bool {
	v := ch.session.vhost
	if v.removals == 0 || p.err != nil || !v.dependsOnRemoval(p) {
		return false
	}
	if v.awaitingRemovals == nil {
		v.awaitingRemovals = map[*Channel]struct{}{}
	}
	v.awaitingRemovals[ch] = struct{}{}
	return true
}

// dependsOnRemoval reports whether, without the doomed queues, p would be unroutable or might go to an
// alternate. Any other message just has fewer queues. It does not wait, or a fanout whose subscribers
// come and go all the time would never get a turn.
func (v *vhost) dependsOnRemoval(p *publication) bool {
	routed := exchange.Result{Trace: true}
	keys := slices.Concat([]string{p.routingKey}, p.directions.CC, p.directions.BCC)
	v.Graph.Route(p.exchange, routable(keys, p.properties.Headers), v, &routed)
	v.e.pacing.previewed.add(&routed)
	if len(routed.Queues) == 0 {
		keeper := v.unroutableQueue()
		return keeper != nil && keeper.doomed()
	}
	// keepsQueue says of each exchange that has matched a queue whether one of those is sure to stay.
	keepsQueue, hasAlternate := map[string]bool{}, false
	for _, step := range routed.Steps {
		_, alternate := v.Alternate(step.Exchange)
		hasAlternate = hasAlternate || alternate
		if step.Event == exchange.EventMatch && !step.ToExchange {
			keepsQueue[step.Exchange] = keepsQueue[step.Exchange] || !v.queue(step.Destination).doomed()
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
